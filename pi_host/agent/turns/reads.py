"""The requests that only look at a session. Pi's extensions make them many times a turn."""

from typing import Any

from pi_host.agent.saved.stats import Stats
from pi_host.agent.turns.conversation import Conversation
from pi_host.agent.workspace.loaded import Workspace
from pi_sdk.messages import Model
from pi_sdk.wire import dumps

PAGE_BYTES = 8 << 20


class Reads:
    def __init__(self, workspace: Workspace, conversation: Conversation, stats: Stats) -> None:
        self._workspace, self._conversation, self._stats = workspace, conversation, stats
        self._harness, self._session = conversation.harness, conversation.tree

    def status(self) -> dict[str, Any]:
        conversation, choice = self._conversation, self._harness.choice
        return self._workspace.view.state() | {
            "idle": not conversation.is_busy,
            "pending": bool(conversation.inbox),
            "turn": conversation.run.turn if conversation.run else 0,
            "model": choice.model,
            "thinkingLevel": choice.thinking_level,
            "tools": list(self._harness.toolbox.active),
            "sessionId": self._session.id,
            "sessionFile": self._session.path and str(self._session.path),
        }

    def context_usage(self) -> dict[str, Any] | None:
        model = self._harness.choice.model
        return self._stats.context_usage(model["contextWindow"]) if model else None

    def tree(self, session: str, known: int) -> dict[str, Any]:
        tree, entries, size = self._session, list[Any](), 0
        for node in tree.nodes[known if session == tree.id else 0 :]:
            if size > PAGE_BYTES:
                break
            entries.append(tree.entry(node))
            size += len(dumps(entries[-1]))
        where = {"header": tree.header, "leaf": tree.leaf and tree.leaf.id}
        return where | {"entries": entries, "more": size > PAGE_BYTES}

    def system_prompt(self) -> dict[str, Any]:
        """With its parts, as Pi's `systemPromptOptions` names them."""
        workspace, tools, run = self._workspace, self._harness.toolbox.active, self._conversation.run
        files = workspace.config.instructions.items()
        options = {
            "cwd": str(workspace.places.cwd),
            "selectedTools": list(tools),
            "toolGuidelines": {name: tool.spec["guidelines"] for name, tool in tools.items()},
            "contextFiles": [{"path": str(path), "content": text} for path, text in files],
            "skills": [
                {"name": each.name, "description": each.fields["description"], "filePath": each.path}
                for each in workspace.library.named["skills"].values()
            ],
            "appendSystemPrompt": self._harness.prompt.addendum or "",
            "hiddenTools": [],
            "promptGuidelines": [],
            "toolSnippets": {},
            "sections": {},
        }
        return {"text": (run and run.forced_prompt) or self._harness.prompt.text(tools), "options": options}

    async def scoped_models(self) -> list[Model]:
        scope = self._harness.choice.scope
        return await self._workspace.models.available(scope) if scope else []
