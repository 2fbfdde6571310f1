"""A session's entries in a line each, as the terminal and the exported page list them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from pi_host.kernel.history import messages_in
from pi_host.kernel.session import Node, Session
from pi_host.modes.calls import call_title
from pi_sdk.messages import blocks_of, text_of

SPOKEN = (
    "message/user",
    "message/assistant",
    "message/toolResult",
    "message/bashExecution",
    "message/custom",
    "custom_message",
    "compaction",
    "branch_summary",
)
ENDINGS = {
    "aborted": "Stopped.",
    "length": "Cut short at the output limit.",
    "error": "Failed.",
}  # of replies


class Line(NamedTuple):
    node: Node
    depth: int  # how many forks lie above it
    forks: bool  # whether it is the first of one of several branches


def outline(tree: Session, wanted: Callable[[Node], bool]) -> Iterator[Line]:
    """The wanted entries, depth first. Without recursion: a long session is thousands deep."""
    nearest: dict[int, int] = {-1: -1}  # each place's closest wanted ancestor, or itself
    children: dict[int, list[int]] = {}
    for place, node in enumerate(tree.nodes):
        nearest[place] = nearest[node.parent]
        if wanted(node):
            children.setdefault(nearest[place], []).append(place)
            nearest[place] = place
    waiting = [(-1, 0, False)]
    while waiting:
        place, depth, forks = waiting.pop()
        if place >= 0:
            yield Line(tree.nodes[place], depth, forks)
        below = children.get(place, [])
        waiting += [(child, depth + (len(below) > 1), len(below) > 1) for child in reversed(below)]


def gist(entry: dict[str, Any]) -> tuple[str, str]:
    """Who speaks in an entry, and the start of what they say."""
    for message in messages_in(entry)[-1:]:
        content = message.get("content") or ""
        calls = map(call_title, calls_in(message).values())
        said = text_of(content) or ", ".join(calls) or message.get("summary") or message.get("command")
        who = message.get("toolName") or message.get("customType") or message["role"]
        return str(who), " ".join(str(said or message.get("errorMessage", ""))[:300].split())
    return str(entry["type"]), str(entry.get("customType", ""))


def calls_in(message: Mapping[str, Any]) -> dict[str, Any]:
    """A reply's tool calls, by their ids."""
    return {call["id"]: call for call in blocks_of(message.get("content"), "toolCall")}
