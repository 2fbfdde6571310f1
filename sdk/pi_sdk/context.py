"""`ctx`: what an extension can know about its session and ask of it.

Every method is one message to the host, so an extension behaves the same in the host's process and
in an isolated worker. Methods that return something are coroutines. The others return at once, and
may be called from any thread.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar, cast

from pi_sdk.components import Box, Component, Dialog, Place, split_keys
from pi_sdk.messages import AssistantMessage, Content, Message, Model, ThinkingLevel, ToolSpec, Usage
from pi_sdk.records import record
from pi_sdk.tools import Tool, ToolResult

F = TypeVar("F", bound=Callable[..., Any])


class Link(Protocol):
    """The channel to the host."""

    def tell(self, method: str, /, **params: Any) -> None: ...

    async def ask(self, method: str, /, **params: Any) -> Any: ...


class RequestSpec:
    """One row of the protocol. A method's signature gives its parameters and its answer."""

    def __init__(self, method: Callable[..., Any], permission: str | None) -> None:
        self.method, self.permission = method, permission  # the `agent` permission that it needs

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.method)

    def params(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return {name: self._plain(name, value) for name, value in list(bound.arguments.items())[1:]}

    def _plain(self, name: str, value: Any) -> Any:
        kind = {"Sequence": list, "Mapping": dict}.get(self.method.__annotations__[name].partition("[")[0])
        return kind(value) if kind and value is not None else value


FULL_ACCESS = "full access"  # in place of a permission, where none is enough
REQUESTS: dict[str, RequestSpec] = {}


def _request(permission: str | None) -> Callable[[F], F]:
    """Enter a method in REQUESTS, and give it its body: to send its arguments to the host."""

    def declare(method: F) -> F:
        name = method.__name__.removeprefix("_")
        spec = REQUESTS[name] = RequestSpec(method, permission)

        def tell(self: Context, *args: Any, **kwargs: Any) -> None:
            self._link.tell(name, **spec.params(self, *args, **kwargs))

        async def ask(self: Context, *args: Any, **kwargs: Any) -> Any:
            return await self._link.ask(name, **spec.params(self, *args, **kwargs))

        return cast(F, wraps(method)(ask if inspect.iscoroutinefunction(method) else tell))

    return declare


@record
class UI:
    """Dialogs and displays. With nobody there (`ctx.has_ui` is false), dialogs give None or False."""

    _link: Link

    @_request(None)
    async def select(self, title: str, options: Sequence[str]) -> str | None:
        """Ask the user to choose one of `options`."""

    @_request(None)
    async def confirm(self, title: str, message: str = "") -> bool:
        """Ask the user a yes-or-no question."""

    @_request(None)
    async def input(self, title: str, placeholder: str = "") -> str | None:
        """Ask the user for a line of text."""

    @_request(None)
    async def editor(self, title: str, prefill: str = "") -> str | None:
        """Ask the user for several lines of text."""

    @_request(None)
    def notify(self, message: str, level: Literal["info", "warning", "error"] = "info") -> None:
        """Show a message to the user. The model does not see it."""

    @_request(None)
    def set_status(self, key: str, text: str | None) -> None:
        """Show `text` in the terminal's footer. None removes the text set under `key`."""

    @_request(None)
    def set_widget(self, key: str, lines: Sequence[str] | None) -> None:
        """Show `lines` above the editor. None removes the lines set under `key`."""

    @_request("steer")
    def set_editor_text(self, text: str) -> None:
        """Replace what the user is typing."""

    async def show(self, key: str, component: Component | None, place: Place = "aboveEditor") -> None:
        """Draw a component once in the terminal. None removes the one drawn under `key`."""
        width = (await self._link.ask("status"))["width"]
        self._draw(key, place, component.render(width) if component and width else None)

    async def custom(self, dialog: Dialog) -> Any:
        """Show `dialog` in place of the editor, and return its result (None outside the terminal)."""
        news, result = await self._link.ask("status"), None
        try:
            while news["width"] and result is None and not news.get("dismissed"):
                self._draw("dialog", "dialog", dialog.render(news["width"]))
                news = await self._next_input(news["width"], news["height"])
                results = map(dialog.handle_input, split_keys(news.get("keys", "")))
                result = next((each for each in results if each is not None), None)
        finally:
            self._draw("dialog", "dialog", None)
        return result

    @_request(None)
    def _draw(self, key: str, place: str, lines: Sequence[str] | None) -> None:
        """Show lines in a `Place`, or as the "dialog" or the "editor".

        Other places are the labels "title", "working" and "thinking", and the switches "workingHidden" and
        "keys", which is for watching them.
        """

    @_request(None)
    def _float(self, boxes: list[Box], has_focus: bool) -> None:
        """All that it has floating over the screen, lowest first, and whether that takes the keys."""

    @_request("steer")
    def _edited(self, text: str, action: str | None) -> None:
        """The text of its editor, and the action in keybindings.json that a key there stood for."""

    @_request("conversation")
    async def _completions(self, before: str, forced: bool) -> dict[str, Any] | None:
        """The `items` that the host would offer after some text, and the `prefix` that they replace."""

    @_request(None)
    async def _look(self, known: int) -> dict[str, Any] | None:
        """The `theme`, the `keys` and their `version`, unless that is the one that is `known`."""

    @_request(None)
    async def _themes(self) -> list[dict[str, Any]]:
        """Every theme, with its `name`, `path` and `colors`."""

    @_request("steer")
    async def _set_theme(self, name: str, colors: dict[str, str | int] | None) -> None:
        """Use the theme of that name, or one made of `colors`."""

    @_request(None)
    def _set_expanded(self, expanded: bool) -> None:
        """Unfold tools' output, or fold it."""

    @_request(FULL_ACCESS)
    async def _lend_terminal(self) -> str:
        """Have the host let go of the terminal, and get the path of its device."""

    @_request(FULL_ACCESS)
    def _signal_terminal(self, text: str) -> None:
        """Pass on the bells and the sequences that draw nothing, such as a notification, in some text."""

    @_request(None)
    def _return_terminal(self) -> None:
        """Give the terminal back."""

    @_request(None)
    async def _next_input(self, width: int, height: int) -> dict[str, Any]:
        """Wait for `keys` to its dialog, a key `typed` at the editor, or another size than this."""

    @_request(None)
    def _judge_key(self, number: int, taken: bool) -> None:
        """Whether a key that was `typed` is to be kept from the editor."""

    @_request(None)
    async def _await_user(self) -> None:
        """Never answered. Until it is withdrawn, the call's time does not run out."""

    @_request("conversation")
    async def _editor_text(self) -> str:
        """What the user is typing."""

    @_request(None)
    def _print(self, text: str) -> None:
        """What it wrote to its console."""


@dataclass(frozen=True, kw_only=True)
class Context:
    """Given to any hook, tool or command that has a parameter named `ctx`."""

    _link: Link
    _abort: threading.Event = field(default_factory=threading.Event)
    cwd: Path
    agent_dir: Path
    data_dir: Path  # this package's own, across sessions; make it before you use it
    mode: str = "print"  # "tui", "print", "json", "rpc" or, for `pi run`, "worker"
    has_ui: bool = False
    project_trusted: bool = False
    session_id: str = ""
    session_file: str | None = None
    model: Model | None = None
    thinking_level: ThinkingLevel = "off"
    settings: Mapping[str, Any] = field(default_factory=dict)  # empty for an isolated package
    config: Mapping[str, Any] = field(default_factory=dict)  # `packageConfig.NAME`, over its defaults
    flags: Mapping[str, str | bool | None] = field(default_factory=dict)
    local: dict[str, Any] = field(default_factory=dict)  # this extension's own, for this session, unsaved
    tool_call_id: str | None = None
    idempotency_key: str | None = None  # the same whenever one tool call is run again after a crash
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # those that pi.toml declares

    @property
    def ui(self) -> UI:
        return UI(self._link)

    @property
    def aborted(self) -> bool:
        """Whether this call was given up. A coroutine is cancelled; a plain function should look here."""
        return self._abort.is_set()

    @_request(None)
    def update(self, progress: str | ToolResult) -> None:
        """Report the progress of a running tool."""

    @_request(None)
    def add_tool(self, tool: Tool) -> None:
        """Add a tool that depends on the environment, or replace one that this extension added."""

    @_request(None)
    def remove_tool(self, name: str) -> None:
        """Remove a tool that this extension added."""

    @_request("tools")
    def register_server(self, name: str, entry: Mapping[str, Any] | None) -> None:
        """Add an MCP server for this session. `entry` is as in `mcp.json`; None removes the server.

        The server runs under this package's grant, and needs the permission `process` if it has a `command`.
        """

    @_request("calls")
    async def tools(self) -> list[dict[str, Any]]:
        """List each tool's name, description and parameters, and whether it is `active` and `callable`."""

    @_request("steer")
    def set_active_tools(self, names: Sequence[str]) -> None:
        """Choose the tools that the model is offered, from the next turn."""

    @_request("tools")
    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run another tool, through the same validation, hooks and policy as a call from the model."""

    @_request(None)
    async def withheld(self, paths: Sequence[str]) -> list[str]:
        """List the `paths` that tool policy hides from this call. Use it in a tool that reads many files."""

    @_request("steer")
    def send_user_message(self, text: str, deliver_as: Literal["steer", "followUp"] = "followUp") -> None:
        """Send a message as the user. It starts a run, or is queued if one is under way."""

    @_request("steer")
    def send_message(
        self, custom_type: str, content: str | list[Content], *, display: bool = True, details: Any = None
    ) -> None:
        """Add a message that the model reads in its next turn. It does not start a run."""

    @_request(None)
    def append_entry(self, custom_type: str, data: Any = None) -> None:
        """Save data in the session. The model never sees it."""

    @_request("model")
    def append_usage(self, kind: str, usage: Usage) -> None:
        """Add the usage of a model called elsewhere to the session's totals and budget."""

    @_request("conversation")
    async def entries(self) -> list[dict[str, Any]]:
        """List the session's entries, from the first to the current one."""

    @_request("steer")
    def set_session_name(self, name: str) -> None:
        """Name the session."""

    @_request("steer")
    def set_label(self, entry_id: str, label: str | None) -> None:
        """Bookmark a session entry. None removes the bookmark."""

    @_request("steer")
    async def set_model(self, pattern: str) -> None:
        """Switch model, from the next turn. `pattern` is as for `--model`."""

    @_request("steer")
    def set_thinking_level(self, level: ThinkingLevel) -> None:
        """Change how much the model thinks, from the next turn."""

    @_request("model")
    async def complete(self, prompt: str, *, system: str = "", model: str | None = None) -> AssistantMessage:
        """Ask a model one question, outside the conversation. Its usage counts toward the session."""

    @_request("steer")
    async def run_child(
        self,
        prompt: str,
        *,
        model: str | None = None,
        tools: Sequence[str] | None = None,
        budget: Mapping[str, float] | None = None,
    ) -> AssistantMessage:
        """Have a [child session](sessions.md#child-sessions) do a task, and return its last reply.

        `tools` names active tools, by default the built-in ones. `budget` has the form of the `budget`
        setting. The reply has the whole run's `usage`, and an `errorMessage` if the run failed or reached a
        budget.
        """

    @_request(None)
    async def credential(self, name: str) -> str | None:
        """Return the key that the user saved in auth.json under `name`, or None."""

    @_request(FULL_ACCESS)
    async def save_config(self, file: str, keys: Sequence[str], value: Any, *, project: bool = False) -> None:
        """Set one value in a JSON file in `~/.pi/agent` or the project's `.pi`. None removes the value.

        The project stays trusted, so call this only when the user asks.
        """

    @_request(FULL_ACCESS)
    async def package_servers(self) -> dict[str, dict[str, Any]]:
        """Return the MCP servers of packages, by name, each as an entry of `mcp.json`."""

    @_request(FULL_ACCESS)
    async def admit_server(self, name: str, file: str, entry: Mapping[str, Any]) -> dict[str, Any]:
        """Check an MCP server against the lock and policy. Return a local one's `command`, `env` and `cwd`.

        `file` is the `mcp.json` that lists the server, or empty for a package's server.
        """

    @_request(FULL_ACCESS)
    async def lock_server(
        self, name: str, *, project: bool = False, offline: bool = False, proposal: str | None = None
    ) -> list[str]:
        """Lock and install what a server in `mcp.json` would download, and return lines to show the user.

        Raises if policy refuses the server. The call counts as consent, so make it only when the user asks. A
        `proposal` of "accept" confines a new download to what it needs, and "ask" asks the user first.
        """

    @_request("steer")
    async def agents(self) -> list[dict[str, Any]]:
        """List packages' subagents: `name`, `description`, `prompt`, and `tools` and `model` (or None)."""

    @_request("steer")
    def compact(self, instructions: str | None = None) -> None:
        """Summarise the older part of the conversation once the agent is idle."""

    @_request("steer")
    def abort(self) -> None:
        """Stop the run under way."""

    @_request(None)
    async def wait_until_idle(self) -> None:
        """Wait until no run is under way or about to start. Use it in a command."""

    @_request(None)
    async def context_usage(self) -> dict[str, Any] | None:
        """Return how full the model's context window is: `tokens`, `contextWindow` and `percent`."""

    @_request("calls")
    async def commands(self) -> list[dict[str, Any]]:
        """List the `/commands` of extensions, templates and skills, as RPC's `get_commands` does."""

    # These serve Pi's API, in the Node runtime.

    @_request(None)
    async def _status(self) -> dict[str, Any]:
        """What changes from moment to moment, and tells nothing of the conversation."""

    @_request(None)
    async def _scoped_models(self) -> list[Model]:
        """Those of `--models`."""

    @_request("conversation")
    async def _tree(self, session: str, known: int) -> dict[str, Any]:
        """A page of the entries of all branches, after the `known` first if it is still that session."""

    @_request("conversation")
    async def _system_prompt(self) -> dict[str, Any]:
        """Its `text` and `options`."""

    @_request("steer")
    def _say(self, message: Message, deliver_as: str, starts_run: bool | None, expand: bool) -> None:
        """A user's or a custom message. With `expand`, a command in it runs."""

    @_request("steer")
    async def _append_message(self, message: Message) -> str | None:
        """Save it with no run, and return the id of the last entry."""

    @_request("steer")
    async def _navigate(
        self, action: Literal["new", "fork", "move", "reload", "compact", "quit"], details: dict[str, Any]
    ) -> Any:
        """False if a hook cancelled it."""

    @_request(FULL_ACCESS)
    async def _switch_session(self, path: str) -> bool:
        """False if a hook cancelled it."""

    # These hold a child agent that runs outside the host to the session's restrictions.

    @_request(None)
    async def _child_state(self) -> dict[str, bool]:
        """Whether the session is `restricted` at all, and `projectTrusted`."""

    @_request(None)
    async def _child_resources(self) -> dict[str, Any]:
        """The `extensions` and `skills` that a child may load."""

    @_request(None)
    async def _child_models(self) -> dict[str, Any]:
        """The `providers` that are set up, their `models` as far as known, and the `usual` one."""

    @_request("model")
    async def _child_request(
        self,
        *,
        provider: str,
        model: str,
        system: str,
        messages: list[Message],
        tools: list[ToolSpec],
        thinking: ThinkingLevel,
        max_tokens: int | None,
        conversation: str,
    ) -> str:
        """Have the host ask a model, with the user's key. The answer names the reply."""

    @_request(None)
    async def _child_reply(self, name: str) -> list[dict[str, Any]]:
        """The next events of that reply."""

    @_request(None)
    async def _child_hang_up(self, name: str) -> None:
        """Stop that reply."""

    @_request(None)
    async def _child_turn(self, child: str, provider: str, model: str) -> str | None:
        """Why a child may not ask its model now, if it may not."""

    @_request(None)
    async def _child_usage(self, child: str, usage: Usage) -> None:
        """Count a child's turn toward the budget."""

    @_request("tools")
    async def _child_call(self, name: str, call_id: str, arguments: dict[str, Any], cwd: str | None) -> Any:
        """The `input` to run a child's call with or, in place of that, its `result`."""

    @_request("tools")
    async def _child_result(
        self, name: str, call_id: str, arguments: dict[str, Any], result: dict[str, Any]
    ) -> Any:
        """A child's result, as hooks leave it."""

    @_request(None)
    def _declare(self, declarations: dict[str, Any]) -> None:
        """All that it declares, now that this has changed."""

    @_request(None)  # it needs `events` only where another package listens
    def _emit(self, channel: str, data: Any) -> None:
        """An event of `pi.events`, for the listeners in other processes."""

    @_request(None)
    def _report(self, during: str, error: str) -> None:
        """A failure outside any call."""

    @_request(None)
    async def _load_state(self, name: str) -> Any:
        """For `State`."""

    @_request(None)
    def _save_state(self, name: str, version: int, value: Any) -> None:
        """For `State`."""

    @_request("providers")
    async def _hook(self, event: dict[str, Any]) -> dict[str, Any]:
        """For a provider: pass one of its events through the hooks."""
