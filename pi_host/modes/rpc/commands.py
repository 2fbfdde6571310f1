"""Pi's RPC commands. Each public method is one, and its parameters are the command's fields."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from pi_host.agent import navigation
from pi_host.agent.saved.labels import set_label, text_at
from pi_host.agent.session import AgentSession
from pi_host.agent.turns.conversation import split_command
from pi_host.agent.turns.shell import run_user_command
from pi_host.agent.workspace.commands import slash_commands
from pi_host.kernel.abort import Abort
from pi_host.modes.rpc.tree import nested
from pi_sdk import PiError, ThinkingLevel, text_of
from pi_sdk.providers import thinking_levels

Data = dict[str, Any]
QueueMode = Literal["all", "one-at-a-time"]


class Commands:
    def __init__(self, agent: AgentSession, send: Callable[[Data], None]) -> None:
        self._agent, self._send = agent, send
        self._shells: set[Abort] = set()

    async def run(self, command: Data) -> Data:
        """The fields that the response adds: `data`, unless the command has none to give."""
        name = command["type"]
        if name == "run" or name.startswith("_") or not hasattr(self, name):
            raise PiError(f"Unknown command: {name}")
        signature = inspect.signature(method := getattr(self, name))
        answer = method(**_arguments(signature, command))
        data = await answer if inspect.isawaitable(answer) else answer
        return {} if signature.return_annotation is None else {"data": data}

    async def prompt(self, message: str, images: Any = (), streamingBehavior: str | None = None) -> Data:
        outcome = await self._agent.submit(message, images=images, when_busy=streamingBehavior, source="rpc")
        return {"disposition": outcome}

    async def steer(self, message: str, images: Any = ()) -> Data:
        return await self._queue(message, images, "steer")

    async def follow_up(self, message: str, images: Any = ()) -> Data:
        return await self._queue(message, images, "followUp")

    async def abort(self) -> None:
        await self._agent.abort()

    def clear_queue(self) -> Data:
        return self._agent.conversation.inbox.clear()

    def get_state(self) -> Data:
        agent, settings = self._agent, self._agent.workspace.settings
        state = {
            "model": agent.model,
            "thinkingLevel": agent.thinking_level,
            "isStreaming": agent.conversation.run is not None,
            "isCompacting": agent.conversation.compactor.is_at_work,
            "steeringMode": settings.steering_mode,
            "followUpMode": settings.follow_up_mode,
            "sessionFile": agent.tree.path and str(agent.tree.path),
            "sessionId": agent.tree.id,
            "sessionName": agent.name,
            "autoCompactionEnabled": settings.compaction.enabled,
            "messageCount": len(agent.messages),
            "pendingMessageCount": len(agent.conversation.inbox),
        }
        return {key: value for key, value in state.items() if value is not None}

    def get_messages(self) -> Data:
        return {"messages": self._agent.messages}

    async def set_model(self, provider: str, modelId: str) -> Any:
        if not (model := await self._agent.workspace.models.get(provider, modelId)):
            raise PiError(f"Model not found: {provider}/{modelId}")
        self._agent.choice.set_model(model)
        return model

    async def cycle_model(self) -> Data | None:
        choice = self._agent.choice
        if not await choice.cycle_model():
            return None
        return {"model": choice.model, "thinkingLevel": choice.thinking_level, "isScoped": bool(choice.scope)}

    async def get_available_models(self) -> Data:
        return {"models": await self._agent.workspace.models.available()}

    def set_thinking_level(self, level: ThinkingLevel) -> None:
        self._agent.set_thinking_level(level)

    def cycle_thinking_level(self) -> Data | None:
        return {"level": self._agent.thinking_level} if self._agent.choice.cycle_thinking_level() else None

    def get_available_thinking_levels(self) -> Data:
        return {"levels": thinking_levels(self._agent.model) if self._agent.model else ["off"]}

    def set_steering_mode(self, mode: QueueMode) -> None:
        self._agent.workspace.config.change({"steeringMode": mode})

    def set_follow_up_mode(self, mode: QueueMode) -> None:
        self._agent.workspace.config.change({"followUpMode": mode})

    async def compact(self, customInstructions: str | None = None) -> Data:
        return await self._agent.compact(customInstructions)

    def set_auto_compaction(self, enabled: bool) -> None:
        self._agent.workspace.config.change({"compaction": {"enabled": enabled}})

    def set_auto_retry(self, enabled: bool) -> None:
        self._agent.workspace.config.change({"retry": {"enabled": enabled}})

    def abort_retry(self) -> None:
        if self._agent.conversation.run:
            self._agent.conversation.run.retry_wait.request()

    async def bash(self, command: str, excludeFromContext: bool = False, id: Any = None) -> Data:
        def update(delta: str) -> None:
            self._send(
                {"type": "bash_execution_update", **({} if id is None else {"id": id}), "delta": delta}
            )

        self._shells.add(abort := Abort())
        try:
            return await run_user_command(
                self._agent.conversation, command, update, abort, private=excludeFromContext
            )
        finally:
            self._shells.discard(abort)

    def abort_bash(self) -> None:
        for abort in self._shells:
            abort.request()

    def get_session_stats(self) -> Data:
        stats = self._agent.stats()
        stats.pop("costIsIncomplete", None)  # the answer is exactly Pi's
        return stats

    def export_html(self, outputPath: str | None = None) -> Data:
        from pi_host.modes.export import export

        return {"path": str(export(self._agent.tree, self._agent.workspace, outputPath))}

    async def new_session(self, parentSession: str | None = None) -> Data:
        return {"cancelled": not await navigation.new_session(self._agent, parentSession)}

    async def switch_session(self, sessionPath: str) -> Data:
        return {"cancelled": not await navigation.switch_session(self._agent, sessionPath)}

    async def fork(self, entryId: str) -> Data:
        text = text_at(self._agent.tree, entryId)
        return (
            {"text": text, "cancelled": False}
            if await navigation.fork(self._agent, entryId)
            else {"cancelled": True}
        )

    async def clone(self) -> Data:
        return {"cancelled": not await navigation.fork(self._agent)}

    async def navigate_tree(
        self, targetId: str, summarize: bool = False, customInstructions: str | None = None
    ) -> Data:
        moved = await navigation.move_to(
            self._agent, targetId, summarize=summarize, instructions=customInstructions
        )
        return {"cancelled": not moved}

    def set_label(self, entryId: str, label: str | None = None) -> None:
        set_label(self._agent.tree, entryId, label)

    def resume(self) -> Data:
        interrupted = self._agent.is_interrupted
        self._agent.resume()
        return {"disposition": "started" if interrupted else "handled"}

    def get_fork_messages(self) -> Data:
        said = (
            (entry["id"], text_of(entry["message"].get("content") or ""))
            for entry in self._agent.tree.every("message/user")
        )
        return {"messages": [{"entryId": entry_id, "text": text} for entry_id, text in said if text]}

    def get_entries(self, since: str | None = None) -> Data:
        tree = self._agent.tree
        start = tree.nodes.index(tree.node(since)) + 1 if since else 0
        return {"entries": list(map(tree.entry, tree.nodes[start:])), "leafId": tree.leaf and tree.leaf.id}

    def get_tree(self) -> Data:
        tree = self._agent.tree
        return {"tree": nested(tree), "leafId": tree.leaf and tree.leaf.id}

    def get_last_assistant_text(self) -> Data:
        return {"text": self._agent.last_text}

    def set_session_name(self, name: str) -> None:
        if not name.strip():
            raise PiError("The name is empty.")
        self._agent.set_name(name)

    def get_commands(self) -> Data:
        return {"commands": slash_commands(self._agent.workspace)}

    async def _queue(self, message: str, images: Any, lane: str) -> Data:
        if split_command(message)[0] in self._agent.workspace.plugins.named["commands"]:
            raise PiError("An extension's command cannot be queued. Send it with prompt.")
        return {"disposition": await self._agent.queue(message, lane, images=images, source="rpc")}


def _arguments(signature: inspect.Signature, command: Data) -> Data:
    given = {name: command[name] for name in signature.parameters if command.get(name) is not None}
    for name, parameter in signature.parameters.items():
        kind = parameter.annotation
        if name not in given:
            if parameter.default is parameter.empty:
                raise PiError(f"{command['type']} needs the field {name}")
        elif get_origin(kind) is Literal and given[name] not in get_args(kind):
            raise PiError(f"{name} must be one of {', '.join(get_args(kind))}")
        elif get_origin(kind) is not Literal and kind is not Any and not isinstance(given[name], kind):
            raise PiError(f"{name} must be {'true or false' if kind is bool else 'a string'}")
    return given
