"""Every hook that an extension can implement.

Declaring hooks take no arguments and must depend only on the package's own files: the host caches what
they return, and imports the extension only when something that it declared is needed.

Event hooks may take `event` and `ctx`, and may be plain or async. Built-in hooks run first, then the user's,
then the project's, each group by name. `@hookimpl(tryfirst=True)` moves a hook to the front, and `trylast`
to the end. Returning None changes nothing. Each hook gets its own copy of `event`, a dict. The types of
events and answers are in `pi_sdk.events`.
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
    """Declare skill files or folders outside `skills/`, by paths relative to the extension's folder."""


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
    """Declare keyboard shortcuts for the terminal."""


@hookspec
def pi_renderers() -> Iterable[Renderer]:
    """Declare how tool results and custom messages look in the terminal."""


@hookspec
def pi_sandboxes() -> Iterable[Sandbox]:
    """Declare back ends for `--sandbox`."""


@hookspec
def pi_scanners() -> Iterable[Scanner]:
    """Declare scanners, which add findings to `pi audit` and `pi info`.

    Define this hook in the extension's own file, or import it there by name: the host finds it without
    running code.
    """


@hookspec
def pi_session_stores() -> Iterable[SessionStore]:
    """Declare storage back ends for sessions."""


@_event(None)
def pi_session_start(event: events.SessionStart, ctx: Context) -> None:
    """A session opened. `reason` is startup, reload, new, resume or fork. Call `ctx.add_tool` here."""


@_event(None)
def pi_resources_discover(event: events.ResourcesDiscover, ctx: Context) -> events.Resources | None:
    """The host is collecting resources, after `pi_session_start`: `cwd`, `reason`.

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
    """An extension added or removed an MCP server. `servers` omits confined packages' servers."""


@_event(None)
def pi_session_before_switch(event: events.BeforeSwitch, ctx: Context) -> events.Cancel | None:
    """Another session is about to open: `reason` (new or resume), `targetSessionFile`.

    Return `{"cancel": True}` to prevent the switch.
    """


@_event(None)
def pi_session_before_fork(event: events.BeforeFork, ctx: Context) -> events.Cancel | None:
    """The session is about to be forked: `entryId`, `position` (before or at).

    Return `{"cancel": True}` to prevent the fork.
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
    """A summary of older messages was saved: `compactionEntry`, `fromExtension`, `reason`, `willRetry`."""


@_event("conversation")
def pi_session_compact_failed(event: events.CompactFailed, ctx: Context) -> None:
    """Summarising older messages failed or was stopped: `reason`, `aborted`, `errorMessage`."""


@_event("conversation")
def pi_session_before_tree(event: events.BeforeTree, ctx: Context) -> events.TreeAnswer | None:
    """The session is about to move to another entry in its tree.

    `preparation` has `targetId`, `oldLeafId`, `commonAncestorId`, `entriesToSummarize` and
    `userWantsSummary`. Return `{"cancel": True}`, or `{"summary": {"summary": ...}}` to summarise the old
    branch.
    """


@_event(None)
def pi_session_tree(event: events.TreeMoved, ctx: Context) -> None:
    """The session moved to another entry in its tree: `newLeafId`, `oldLeafId`, `summaryEntry`."""


@_event("conversation")
def pi_input(event: events.Input, ctx: Context) -> events.InputAnswer | None:
    """The user sent a prompt, and templates are not yet expanded: `text`, `images`, `source`.

    Return `{"action": "transform", "text": ...}` to rewrite the prompt, or `{"action": "handled"}` to keep it
    from the model.
    """


@_event("conversation")
def pi_user_bash(event: events.UserBash, ctx: Context) -> events.BashAnswer | None:
    """The user typed `!command`: `command`, `cwd`, `excludeFromContext`.

    Return `{"result": {"output": ..., "exitCode": ...}}` to answer in place of the shell.
    """


@_event("conversation")
def pi_before_agent_start(event: events.BeforeAgentStart, ctx: Context) -> events.StartAnswer | None:
    """A run (the agent's work on a prompt) is about to start: `prompt`, `images`, `systemPrompt`.

    Return `systemPrompt` to replace it for this run, or `message` (`customType`, `content`, `display`) to add
    a message after the prompt.
    """


@_event(None)
def pi_agent_start(event: events.Event, ctx: Context) -> None:
    """The agent started its loop of turns."""


@_event("conversation")
def pi_agent_end(event: events.AgentEnd, ctx: Context) -> None:
    """The agent's loop ended, having added `messages`. If `willRetry` is true, the loop starts again."""


@_event(None)
def pi_agent_before_settle(event: events.BeforeSettle, ctx: Context) -> events.TurnAnswer | None:
    """The agent is about to go idle. Return `entries` or `continue`, as from `pi_turn_end`."""


@_event(None)
def pi_agent_settled(event: events.AgentSettled, ctx: Context) -> None:
    """The agent is idle. `aborted` says whether its run was stopped."""


@_event(None)
def pi_turn_start(event: events.Event, ctx: Context) -> None:
    """A turn (one reply and its tool calls) started."""


@_event("conversation")
def pi_turn_end(event: events.TurnEnd, ctx: Context) -> events.TurnAnswer | None:
    """A turn was saved: `message`, `toolResults`, and the `entries` that earlier hooks proposed.

    Return `entries` (of type custom, custom_message or context_edit) to add them to the session, and
    `"continue": True` for one more turn.
    """


@_event("conversation")
def pi_context(event: events.Messages, ctx: Context) -> events.MessagesAnswer | None:
    """The model is about to be sent `messages`. Return other `messages` for this request alone."""


@_event("conversation")
def pi_context_with_system(event: events.Messages, ctx: Context) -> events.MessagesAnswer | None:
    """Works like `pi_context` and runs after it, but `messages` starts with the system prompt and tools."""


@_event("conversation")
def pi_message_start(event: events.MessageEvent, ctx: Context) -> None:
    """A `message` of any role started."""


@_event("conversation")
def pi_message_update(event: events.MessageUpdate, ctx: Context) -> None:
    """A piece of the model's reply arrived, in `assistantMessageEvent`. The stream waits for this hook."""


@_event("conversation")
def pi_message_end(event: events.MessageEvent, ctx: Context) -> events.MessageAnswer | None:
    """A `message` is complete and about to be saved. Return a `message` of the same role to replace it."""


@_event("calls")
def pi_tool_call(event: events.ToolCallEvent, ctx: Context) -> events.ToolCallAnswer | None:
    """A validated tool call is about to run: `toolName`, `toolCallId`, `input`, `parentToolCallId`.

    Return `{"block": True, "reason": ...}` to stop it. Return `input`, or change `event["input"]`, to rewrite
    the arguments, which are validated again. If this hook raises or hangs, the call is blocked. A confined
    package needs `tools` and `steer` to rewrite.
    """


@_event("calls")
def pi_tool_result(event: events.ToolResultEvent, ctx: Context) -> events.ToolResultAnswer | None:
    """A tool call has run: `toolName`, `toolCallId`, `input`, `content`, `details`, `isError`.

    Return `content`, `details` or `isError` to replace them, for which a confined package needs `tools` and
    `steer`.
    """


@_event("calls")
def pi_tool_execution_start(event: events.ExecutionStart, ctx: Context) -> None:
    """The host began to handle a tool call: `toolCallId`, `toolName`, `args`."""


@_event("calls")
def pi_tool_execution_update(event: events.ExecutionUpdate, ctx: Context) -> None:
    """A running tool reported progress, in `partialResult`."""


@_event("calls")
def pi_tool_execution_end(event: events.ExecutionEnd, ctx: Context) -> None:
    """A tool call ended: `toolCallId`, `toolName`, `result`, `isError`, `durationMs`."""


@_event("providers")
def pi_before_provider_headers(event: events.ProviderHeaders, ctx: Context) -> events.HeadersAnswer | None:
    """A model request is about to be sent with `headers`. Change or return them; None removes a header."""


@_event("providers")
def pi_before_provider_request(event: events.ProviderRequest, ctx: Context) -> events.RequestAnswer | None:
    """A model request is about to be sent with `payload` as its body. Return a body to send instead."""


@_event("providers")
def pi_after_provider_response(event: events.ProviderResponse, ctx: Context) -> None:
    """A model server answered with `status` and `headers`."""


@_event("providers")
def pi_provider_stream_event(event: events.ProviderStreamEvent, ctx: Context) -> None:
    """A model server streamed one event, as `data` in the server's own format."""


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
    """An extension's dialog closed."""
