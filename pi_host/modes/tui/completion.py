"""Completing `/commands`, `@files` and paths."""

import os
import re
import time
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

MAX_FILES, MAX_OFFERED, LISTING_SECONDS = 50_000, 100, 10


class Completions(Completer):
    def __init__(self, commands: Callable[[], dict[str, str]], cwd: Callable[[], Path]) -> None:
        self._commands, self._cwd = commands, cwd
        self._files: list[str] = []
        self._listed: tuple[Path | None, float] = (None, 0)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        before = document.text_before_cursor
        word = re.split(r"\s", before[-1000:])[-1]
        if word == before and word.startswith("/") and word.count("/") == 1:
            commands = self._commands()
            for name in ranked(word[1:], commands):
                yield Completion(f"/{name} ", -len(word), name, commands[name])
        elif word.startswith("@"):
            is_path = word[1:].startswith(("/", "~", "./", "../")) or word == "@"
            for path in self._paths(word[1:]) if is_path else ranked(word[1:], self._project_files()):
                quoted = f'"{path}"' if " " in path else path
                yield Completion(f"@{quoted}{' ' * (path[-1] != '/')}", -len(word), path)
        elif complete_event.completion_requested:
            yield from (Completion(path, -len(word)) for path in self._paths(word))

    def _paths(self, typed: str) -> list[str]:
        folder, start = typed[: typed.rfind("/") + 1], typed.rpartition("/")[2]
        try:
            entries = list(os.scandir(self._cwd() / os.path.expanduser(folder)))
        except (OSError, ValueError):
            return []
        found = (each for each in entries if each.name.startswith(start) and (start or each.name[0] != "."))
        return sorted(f"{folder}{each.name}{'/' * each.is_dir()}" for each in found)[:MAX_OFFERED]

    def _project_files(self) -> list[str]:
        """Not by git, which would obey the configuration of a repository that is not trusted."""
        from pi_host.builtin.tools.search import walk

        cwd, when = self._listed
        if cwd != self._cwd() or time.monotonic() - when > LISTING_SECONDS:
            self._files = list(islice(walk(self._cwd(), lambda: False), MAX_FILES))
            self._listed = (self._cwd(), time.monotonic())
        return self._files


def ranked(typed: str, names: Iterable[str]) -> list[str]:
    """Those that hold the typed letters in order. One that starts with them, or holds them whole, leads."""
    typed = typed.lower()
    scattered = re.compile("".join(f"[^{re.escape(char)}]*+{re.escape(char)}" for char in typed))

    def rank(name: str) -> tuple[bool, bool, int]:
        last = name.lower().rstrip("/").rpartition("/")[2]
        return not last.startswith(typed), typed not in name.lower(), len(name) * bool(typed)

    return sorted((name for name in names if scattered.match(name.lower())), key=rank)[:MAX_OFFERED]
