"""Reading entries for MCP servers, so that one means the same in whichever file it stands.

People copy entries from one agent to the next, so every agent's spelling is understood in any file.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

Table = dict[str, Any]

__all__ = ["VARIABLE", "entries_in", "values_used"]

VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")  # its name, and perhaps a default

_KEYS = {"httpUrl": "url", "serverUrl": "url", "http_headers": "headers", "tool_timeout_sec": "timeout"}
_OAUTH_KEYS = {"client_id": "clientId", "scopes": "scope", "redirectUri": "callbackUrl"}
_TRANSPORTS = {"local": "stdio", "streamableHttp": "streamable-http", "streamable_http": "streamable-http"}
_SHOWN_TOOLS = ("enabled_tools", "includeTools", "tools")
_HIDDEN_TOOLS = ("disabled_tools", "excludeTools", "disabledTools")
_HEADER_VARIABLES = "env_http_headers"  # maps a header to the variable that holds its value
_BEARER_VARIABLE = "bearer_token_env_var"
# The other agents' keys whose values must be of one type to be understood.
FOREIGN_TYPES: Mapping[str, type] = {
    "disabled": bool,
    _HEADER_VARIABLES: dict,
    **dict.fromkeys((*_SHOWN_TOOLS, *_HIDDEN_TOOLS), list),
}


def entries_in(servers: Mapping[str, Any]) -> Table:
    """Return the entries of an `mcpServers` table in our spelling, without those that are comments."""
    return {
        name: in_our_spelling(entry) if isinstance(entry, dict) else entry
        for name, entry in servers.items()
        if not is_comment(name, entry)
    }


def values_used(entry: Mapping[str, Any], values: Mapping[str, str]) -> dict[str, str]:
    """Pick the variables that an entry's command line, folder or address names. Any may be a secret."""
    written = str([entry.get(key) for key in ("command", "args", "cwd", "url")])
    return {name: values[name] for name, _ in VARIABLE.findall(written) if values.get(name)}


def is_comment(name: str, entry: object) -> bool:
    """Say whether a member of `mcpServers` is a remark, or an entry that was put aside by its name."""
    return name.startswith(("//", "#")) or (name.startswith(("_", "$")) and isinstance(entry, str))


def in_our_spelling(written: Mapping[str, Any]) -> Table:
    """Return an entry with other agents' keys turned into ours. What is misshapen stays, to be refused."""
    entry = {_KEYS[key]: value for key, value in written.items() if key in _KEYS}
    entry |= {key: value for key, value in written.items() if key not in _KEYS}
    if isinstance(entry.get("type"), str):
        entry["type"] = _TRANSPORTS.get(entry["type"], entry["type"])
    if isinstance(entry.get("disabled"), bool) and entry.pop("disabled"):
        entry.setdefault("enabled", False)
    for key in ("env", "headers"):
        if isinstance(entry.get(key), dict):
            entry[key] = {name: _as_text(value) for name, value in entry[key].items()}
    if isinstance(entry.get("args"), list):
        entry["args"] = list(map(_as_text, entry["args"]))
    if isinstance(entry.get("oauth"), dict):
        entry["oauth"] = {_OAUTH_KEYS.get(key, key): _joined(each) for key, each in entry["oauth"].items()}
    if isinstance(entry.get("headers", {}), dict):
        _move_variables_to_headers(entry)
    if isinstance(entry.get("toolExposure", {}), dict):
        _move_tool_lists_to_exposure(entry)
    return entry


def _as_text(value: object) -> object:
    """People write a port as a number, and a switch as `true`."""
    return str(value).lower() if isinstance(value, int | float) else value


def _joined(value: object) -> object:
    return " ".join(map(str, value)) if isinstance(value, list) else value


def _move_variables_to_headers(entry: Table) -> None:
    headers = {}
    if isinstance(entry.get(_BEARER_VARIABLE), str):
        headers["Authorization"] = f"Bearer ${{{entry.pop(_BEARER_VARIABLE)}}}"
    headers |= entry.get("headers", {})
    if isinstance(entry.get(_HEADER_VARIABLES), dict):
        headers |= {header: f"${{{name}}}" for header, name in entry.pop(_HEADER_VARIABLES).items()}
    if headers:
        entry["headers"] = headers


def _move_tool_lists_to_exposure(entry: Table) -> None:
    shown = _take_lists(entry, _SHOWN_TOOLS)
    exposure: Table = dict.fromkeys(_take_lists(entry, _HIDDEN_TOOLS), "hidden")
    if shown and "*" not in shown:
        exposure = dict.fromkeys(shown, entry.get("exposure", "codemode")) | exposure | {"*": "hidden"}
    if exposure:
        entry["toolExposure"] = exposure | entry.get("toolExposure", {})


def _take_lists(entry: Table, keys: Iterable[str]) -> list[str]:
    return [str(tool) for key in keys if isinstance(entry.get(key), list) for tool in entry.pop(key)]
