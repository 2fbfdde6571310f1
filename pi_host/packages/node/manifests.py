"""What npm is shown of a package, so that it chooses the dependencies that `npm install` would give it."""

import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pi_common.limits import storable
from pi_common.modules import SIBLINGS, is_inner_path
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

KINDS = ("dependencies", "optionalDependencies")
_OF_A_REGISTRY = re.compile(
    r"(npm:(@[\w.~-]+/)?[\w.~-]+@?)?(?!\.)[\w .^~<>=|*+-]*(?<!\.tgz)(?<!\.tar)(?<!\.gz)"
)


@dataclass(frozen=True)
class Manifests:
    """A package's `package.json` files, cut down to what decides its dependencies."""

    root: Mapping[str, Any]
    inner: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by folder: any may be a workspace
    lockfiles: Mapping[str, Path] = field(default_factory=dict)  # by name: those that npm would read

    @property
    def wants_any(self) -> bool:
        """Whether there is anything for npm to decide."""
        return any(self.root.get(key) for key in (*KINDS, "workspaces"))

    def write(self, folder: Path) -> None:
        """Lay them out in a new folder."""
        for path, manifest in {".": self.root, **self.inner}.items():
            (folder / path).mkdir(parents=True, exist_ok=True)
            (folder / path / "package.json").write_text(json.dumps(manifest))


def read_manifests(folder: Path, *, is_repository: bool, with_peers: bool) -> Manifests:
    """Read a package's manifests. Development dependencies are left out, as are those that it bundles.

    npm heeds `workspaces`, `overrides` and `package-lock.json` in a repository, and not in what it downloads.
    """
    whole = read_json(folder / "package.json")
    workspaces = whole.get("workspaces") if is_repository else None
    if is_repository and (folder / SIBLINGS).is_dir():
        workspaces = [f"{SIBLINGS}/{name}" for name in sorted(os.listdir(folder / SIBLINGS))]
    root = _needs(whole, folder, in_workspace=bool(workspaces))
    if with_peers and (peers := _peers(whole)):
        root["dependencies"] = peers | root.get("dependencies", {})
    wants = {name: want for kind in KINDS for name, want in root.get(kind, {}).items()}
    has_folders = False
    for name, want in wants.items():
        if _names_own_folder(want, folder):
            has_folders = True
        elif not isinstance(want, str) or not _OF_A_REGISTRY.fullmatch(want):
            raise unlockable(name, str(want))
    if workspaces:
        root["workspaces"], has_folders = workspaces, True
    if is_repository and whole.get("overrides"):
        root |= _without_references(storable(_only(whole, ["overrides"]), "package.json"), whole)
    names = ["npm-shrinkwrap.json", "package-lock.json"] if is_repository else ["npm-shrinkwrap.json"]
    lockfiles = {name: folder / name for name in names if (folder / name).is_file()}
    return Manifests(root, _inner_manifests(folder) if has_folders else {}, lockfiles)


def without_addresses(lock: Any) -> Any:
    """Return npm's lock less its tarballs' addresses, so that each comes from the user's own registry."""
    if not isinstance(lock, dict):
        return lock
    return {
        key: without_addresses(value)
        for key, value in lock.items()
        if not (key == "resolved" and str(value).startswith(("http:", "https:")))
    }


def unlockable(name: str, where: str) -> PiError:
    """Make the error for a dependency that is neither on a registry nor in the package."""
    return PiError(
        f"its dependency {name} comes from {redact(where)}, and only a registry's can be locked",
        "Its author can publish or bundle that. Or clone it, run `npm install`, and install the folder.",
    )


def _needs(manifest: Mapping[str, Any], folder: Path, *, in_workspace: bool) -> dict[str, Any]:
    """Return a manifest's tables of dependencies, less those that it has without npm's help."""

    def is_there(name: str, want: object) -> bool:
        is_sibling = in_workspace and str(want).startswith("workspace:")  # as Yarn and Bun write it
        return is_sibling or (folder / "node_modules" / name).exists()

    tables = {kind: manifest.get(kind) or {} for kind in KINDS}
    if not all(isinstance(table, dict) for table in tables.values()):
        raise PiError("package.json: its dependencies must be an object")
    absent = {
        kind: {name: want for name, want in table.items() if not is_there(name, want)}
        for kind, table in tables.items()
    }
    return {kind: table for kind, table in absent.items() if table}


def _peers(manifest: Mapping[str, Any]) -> dict[str, str]:
    try:
        about, peers = manifest.get("peerDependenciesMeta", {}), manifest.get("peerDependencies", {})
        return {name: want for name, want in peers.items() if not about.get(name, {}).get("optional")}
    except AttributeError:
        raise PiError("package.json: its peers must be an object") from None


def _names_own_folder(want: object, folder: Path) -> bool:
    if not isinstance(want, str) or not want.startswith(("file:", "./")):
        return False
    path = os.path.normpath(want.removeprefix("file:"))
    return is_inner_path(path) and (folder / path / "package.json").is_file()


def _inner_manifests(top: Path) -> dict[str, dict[str, Any]]:
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != "node_modules"]
        if "package.json" not in files or folder == str(top):
            continue
        try:
            manifest = read_json(Path(folder, "package.json"))
            needs = _needs(manifest, Path(folder), in_workspace=True)
        except PiError:  # such as a template, or a test's fixture
            continue
        found[os.path.relpath(folder, top)] = needs | _only(manifest, ("name", "version"))
    return found


def _only(table: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key in keys}


def _without_references(overrides: Any, manifest: Mapping[str, Any]) -> Any:
    """Fill in each `$NAME`, which may stand for a dependency of a kind that npm is not shown."""
    if isinstance(overrides, dict):
        return {key: _without_references(value, manifest) for key, value in overrides.items()}
    if isinstance(overrides, str) and overrides.startswith("$"):
        for kind in ("devDependencies", "optionalDependencies", "dependencies", "peerDependencies"):
            if isinstance(manifest.get(kind), dict) and overrides[1:] in manifest[kind]:
                return manifest[kind][overrides[1:]]
    return overrides
