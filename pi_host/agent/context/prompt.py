"""What the model is told: the system prompt in named sections, and every message in a role that it knows."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pi_host.agent.workspace.configuration import Configuration
from pi_host.config.shipped import shipped_folder
from pi_host.plugins.manager import Declared
from pi_host.resources.library import Library
from pi_host.resources.skills import skills_section
from pi_sdk import Message, SystemMessage, text_of
from pi_sdk.messages import ModelMessage
from pi_sdk.text import read_text

PREAMBLE = (
    "You are pi, an agent that works on software for the user, through the tools that you are given. "
    "Look before you change anything, check what you have done, and report it briefly, naming files by path."
)
_SUMMARY_LEADS = {
    "compactionSummary": "Earlier messages were removed to make room. This is a summary of them:",
    "branchSummary": "The conversation went another way for a time and came back. This is a summary of that:",
}


class SystemPrompt:
    def __init__(self, config: Configuration, library: Library) -> None:
        self._config, self._library, options = config, library, config.options
        self._custom = self._text_or_file(options.get("system_prompt", "")) or config.prompt_file("SYSTEM.md")
        added = [self._text_or_file(each) for each in options.get("append_system_prompt", ())]
        self.addendum = "\n\n".join(added) or config.prompt_file("APPEND_SYSTEM.md")

    def sections(self, tools: Mapping[str, Declared]) -> dict[str, str]:
        rules = dict.fromkeys(rule for tool in tools.values() for rule in tool.spec["guidelines"])
        reader = next((name for name in ("read", "bash") if name in tools), None)
        sections = {
            "rules": "" if self._custom else "\n".join(f"- {rule}" for rule in rules),
            "manual": _manual_line() if reader and not self._custom else "",
            "addendum": self.addendum,
            "project_context": "\n\n".join(
                f'<project_instructions path="{path}">\n{text}\n</project_instructions>'
                for path, text in self._config.instructions.items()
            ),
            "skills": skills_section(self._library.named["skills"].values(), reader) if reader else "",
            "cwd": str(self._config.places.cwd),
        }
        tagged = {name: f"<{name}>\n{text}\n</{name}>" for name, text in sections.items() if text}
        return {"preamble": self._custom or PREAMBLE} | tagged

    def text(self, tools: Mapping[str, Declared]) -> str:
        return "\n\n".join(self.sections(tools).values())

    def _text_or_file(self, value: str) -> str:
        path = os.path.join(self._config.places.cwd, os.path.expanduser(value))
        return read_text(Path(path)).strip() if os.path.isfile(path) else value


@cache
def _manual_line() -> str:
    root = shipped_folder()
    return (
        f"When asked about pi itself, or to extend it, first read its manual in {root / 'docs'} (authors.md "
        f"and hooks.md for Python, typescript.md for Pi's API) and the examples "
        f"in {root / 'example_packages'}."
    )


def system_text(system: SystemMessage) -> str:
    return "\n\n".join(filter(None, [text_of(system["content"]), *system.get("sections", {}).values()]))


def for_model(
    messages: Iterable[Message], *, images: bool = True, changes: bool = False
) -> Iterator[ModelMessage]:
    """With `changes`, system messages stay in their places."""
    message: Any
    for message in messages:
        role = message["role"]
        if role in _SUMMARY_LEADS:
            summary = f"{_SUMMARY_LEADS[role]}\n\n<summary>\n{message['summary']}\n</summary>"
            message = _as_user(summary) | {"timestamp": message["timestamp"]}
        elif role == "bashExecution" and not message.get("excludeFromContext"):
            message = _as_user(_shell_report(message))
        elif role == "custom":
            message = _as_user(message["content"])
        elif role not in ("user", "assistant", "toolResult") and not (changes and role == "system"):
            continue
        yield message if images else _without_images(message)


def _as_user(content: Any) -> Any:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {"role": "user", "content": blocks, "timestamp": 0}


def _without_images(message: Any) -> Any:
    if isinstance(message["content"], str):
        return message
    notice = {"type": "text", "text": "[An image was here; the user's settings keep images from models.]"}
    return message | {"content": [notice if each["type"] == "image" else each for each in message["content"]]}


def _shell_report(run: Mapping[str, Any]) -> str:
    lines = [
        f"The user ran `{run['command']}`",
        f"```\n{run['output']}\n```" if run["output"] else "(no output)",
    ]
    if run.get("cancelled") or run.get("exitCode"):
        lines.append(
            "It was cancelled." if run.get("cancelled") else f"It exited with code {run['exitCode']}."
        )
    if run.get("truncated"):
        lines.append(f"Only the end is shown. All of it: {run.get('fullOutputPath', '(not saved)')}")
    return "\n".join(lines)
