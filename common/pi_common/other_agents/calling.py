"""How another agent calls a hook: what it says of an event, and how it wants the answer.

`pi-host hook run` reads an event into our own names for tools and arguments. From there it reaches a hook of
any dialect as it does in a session.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pi_sdk.errors import PiError

Json = dict[str, Any]
# An agent lets a call through once a hook is overdue, so the wrapper gives up first. This is its time to get
# through the gate, besides the time of the hooks themselves.
START_SECONDS = 20
_SPARE_SECONDS = 10
_TEXT_KEYS = ("llmContent", "text_result_for_llm", "stdout", "content", "output", "text", "file")
_PATCH_HEADER = re.compile(r"\s*\*\*\* (Add File|Update File|Delete File|Move to):(.*)")


class Call(NamedTuple):
    """A tool call in our names. A tool that we have no like of keeps its own."""

    tool: str
    arguments: Json


class Verdict(NamedTuple):
    """What a package's hooks made of one event. There is no way to say that a call is approved."""

    blocks: str | None = None  # the reason. At a `Stop`, it keeps the agent going.
    asks: str | None = None  # the reason, if they want the user's approval
    stops: bool = False
    context: str = ""  # for the model
    arguments: Json | None = None  # in place of the call's, in the caller's spelling
    result: str | None = None  # in place of the tool's
    notice: str = ""  # for the user


class Caller(NamedTuple):
    """How an agent speaks to a hook."""

    tools: Mapping[str, str]  # its name for a tool -> ours
    arguments: Mapping[str, Mapping[str, str]]  # our tool -> its name for an argument -> ours
    answer: Callable[[str, Verdict, Json], Json]  # spells a verdict, given the common event and its fields
    # Reads a call that the tables do not cover, from the event and the names of the servers that we know.
    other_calls: Callable[[Json, Sequence[str]], list[Call] | None]
    can_ask: bool  # the user, for a hook that wants their approval
    blocking_code: int = (
        2  # to exit with when a call is blocked. With 2, that holds even if stdout is garbled.
    )
    common_fields: Callable[[Json], Json] = dict  # returns an event with Claude Code's names for its fields
    project_variable: str | None = None  # names the session's folder, if a hook may be started in another
    # The id of an agent whose hooks it runs too, and what tells its own events from that agent's.
    borrows: tuple[str, Callable[[Json], bool]] | None = None

    def calls(self, event: Json, servers: Sequence[str]) -> list[Call]:
        """Translate an event's tool call. A patch is one call for each of its changes."""
        name, given = event.get("tool_name"), event.get("tool_input")
        if not isinstance(name, str) or not name or not isinstance(given, dict):
            raise PiError("the event has no `tool_name`, or its `tool_input` is no object")
        others = self.other_calls(event, servers)
        if others is not None:
            return others
        tool = self.tools.get(name, name)
        arguments = self._in_our_names(tool, given)
        if tool == "edit" and isinstance(given.get("edits"), list):
            edits = [each for each in given["edits"] if isinstance(each, dict)]
            arguments["edits"] = [self._in_our_names(tool, each) for each in edits]
        if tool == "bash" and isinstance(arguments.get("timeout"), int | float):
            arguments["timeout"] /= 1000
        return [Call(tool, arguments)]

    def changed_input(self, given: Json, before: Call, after: Json) -> Json | None:
        """Spell a changed call as its `tool_input`, or return None if it is not one call of the agent's."""
        renamed = self.arguments.get(before.tool, {})
        if "edits" in before.arguments and before.tool == "edit":
            return None
        if before.tool == "edit":
            after = {key: value for key, value in after.items() if key != "edits"} | after["edits"][0]
        theirs = {ours: name for name, ours in renamed.items()}
        theirs |= {ours: name for name, ours in renamed.items() if name in given}
        changed = dict(given)
        for key in before.arguments.keys() - after.keys() - {"description"}:  # which some tools require
            changed.pop(theirs.get(key, key), None)
        for key, value in after.items():
            if value != before.arguments.get(key):
                is_time = (before.tool, key) == ("bash", "timeout") and isinstance(value, int | float)
                changed[theirs.get(key, key)] = round(value * 1000) if is_time else value
        return changed

    def _in_our_names(self, tool: str, given: Json) -> Json:
        """Rename arguments. One that the agent's tool ignores must not pass for the one that it uses."""
        renamed = self.arguments.get(tool, {})
        found = {key: value for key, value in given.items() if key not in (*renamed, *renamed.values())}
        for name in given.keys() & renamed.keys():
            if found.setdefault(renamed[name], given[name]) != given[name]:
                raise PiError(f"the call gives its {renamed[name]} twice, under different names")
        return found


def time_allowed(seconds: int) -> int:
    """Return the timeout, in seconds, of the entry for hooks that may take so long together."""
    return START_SECONDS + seconds + _SPARE_SECONDS


def mcp_call(server: str, tool: str, event: Json) -> Call:
    """Return an event's call as that of a server's tool."""
    return Call(f"mcp__{server}__{tool}", event["tool_input"])


def mcp_calls_by_prefix(event: Json, servers: Sequence[str], separator: str) -> list[Call] | None:
    """Read a tool's name as a server's, a separator and that of its tool, in each way that it can be."""
    name = event["tool_name"]
    fitting = [server for server in servers if name.startswith(server + separator)]
    return [mcp_call(server, name.removeprefix(server + separator), event) for server in fitting] or None


def patch_calls(patch: object) -> list[Call]:
    """Read the patch of an `apply_patch` tool as writes and edits. To delete a file is to write nothing."""
    files: list[tuple[str, str, list[str]]] = []
    for line in str(patch).split("\n"):
        if header := _PATCH_HEADER.fullmatch(line.rstrip()):
            files.append((header[1], header[2].strip(), []))
        elif files and not line.startswith("*** "):
            files[-1][2].append(line)
    if not files:
        raise PiError("the patch names no file")
    calls = []
    for action, path, lines in files:
        if action in ("Add File", "Delete File"):
            calls.append(Call("write", {"path": path, "content": _side(lines, "+")}))
        else:
            calls.append(
                Call("edit", {"path": path, "oldText": _side(lines, "-"), "newText": _side(lines, "+")})
            )
    return calls


def _side(lines: Sequence[str], sign: str) -> str:
    """Return the text before or after a patch's changes to one file, with the lines around them."""
    return "\n".join(line[1:] for line in lines if line.startswith((sign, " ")))


def text_in(response: object) -> str:
    """Return the text of a tool's result, in whichever shape an agent gives it."""
    if response is None or isinstance(response, str):
        return response or ""
    if isinstance(response, list):
        return "\n".join(map(text_in, response))
    if isinstance(response, dict) and (key := next((key for key in _TEXT_KEYS if key in response), None)):
        return "\n".join(filter(None, [text_in(response[key]), text_in(response.get("stderr"))]))
    return json.dumps(response, ensure_ascii=False)


def without_empty(answer: Json) -> Json:
    """Leave out of an answer the fields that say nothing, since some agents refuse those that they lack."""
    return {key: value for key, value in answer.items() if value is not None and value != ""}
