"""Which folder in `data` is a package's own. It belongs to one identity, never to whoever has the name.

The first identity to need `data/NAME` has it, as `data/.owners/NAME` records. Any other has `data/NAME+HASH`.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pi_host.config.places import Places
from pi_sdk.errors import PiError
from pi_sdk.files import read_json


def data_folder(places: Places, name: str, identity: str) -> Path:
    """Return the folder for the package, server or loose file of this name and identity. It may not exist."""
    folder = places.data_dir(name)
    owners = _owners(places, name, if_unknown=[identity])
    if any(is_same_package(owner, identity) for owner in owners):
        return folder
    key = hashlib.sha256(os.fsencode(identity.removesuffix(" default"))).hexdigest()
    return folder.with_name(f"{folder.name}+{key[:12]}")


def is_same_package(recorded: str, identity: str) -> bool:
    """Compare two identities.

    Each is a source and perhaps its index or registry, which older records lack.
    """
    return recorded == identity or (
        not identity.startswith("path:") and recorded == identity.partition(" ")[0]
    )


def left_behind(places: Places, local_packages: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Warn of each of these names and identities whose data may be where it was before its folder moved."""
    for name, identity in local_packages:
        first = places.data_dir(name)
        if not first.exists():
            continue
        owners = _owners(places, name, if_unknown=[identity])
        gone = [each for each in owners if each.startswith("path:") and not os.path.exists(each[5:])]
        if gone and not (own := data_folder(places, name, identity)).exists():
            yield f"{name} has no data. If it moved from {gone[0][5:]}, rename {first} to {own}."


def data_not_inherited(places: Places, name: str, old_identity: str, new_identity: str) -> str | None:
    """Say where a package's data stays when a namesake from elsewhere replaces it, if it has any."""
    old, new = data_folder(places, name, old_identity), data_folder(places, name, new_identity)
    if old == new or not old.exists():
        return None
    return (
        f"{name} comes from another place now, so it does not get the data in {old}. "
        f"If it is the same package, rename that to {new}."
    )


def before_installing(places: Places, arrivals: Iterable[tuple[str, str]]) -> None:
    """Settle who has the folders of these names, before newcomers with these identities seem to be owners."""
    for name, identity in arrivals:
        if places.data_dir(name).exists():
            is_local = identity.startswith("path:")  # it may have been in use, listed by hand
            _owners(places, name, if_unknown=[identity] if is_local else [])


def _owners(places: Places, name: str, *, if_unknown: list[str]) -> list[str]:
    folder = places.data_dir(name)
    record = folder.parent / ".owners" / folder.name
    if not record.exists():
        owners = (_earlier_users(places, name) if folder.exists() else []) or if_unknown
        if not _create(record, owners):
            return owners
    owners = read_json(record).get("owners", [])
    return owners if isinstance(owners, list) else []


def _create(record: Path, owners: list[str]) -> bool:
    """Write the record, unless another process just has. False where nothing can be written."""
    draft = record.with_name(f".{os.urandom(8).hex()}")
    with suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        try:
            draft.write_text(json.dumps({"owners": owners}))
            os.link(draft, record)
        finally:
            draft.unlink(missing_ok=True)
    return record.exists()


def _earlier_users(places: Places, name: str) -> list[str]:
    """Say who made a folder that has no record: those who are installed, or else the last who was."""
    from pi_host.packages.scopes.files import all_states
    from pi_host.packages.scopes.installation import all_installations

    states = all_states(places).values()
    for snapshots in ([state.now for state in states], [state.before for state in states]):
        items = [item for snapshot in snapshots for item in all_installations(snapshot).values()]
        if found := sorted({item.identity for item in items if item.data_name == name}):
            return found
    return [*_logged_sources(places, name)][-1:]


def _logged_sources(places: Places, name: str) -> Iterator[str]:
    from pi_host.security.log import log_path

    with suppress(OSError, PiError), log_path(places).open("rb") as log:
        for line in log:
            with suppress(ValueError):
                match json.loads(line):
                    case {"event": "install" | "try", "package": str(package), "source": str(source)}:
                        if package == name and not source.startswith("path:"):
                            yield source
