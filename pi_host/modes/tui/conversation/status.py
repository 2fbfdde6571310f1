"""The footer, the window's title, and the lines that say what the agent is doing."""

import math
import time
from pathlib import Path

from prompt_toolkit.utils import get_cwidth

from pi_host.agent.session import AgentSession
from pi_host.kernel.harness import Event
from pi_host.modes.tui.display.lines import Line, one_line, plain
from pi_sdk import Message, PiError
from pi_sdk.messages import cost_text
from pi_sdk.text import read_text


class Status:
    def __init__(self, agent: AgentSession) -> None:
        self._agent = agent
        self._doing, self._since = "", 0.0
        self._retry: tuple[float, str] | None = None  # when it is due, and which one it is
        self._counted: object = None
        self._place, self._title, self._usage, self._is_full = "", "", "", False

    def watch(self, event: Event) -> None:
        match event:
            case {"type": "agent_start"}:
                self._since = self._since or time.monotonic()  # a retry starts the loop again
            case {"type": "auto_retry_start"}:
                attempt = f"{event['attempt']} of {event['maxAttempts']}"
                self._retry = time.monotonic() + event["delayMs"] / 1000, attempt
            case {"type": "compaction_start"}:
                self._doing = "Compacting"
            case {"type": "turn_start" | "compaction_end"}:
                self._doing, self._retry = "", None
            case {"type": "agent_settled"}:
                self._doing, self._retry, self._since = "", None, 0.0

    def activity(self, stop_key: str, label: str = "") -> Line:
        doing, now = self._doing or label or "Working", time.monotonic()
        clock = f" {now - self._since:.0f} s" if self._since else ""
        if self._retry and self._retry[0] > now:
            doing, clock = f"Retry {self._retry[1]} in {math.ceil(self._retry[0] - now)} s", ""
        return [("class:accent", f"● {doing}"), ("class:dim", f"{clock} · {stop_key} to stop")]

    def queue(self, take_back_key: str) -> list[Line]:
        lines: list[Line] = [
            [("class:muted", f"{'Steering' if lane == 'steering' else 'Follow-up'}: {one_line(text)}")]
            for lane, texts in self._agent.conversation.inbox.texts().items()
            for text in texts
        ]
        return lines and lines + plain(f"{take_back_key} takes them back", "dim")

    def title(self) -> str:
        self._count()
        return "● " * self._agent.is_busy + self._title

    def footer(self, width: int, statuses: list[str]) -> list[Line]:
        agent = self._agent
        self._count()
        model = one_line(agent.model["id"]) if agent.model else ""
        model += f" · {agent.thinking_level}" * bool(agent.model and agent.model["reasoning"])
        place: Line = [("class:dim", self._place)]
        usage: Line = [("class:warning" if self._is_full else "class:dim", self._usage)]
        lines = [place, usage]
        for line in (usage, place):  # the model goes where there is room
            if (gap := width - 1 - get_cwidth(line[0][1] + model)) > 1:
                line.append(("class:muted", " " * gap + model))
                break
        else:
            lines += plain(model, "muted")
        return lines + plain(" · ".join(map(one_line, statuses)), "muted") * bool(statuses)

    def _count(self) -> None:
        agent, workspace = self._agent, self._agent.workspace
        if self._counted == (now := (agent.tree, agent.tree.leaf, agent.model)):
            return
        self._counted, cwd, stats, name = now, workspace.places.cwd, agent.stats(), agent.name
        folder = (
            f"~/{cwd.relative_to(Path.home())}".removesuffix("/.") if cwd.is_relative_to(Path.home()) else cwd
        )
        sandbox = "sandboxed" * workspace.runners.is_sandboxed
        self._place = one_line(" · ".join(filter(None, [f"{folder}{_branch(cwd)}", name, sandbox])))
        self._title = " · ".join(filter(None, ["pi", name, cwd.name]))
        tokens, context = stats["tokens"], stats.get("contextUsage")
        marks = {"input": "↑", "output": "↓", "cacheRead": "R", "cacheWrite": "W"}
        parts = [mark + _short(tokens[kind]) for kind, mark in marks.items() if tokens[kind]]
        if tokens["cacheRead"] or tokens["cacheWrite"]:
            parts += _cache_hits(agent.messages)
        parts.append(cost_text(stats["cost"], "costIsIncomplete" not in stats))
        if context:
            used = "?" if context["percent"] is None else f"{context['percent']:.1f}%"
            parts.append(f"{used}/{_short(context['contextWindow'])}")
        self._usage, self._is_full = " ".join(parts), bool(context and (context["percent"] or 0) > 80)


def _cache_hits(messages: list[Message]) -> list[str]:
    """The share of the last request that the provider read from its cache."""
    for message in reversed(messages):
        if message["role"] == "assistant" and (usage := message.get("usage")):
            read = usage.get("cacheRead", 0)
            if prompt := usage.get("input", 0) + read + usage.get("cacheWrite", 0):
                return [f"cache {read / prompt:.0%}"]
    return []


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
