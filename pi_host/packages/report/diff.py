"""What a planned change would do to one package: its behaviour, files, signer and dependencies."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pi_common.analysis.behaviour import Behaviour
from pi_common.analysis.comparison import new_in, reaches_further
from pi_common.analysis.wording import in_lines
from pi_common.modules import modules_of
from pi_host.packages.resolve.consent import access_in_words
from pi_host.packages.resolve.plan import Change
from pi_host.packages.scopes.behaviour import by_itself
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.store.artefacts import PackageStore, differences
from pi_host.packages.store.behaviours import Behaviours
from pi_sdk.errors import PiError
from pi_sdk.text import first_few, read_text

_MAX_PATCH_LINES = 20_000


def describe_change(
    change: Change, store: PackageStore, behaviours: Behaviours, *, patch: bool
) -> dict[str, Any]:
    """Describe, as JSON, what one change does. With `patch`, each file has its changed lines."""
    old, new = change.old, change.new
    files, before = [], _files(old, store)
    earlier = {_in_new_release(path, change): path for path in before}
    for status, path in differences({now: before[was] for now, was in earlier.items()}, _files(new, store)):
        files.append({"path": path, "status": "removed" if status == "missing" else status})
        if patch:
            sides = [(old, earlier.get(path, path)), (new, path)]
            places = [store.tree(item.key) / name if item and item.key else None for item, name in sides]
            files[-1]["patch"] = _patch(path, *places)
    was, now = (_needs(item) for item in (old, new))
    did, does = (by_itself(item, behaviours) if item and new else Behaviour() for item in (old, new))
    return {
        "name": change.pin.name,
        "version": {"old": old and old.pin.release, "new": new and new.pin.release},
        **describe_news(new_in(does, did)),
        "signer": {"old": _signer(old), "new": _signer(new)},
        "hasUnknownSigner": bool(new and new.has_unknown_signer),
        "permissions": {
            "old": old and access_in_words(old.grant, did.scripts),
            "new": new and access_in_words(new.grant, does.scripts),
        },
        "asksForMore": new.grant.beyond(old.grant) if old and new else [],
        "dependencies": {"added": sorted(now - was), "removed": sorted(was - now)},
        "files": files,
    }


def describe_news(news: Behaviour) -> dict[str, Any]:
    """Describe, as JSON, what is new in a package's behaviour: whole, and in a few lines."""
    declared = [f"{each.kind.removesuffix('s')} {each.name}" for each in news.offers if each.name]
    lines = [*in_lines(news), *([f"declares: {first_few(declared, 6)}"] if declared else [])]
    return {"reachesFurther": reaches_further(news), "newBehaviour": {**news.table(), "summary": lines}}


def _needs(item: Installation | None) -> set[str]:
    if item is None:
        return set()
    return {*item.pin.dependencies, *(f"npm:{module.label}" for module in modules_of(item.pin.modules))}


def _in_new_release(path: str, change: Change) -> str:
    """Return a file's path in the new release.

    A wheel's metadata moves to another folder with each version.
    """
    old, new = (f"-{item and item.pin.version}.dist-info/" for item in (change.old, change.new))
    return path.replace(old, new, 1) if change.new else path


def _signer(item: Installation | None) -> str | None:
    return item.signed_by if item else None


def _files(item: Installation | None, store: PackageStore) -> Mapping[str, str]:
    record = store.record(item.key) if item and item.key else None
    return record.files if record else {}


def _patch(path: str, old: Path | None, new: Path | None) -> str:
    try:
        sides = [read_text(file).splitlines() if file and file.exists() else [] for file in (old, new)]
    except PiError:
        return "(not text)"
    if max(map(len, sides)) > _MAX_PATCH_LINES:
        return f"(more than {_MAX_PATCH_LINES} lines)"
    return "\n".join(difflib.unified_diff(sides[0], sides[1], f"a/{path}", f"b/{path}", lineterm=""))
