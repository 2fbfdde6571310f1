"""Turning another agent's entry for an MCP server into one of `mcp.json`.

People copy entries from one agent to the next, so every agent's keys are understood in any agent's file.
"""

import re
from collections.abc import Iterable
from typing import Any

from pi_common.left_out import LeftOut, Omission
from pi_common.other_agents.interface import ServerFormat
from pi_common.other_agents.known import AGENTS

Table = dict[str, Any]

_OUR_KEYS = "command args env cwd url headers type oauth timeout description enabled".split()  # noqa: SIM905
_OUR_OAUTH_KEYS = ("clientId", "clientSecret", "clientName", "scope", "callbackPort", "callbackUrl")
_TRANSPORTS = ("stdio", "http", "streamable-http", "sse")

_FORMATS = [agent.servers for agent in AGENTS]
_RENAMED = {theirs: ours for each in _FORMATS for theirs, ours in each.keys.items()}
_OAUTH_KEYS = {key: key for key in _OUR_OAUTH_KEYS}
_OAUTH_KEYS |= {theirs: ours for each in _FORMATS for theirs, ours in each.oauth_keys.items()}
_SHOWN_TOOLS = [each.shown_tools_key for each in _FORMATS if each.shown_tools_key]
_HIDDEN_TOOLS = [each.hidden_tools_key for each in _FORMATS if each.hidden_tools_key]
_HEADER_VARIABLES = [each.header_variables_key for each in _FORMATS if each.header_variables_key]
_BEARER_VARIABLES = [each.bearer_variable_key for each in _FORMATS if each.bearer_variable_key]
_TYPES: Table = {
    "args": list,
    "enabled": bool,
    "timeout": int | float,
    **dict.fromkeys(("command", "url", "cwd", "description"), str),
    **dict.fromkeys(("env", "headers", "oauth", *_HEADER_VARIABLES), dict),
    **dict.fromkeys((*_SHOWN_TOOLS, *_HIDDEN_TOOLS), list),
}


def server_name(name: str) -> str:
    """Return a server's name with only the characters that `mcp.json` allows."""
    return re.sub(r"[^A-Za-z0-9_-]", "-", name) or "-"


def server_entry(name: str, written: Any, server_format: ServerFormat) -> tuple[Table | None, list[LeftOut]]:
    """Return the entry for `mcp.json`, or None if the server cannot be used, and what was left out."""
    fields: Table = written if isinstance(written, dict) else {}
    entry = {_RENAMED.get(key, key): value for key, value in fields.items() if value is not None}
    if problem := _why_it_is_unusable(name, entry):
        return None, [problem]
    if entry.get("type") == "sse":  # which Pi would refuse. It is tried when a server does not take HTTP.
        del entry["type"]
    if entry.pop("disabled", None):
        entry["enabled"] = False
    if "timeout" in entry:
        entry["timeout"] /= server_format.ticks_per_second
    _make_values_text(entry)
    _move_variables_to_headers(entry)
    unknown = _rename_oauth_keys(entry)
    exposure = _take_tool_exposure(entry)
    unknown += entry.keys() - {*_OUR_KEYS, "note"}
    kept = {key: entry[key] for key in _OUR_KEYS if key in entry}
    if exposure:
        kept["toolExposure"] = exposure
    if unknown:
        return kept, [LeftOut.of(Omission.SERVER_KEYS, ", ".join(sorted(unknown)), name)]
    return kept, []


def _why_it_is_unusable(name: str, entry: Table) -> LeftOut | None:
    if not entry.get("command") and not entry.get("url"):
        return LeftOut.of(Omission.SERVER_INCOMPLETE, name)
    if entry.get("type", "http") not in _TRANSPORTS:
        return LeftOut.of(Omission.SERVER_TRANSPORT, name, entry["type"])
    for key, kind in _TYPES.items():
        if key in entry and not isinstance(entry[key], kind):
            return LeftOut.of(Omission.SERVER_INVALID, name, key)
    return None


def _make_values_text(entry: Table) -> None:
    """People write a port as a number, and a switch as `true`."""

    def as_text(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value)

    for key in entry.keys() & {"env", "headers"}:
        entry[key] = {variable: as_text(value) for variable, value in entry[key].items()}
    if "args" in entry:
        entry["args"] = list(map(as_text, entry["args"]))


def _move_variables_to_headers(entry: Table) -> None:
    for key in _HEADER_VARIABLES:
        for header, variable in entry.pop(key, {}).items():
            entry["headers"] = entry.get("headers", {}) | {header: f"${{{variable}}}"}
    for key in _BEARER_VARIABLES:
        variable = entry.pop(key, None)
        if isinstance(variable, str):
            entry["headers"] = {"Authorization": f"Bearer ${{{variable}}}"} | entry.get("headers", {})


def _rename_oauth_keys(entry: Table) -> list[str]:
    """Put `oauth` in our spelling, and return the keys of it that we have no use for."""
    oauth = entry.pop("oauth", {})
    if oauth:
        entry["oauth"] = {
            _OAUTH_KEYS[key]: " ".join(map(str, value)) if isinstance(value, list) else value
            for key, value in oauth.items()
            if key in _OAUTH_KEYS
        }
    return [f"oauth.{key}" for key in oauth.keys() - {*_OAUTH_KEYS, "enabled"}]


def _take_tool_exposure(entry: Table) -> dict[str, str]:
    """Take the lists of tools to show and to hide out of an entry, and return them as `toolExposure`."""
    shown = _take_first(entry, _SHOWN_TOOLS)
    exposure = dict.fromkeys(shown, "codemode") | dict.fromkeys(_take_first(entry, _HIDDEN_TOOLS), "hidden")
    if shown:
        exposure["*"] = "hidden"
    return exposure


def _take_first(entry: Table, keys: Iterable[str]) -> list[str]:
    for key in keys:
        if tools := entry.pop(key, None):
            return list(map(str, tools))
    return []
