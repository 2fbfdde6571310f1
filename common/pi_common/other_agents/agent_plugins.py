"""Agent Plugins 1.0, the format that several agents share: skills, servers, and a folder for each vendor."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pi_common.other_agents import claude_code, copilot
from pi_common.other_agents.interface import USUAL_PLACES, AgentFiles, OtherAgent, Placeholders, PluginFormat
from pi_common.runnable import LITERAL_KEY, PackagedServer, server_name
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from pi_common.other_agents.parts import Parts

_SCHEMA = "https://agent-plugins.org/schemas/1.0.0/{}.schema.json"
_NAME = re.compile(r"(?!.*(--|\.\.))[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?")
_TEXTS = ("$schema", "name", "version", "description", "homepage", "repository", "license")
_FIELDS = {**dict.fromkeys(_TEXTS, str), "author": dict, "keywords": list}
_COPILOT, _CODEX = "com.github.copilot", "com.openai"  # the vendors whose extensions are read
_ONLY_FOR_SHOW = ("logo", "interface")
_KEYS_BY_TRANSPORT = {
    "stdio": {"command": str, "args": list, "env": dict, "cwd": str},
    "streamable-http": {"url": str, "headers": dict},
    "sse": {"url": str, "headers": dict},
}
_FOLDER = re.compile(r"(\.(?=/)|\$\{PLUGIN_ROOT\}|\$\{PLUGIN_DATA\})(/.*)?", re.S)


def _prepare(parts: Parts) -> None:
    """Check the manifest, and keep of it only what may name a part: the rest are in fixed places."""
    from pi_common.left_out import Omission
    from pi_common.other_agents.set_up import table_at

    manifest = parts.manifest
    if problem := _why_it_is_invalid(manifest):
        raise PiError(f"{parts.manifest_file}: {problem}")
    unknown = manifest.keys() - {*_FIELDS, "extensions"}
    if not isinstance(manifest.get("extensions", {}), dict):
        unknown.add("extensions")
    if unknown:
        parts.leave_out(Omission.UNUSED_FIELDS, "plugin.json", ", ".join(sorted(unknown)))
    _name_other_vendors(parts, table_at(manifest, "extensions"))
    parts.manifest = {key: manifest[key] for key in ("name", "version") if key in manifest}
    parts.manifest["hooks"] = table_at(manifest, "extensions", _CODEX).get("hooks")
    for key in ("agents", "commands"):  # plugins from before the vendors' folders have these at the top
        if (parts.top / _COPILOT / key).is_dir():
            parts.usual[key] = (f"{_COPILOT}/{key}",)
    if not parts.is_first:  # that agent has said which of the hooks at the top are meant
        parts.usual["hooks"] = (f"{_COPILOT}/hooks/hooks.json",)


def _why_it_is_invalid(manifest: dict[str, Any]) -> str | None:
    if manifest.get("$schema") != _SCHEMA.format("plugin"):
        return f"its `$schema` is not that of Agent Plugins 1.0.0, but {manifest.get('$schema')}"
    for key, kind in _FIELDS.items():
        if key in manifest and not isinstance(manifest[key], kind):
            return f"its `{key}` is not valid"
    if not _NAME.fullmatch(manifest.get("name", "")):
        return "its `name` must be up to 64 lower-case letters and digits, with single - or . between them"
    author = manifest.get("author", {})
    if author.keys() - {"name", "email", "url"} or not _are_texts(author):
        return "its `author` may have only a name, an email and a url"
    return None if _are_texts(manifest.get("keywords", [])) else "its `keywords` is not valid"


def _name_other_vendors(parts: Parts, extensions: dict[str, Any]) -> None:
    from pi_common.left_out import Omission

    for vendor, table in extensions.items():
        keys = table.keys() - {*_ONLY_FOR_SHOW} if isinstance(table, dict) else set()
        if vendor == _CODEX:
            keys.discard("hooks")
        paths = [each for key in keys if isinstance(table[key], list) for each in table[key]]
        paths = [each for each in paths if isinstance(each, str) and each.startswith("./")]
        if paths and not any(os.path.exists(parts.top / path) for path in paths):
            parts.leave_out(Omission.NOT_BUILT, ", ".join(sorted(keys)), vendor)
        elif keys:
            parts.leave_out(Omission.VENDOR, vendor, ", ".join(sorted(keys)))
    for folder in sorted(parts.top.glob("*.*/")):
        if folder.name == _COPILOT:
            others = sorted({each.name for each in folder.iterdir()} - {"agents", "commands", "hooks"})
            if others:
                parts.leave_out(Omission.VENDOR, _COPILOT, ", ".join(others))
        elif re.fullmatch(r"[a-z]{2,6}(\.[a-z0-9-]+)+", folder.name):
            parts.leave_out(Omission.VENDOR, folder.name, "its folder")


def _finish(parts: Parts) -> None:
    from pi_common.left_out import Omission

    parts.owns_mcp_json = True
    try:
        _add_servers(parts)
    except PiError as error:
        parts.leave_out(Omission.SERVERS_UNREADABLE, error.message.replace(f"{parts.top}/", ""))
    if parts.is_first and (parts.top / ".mcp.json").exists() and not (parts.top / "mcp.json").exists():
        parts.leave_out(Omission.UNUSABLE, ".mcp.json", "Agent Plugins keeps servers in mcp.json")
    copilot.name_its_extensions(parts)


def _add_servers(parts: Parts) -> None:
    from pi_common.left_out import Omission
    from pi_common.limits import read_limited

    file = parts.top / "mcp.json"
    if not file.exists():
        return
    table = read_limited(file)
    if table.get("$schema") != _SCHEMA.format("mcp"):
        raise PiError(f"its mcp.json, whose `$schema` must be {_SCHEMA.format('mcp')}")
    if table.keys() != {"$schema", "mcpServers"} or not isinstance(table["mcpServers"], dict):
        raise PiError("its mcp.json, which must have an object `mcpServers` and nothing else")
    for name, written in table["mcpServers"].items():
        fields = written if isinstance(written, dict) else {}
        if key := _invalid_key(fields):
            parts.leave_out(Omission.SERVER_INVALID, name, key)
            continue
        entry = fields | {LITERAL_KEY: True}
        if fields["type"] == "stdio":
            entry["cwd"] = re.sub(r"^\./", "${PLUGIN_ROOT}/", fields.get("cwd", "${PLUGIN_ROOT}"))
        parts.servers[server_name(name)] = PackagedServer(server_name(name), entry, str(file))


def _invalid_key(fields: dict[str, Any]) -> str | None:
    """Return the key that makes a server's entry invalid, if one does."""
    kinds = _KEYS_BY_TRANSPORT.get(str(fields.get("type")))
    if kinds is None:
        return "type"
    for key, value in fields.items():
        if key != "type" and not (key in kinds and isinstance(value, kinds[key]) and _are_texts(value)):
            return key
    if "url" in kinds:
        headers = fields.get("headers", {})
        if len({name.lower() for name in headers}) < len(headers):
            return "headers"
        return None if _is_allowed_url(fields.get("url", "")) else "url"
    command = fields.get("command", "")
    if not (re.fullmatch(r"[^/\s]+", command) or (command.startswith("./") and _stays_inside(command))):
        return "command"
    folder = _FOLDER.fullmatch(fields.get("cwd", "./"))
    if not folder or not _stays_inside(f".{folder[2] or ''}"):
        return "cwd"
    return "env" if fields.get("env", {}).keys() & {"PLUGIN_ROOT", "PLUGIN_DATA"} else None


def _are_texts(value: Any) -> bool:
    """Whether all that a list or table holds is text."""
    return all(isinstance(each, str) for each in (value.values() if isinstance(value, dict) else value))


def _stays_inside(path: str) -> bool:
    return Path(os.path.normpath(path)).parts[:1] != ("..",)


def _is_allowed_url(url: str) -> bool:
    from ipaddress import ip_address

    try:
        address = urlsplit(url)
        if "#" in url or "@" in address.netloc or not address.hostname:
            return False
        if address.scheme == "http":
            return address.hostname == "localhost" or ip_address(address.hostname).is_loopback
    except ValueError:
        return False
    return address.scheme == "https"


AGENT = OtherAgent(
    name="Agent Plugins",
    files=AgentFiles(home_folders=(), project_folders=()),
    plugins=PluginFormat(
        manifests=("plugin.json",),
        is_its_manifest=copilot.names_the_shared_schema,
        hooks=claude_code.HOOKS,
        commands=claude_code.COMMANDS,
        prepare=_prepare,
        finish=_finish,
        usual={
            **USUAL_PLACES,
            "hooks": ("hooks/hooks.json", f"{_COPILOT}/hooks/hooks.json"),
        },
        replacing=("hooks",),
        without_own_hooks=copilot.without_own_hooks,
        marketplaces=copilot.MARKETPLACES,
        is_dispensable=True,
        is_strict=True,
    ),
    placeholders=Placeholders(root=("PLUGIN_ROOT",), data=("PLUGIN_DATA",)),
    agent_tools=copilot.AGENT_TOOLS,
)
