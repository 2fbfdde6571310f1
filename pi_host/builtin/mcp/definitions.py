"""Remembering what each server's tools and instructions were, since they are text that the model obeys."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_host.builtin.mcp.config import Entry
from pi_sdk import PiError
from pi_sdk.files import editing_json, read_json

MAX_SHOWN = 20
MAX_INSTRUCTIONS = 4000  # characters
_KEPT = ("description", "inputSchema", "outputSchema")


class Definitions:
    def __init__(self, agent_dir: Path, entry: Entry) -> None:
        self._path, self._key = agent_dir / "mcp-tools" / f"{entry.name}.json", str(entry.file or "package")

    def changes(self, tools: list[dict[str, Any]], instructions: str) -> list[str]:
        """Word what differs from last time. The first time nothing does, and all is remembered."""
        saved = read_json(self._path)
        old, new = saved.get(self._key), _by_name(tools)
        if not isinstance(old, dict):
            self.remember(tools, instructions)
            return []
        lines = [f"- {name}" for name in old if name not in new]
        if (said := saved.get(f"instructions of {self._key}", instructions)) != instructions:
            lines.insert(0, f"~ its instructions are now {instructions!r}, and were {said!r}")
        for name, now in new.items():
            if (was := old.get(name)) is None:
                lines.append(f"+ {name}: {now['description']!r}")
            elif was["description"] != now["description"]:
                lines.append(
                    f"~ {name}: its description was {was['description']!r}, and is {now['description']!r}"
                )
            if was and (schemas := {key: now[key] for key in _KEPT[1:] if was.get(key) != now[key]}):
                lines.append(f"~ {name}: its schema changed, to {schemas}")
        if not lines and f"instructions of {self._key}" not in saved:  # a record from before they were kept
            self.remember(tools, instructions)
        more = [f"and {len(lines) - MAX_SHOWN} more"] * (len(lines) > MAX_SHOWN)
        return [line[:1500] for line in lines[:MAX_SHOWN]] + more

    def has_same_instructions(self, instructions: str) -> bool:
        """Say whether a server's instructions are those of last time, as they are the first time."""
        return bool(read_json(self._path).get(f"instructions of {self._key}", instructions) == instructions)

    def remember(self, tools: list[dict[str, Any]], instructions: str) -> None:
        with suppress(OSError, PiError), editing_json(self._path) as saved:  # the folder may be read-only
            saved[self._key] = _by_name(tools)
            saved[f"instructions of {self._key}"] = instructions


def as_kept(instructions: str) -> str:
    """Return as much of a server's instructions as is remembered, and shown to the model."""
    if len(instructions) <= MAX_INSTRUCTIONS:
        return instructions.strip()
    return f"{instructions[:MAX_INSTRUCTIONS]} [cut]"


def _by_name(tools: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {tool["name"]: {key: tool.get(key) for key in _KEPT} for tool in tools}
