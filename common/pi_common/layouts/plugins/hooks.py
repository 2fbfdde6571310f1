"""Reading a table of command hooks, such as `hooks.json`."""

import math
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pi_common.left_out import LeftOut, Omission
from pi_common.other_agents.interface import HookFormat
from pi_common.runnable import GUARD_EVENT, CommandHook

_TYPE_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "text"}
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
# The events that occur here for only one of the reasons that a matcher can name.
_ONLY_OCCASION = {"Notification": "idle_prompt", "StopFailure": "unknown"}


class _Written(NamedTuple):
    """One hook as the file has it."""

    event: str
    matcher: re.Pattern[str]
    fields: dict[str, Any]
    place: str  # in the file, for messages


def read_hooks(
    table: dict[str, Any], hook_format: HookFormat, *, in_skill: bool = False
) -> Iterator[CommandHook | LeftOut]:
    """Yield each hook, or why it cannot run here. Raises ValueError if the table is misshapen."""
    for written in _hooks_in(table, hook_format.events):
        event = hook_format.events.get(written.event)
        left_out = _why_it_cannot_run(written, event)
        if left_out:
            yield left_out._replace(is_guard=event == GUARD_EVENT)
        else:
            is_once = in_skill and written.fields.get("once") is True
            yield _as_hook(written, hook_format)._replace(is_once=is_once)


def _hooks_in(table: dict[str, Any], events: Container[str]) -> Iterator[_Written]:
    for event, groups in _checked(dict, table.get("hooks", table), "`hooks`").items():
        if event not in events and not isinstance(groups, list):  # such as `description`
            continue
        for group_number, group in enumerate(_checked(list, groups or [], event)):
            place = f"{event}[{group_number}]"
            matcher = _matcher(_checked(dict, group, place), place)
            for hook_number, hook in enumerate(_checked(list, group.get("hooks"), f"{place}.hooks")):
                hook_place = f"{place}.hooks[{hook_number}]"
                yield _Written(event, matcher, _checked(dict, hook, hook_place), hook_place)


def _matcher(group: dict[str, Any], place: str) -> re.Pattern[str]:
    pattern: str = _checked(str, group.get("matcher") or "", f"{place}.matcher")
    try:
        return re.compile(pattern.strip().removeprefix("*"))
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{place}.matcher is not a regular expression: {error}") from None


def _why_it_cannot_run(written: _Written, event: str | None) -> LeftOut | None:
    fields = written.fields
    if not event:
        return LeftOut.of(Omission.HOOK_EVENT, written.event)
    if fields.get("type", "command") != "command":
        return LeftOut.of(Omission.HOOK_TYPE, written.event, fields["type"])
    if fields.get("asyncRewake"):
        return LeftOut.of(Omission.HOOK_IN_BACKGROUND, written.event)
    if fields.get("shell") == "powershell" and "args" not in fields:
        return LeftOut.of(Omission.HOOK_FOR_POWERSHELL, written.event)
    if fields.get("if") and event not in _TOOL_EVENTS:
        return LeftOut.of(Omission.HOOK_CONDITION, written.event)
    if event in _ONLY_OCCASION and not written.matcher.search(_ONLY_OCCASION[event]):
        return LeftOut.of(Omission.HOOK_MATCHER, written.event, _ONLY_OCCASION[event])
    return None


def _as_hook(written: _Written, hook_format: HookFormat) -> CommandHook:
    command = _command(written)
    seconds = _timeout(written) / hook_format.ticks_per_second
    condition = None
    if written.fields.get("if"):
        condition = _checked(str, written.fields["if"], f"{written.place}.if").strip()
    return CommandHook(
        event=hook_format.events[written.event],
        name=written.event,
        dialect=hook_format.dialect,
        command=command,
        seconds=seconds or hook_format.shorter_defaults.get(written.event, hook_format.default_seconds),
        matcher=written.matcher.pattern,
        condition=condition,
        is_async=written.fields.get("async") is True,
    )


def _timeout(written: _Written) -> float:
    """Return it in the agent's own unit, or 0 if the hook has none."""
    with suppress(TypeError, ValueError):
        timeout = float(written.fields.get("timeout") or 0)
        if 0 <= timeout < math.inf:
            return timeout
    raise ValueError(f"{written.place}.timeout is not a positive number")


def _command(written: _Written) -> tuple[str, ...]:
    """With `args`, no shell comes between."""
    command = _checked(str, written.fields.get("command"), f"{written.place}.command")
    if "args" not in written.fields:
        return ("bash", "-c", command)
    return (command, *map(str, _checked(list, written.fields["args"], f"{written.place}.args")))


def _checked(kind: type, value: Any, place: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{place} is not {_TYPE_NAMES[kind]}")
    return value
