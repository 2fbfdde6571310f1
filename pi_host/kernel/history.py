"""What a branch says to the model: its messages, after compactions and context edits."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pi_host.kernel.session import Entry, Node, Session
from pi_sdk.messages import Message, SystemMessage, ToolSpec, now, text_of

Item = tuple[str, Message]  # a message, and the id of the entry that it comes from
_SPEAKING = ("message", "custom_message", "branch_summary", "compaction", "context_edit")


class History:
    """Follows a session's leaf. While the branch only grows, each entry is read once."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._items: list[Item] = []
        self._leaf: Node | None = None

    @property
    def items(self) -> list[Item]:
        added: list[Node] = []
        for node in self.session.ancestry():
            if node is self._leaf:
                self._items += self._project(added[::-1])
                break
            if node.kind in ("compaction", "context_edit"):
                self._items = self._project(self._window())
                break
            added.append(node)
        else:
            self._items = self._project(added[::-1])
        self._leaf = self.session.leaf
        return self._items

    @property
    def messages(self) -> list[Message]:
        return [message for _, message in self.items]

    def _window(self) -> list[Node]:
        """The last compaction, what it kept, and what came after."""
        nodes = self.session.ancestry()
        after: list[Node] = []
        for compaction in nodes:
            if compaction.kind == "compaction":
                break
            after.append(compaction)
        else:
            return after[::-1]
        first, kept = self.session.entry(compaction).get("firstKeptEntryId"), []
        for node in nodes:
            if node.kind not in ("message/system", "compaction"):
                kept.append(node)
            if node.id == first:
                return [compaction, *kept[::-1], *after[::-1]]
        return [compaction, *after[::-1]]

    def _project(self, nodes: list[Node]) -> list[Item]:
        entries = [self.session.entry(node) for node in nodes if node.kind.startswith(_SPEAKING)]
        edits = {e.get("targetId"): e.get("replacement") for e in entries if e["type"] == "context_edit"}
        items: list[Item] = []
        for entry in entries:
            if edits.get(entry["id"], ...) is not None:
                items += [(entry["id"], _edited(each, edits.get(entry["id"]))) for each in messages_in(entry)]
        return items


def messages_in(entry: Entry) -> list[Any]:
    def message(role: str, *names: str) -> dict[str, Any]:
        fields = {name: entry[name] for name in names if name in entry}
        return {"role": role, **fields, "timestamp": _milliseconds(entry.get("timestamp"))}

    match entry:
        case {
            "type": "message",
            "message": {"role": "system" | "user" | "assistant" | "toolResult"} as stored,
        }:
            empty: Any = "" if stored["role"] == "system" else []
            return [stored if stored.get("content") is not None else stored | {"content": empty}]
        case {"type": "message"}:
            return [entry["message"]]
        case {"type": "custom_message"}:
            content = entry.get("content")
            return [message("custom", "customType", "display", "details") | {"content": content or []}]
        case {"type": "branch_summary", "summary": summary} if summary:
            return [message("branchSummary", "summary", "fromId")]
        case {"type": "compaction", "summary": _}:
            system = [entry["systemMessage"]] if entry.get("systemMessage") else []
            return [*system, message("compactionSummary", "summary", "tokensBefore")]
    return []


def _edited(message: Any, replacement: dict[str, Any] | None) -> Any:
    if not replacement or message["role"] not in ("user", "assistant", "toolResult", "custom"):
        return message
    content = replacement.get("content", [])
    if isinstance(content, str) and message["role"] in ("assistant", "toolResult"):
        content = [{"type": "text", "text": content}]
    return message | {"content": content}


def _milliseconds(stamp: Any) -> int:
    try:
        return round(datetime.fromisoformat(stamp).timestamp() * 1000)
    except (TypeError, ValueError):
        return 0


def current_system(messages: Iterable[Message]) -> SystemMessage:
    """All the changes to the prompt and the tools, as one."""
    texts: list[str] = []
    sections: dict[str, str | None] = {}
    tools: dict[str, ToolSpec] = {}
    for message in messages:
        if message["role"] == "system":
            texts.append(text_of(message.get("content") or ""))
            sections |= message.get("sections", {})
            for removed in message.get("toolsRemoved", ()):
                tools.pop(removed["name"], None)
            tools |= {tool["name"]: tool for tool in message.get("toolsAdded", ())}
    return {
        "role": "system",
        "content": "\n\n".join(filter(None, texts)),
        "sections": {name: text for name, text in sections.items() if text is not None},
        "toolsAdded": list(tools.values()),
        "timestamp": now(),
    }


def system_change(
    known: SystemMessage, sections: dict[str, str], tools: list[ToolSpec]
) -> SystemMessage | None:
    """The message that brings what the session has on record to this prompt and these tools."""
    old_sections, old_tools = known["sections"], {tool["name"]: tool for tool in known["toolsAdded"]}
    changes: Any = {
        "sections": dict.fromkeys(old_sections.keys() - sections.keys())
        | {name: text for name, text in sections.items() if old_sections.get(name) != text},
        "toolsAdded": [tool for tool in tools if old_tools.get(tool["name"]) != tool],
        "toolsRemoved": [{"name": name} for name in sorted(old_tools.keys() - {t["name"] for t in tools})],
    }
    if not any(changes.values()):
        return None
    message: Any = {name: change for name, change in changes.items() if change}
    change: SystemMessage = {"role": "system", "content": "", **message, "timestamp": now()}  # type: ignore[typeddict-item]
    return change
