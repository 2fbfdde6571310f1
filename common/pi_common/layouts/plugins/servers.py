"""Turning another agent's entry for an MCP server into one of `mcp.json`."""

from typing import Any

from pi_common.left_out import LeftOut, Omission
from pi_common.other_agents.interface import ServerFormat
from pi_sdk.mcp_entries import FOREIGN_TYPES, Table, in_our_spelling

_OUR_KEYS = "command args env cwd url headers type oauth timeout description enabled exposure toolExposure"
_OUR_OAUTH_KEYS = ("clientId", "clientSecret", "clientName", "scope", "callbackPort", "callbackUrl")
_TRANSPORTS = ("stdio", "http", "streamable-http", "sse")
_TYPES: Table = {
    "args": list,
    "enabled": bool,
    "timeout": int | float,
    **dict.fromkeys(("command", "url", "cwd", "description", "exposure"), str),
    **dict.fromkeys(("env", "headers", "oauth", "toolExposure"), dict),
    **FOREIGN_TYPES,
}


def server_entry(name: str, written: Any, server_format: ServerFormat) -> tuple[Table | None, list[LeftOut]]:
    """Return the entry for `mcp.json`, or None if the server cannot be used, and what was left out."""
    fields: Table = written if isinstance(written, dict) else {}
    entry = in_our_spelling({key: value for key, value in fields.items() if value is not None})
    if problem := _why_it_is_unusable(name, entry):
        return None, [problem]
    if entry.get("type") == "sse":  # which Pi would refuse. It is tried when a server does not take HTTP.
        del entry["type"]
    if fields.get("disabled"):
        entry["enabled"] = False
    if (fields.get("timeout") or 0) >= server_format.ticks_per_second:  # less was meant as seconds
        entry["timeout"] /= server_format.ticks_per_second
    kept = {key: entry[key] for key in _OUR_KEYS.split() if key in entry}
    unknown = list(entry.keys() - {*kept, "note"})
    if "oauth" in kept:
        unknown += [f"oauth.{key}" for key in kept["oauth"].keys() - {*_OUR_OAUTH_KEYS, "enabled"}]
        kept["oauth"] = {key: value for key, value in kept["oauth"].items() if key in _OUR_OAUTH_KEYS}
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
    texts = {
        "args": entry.get("args", ()),
        **{key: entry.get(key, {}).values() for key in ("env", "headers")},
    }
    for key, values in texts.items():
        if not all(isinstance(value, str) for value in values):
            return LeftOut.of(Omission.SERVER_INVALID, name, key)
    return None
