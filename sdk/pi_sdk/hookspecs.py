"""Every hook that an extension can implement.

Declaring hooks take nothing and must depend only on the package's own files: the host caches what
they return, and imports the extension only when something that it declared is needed.

Event hooks may take `event` and `ctx`, and may be plain or async. They run in order: built-in, user,
project, then by name; `@hookimpl(tryfirst=True)` goes before all that, and `trylast` after. Returning None
changes nothing. `event` is the hook's own copy. Its type, and that of the answer, are in `pi_sdk.events`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

if TYPE_CHECKING:
    from pi_sdk import events
    from pi_sdk.context import Context
    from pi_sdk.declarations import (
        Command,
        Flag,
        Renderer,
        Sandbox,
        Scanner,
        SessionStore,
        Shortcut,
        Subcommand,
    )
    from pi_sdk.providers import Provider
    from pi_sdk.tools import Tool

hookspec = pluggy.HookspecMarker("pi_host")
Paths = Iterable[str | PathLike[str]]
F = TypeVar("F", bound=Callable[..., Any])
HEARING: dict[str, str | None] = {}  # each event, and the `agent` permission for hearing it


def _event(permission: str | None) -> Callable[[F], F]:
    def declare(spec: F) -> F:
        HEARING[spec.__name__.removeprefix("pi_")] = permission
        return hookspec(spec)

    return declare


@hookspec
def pi_tools() -> Iterable[Tool]:
    """Declare tools for the model."""


@hookspec
def pi_commands() -> Iterable[Command]:
    """Declare `/commands` for the user."""


@hookspec
def pi_subcommands() -> Iterable[Subcommand]:
    """Declare `pi NAME` commands for the shell."""


@hookspec
def pi_providers() -> Iterable[Provider]:
    """Declare providers of models."""


@hookspec
def pi_skills() -> Paths:
    """Declare skill files or folders, beyond those in `skills/`. Paths count from the extension's folder."""


@hookspec
def pi_prompts() -> Paths:
    """Declare prompt template files or folders, beyond those in `prompts/`."""


@hookspec
def pi_themes() -> Paths:
    """Declare theme files or folders, beyond those in `themes/`."""


@hookspec
def pi_flags() -> Iterable[Flag]:
    """Declare command-line flags."""


@hookspec
def pi_shortcuts() -> Iterable[Shortcut]:
    """Declare keys for the terminal."""


@hookspec
def pi_renderers() -> Iterable[Renderer]:
    """Declare how tool results and custom messages look in the terminal."""


@hookspec
def pi_sandboxes() -> Iterable[Sandbox]:
    """Declare back ends for `--sandbox`."""


@hookspec
def pi_scanners() -> Iterable[Scanner]:
    """Declare scanners, which add findings to `pi audit` and `pi info`.

    Define this in the extension's own file, or import it there by name: it is looked for with nothing run.
    """


@hookspec
def pi_session_stores() -> Iterable[SessionStore]:
    """Declare places to keep sessions in."""


@_event(None)
def pi_session_start(event: events.SessionStart, ctx: Context) -> None:
    """A session opened. `reason` is startup, reload, new, resume or fork. The place for `ctx.add_tool`."""


@_event(None)
def pi_resources_discover(event: events.ResourcesDiscover, ctx: Context) -> events.Resources | None:
    """Follows `pi_session_start`, with `cwd` and `reason`.

    Return `skillPaths`, `promptPaths` or `themePaths` to add resources that depend on the environment.
    """


@_event(None)
def pi_session_shutdown(event: events.SessionShutdown, ctx: Context) -> None:
    """The session is closing. `reason` is quit, reload, new, resume or fork."""


@_event("conversation")
def pi_session_info_changed(event: events.SessionInfoChanged, ctx: Context) -> None:
    """The session has a new `name`."""


@_event("full access")  # as an entry may hold a key
def pi_mcp_servers_change(event: events.McpServersChange, ctx: Context) -> None:
    """An extension has added or removed an MCP server. `servers` leaves out those of confined packages."""


@_event(None)
def pi_session_before_switch(event: events.BeforeSwitch, ctx: Context) -> events.Cancel | None:
    """Another session is about to open: `reason` (new or resume), `targetSessionFile`.

    Return `{"cancel": True}` to stay.
    """


@_event(None)
def pi_session_before_fork(event: events.BeforeFork, ctx: Context) -> events.Cancel | None:
    """The session is about to be forked: `entryId`, `position` (before or at).

    Return `{"cancel": True}` to stay.
    """


@_event("conversation")
def pi_session_before_compact(event: events.BeforeCompact, ctx: Context) -> events.CompactAnswer | None:
    """Older messages are about to be summarised: `reason`, `customInstructions`, `willRetry`, `preparation`.

    `preparation` has `messagesToSummarize`, `previousSummary`, `firstKeptEntryId` and `tokensBefore`.
    Return `{"cancel": True}`, or `{"compaction": {"summary": ...}}` to supply the summary, with
    `firstKeptEntryId`, `details` and `usage` if you like.
    """


@_event("conversation")
def pi_session_compact(event: events.Compacted, ctx: Context) -> None:
    """A compaction was saved: `compactionEntry`, `fromExtension`, `reason`, `willRetry`."""


@_event("conversation")
def pi_session_compact_failed(event: events.CompactFailed, ctx: Context) -> None:
    """A compaction changed nothing: `reason`, `aborted`, `errorMessage`."""


@_event("conversation")
def pi_session_before_tree(event: events.BeforeTree, ctx: Context) -> events.TreeAnswer | None:
    """The session is about to move to another entry.

    `preparation` has `targetId`, `oldLeafId`, `commonAncestorId`, `entriesToSummarize` and
    `userWantsSummary`. Return `{"cancel": True}`, or `{"summary": {"summary": ...}}`.
    """


@_event(None)
def pi_session_tree(event: events.TreeMoved, ctx: Context) -> None:
    """The session moved: `newLeafId`, `oldLeafId`, `summaryEntry`."""


@_event("conversation")
def pi_input(event: events.Input, ctx: Context) -> events.InputAnswer | None:
    """The user said something, and templates are not yet expanded: `text`, `images`, `source`.

    Return `{"action": "transform", "text": ...}` to rewrite it, or `{"action": "handled"}` to end it here.
    """


@_event("conversation")
def pi_user_bash(event: events.UserBash, ctx: Context) -> events.BashAnswer | None:
    """The user typed `!command`: `command`, `cwd`, `excludeFromContext`.

    Return `{"result": {"output": ..., "exitCode": ...}}` to answer in place of the shell.
    """


@_event("conversation")
def pi_before_agent_start(event: events.BeforeAgentStart, ctx: Context) -> events.StartAnswer | None:
    """A run is about to start: `prompt`, `images`, `systemPrompt`.

    Return `systemPrompt` to replace it for this run, or `message` (`customType`, `content`, `display`)
    to add one after the user's.
    """


@_event(None)
def pi_agent_start(event: events.Event, ctx: Context) -> None:
    """The loop started."""


@_event("conversation")
def pi_agent_end(event: events.AgentEnd, ctx: Context) -> None:
    """The loop ended, having added `messages`. If `willRetry`, it starts again."""


@_event(None)
def pi_agent_before_settle(event: events.BeforeSettle, ctx: Context) -> events.TurnAnswer | None:
    """The agent is about to go idle. Answered like `pi_turn_end`."""


@_event(None)
def pi_agent_settled(event: events.AgentSettled, ctx: Context) -> None:
    """The agent is idle. `aborted` says whether it was stopped."""


@_event(None)
def pi_turn_start(event: events.Event, ctx: Context) -> None:
    """A turn (one reply and its tool calls) started."""


@_event("conversation")
def pi_turn_end(event: events.TurnEnd, ctx: Context) -> events.TurnAnswer | None:
    """A turn is saved: `message`, `toolResults`, and the `entries` that earlier hooks proposed.

    Return `entries` (of type custom, custom_message or context_edit) to append them, and
    `"continue": True` for one more turn.
    """


@_event("conversation")
def pi_context(event: events.Messages, ctx: Context) -> events.MessagesAnswer | None:
    """The model is about to be sent `messages`. Return other `messages` for this request alone."""


@_event("conversation")
def pi_context_with_system(event: events.Messages, ctx: Context) -> events.MessagesAnswer | None:
    """Like `pi_context` and after it, with a system message (prompt and tools) leading `messages`."""


@_event("conversation")
def pi_message_start(event: events.MessageEvent, ctx: Context) -> None:
    """A `message` of any role started."""


@_event("conversation")
def pi_message_update(event: events.MessageUpdate, ctx: Context) -> None:
    """A piece of the reply arrived, in `assistantMessageEvent`. The stream waits for this hook."""


@_event("conversation")
def pi_message_end(event: events.MessageEvent, ctx: Context) -> events.MessageAnswer | None:
    """A `message` is whole and about to be saved. Return another `message` of its role to replace it."""


@_event("calls")
def pi_tool_call(event: events.ToolCallEvent, ctx: Context) -> events.ToolCallAnswer | None:
    """A validated call is about to run: `toolName`, `toolCallId`, `input`, `parentToolCallId`.

    Return `{"block": True, "reason": ...}` to stop it. Return `input`, or change `event["input"]`, to
    rewrite it; it is validated again. If this hook raises or hangs, the call is blocked. A confined package
    needs `tools` and `steer` to rewrite.
    """


@_event("calls")
def pi_tool_result(event: events.ToolResultEvent, ctx: Context) -> events.ToolResultAnswer | None:
    """A call has run: `toolName`, `toolCallId`, `input`, `content`, `details`, `isError`.

    Return `content`, `details` or `isError` to replace them. A confined package needs `tools` and `steer`.
    """


@_event("calls")
def pi_tool_execution_start(event: events.ExecutionStart, ctx: Context) -> None:
    """A call was taken up: `toolCallId`, `toolName`, `args`."""


@_event("calls")
def pi_tool_execution_update(event: events.ExecutionUpdate, ctx: Context) -> None:
    """A call reported a `partialResult`."""


@_event("calls")
def pi_tool_execution_end(event: events.ExecutionEnd, ctx: Context) -> None:
    """A call ended: `toolCallId`, `toolName`, `result`, `isError`, `durationMs`."""


@_event("providers")
def pi_before_provider_headers(event: events.ProviderHeaders, ctx: Context) -> events.HeadersAnswer | None:
    """A request is about to go with `headers`. Change or return them; a value of None removes one."""


@_event("providers")
def pi_before_provider_request(event: events.ProviderRequest, ctx: Context) -> events.RequestAnswer | None:
    """A request is about to go with `payload` as its body. Return another body to send that."""


@_event("providers")
def pi_after_provider_response(event: events.ProviderResponse, ctx: Context) -> None:
    """A model server answered with `status` and `headers`."""


@_event("providers")
def pi_provider_stream_event(event: events.ProviderStreamEvent, ctx: Context) -> None:
    """A model server sent `data`, in its own format."""


@_event(None)
def pi_model_select(event: events.ModelSelect, ctx: Context) -> None:
    """The model changed from `previousModel` to `model`."""


@_event(None)
def pi_thinking_level_select(event: events.ThinkingLevelSelect, ctx: Context) -> None:
    """The thinking level changed from `previousLevel` to `level`."""


@_event("conversation")
def pi_ui_prompt_start(event: events.UiPrompt, ctx: Context) -> None:
    """An extension's dialog is waiting for the user: `kind`, `title`."""


@_event("conversation")
def pi_ui_prompt_end(event: events.UiPrompt, ctx: Context) -> None:
    """That dialog closed."""
