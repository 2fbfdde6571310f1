"""The packages that the agent may load.

This is the start-up path. It never touches the network, and while no file that the last answer
rested on has changed, it reads one index and calls `stat`.
"""

import os
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.permissions import permissions_of
from pi_host.config.places import Places
from pi_host.packages.load.package import HeldBack, InstalledPackage
from pi_host.packages.store.marks import SETTLED_NS, Watch, are_unchanged
from pi_host.security.gate.leeway import Leeway
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError
from pi_sdk.files import write_atomically
from pi_sdk.wire import dumps, loads

_INDEX_FORMAT = 15  # raise it when the index's shape, or what the gate decides, changes


class Loadable(NamedTuple):
    """The packages that a session may load, and what it is told of the others."""

    packages: list[InstalledPackage]  # the user's first
    warnings: list[str]
    held_back: list[HeldBack]
    is_in_pis_way: bool = False  # Pi would fail on an entry in the user's settings


def installed_packages(places: Places, rules: Rules) -> Loadable:
    """List what may load under these rules, with a warning for each package that may not."""
    project = rules.project_loads and any(
        os.path.lexists(places.project_dir / name) for name in ("settings.json", "policy.json")
    )
    scopes = [places.agent_dir, places.project_dir] if project else [places.agent_dir]
    if not (places.agent_dir / "installed").exists() and not any(map(_may_list_packages, scopes)):
        return Loadable([], [], [])
    setting = repr([*map(str, scopes), sys.executable, sys.version, places.env.get("HOME")])
    key = f"{_INDEX_FORMAT} {setting} {rules.fingerprint}"
    path = places.cache_dir / "packages" / f"{zlib.crc32(setting.encode()):08x}.json"
    try:
        index = loads(path.read_bytes())
        is_current = index["key"] == key and are_unchanged(index["watched"])
    except (OSError, ValueError, KeyError, TypeError):
        is_current = False
    if not is_current:
        index = _make_index(places, rules._replace(project_loads=project), key, path)
    packages = [as_package(fields) for fields in index["packages"]]
    held_back = [HeldBack(*each) for each in index["heldBack"]]
    return Loadable(packages, index["warnings"], held_back, index.get("isInPisWay", False))


def _may_list_packages(folder: Path) -> bool:
    try:
        return (
            b'"packages"' in (folder / "settings.json").read_bytes()
            if (folder / "settings.json").is_file()
            else False
        )
    except OSError:
        return True


def _make_index(places: Places, rules: Rules, key: str, path: Path) -> dict[str, Any]:
    from pi_host.packages.load.both_scopes import all_held_back, loadable, not_loadable, statuses_of_scopes
    from pi_host.packages.scopes.beside_pi import in_pis_way
    from pi_host.packages.scopes.files import ScopeFiles

    watch, started = Watch(), time.time_ns()
    try:
        statuses = statuses_of_scopes(places, rules, watch)
        packages, warnings = loadable(statuses)
    except PiError as error:
        held = all_held_back(places, rules)
        return {"packages": [], "warnings": [f"No package was loaded: {error}"], "heldBack": held}
    users_entries = [status.root for status in statuses if status.root and status.scope == "user"]
    seen = list(watch.marks.values())
    index = {
        "key": key,
        "watched": watch.packed(),
        "packages": packages,
        "warnings": warnings,
        "heldBack": [list(each) for each in not_loadable(statuses, places)],
        "isInPisWay": bool(in_pis_way(users_entries, ScopeFiles.of(places, "user"))),
    }
    if watch.is_reliable and max(seen) < started - SETTLED_NS:
        with suppress(OSError):
            write_atomically(path, dumps(index), 0o600, durable=False)
    return index


def as_package(fields: dict[str, Any]) -> InstalledPackage:
    """Rebuild a package from the JSON that the index holds for it."""
    typed: dict[str, Any] = {
        "root": Path(fields["root"]),
        "permissions": permissions_of(fields["permissions"]),
        "leeway": Leeway.from_table(fields["leeway"]),
        "modules": tuple(fields["modules"]),
        "import_paths": tuple(map(Path, fields["import_paths"])),
        "resources": {kind: tuple(files) for kind, files in fields["resources"].items()},
    }
    return InstalledPackage(**fields | typed)
