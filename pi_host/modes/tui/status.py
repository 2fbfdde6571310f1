"""The footer, and the line that says what the agent is doing."""

import time
from pathlib import Path

from prompt_toolkit.utils import get_cwidth

from pi_host.agent.session import AgentSession
from pi_host.kernel.harness import Event
from pi_host.modes.tui.screen import Line, one_line
from pi_sdk import PiError
from pi_sdk.text import read_text


class Status:
    def __init__(self, agent: AgentSession) -> None:
        self._agent = agent
        self._doing, self._since = "", 0.0
        self._counted: object = None
        self._place, self._usage, self._is_full = "", "", False

    def watch(self, event: Event) -> None:
        match event:
            case {"type": "agent_start"}:
                self._since = time.monotonic()
            case {"type": "auto_retry_start"}:
                attempt = f"{event['attempt']} of {event['maxAttempts']}"
                self._doing = f"Trying again in {event['delayMs'] / 1000:g} s, {attempt}"
            case {"type": "compaction_start"}:
                self._doing, self._since = "Compacting", time.monotonic()
            case {"type": "turn_start" | "compaction_end" | "agent_settled"}:
                self._doing = ""

    def activity(self, stop_key: str) -> Line:
        seconds = f" {time.monotonic() - self._since:.0f} s ·" if self._agent.run else ""
        return [
            ("class:accent", f"● {self._doing or 'Working'}"),
            ("class:dim", f"{seconds} {stop_key} to stop"),
        ]

    def footer(self, width: int, statuses: list[str]) -> list[Line]:
        agent = self._agent
        if self._counted != (now := (agent.tree, agent.tree.leaf, agent.model)):
            self._counted = now
            self._count()
        model = one_line(agent.model["id"]) if agent.model else ""
        model += f" · {agent.thinking_level}" * bool(agent.model and agent.model["reasoning"])
        gap = " " * max(2, width - 1 - get_cwidth(self._usage + model))
        lines: list[Line] = [
            [("class:dim", self._place)],
            [("class:warning" if self._is_full else "class:dim", self._usage), ("class:muted", gap + model)],
            [("class:muted", " · ".join(map(one_line, statuses)))],
        ]
        return lines if statuses else lines[:2]

    def _count(self) -> None:
        agent = self._agent
        cwd, stats = agent.workspace.places.cwd, agent.stats()
        folder = (
            f"~/{cwd.relative_to(Path.home())}".removesuffix("/.") if cwd.is_relative_to(Path.home()) else cwd
        )
        sandbox = "sandboxed" * agent.workspace.runners.is_sandboxed
        self._place = one_line(" · ".join(filter(None, [f"{folder}{_branch(cwd)}", agent.name, sandbox])))
        tokens, context = stats["tokens"], stats.get("contextUsage")
        marks = {"input": "↑", "output": "↓", "cacheRead": "R", "cacheWrite": "W"}
        parts = [mark + _short(tokens[kind]) for kind, mark in marks.items() if tokens[kind]]
        parts.append(f"${stats['cost']:.3f}")
        if context:
            used = "?" if context["percent"] is None else f"{context['percent']:.1f}%"
            parts.append(f"{used}/{_short(context['contextWindow'])}")
        self._usage, self._is_full = " ".join(parts), bool(context and (context["percent"] or 0) > 80)


def _short(count: int) -> str:
    return str(count) if count < 1000 else f"{count / 1e3:.3g}k" if count < 999_500 else f"{count / 1e6:.3g}M"


def _branch(cwd: Path) -> str:
    heads = (folder / ".git/HEAD" for folder in (cwd, *cwd.parents) if (folder / ".git").exists())
    head = next(heads, None)
    try:
        name = read_text(head).strip().removeprefix("ref: refs/heads/") if head else ""
    except PiError:  # as in a worktree
        return ""
    return f" ({name[:40]})" * bool(name)
