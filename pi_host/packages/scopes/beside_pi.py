"""Spelling the entries of `packages` so that Pi, which reads the same settings, still starts.

Pi takes a source that it does not know for a path, and passes over a path that does not exist. But it runs
any file that does exist as an extension, and so too a folder in which it finds no resources, unless the entry
is an object. When that fails, it exits.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_common.layouts.resources import KINDS, named_paths
from pi_common.other_agents.known import MANIFESTS
from pi_host.packages.scopes.entries import Listed, read_entries
from pi_host.packages.scopes.files import Entry, ScopeFiles, is_hidden_from_pi, spec_of
from pi_host.packages.sources.folder import local_path
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, read_json

_SCRIPTS = (".ts", ".js", ".mts", ".mjs", ".cjs")


def entries_beside_pi(listed: Sequence[Listed], scope: ScopeFiles) -> list[Entry]:
    """Return the entries as they should be written. Only those that Pi would fail on differ."""
    return [_beside_pi(item, scope.folder) for item in listed]


def in_pis_way(listed: Sequence[Listed], scope: ScopeFiles) -> list[str]:
    """List the sources that Pi would fail on, as they are written now."""
    return [item.spec for item in listed if _beside_pi(item, scope.folder) != item.entry]


def clear_pis_way(scope: ScopeFiles) -> None:
    """Rewrite those entries in a scope's settings. What they mean to this program stays the same."""
    with editing_json(scope.settings_path) as settings:
        settings["packages"] = entries_beside_pi(read_entries(scope.entries(scope.state()), scope), scope)


def _beside_pi(item: Listed, base: Path) -> Entry:
    entry, source = item.entry, item.source
    if source is None or is_hidden_from_pi(entry):
        return entry
    spec = spec_of(entry)
    hidden = item.hidden_from_pi().entry
    if source.is_beyond_pi:
        return hidden
    _, path = local_path(spec, base) or (None, str(base / spec))
    if os.path.isfile(path):
        return entry if path.endswith(_SCRIPTS) else hidden
    if not os.path.isdir(path):
        return entry
    folder = Path(path)
    if lists_python(folder):
        return hidden
    declared = _declared_for_pi(folder)
    if any(kind in declared or (folder / kind).exists() for kind in KINDS):
        return entry
    is_extension = any((folder / name).exists() for name in ("index.ts", "index.js"))
    is_plugin = any((folder / manifest).exists() for manifest in MANIFESTS)  # whose index.js is not for Pi
    return entry if is_extension and not is_plugin else item.table


def lists_python(folder: Path) -> bool:
    """Say whether a package's `package.json` lists an extension in Python, which Pi would try to run."""
    files = named_paths({"extensions": _declared_for_pi(folder).get("extensions")})
    return any(file.endswith(".py") for file in files)


def _declared_for_pi(folder: Path) -> dict[str, Any]:
    """Return the `pi` table of a folder's `package.json`."""
    with suppress(PiError):
        declared = read_json(folder / "package.json").get("pi")
        return declared if isinstance(declared, dict) else {}
    return {}
