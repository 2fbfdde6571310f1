"""AgentSession: the one object that every mode, and every program that embeds the agent, drives."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

from pi_host.agent.context.prompt import SystemPrompt
from pi_host.agent.context.toolbox import Toolbox
from pi_host.agent.saved.archive import Archive, name_of
from pi_host.agent.saved.mirror import Mirror
from pi_host.agent.saved.stats import Stats
from pi_host.agent.state.budget import Meter
from pi_host.agent.state.choice import ModelChoice
from pi_host.agent.state.events import Events, Listener
from pi_host.agent.turns.conversation import Conversation, Disposition
from pi_host.agent.turns.harness import SessionHarness
from pi_host.agent.turns.parent import Parent
from pi_host.agent.turns.requests import Requests
from pi_host.agent.workspace.loaded import Workspace
from pi_host.config.remarks import still_to_say
from pi_host.kernel.history import History
from pi_host.kernel.session import Session
from pi_sdk import AssistantMessage, ImageContent, Message, PiError, ThinkingLevel, text_of
from pi_sdk.messages import Model


class AgentSession:
    """A facade. The work is done by its parts, which a reload or another session replaces."""

    def __init__(
        self,
        workspace: Workspace,
        tree: Session,
        navigate: Callable[..., Awaitable[Any]],
        mirror: Mirror | None,
    ) -> None:
        """`navigate` does for extensions what they ask of this object."""
        self._navigate = partial(self._go, navigate)
        self._moving, self._reopening, self._mirror = asyncio.Lock(), asyncio.Lock(), mirror
        self._has_started = False
        self.bus = Events(lambda text: self.workspace.view.warn(text))
        self._assemble(workspace, tree, None)

    def _assemble(self, workspace: Workspace, tree: Session, model: Model | None) -> None:
        config, plugins, models, history = (
            workspace.config,
            workspace.plugins,
            workspace.models,
            History(tree),
        )
        self.workspace, self.tree = workspace, tree
        self.archive = Archive(config, self._mirror)
        self.choice = ModelChoice(config, models, plugins, tree, self.bus)
        self.choice.model = model
        self.toolbox = Toolbox(plugins, config.options, config.layers)
        prompt, policy = SystemPrompt(config, workspace.library), config.tool_policy()
        harness = SessionHarness(
            config,
            workspace.view,
            self.bus,
            plugins,
            models,
            self.choice,
            history,
            self.toolbox,
            prompt,
            policy,
            workspace.guards,
            # One that the user works in is their own session, whatever opened it.
            None if workspace.view.mode == "tui" else Parent.find(config.places.env, config.places.cwd),
        )
        self.conversation = Conversation(harness, workspace.library, Meter(tree))
        self._stats = Stats(history)
        plugins.host = Requests(workspace, self.conversation, self._stats, self._navigate)

    async def _go(self, navigate: Callable[..., Awaitable[Any]], action: str, details: dict[str, Any]) -> Any:
        async with self._moving:
            return await navigate(self, action, details)

    # What a program that embeds the agent may rely on.

    async def prompt(self, text: str, *, images: Sequence[ImageContent] = (), check: bool = False) -> str:
        """Say something, wait until the agent is idle, and return the text of its answer.

        If the answer failed, `last_error` says why. With `check`, that is raised as a PiError.
        """
        replies: list[Any] = []
        unsubscribe = self.subscribe(lambda e: e["type"] == "turn_end" and replies.append(e["message"]))  # type: ignore[func-returns-value]
        try:
            await self.submit(text, images=images)
            await self.wait()
        finally:
            unsubscribe()
        if replies and (error := error_of(replies[-1])):
            if check:
                raise PiError(error)
            return _last_text(replies[-1:]) or ""
        return _last_text([reply for reply in replies if not error_of(reply)]) or ""

    async def submit(
        self,
        text: str,
        *,
        images: Sequence[ImageContent] = (),
        when_busy: str | None = None,
        source: str = "interactive",
    ) -> Disposition:
        """Say something without waiting. During a run, `when_busy` must be "steer" or "followUp"."""
        return await self.conversation.submit(text, images=images, when_busy=when_busy, source=source)

    async def queue(
        self, text: str, lane: str, *, images: Sequence[ImageContent] = (), source: str = "interactive"
    ) -> Disposition:
        """Leave a message for the run under way, or the next. `lane` is "steer" or "followUp"."""
        return await self.conversation.queue(text, lane, images=images, source=source)

    async def wait(self) -> None:
        """Wait until the agent and its extensions are idle. Raises what stopped the run, if anything did."""
        async with self._moving:
            pass
        await self.bus.wait()

    async def abort(self) -> None:
        """Stop the run, compaction or summary under way. The session can go on afterwards."""
        await self.conversation.abort()

    @property
    def is_interrupted(self) -> bool:
        """Whether the last run was cut short, so that `resume` has something to finish."""
        return self.conversation.is_interrupted

    def resume(self) -> None:
        """Start finishing an interrupted run."""
        if self.is_interrupted:
            self.conversation.start(None)

    async def compact(self, instructions: str | None = None) -> dict[str, Any]:
        """Summarise the older messages now."""
        return await self.conversation.compact(instructions)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Have every event, as in `--mode json`, passed to `listener`. Returns what undoes that."""
        return self.bus.subscribe(listener)

    async def set_model(self, pattern: str) -> None:
        """Switch model from the next turn. `pattern` is as for `--model`."""
        await self.choice.select(pattern)

    def set_thinking_level(self, level: ThinkingLevel) -> None:
        self.choice.set_thinking_level(level)

    def set_name(self, name: str) -> None:
        self.conversation.set_name(name)

    @property
    def model(self) -> Model | None:
        return self.choice.model

    @property
    def thinking_level(self) -> ThinkingLevel:
        return self.choice.thinking_level

    @property
    def name(self) -> str | None:
        return name_of(self.tree)

    @property
    def messages(self) -> list[Message]:
        """The conversation as it stands: the current branch, after any compaction."""
        return self.conversation.history.messages

    @property
    def last_text(self) -> str | None:
        return _last_text(self.messages)

    @property
    def last_error(self) -> str | None:
        """Why the last reply failed or was aborted, if it did."""
        return error_of(reply) if (reply := self.conversation.last_reply) else None

    @property
    def is_busy(self) -> bool:
        return self.conversation.is_busy

    def stats(self) -> dict[str, Any]:
        """Counts of messages, tokens and cost, with the session's id and file."""
        return self._stats.report(self.model)

    async def close(self) -> None:
        if self._has_started:
            await self._detach("quit")
        else:  # its extensions never heard that it began
            await self.workspace.close()
        self.tree.close()
        if self._mirror:
            await self._mirror.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    # For the host's own modules.

    async def start(self, reason: str = "startup", previous: str | None = None) -> None:
        """Tell the view and the extensions that the session is open. Subscribe first, to hear of failures."""
        workspace, plugins = self.workspace, self.workspace.plugins
        self._has_started = workspace.view.is_listening = True
        plugins.begin_to_ask()
        workspace.runners.wake_first_listeners()
        for error in workspace.errors:
            self.bus.publish(error)
        await self.choice.restore(reason, is_watched=workspace.view.has_ui)
        if reason == "startup" and (name := workspace.options.get("name")):
            self.tree.append("session_info", name=" ".join(name.split()))
        await plugins.dispatch({"type": "session_start", "reason": reason, "previousSessionFile": previous})
        found = await plugins.dispatch(
            {"type": "resources_discover", "cwd": str(workspace.places.cwd), "reason": reason}
        )
        workspace.add_discovered(found)
        about_guards = workspace.guards.take_stock()
        about_set_up = still_to_say(workspace.warnings, workspace.places)
        about_tools = [*self._unknown_tools(), *workspace.about_unconnected()]
        for warning in (*about_set_up, *self.tree.warnings, *about_tools, *about_guards):
            workspace.view.warn(warning)
        self.tree.warnings.clear()
        if reason == "startup" and (failure := workspace.guards.reason_not_to_start()):
            raise failure

    def _unknown_tools(self) -> Iterator[str]:
        """Name the flags and rules that speak of a tool which is not there, as after a slip of the pen."""
        for name in self.toolbox.unknown():
            yield f"--tools names {name}, and there is no such tool"
        policy = self.conversation.harness.policy
        for rule, name in policy.idle_rules(self.workspace.plugins.named["tools"]) if policy else ():
            if not name.lower().startswith("mcp"):  # a server's tools come later
                yield f"{rule} restricts nothing, as there is no tool {name}"

    async def reopen(self, reason: str, tree: Session | None = None, cwd: str | None = None) -> None:
        """Read settings, packages and resources afresh, and go on with `tree` or with the same session."""
        async with self._reopening:
            old, before = self.tree, self.workspace
            await self.abort()
            try:
                await before.plugins.end_stuck_processes()
                workspace = await Workspace.load(before.config.options_in(cwd), before.view, before)
                await workspace.require_guards()
            except BaseException:
                if tree:
                    tree.close()
                raise
            await self._detach(reason)
            if tree:
                old.close()
            self._assemble(workspace, tree or old, self.model)
            await self.start(reason, str(old.path) if tree and old.path else None)

    async def _detach(self, reason: str) -> None:
        await self.abort()
        await self.workspace.plugins.dispatch({"type": "session_shutdown", "reason": reason})
        await self.bus.cancel()
        self.workspace.view.clear()
        await self.workspace.close()


def _last_text(messages: Sequence[Message]) -> str | None:
    replies = (each for each in reversed(messages) if each["role"] == "assistant")
    return next(filter(None, (text_of(reply["content"]).strip() for reply in replies)), None)


def error_of(reply: AssistantMessage) -> str | None:
    failed = reply.get("stopReason") in ("error", "aborted")
    return reply.get("errorMessage") or "The request was aborted." if failed else None
