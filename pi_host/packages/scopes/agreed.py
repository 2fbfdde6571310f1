"""What a scope's files said of each server and package when the user consented to it.

The lock pins code, and the state holds its grant. Neither covers a server's arguments and variables, a
package's settings, or a package that is a folder of the project. Project trust covers those for our own
agent. For another agent, which may run them without that trust, this record does.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.security.trust.decisions import trusted_hashes
from pi_host.security.trust.project_files import Hashes, hash_files
from pi_sdk.errors import PiError
from pi_sdk.files import format_json, read_json, write_atomically

POLICY_VARIABLE = "PI_SYSTEM_POLICY"
# The gate judges a change of `permissions` itself, and the others change nothing that runs.
_FREE_TO_CHANGE = ("permissions", "enabled", "description", "timeout")


def remember_consent(scope: ScopeFiles, agreed: Iterable[Installation]) -> None:
    """Record the terms of what the user has just agreed to, and the policy file that a variable named."""
    before = _read(scope)
    record: dict[str, Any] = {}
    if named := scope.places.env.get(POLICY_VARIABLE):
        record["policy"] = os.path.abspath(named)
    if scope.name == "project":
        record["terms"] = before.get("terms", {}) | _terms_of_all(scope, list(agreed))
    record = {key: value for key, value in record.items() if value}
    if record != before:
        write_atomically(_path(scope), format_json(record), 0o600)


def policy_at_install(scope: ScopeFiles) -> str | None:
    """Return the policy file that `PI_SYSTEM_POLICY` named when the scope was last changed."""
    named: str | None = _read(scope).get("policy")
    return named


def why_server_needs_trust(scope: ScopeFiles, entry: ServerEntry) -> str | None:
    """Say why no consent covers one of a project's servers, or return None if one does.

    Raises if it can be locked and is not installed, since an install would ask for that consent.
    """
    if "url" in entry.fields:
        return "it is remote, so no install has asked about it"
    if not entry.download:
        return "its command cannot be locked, so no install has asked about it"
    if not installations(scope.state().now, entry.key):
        raise _not_installed(scope)
    if _runs_a_command(entry):
        return "its entry gets a value from a `!command`, which runs outside its grant"
    if _recorded(scope, f"mcp:{entry.name}") == _server_terms(entry) or _is_as_trusted(scope, "mcp.json"):
        return None
    return "its entry is not as it was when you agreed to it"


def why_package_needs_trust(scope: ScopeFiles, id_: str) -> str | None:
    """Say why no consent covers one of a project's packages, or return None if one does."""
    item = installations(scope.state().now).get(id_)
    if item is None:
        raise _not_installed(scope)
    config = _config_terms(scope, item)
    if _recorded(scope, f"config:{id_}") != config and not _is_as_trusted(scope, "settings.json"):
        return "its `packageConfig` is not as it was when you agreed to it"
    if item.key is None:
        trusted = trusted_hashes(scope.places) or {}
        files = _folder_terms(scope, item, hash_files(scope.places, trusted))
        if files not in (_recorded(scope, f"files:{id_}"), _folder_terms(scope, item, trusted)):
            return "its files are not as they were when you agreed to it"
    return None


def _terms_of_all(scope: ScopeFiles, agreed: Collection[Installation]) -> dict[str, str]:
    servers = {item.pin.server for item in agreed if item.pin.server}
    entries = [entry for entry in servers_of(scope) if entry.name in servers] if servers else []
    terms = {f"mcp:{entry.name}": _server_terms(entry) for entry in entries}
    packages = [item for item in agreed if not item.pin.server]
    terms |= {f"config:{item.pin.id}": _config_terms(scope, item) for item in packages}
    folders = [item for item in packages if item.key is None and item.grant.commands]
    hashes = hash_files(scope.places, {}) if folders else {}
    return terms | {f"files:{item.pin.id}": _folder_terms(scope, item, hashes) for item in folders}


def _server_terms(entry: ServerEntry) -> str:
    """Hash an entry, less the versions that it asks for: the lock and the gate answer for those."""
    fields = {key: value for key, value in entry.fields.items() if key not in _FREE_TO_CHANGE}
    if download := entry.download:
        fields["args"] = [[source.id for source in download.sources], download.program, download.arguments]
    return _hashed(fields)


def _config_terms(scope: ScopeFiles, item: Installation) -> str:
    every = read_json(scope.settings_path).get("packageConfig")
    return _hashed(every.get(item.pin.name) if isinstance(every, dict) else None)


def _folder_terms(scope: ScopeFiles, item: Installation, hashes: Hashes) -> str:
    """Hash those of the project's files that are in a package's folder."""
    top = scope.places.cwd
    own = (name for name in hashes if Path(os.path.normpath(top / name)).is_relative_to(item.location))
    return _hashed({name: hashes[name][0] for name in own})


def _hashed(value: Any) -> str:
    """Hash a table. An empty one gives no text, as what was never recorded does."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest() if value else ""


def _runs_a_command(entry: ServerEntry) -> bool:
    env = entry.fields.get("env")
    return isinstance(env, Mapping) and any(str(value).startswith("!") for value in env.values())


def _is_as_trusted(scope: ScopeFiles, file: str) -> bool:
    """Say whether the user trusted the project while it had this very file, whatever else has changed."""
    path = scope.folder / file
    known = (trusted_hashes(scope.places) or {}).get(os.path.relpath(path, scope.places.cwd))
    return known is not None and known[0] == hashlib.sha256(path.read_bytes()).hexdigest()


def _recorded(scope: ScopeFiles, key: str) -> str:
    return str(_read(scope).get("terms", {}).get(key, ""))


def _read(scope: ScopeFiles) -> dict[str, Any]:
    record = read_json(_path(scope))
    if not isinstance(record.get("terms", {}), dict) or not isinstance(record.get("policy", ""), str):
        raise PiError(f"{_path(scope)} is damaged", "Delete it, and run `pi-host install`.")
    return record


def _not_installed(scope: ScopeFiles) -> PiError:
    return PiError("it is not installed here", f"Run `pi-host install --frozen` in {scope.places.cwd}.")


def _path(scope: ScopeFiles) -> Path:
    return scope.places.agent_dir / "agreed" / scope.state_path.name
