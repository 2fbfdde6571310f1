"""What is listed and does not load, and whether a guard may be among it."""

import tempfile
from pathlib import Path

from pi_host.packages.guarding import has_guard_hook, may_guard
from pi_host.packages.load.package import HeldBack
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.store.artefacts import PackageStore
from pi_sdk.errors import PiError


def held_back(status: PackageStatus, store: PackageStore) -> HeldBack | None:
    """Describe a package that does not load, or that loads without a part that may be a guard."""
    if status.problem:
        return HeldBack(status.name, status.entry, _may_guard(status, store), status.is_read)
    if _lacks_a_guard(status):
        return HeldBack(status.name, status.entry, may_guard=True, is_read=status.has_all_members)
    return None


def _may_guard(status: PackageStatus, store: PackageStore) -> bool:
    entry = status.root.entry if status.root else ""
    if status.root and status.root.is_delta:  # it only filters another entry
        return False
    if status.is_recalled and status.installation and status.installation.members:  # which were not read
        return True
    if status.whole:
        if _has_unread_hooks(status) or has_guard_hook(status.whole):
            return True
        is_switched_off = isinstance(entry, dict) and entry.get("extensions") == []
        return not is_switched_off and may_guard(status.whole, status.top)
    item = status.installation
    if item is None or not status.is_as_locked:  # nobody here has seen what it holds
        return True
    if item.members:
        return True
    if item.key is None:  # a folder that is gone or broken
        return item.grant.has_code
    return item.grant.has_code and _archive_may_guard(store, item.key, item.pin.id)


def _lacks_a_guard(status: PackageStatus) -> bool:
    assert status.whole
    if not status.has_all_members or _has_unread_hooks(status):
        return True
    if any(hook.is_guard and hook not in status.facts.hooks for hook in status.whole.hooks):
        return True
    return bool(status.unrun) and may_guard(status.whole, status.top)


def _has_unread_hooks(status: PackageStatus) -> bool:
    """Whether it has hooks that cannot be read or run, and that its user has not agreed to do without."""
    assert status.whole
    if status.is_required and status.whole.guards_left_out:
        return True
    if not status.whole.unreadable:
        return False
    if status.installation:
        return status.is_required or bool(status.installation.grant.commands)
    return status.is_required or (status.folder / "hooks").is_dir()


def _archive_may_guard(store: PackageStore, key: str, id_: str) -> bool:
    """Its files in the store may have changed, so read what they were unpacked from."""
    from pi_common.archives import unpack

    record = store.record(key)
    if record is None:
        return True
    try:
        with tempfile.TemporaryDirectory() as folder:
            top = Path(folder, "package")
            unpack(store.archive(key), top, is_wheel=id_.startswith("pypi:"))
            return may_guard(record.facts, top)
    except (PiError, OSError):
        return True
