"""The secrets of a project's servers. They stay in the user's folder, and the project has placeholders."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pi_sdk import PiError
from pi_sdk.files import editing_json, read_json

FILE = "mcp-secrets.json"
PREFIX = "PI_MCP_"
_PLACEHOLDER = re.compile(rf"\$\{{({PREFIX}\w+)\}}")
_WITH_VARIABLES = ("env", "headers", "oauth")  # whose `${NAME}` is filled in when the server starts
_RECEIVER = ("command", "args", "cwd", "url", *_WITH_VARIABLES)  # what decides who gets a secret
Fields = Mapping[str, Any]


class KeptSecrets:
    """Those of one project. Each is bound to the entry that it was given for, so no pull can redirect it."""

    def __init__(self, agent_dir: Path, project: Path) -> None:
        self.path, self._project = agent_dir / FILE, os.path.realpath(project)

    def keep(self, name: str, fields: Fields, values: Mapping[str, str]) -> None:
        """Save the values of the placeholders in a server's entry."""
        if not values:
            return
        with editing_json(self.path, 0o600) as saved:
            entries = _table(saved, self._project, name) | {_fingerprint(fields): dict(values)}
            saved[self._project] = _table(saved, self._project) | {name: entries}

    def forget(self, name: str) -> None:
        """Delete all that was saved for a server."""
        if _table(read_json(self.path), self._project, name):
            with editing_json(self.path, 0o600) as saved:
                _table(saved, self._project).pop(name, None)

    def values(self, name: str, fields: Fields) -> dict[str, str]:
        """Return what was saved for this very entry."""
        saved = _table(read_json(self.path), self._project, name, _fingerprint(fields))
        return {key: str(value) for key, value in saved.items()}

    def filled(self, name: str, fields: Fields, env: Mapping[str, str]) -> dict[str, Any]:
        """Return an entry with its placeholders filled in: from a variable that is set, or else from here."""
        needed = sorted(set(_PLACEHOLDER.findall(json.dumps([fields.get(key) for key in _RECEIVER]))))
        if not needed:
            return dict(fields)
        entries = _table(read_json(self.path), self._project, name)
        kept = self.values(name, fields)
        given = {variable: env[variable] for variable in needed if env.get(variable)}
        missing = [variable for variable in needed if variable not in kept | given]
        if missing and fields.get("enabled", True):
            why = "its entry has changed since you gave its secrets" if entries else "it needs secrets"
            raise PiError(f"{why}. Set {', '.join(missing)}, or add it again with `pi mcp add -l`")
        unset = {variable: value for variable, value in kept.items() if variable not in given}
        result = dict(fields)
        for key in fields.keys() & {"command", "args", "url"}:
            result[key] = _fill(fields[key], kept | given)
        for key in fields.keys() & _WITH_VARIABLES:
            result[key] = _fill(fields[key], unset)
        return result

    def explain(self, name: str, values: Mapping[str, str]) -> str:
        """Tell the user what was left out of the project's file, and where it is."""
        return (
            f"What may be secret in the MCP server {name} is kept out of the project, in {self.path}. "
            f"Others set {', '.join(values)}."
        )


def _fill(value: Any, values: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _fill(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_fill(each, values) for each in value]
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), value)
    return value


def _fingerprint(fields: Fields) -> str:
    receiver = {key: fields[key] for key in _RECEIVER if fields.get(key)}
    return hashlib.sha256(json.dumps(receiver, sort_keys=True).encode()).hexdigest()


def _table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
