"""Completing `/commands`, their arguments, `@files` and paths."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from pi_host.modes.tui.input.ranking import MAX_OFFERED, ProjectFiles, ranked

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
_COMMAND_LINE = re.compile(r"/([^\s/]+) +(.{0,1000})")


class Argument(Completion):
    """An offer that Enter passes over unless it was chosen, since a command may take any words."""


class FileName(Completion):
    """An offer of a file or a folder, whose path is its `display`."""


class Suggestion(Completion):
    """An extension's offer. `accept` tells it of the choice, and gives the text as it would have it."""

    def __init__(
        self, item: Mapping[str, str], prefix: str, accept: Callable[[], Awaitable[Document | None]]
    ) -> None:
        super().__init__(item.get("value", ""), -len(prefix), item.get("label"), item.get("description"))
        self.accept = accept


async def _none(document: Document, forced: bool) -> list[Completion] | None:
    return None


class Completions(Completer):
    """`commands`, and `arguments` of a command's name and what follows it, give names with descriptions."""

    def __init__(
        self,
        commands: Callable[[], Mapping[str, str]],
        arguments: Callable[[str, str], Awaitable[Mapping[str, str]]],
        cwd: Callable[[], Path],
    ) -> None:
        self._commands, self._arguments, self._cwd = commands, arguments, cwd
        self._files = ProjectFiles()
        self.on_answered: Callable[[Document], None] = lambda document: None
        self.of_extensions = _none
        self.has_extensions: Callable[[], bool] = bool

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        forced = complete_event.completion_requested
        found = await self.of_extensions(document, forced)
        if found is None:
            found = await self.own(document, forced=forced)
        self.on_answered(document)
        for completion in found:
            yield completion

    async def own(self, document: Document, *, forced: bool) -> list[Completion]:
        """List the host's offers. With `forced`, as by Tab, any word is taken for a path."""
        found: list[Completion] = []
        if line := _COMMAND_LINE.fullmatch(document.text_before_cursor):
            offered = await self._arguments(line[1], line[2])
            found = [Argument(each, -len(line[2]), each, offered[each]) for each in ranked(line[2], offered)]
        if not found and (forced or last_word(document).startswith(("/", "@"))):
            asked = CompleteEvent(completion_requested=forced)
            found = await asyncio.to_thread(list, self.get_completions(document, asked))
        return found

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        """All but arguments, which an extension may have to be asked for."""
        word = last_word(document)
        if word == document.text_before_cursor and word.startswith("/") and word.count("/") == 1:
            commands = self._commands()
            for name in ranked(word[1:], commands):
                yield Completion(f"/{name} ", -len(word), name, commands[name])
        elif word.startswith("@"):
            is_path = word[1:].startswith(("/", "~", "./", "../")) or word == "@"
            for path in self._paths(word[1:]) if is_path else self._files.like(word[1:], self._cwd()):
                yield FileName(_mention(path), -len(word), path)
        elif complete_event.completion_requested:
            yield from (FileName(path, -len(word)) for path in self._paths(word))

    def _paths(self, typed: str) -> list[str]:
        folder, start = typed[: typed.rfind("/") + 1], typed.rpartition("/")[2]
        try:
            entries = list(os.scandir(self._cwd() / os.path.expanduser(folder)))
        except (OSError, ValueError):
            return []
        found = (each for each in entries if each.name.startswith(start) and (start or each.name[0] != "."))
        return sorted(f"{folder}{each.name}{'/' * each.is_dir()}" for each in found)[:MAX_OFFERED]


def _mention(path: str) -> str:
    """Spell a chosen path. The `@` stays only to search a folder, or to attach an image."""
    quoted = f'"{path}"' if " " in path else path
    if path.endswith("/"):
        return f"@{quoted}"
    return f"@{quoted} " if path.lower().endswith(IMAGE_SUFFIXES) else f"{quoted} "


def last_word(document: Document) -> str:
    return re.split(r"\s", document.text_before_cursor[-1000:])[-1]
