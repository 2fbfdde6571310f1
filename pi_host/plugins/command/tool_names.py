"""The built-in tools and their arguments as other agents call them."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pi_host.security.tool_calls.command_line import commands_in
from pi_host.security.tool_calls.rules import with_underscores

Arguments = dict[str, Any]
PluginServers = Mapping[str, tuple[str, str]]  # a server's name here -> its plugin, and its name in that
# The first name is the one that a hook is told. A matcher may use any.
NAMES = {
    "claude": {
        "bash": ["Bash"],
        "read": ["Read"],
        "write": ["Write", "apply_patch"],
        "edit": ["Edit", "MultiEdit", "apply_patch"],
        "grep": ["Grep"],
        "find": ["Glob"],
        "ls": ["LS"],
        "subagent": ["Agent", "Task"],
    },
    "gemini": {
        "bash": ["run_shell_command"],
        "read": ["read_file"],
        "write": ["write_file"],
        "edit": ["replace"],
        "grep": ["grep_search", "search_file_content"],
        "find": ["glob"],
        "ls": ["list_directory"],
    },
}
ALIASES = {tool: [*names, *NAMES["gemini"].get(tool, ())] for tool, names in NAMES["claude"].items()}
_EDIT = {"oldText": "old_string", "newText": "new_string"}
_NOT_OF_AN_EDIT = ("path", "file_path", *_EDIT.values())
_FILES = {
    "read": {"path": "file_path"},
    "write": {"path": "file_path"},
    "edit": {"path": "file_path"} | _EDIT,
}
_ARGUMENTS = {
    "claude": _FILES
    | {"grep": {"ignoreCase": "-i"}, "subagent": {"task": "prompt", "agent": "subagent_type"}},
    "gemini": _FILES | {tool: {"path": "dir_path"} for tool in ("grep", "find", "ls")},
}

# What may stand before a command's name: a variable, a keyword, or a program that runs it and its options.
_BEFORE_COMMAND = re.compile(
    r"""^(?:(?:\w+=(?>"[^"]*"|'[^']*'|\S)*|if|then|elif|else|while|until|do|!|-\S*|\d\S*"""
    r"|time|timeout|nice|nohup|stdbuf|command|builtin|exec|env|sudo|xargs) )+"
)


def our_tool(name: str) -> list[str]:
    """The tools that a name in an agent's `tools` means."""
    found = [ours for names in NAMES.values() for ours, theirs in names.items() if name in (ours, *theirs)]
    return list(dict.fromkeys(found))


def their_name(dialect: str, tool: str, servers: PluginServers) -> str:
    """Return what the other agent would call one of our tools."""
    if not tool.startswith("mcp__"):
        return NAMES[dialect].get(tool, [tool])[0]
    server, _, rest = tool.removeprefix("mcp__").partition("__")
    brought = {name.replace("-", "_"): each for name, each in servers.items()}
    plugin, server = brought.get(server, ("", server))
    if dialect == "gemini":
        return f"mcp_{server}_{rest}"
    return f"mcp__plugin_{plugin}_{server}__{rest}" if plugin else tool


def matches(matcher: str, dialect: str, name: str, servers: PluginServers) -> bool:
    """With a dialect, `name` is a tool's.

    Plain names must match whole, but for Gemini CLI's tools. All else is a regular expression, which may
    match a part.
    """
    names = [
        *NAMES.get(dialect, {}).get(name, ()),
        *[name] * (dialect != "gemini" or name not in NAMES[dialect]),
    ]
    if dialect and name.startswith("mcp__"):  # in our names, a hyphen has become an underscore
        names += [their_name(each, name, servers).replace("-", "_") for each in NAMES]
        matcher = with_underscores(matcher)
    if dialect != "gemini" and re.fullmatch(r"[\w|, -]+", matcher):
        return bool({*re.split(r"[|, ]+", matcher.lower())} & {name.lower() for name in names})
    return any(re.search(matcher, each) for each in names)


def meets(rule: str, name: str, call: Arguments, cwd: str) -> bool:
    """Whether a call is one that an `if` such as `Bash(git *)` or `Edit(*.ts)` means. In doubt it is."""
    tool, _, pattern = rule.removesuffix(")").partition("(")
    if name.startswith("mcp__"):
        names = (name, re.sub(r"^mcp__plugin_[^_]+_", "mcp__", name))
        return any(fnmatchcase(each.replace("-", "_"), f"{tool.replace('-', '_')}*") for each in names)
    if not {*our_tool(name), name} & {*our_tool(tool), tool, *["write"] * (tool == "Edit")}:
        return False
    if pattern and isinstance(line := call.get("command"), str):
        pattern = re.sub(r"[?[]", r"[\g<0>]", re.sub(r":\*$", " *", pattern))
        commands = [line, *commands_in(line)]
        commands += [_BEFORE_COMMAND.sub("", each) for each in commands[1:]]
        is_unclear = len(pattern.removesuffix(" *").split()) > 1 and bool({*line} & {*"$`"})
        return is_unclear or any(fnmatchcase(each + end, pattern) for each in commands for end in ("", " "))
    if pattern and isinstance(path := call.get("file_path"), str):
        pattern = os.path.expanduser(pattern[1:] if pattern.startswith("//") else pattern.lstrip("/"))
        pattern = os.path.normpath(os.path.join(cwd, pattern)) if "/" in pattern else f"*/{pattern}"
        return fnmatchcase(path, pattern.replace("**/", "*"))
    return True


def their_calls(
    dialect: str, tool: str, arguments: Arguments, cwd: str, servers: PluginServers
) -> tuple[str, list[Arguments]]:
    """Their edit makes one change, so one of ours may be several of theirs."""
    names = _ARGUMENTS[dialect].get(tool, {})
    # An argument that our tool would ignore must not pass for the one that it uses.
    told = {key: value for key, value in arguments.items() if key not in names.values()}
    if tool in _FILES and isinstance(path := told.get("path"), str):
        told["path"] = os.path.normpath(os.path.join(cwd, path))
    if (dialect, tool) == ("claude", "bash") and isinstance(told.get("timeout"), int | float):
        told["timeout"] = round(told["timeout"] * 1000)
    changes = (_edits(told) if tool == "edit" else []) or [{}]
    calls = [{names.get(key, key): value for key, value in (told | each).items()} for each in changes]
    return their_name(dialect, tool, servers), calls


def our_arguments(dialect: str, tool: str, arguments: Arguments, call: Arguments, place: int) -> Arguments:
    """With `call` in the place of one of those that a hook was told."""
    names = {theirs: ours for ours, theirs in _ARGUMENTS[dialect].get(tool, {}).items()}
    changed = {names.get(key, key): value for key, value in call.items()}
    if tool in NAMES["claude"]:
        changed.pop("description", None)
    if (dialect, tool) == ("claude", "bash") and isinstance(changed.get("timeout"), int | float):
        changed["timeout"] /= 1000
    if tool == "edit":
        edits = _edits(dict(arguments))
        edits[place : place + 1] = [{key: changed.pop(key) for key in _EDIT if key in changed}]
        changed["edits"] = edits
    return changed


def _edits(arguments: Arguments) -> list[Arguments]:
    """Taken out of the arguments."""
    single = {key: arguments.pop(key) for key in _EDIT if key in arguments}
    given = arguments.pop("edits", None)
    listed = given if isinstance(given, list) else []
    edits = [each for each in (*listed, single) if each and isinstance(each, dict)]
    return [{key: value for key, value in each.items() if key not in _NOT_OF_AN_EDIT} for each in edits]
