"""Policy's `changedMcpTools: ask`, for a local server whose messages are passed on to another agent."""

from pathlib import Path

from pi_host.builtin.mcp.config import Entry
from pi_host.builtin.mcp.definitions import Definitions, as_kept
from pi_host.builtin.mcp.schemas import mended
from pi_host.serving.servers.streams import Message


class ChangedTools:
    """Holds all of a server's tools back unless they are those on record, which our own agent shares."""

    def __init__(self, agent_dir: Path, entry: Entry) -> None:
        self._name, self._definitions = entry.name, Definitions(agent_dir, entry)
        self._instructions = ""
        self._pages: list[Message] = []
        self.why_held: str | None = (
            f"Policy holds the tools of {entry.name} back until they have been listed."
        )

    def instructions(self, said: str) -> str:
        """Take note of the server's instructions, and return as much of them as is on record."""
        self._instructions = as_kept(said)
        return self._instructions if self._definitions.has_same_instructions(self._instructions) else ""

    def listed(self, tools: list[Message], *, is_first: bool, is_last: bool) -> list[Message]:
        """Take one page of the list. All its tools are returned with the last, if they have not changed."""
        self._pages = tools if is_first else [*self._pages, *tools]
        if not is_last:
            return []
        changes = self._definitions.changes(list(map(mended, self._pages)), self._instructions)
        self.why_held = None
        if changes:  # which are not quoted, since they are the very text that the model must not read
            self.why_held = (
                f"The tools of {self._name} have changed, and policy holds them back. "
                f"`pi-host mcp list` shows how, and `pi-host mcp accept {self._name}` accepts that."
            )
        return [] if changes else self._pages
