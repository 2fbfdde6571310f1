"""Reading files one after another, within limits, and going on to those that they refer to."""

import os
import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pi_common.analysis import rules
from pi_common.analysis.behaviour import Behaviour, Unseen, joined
from pi_common.analysis.file_kinds import kind_by_name, kind_by_start
from pi_common.analysis.node_modules import NodeModules
from pi_common.analysis.observer import Language, Notes, Observer, Reference
from pi_common.analysis.values import HOLE, OWN_FOLDER, Value
from pi_common.hidden import describe_hidden

MAX_FILE_BYTES = 4 << 20
MAX_MINIFIED_BYTES = 512 << 10  # of a file whose lines are, on average, longer than MINIFIED_LINE
MINIFIED_LINE = 500
MAX_TOTAL_BYTES = 32 << 20  # of a package's own files; and the same again of all its npm dependencies
# Characters that make code look like other code, or that spell a text which no editor shows.
_DECEIVING = re.compile("[\u202d\u202e]|[\U000e0020-\U000e007e]{8,}")


class FileReader:
    """Reads the files that it is given below one folder, and all there that they lead to."""

    def __init__(self, top: Path) -> None:
        self.top = os.path.realpath(top)
        self.modules = NodeModules(self.top)
        self.wanted: set[str] = set()  # whole paths, read or waiting
        self._waiting: deque[tuple[str, Language | None]] = deque()
        self._notes: dict[str, Notes] = {"": Notes()}  # by a dependency's folder
        self._bytes_left = {True: MAX_TOTAL_BYTES, False: MAX_TOTAL_BYTES}  # by whether they are its own

    def add(self, path: str, language: Language | None = None) -> None:
        """Have a file read. `language` is for one whose name and first line do not tell."""
        path = os.path.realpath(path)
        if path not in self.wanted and path.startswith(f"{self.top}/") and os.path.isfile(path):
            self.wanted.add(path)
            self._waiting.append((path, language))

    def finish(self) -> None:
        """Read all that is waiting."""
        while self._waiting:
            self._read_file(*self._waiting.popleft())

    def has_entered(self, dependency: str) -> bool:
        """Say whether any file has been read of the dependency in this folder."""
        return dependency in self._notes

    def observer(self, path: str) -> Observer:
        """Make the observer for a file, which counts for the dependency that it is in, if any."""
        file = os.path.relpath(path, self.top).encode(errors="replace").decode()
        found = re.match(r"(?:.*/)?node_modules/(?:@[^/]+/)?[^/]+(?=/)", path[len(self.top) + 1 :])
        folder = f"{self.top}/{found[0]}" if found else ""
        if folder not in self._notes:
            self._notes[folder] = Notes(self.modules.label(folder))
        return Observer(self._notes[folder], file, read_text)

    def read_command(self, path: str, command: str, language: Language = "shell") -> Observer:
        """Read a command that the file at `path` declares, such as a hook's."""
        seen = self.observer(path)
        self.guarded(seen, partial(seen.read_part, command, language, _lines_before(path, command)))
        self.follow(seen, path)
        return seen

    @staticmethod
    def line_of(path: str, text: str) -> int:
        """Return the line of a manifest on which a text most likely is."""
        return _lines_before(path, text) + 1

    def follow(self, seen: Observer, path: str) -> None:
        """Have the files read that an observer has heard of."""
        for reference in dict.fromkeys(each._replace(line=0) for each in seen.references):
            for found in self._files_for(reference, os.path.dirname(path)):
                self.add(found, reference.language)

    @staticmethod
    def guarded(seen: Observer, read: "partial[object]") -> None:
        """Read something, and count it as unseen if it is too deep or too slow to read."""
        try:
            read()
        except (RecursionError, MemoryError, TimeoutError):
            seen.unseen(Unseen.LARGE)

    def behaviour(self) -> Behaviour:
        """Return all that has been seen."""
        return joined(notes.behaviour() for notes in self._notes.values())

    def _read_file(self, path: str, language: Language | None) -> None:
        seen = self.observer(path)
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError:
            seen.unseen(Unseen.UNPARSED)
            return
        kind = kind_by_name(path) or kind_by_start(data[:200]) or language
        if language and kind == "instructions":  # a text that is run as a script is both
            self.guarded(seen, partial(read_text, language, data.decode(errors="replace"), seen))
        if kind is None:
            return
        if kind == "native":
            seen.unseen(Unseen.NATIVE)
            return
        is_minified = kind != "instructions" and len(data) > MINIFIED_LINE * (data.count(b"\n") + 1)
        if len(data) > min(
            MAX_MINIFIED_BYTES if is_minified else MAX_FILE_BYTES, self._bytes_left[seen.is_own]
        ):
            seen.unseen(Unseen.LARGE)
            return
        self._bytes_left[seen.is_own] -= len(data)
        text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if kind != "instructions":
            text = text.replace(HOLE, " ").replace(OWN_FOLDER, " ")
            _check_characters(text, seen)
        self.guarded(seen, partial(read_text, kind, text, seen))
        self.follow(seen, path)

    def _files_for(self, reference: Reference, folder: str) -> Iterator[str]:
        if reference.how in ("import", "require"):
            yield from self.modules.resolve(reference.text, folder, reference.how)
            return
        if reference.how == "python":
            parts = reference.text.strip(".").split(".")[:20]
            stems = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
            names = [stem + ending for stem in stems for ending in (".py", "/__init__.py")]
        else:
            names = [re.split(f"[{HOLE}{OWN_FOLDER}]", reference.text)[-1].lstrip("/")]
        # What a path counts from is seldom known, so each folder from here up to the top is tried.
        while folder.startswith(self.top):
            yield from (f"{folder}/{name}" for name in names if name and len(name) < 300)
            if folder == self.top:
                break
            folder = os.path.dirname(folder)


def read_text(language: Language, text: str, seen: Observer) -> Value:
    """Hand a text to its language's reader, which is imported only then. Return what the code prints."""
    if language == "shell":
        from pi_common.analysis.languages import shell

        return shell.read(text, seen)
    if language == "python":
        from pi_common.analysis.languages import python

        return python.read(text, seen)
    if language in ("instructions", "other"):
        from pi_common.analysis.languages import instructions

        if language == "instructions":
            return instructions.read(text, seen)
        seen.unseen(Unseen.LANGUAGE)
        return instructions.read_other(text, seen)
    from pi_common.analysis.languages import javascript

    return javascript.read(text, seen, language)


def _check_characters(text: str, seen: Observer) -> None:
    found = _DECEIVING.search(text) if seen.is_own and not text.isascii() else None
    if found:
        seen.at(
            text.count("\n", 0, found.start()) + 1, text[max(found.start() - 60, 0) : found.end() + 20].strip
        )
        seen.suspect(rules.HIDDEN_CHARACTERS, describe_hidden(found[0]))
        seen.at(1, str)


def _lines_before(path: str, command: str) -> int:
    """Count the lines of a manifest before a command, which is quoted there in the manifest's own way."""
    words = sorted(re.findall(r"[\w./:-]+", command[:2000]), key=len)[-5:]
    try:
        with open(path, errors="replace") as file:
            lines = file.read(MAX_MINIFIED_BYTES).split("\n")
    except OSError:
        return 0
    return max(
        range(len(lines)), key=lambda number: sum(len(word) for word in words if word in lines[number])
    )
