"""Translating our tool calls to and from another agent's, and deciding which of them a hook is for."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from pi_common.other_agents.interface import HookFormat
from pi_common.other_agents.known import HOOK_FORMATS, our_tools, tool_aliases
from pi_host.security.tool_calls.command_line import commands_in
from pi_host.security.tool_calls.rules import command_matches, with_underscores

Arguments = dict[str, Any]
PluginServers = Mapping[str, tuple[str, str]]  # a server's name here -> its plugin, and its name in that

_FILE_TOOLS = ("read", "write", "edit")
_EDIT_KEYS = ("oldText", "newText")
# What may stand before a command's name: a variable, a keyword, or a program that runs it and its options.
_BEFORE_COMMAND = (
    r"""^(?:(?:\w+=(?>"[^"]*"|'[^']*'|\S)*|if|then|elif|else|while|until|do|!|-\S*|\d\S*"""
    r"|time|timeout|nice|nohup|stdbuf|command|builtin|exec|env|sudo|xargs) )+"
)


def their_name(hook_format: HookFormat, tool: str, servers: PluginServers) -> str:
    """Return what the other agent would call one of our tools."""
    names = hook_format.tools
    if not tool.startswith("mcp__"):
        return names.names.get(tool, [tool])[0]
    server, _, own_name = tool.removeprefix("mcp__").partition("__")
    brought = {name.replace("-", "_"): each for name, each in servers.items()}
    if server in brought:
        plugin, server = brought[server]
        return names.plugin_mcp_tool.format(plugin=plugin, server=server, tool=own_name)
    return names.mcp_tool.format(server=server, tool=own_name)


def matches(matcher: str, names: Iterable[str]) -> bool:
    """Say whether a hook's matcher fits any of these names.

    A list of plain names, such as `Edit|Write`, must have one of them whole. All else is a regular
    expression, which may match a part.
    """
    if re.fullmatch(r"[\w|, -]+", matcher):
        listed = re.split(r"[|, ]+", matcher.lower())
        return any(name.lower() in listed for name in names)
    return any(re.search(matcher, name) for name in names)


def matches_tool(matcher: str, hook_format: HookFormat, tool: str, servers: PluginServers) -> bool:
    """Say whether a hook's matcher fits one of our tools, under any name that the hook may know it by."""
    names = list(hook_format.tools.names.get(tool, ()))
    if not (names and hook_format.tool_matchers_are_regex):  # where a part of our name would match by chance
        names.append(tool)
    if tool.startswith("mcp__"):  # in our names, a hyphen has become an underscore
        names += [their_name(each, tool, servers).replace("-", "_") for each in HOOK_FORMATS.values()]
        matcher = with_underscores(matcher)
    if hook_format.tool_matchers_are_regex:
        return any(re.search(matcher, name) for name in names)
    return matches(matcher, names)


def meets(condition: str, name: str, call: Arguments, cwd: str) -> bool:
    """Say whether a call meets a hook's `if`, such as `Bash(git *)` or `Edit(*.ts)`. In doubt it does.

    `name` and `call` are in the other agent's spelling.
    """
    tool, _, pattern = condition.removesuffix(")").partition("(")
    if name.startswith("mcp__"):
        names = (name, re.sub(r"^mcp__plugin_[^_]+_", "mcp__", name))
        return any(fnmatchcase(each.replace("-", "_"), f"{tool.replace('-', '_')}*") for each in names)
    meant = {tool, *our_tools(tool)}
    if tool == "Edit":  # a rule for it covers every tool that changes a file
        meant.add("write")
    if meant.isdisjoint([name, *our_tools(name)]):
        return False
    if pattern and isinstance(call.get("command"), str):
        return _command_fits(call["command"], pattern)
    if pattern and isinstance(call.get("file_path"), str):
        return _path_fits(call["file_path"], pattern, cwd)
    return True


def _command_fits(line: str, pattern: str) -> bool:
    """Whether the line, or any command in it, fits a pattern in which only `*` is special."""
    pattern = re.sub(r":\*$", " *", pattern)
    pattern = re.sub(r"[?[]", r"[\g<0>]", pattern)
    names_arguments = len(pattern.removesuffix(" *").split()) > 1
    if names_arguments and ("$" in line or "`" in line):  # they are not known until the shell has run
        return True
    commands = list(commands_in(line))
    candidates = [line, *commands, *(re.sub(_BEFORE_COMMAND, "", command) for command in commands)]
    return any(command_matches(each, pattern) for each in candidates)


def _path_fits(path: str, pattern: str, cwd: str) -> bool:
    """A pattern that starts with `//` is absolute, and one with no `/` fits in any folder."""
    pattern = os.path.expanduser(pattern[1:] if pattern.startswith("//") else pattern.lstrip("/"))
    pattern = os.path.normpath(os.path.join(cwd, pattern)) if "/" in pattern else f"*/{pattern}"
    return fnmatchcase(path, pattern.replace("**/", "*"))


def their_calls(
    hook_format: HookFormat, tool: str, arguments: Arguments, cwd: str, servers: PluginServers
) -> tuple[str, list[Arguments]]:
    """Translate one of our calls into the other agent's name for the tool, and the arguments of its calls.

    Their edit makes one change, so one of ours may be several of theirs.
    """
    renamed = hook_format.tools.arguments.get(tool, {})
    # An argument that our tool would ignore must not pass for the one that it uses.
    told = {key: value for key, value in arguments.items() if key not in renamed.values()}
    if tool in _FILE_TOOLS and isinstance(told.get("path"), str):
        told["path"] = os.path.normpath(os.path.join(cwd, told["path"]))
    time_key = hook_format.tools.in_milliseconds.get(tool)
    if time_key and isinstance(told.get(time_key), int | float):
        told[time_key] = round(told[time_key] * 1000)
    edits = _take_edits(told, renamed) if tool == "edit" else []
    calls = [{renamed.get(key, key): value for key, value in (told | edit).items()} for edit in edits or [{}]]
    return their_name(hook_format, tool, servers), calls


def our_arguments(
    hook_format: HookFormat, tool: str, arguments: Arguments, call: Arguments, position: int
) -> Arguments:
    """Return our `arguments` after a hook has changed the call at `position` of `their_calls` to `call`."""
    renamed = hook_format.tools.arguments.get(tool, {})
    our_names = {theirs: ours for ours, theirs in renamed.items()}
    changed = {our_names.get(key, key): value for key, value in call.items()}
    if tool in tool_aliases():  # theirs take a description, and ours do not
        changed.pop("description", None)
    time_key = hook_format.tools.in_milliseconds.get(tool)
    if time_key and isinstance(changed.get(time_key), int | float):
        changed[time_key] /= 1000
    if tool == "edit":
        edits = _take_edits(dict(arguments), renamed)
        edits[position : position + 1] = [{key: changed.pop(key) for key in _EDIT_KEYS if key in changed}]
        changed["edits"] = edits
    return changed


def _take_edits(arguments: Arguments, renamed: Mapping[str, str]) -> list[Arguments]:
    """Take the changes out of an edit's arguments, without any key that would pass for a path or a text."""
    single = {key: arguments.pop(key) for key in _EDIT_KEYS if key in arguments}
    given = arguments.pop("edits", None)
    listed = given if isinstance(given, list) else []
    edits = [each for each in (*listed, single) if each and isinstance(each, dict)]
    misleading = {"path", *renamed.values()}
    return [{key: value for key, value in each.items() if key not in misleading} for each in edits]
