"""A folder as Pi reads it: resources in the usual folders, or where `package.json` says."""

from contextlib import suppress
from pathlib import Path

from pi_common.layouts.interface import Contents, as_word, with_manifest
from pi_common.layouts.resources import KINDS, Kind, discover, listed, named_paths
from pi_common.manifest import read_manifest, strings
from pi_sdk.errors import PiError
from pi_sdk.files import read_json


def read(top: Path) -> Contents | None:
    """Read a folder that lists resources, has some in the usual folders or is a bundle. Otherwise None."""
    path = top / "package.json"
    declared = read_json(path).get("pi")
    if isinstance(declared, dict) and any(kind in declared for kind in KINDS):
        return contents_of(
            top, {kind: listed(top, kind, strings(declared, kind, str(path))) for kind in KINDS}
        )
    found = {kind: discover(top / kind, kind) for kind in KINDS}
    return contents_of(top, found) if any(found.values()) or read_manifest(top).packages else None


def references(top: Path) -> list[str]:
    """List the sources in its `pi.toml`, and the paths in the `pi` table of its `package.json`."""
    found: list[str] = []
    with suppress(PiError):
        found += read_manifest(top).packages
    with suppress(PiError):
        found += named_paths(read_json(top / "package.json").get("pi"))
    return found


def contents_of(top: Path, found: dict[Kind, list[Path]]) -> Contents:
    """Describe a folder by the resources that were `found`, its `package.json` and its `pi.toml`."""
    about = read_json(top / "package.json")
    return with_manifest(top, top, Contents(as_word(about.get("name")), as_word(about.get("version"))), found)
