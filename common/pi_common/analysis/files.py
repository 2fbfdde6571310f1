"""Reading files one after another, within limits, and going on to those that they refer to."""

import os
import re
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from pi_common.analysis import rules
from pi_common.analysis.behaviour import Behaviour, Unseen, joined
from pi_common.analysis.file_kinds import Language, is_for_people, kind_by_name, kind_by_start, reader_of
from pi_common.analysis.node_modules import NodeModules
from pi_common.analysis.notes import Notes
from pi_common.analysis.observer import Observer, Reference
from pi_common.analysis.values import HOLE, OWN_FOLDER, Value
from pi_common.hidden import describe_hidden

MAX_FILE_BYTES = 4 << 20
MAX_DEPENDENCY_FILE_BYTES = 1 << 20
MAX_MINIFIED_BYTES = 512 << 10  # of a file whose lines are, on average, longer than MINIFIED_LINE
MINIFIED_LINE = 500
MAX_TOTAL_BYTES = 32 << 20  # of a package's own files; and the same again of all its npm dependencies
MAX_TOTAL_SECONDS = 60  # of CPU
_FAULTS: tuple[type[Exception], ...] = (Exception,)  # a stranger's file must not stop an install or an audit
# Characters that make code look like other code, or that spell a text which no editor shows.
_DECEIVING = re.compile("[\u202d\u202e]|[\U000e0020-\U000e007e]{8,}")


class FileReader:
    """Reads the files that it is given below one folder, and all there that they lead to."""

    def __init__(self, top: Path, *, is_library: bool = False) -> None:
        self.top = os.path.realpath(top)
        self.modules = NodeModules(self.top)
        self.wanted: set[str] = set()  # whole paths, read or waiting
        self.loaded: set[str] = set()  # the texts that the model is given, and not only sent on to
        self._asked: set[tuple[str, Language | None]] = set()
        self._read: set[tuple[str, str]] = set()  # each path with the reader that has had it
        self._real_folder = cache(os.path.realpath)
        self._waiting: deque[tuple[str, Language | None]] = deque()
        self._notes: dict[str, Notes] = {"": Notes(None, is_library)}  # by a dependency's folder
        self._bytes_left = {"own": MAX_TOTAL_BYTES, "dependencies": MAX_TOTAL_BYTES}
        self._deadline = time.thread_time() + MAX_TOTAL_SECONDS
        self._lines_of = cache(_lines_of)

    def add(self, path: str, language: Language | None = None) -> None:
        """Have a file read. `language` is what it is run as, which counts beside what its name says."""
        if (path, language) in self._asked:
            return
        self._asked.add((path, language))
        if not os.path.isfile(path):
            return
        folder, name = os.path.split(path)
        if os.path.islink(path):
            link, path = path, os.path.realpath(path)
            if link.startswith(f"{self.top}/") and not path.startswith(f"{self.top}/") and kind_by_name(name):
                self.observer(link).unseen(Unseen.ABSENT)
        else:
            path = f"{self._real_folder(folder)}/{name}"
        if path.startswith(f"{self.top}/") and (path not in self.wanted or language):
            self.wanted.add(path)
            self._waiting.append((path, language))

    def add_text(self, path: str) -> None:
        """Have a skill, prompt or agent read."""
        self.loaded.add(os.path.realpath(path))
        self.add(path, "instructions")

    def finish(self) -> None:
        """Read all that is waiting."""
        while self._waiting:
            self._read_file(*self._waiting.popleft())

    def has_entered(self, dependency: str) -> bool:
        """Say whether any file has been read of the dependency in this folder."""
        return dependency in self._notes

    def observer(self, path: str) -> Observer:
        """Make the observer for a file, which counts for the dependency that it is in, if any."""
        file = (
            (path[len(self.top) + 1 :] if path.startswith(f"{self.top}/") else path)
            .encode(errors="replace")
            .decode()
        )
        found = re.match(r"(?:.*/)?node_modules/(?:@[^/]+/)?[^/]+(?=/)", path[len(self.top) + 1 :])
        folder = f"{self.top}/{found[0]}" if found else ""
        if folder not in self._notes:
            self._notes[folder] = Notes(self.modules.label(folder), is_library=True)
        return Observer(self._notes[folder], file, read_text, is_loaded=path in self.loaded)

    def read_command(self, path: str, command: str, language: Language = "shell") -> Observer:
        """Read a command that the file at `path` declares, such as a hook's."""
        seen = self.observer(path)
        self.guarded(seen, partial(seen.read_part, command, language, self.line_of(path, command) - 1))
        self.guarded(seen, partial(self._follow, seen, path))
        return seen

    def line_of(self, path: str, text: str) -> int:
        """Return the line of a manifest on which a text most likely is. It is quoted there in another way."""
        lines, words = self._lines_of(path), sorted(re.findall(r"[\w./:-]+", text[:2000]), key=len)[-5:]
        scores = Counter[int]()
        for word in words:
            for number in lines.get(word, ())[:100]:
                scores[number] += len(word)
        return min(scores, key=lambda number: (-scores[number], number), default=1)

    def _follow(self, seen: Observer, path: str) -> None:
        """Have the files read that an observer has heard of."""
        is_code = kind_by_name(path) != "instructions"
        for reference in seen.references:
            if is_code and reference.language is None and is_for_people(reference.text):
                continue
            files = list(self._files_for(reference, os.path.dirname(path)))
            if seen.is_own and not files and reference.how in ("import", "require"):
                seen.at(reference.line)
                seen.unseen(Unseen.ABSENT)
            for file in files:
                self.add(file, reference.language)

    @staticmethod
    def guarded(seen: Observer, read: Callable[[], object]) -> None:
        """Read something, and count it as unseen if it is too deep, too slow or too odd to read."""
        try:
            read()
        except (RecursionError, MemoryError, TimeoutError):
            seen.unseen(Unseen.LARGE)
        except _FAULTS:
            seen.unseen(Unseen.UNPARSED)

    def behaviour(self) -> Behaviour:
        """Return all that has been seen."""
        return joined(notes.behaviour() for notes in self._notes.values())

    def _read_file(self, path: str, run_as: Language | None) -> None:
        seen = self.observer(path)
        named = kind_by_name(path)
        try:
            with open(path, "rb") as file:
                started = kind_by_start(file.read(200))
        except OSError:
            seen.unseen(Unseen.UNPARSED)
            return
        if named == "native" or (started == "native" and not named):
            seen.unseen(Unseen.NATIVE)
            return
        if started or named not in (None, "instructions"):  # how it is run is a guess, and these are not
            run_as = None
        for language in (named, started, run_as):
            if language and language != "native" and (path, reader_of(language)) not in self._read:
                self._read.add((path, reader_of(language)))
                self.guarded(seen, partial(self._read_as, language, path, seen))
        self.guarded(seen, partial(self._follow, seen, path))

    def _read_as(self, language: Language, path: str, seen: Observer) -> None:
        whose, limit = ("own", MAX_FILE_BYTES) if seen.is_own else ("dependencies", MAX_DEPENDENCY_FILE_BYTES)
        limit = min(limit, self._bytes_left[whose]) if time.thread_time() < self._deadline else 0
        with open(path, "rb") as file:
            data = file.read(limit + 1)
        is_minified = language != "instructions" and len(data) > MINIFIED_LINE * (data.count(b"\n") + 1)
        if len(data) > limit or (is_minified and len(data) > MAX_MINIFIED_BYTES):
            seen.unseen(Unseen.LARGE)
            return
        self._bytes_left[whose] -= len(data)
        text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
        if language != "instructions":
            text = text.replace(HOLE, " ").replace(OWN_FOLDER, " ")
            _check_characters(text, seen)
        read_text(language, text, seen)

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
        from pi_common.analysis.languages.python import reader as python

        return python.read(text, seen)
    if language in ("instructions", "other"):
        from pi_common.analysis.languages import instructions

        if language == "instructions":
            return instructions.read(text, seen)
        seen.unseen(Unseen.LANGUAGE)
        return instructions.read_other(text, seen)
    from pi_common.analysis.languages.javascript import reader as javascript

    return javascript.read(text, seen, language)


def _check_characters(text: str, seen: Observer) -> None:
    found = _DECEIVING.search(text) if seen.is_own and not text.isascii() else None
    if found:
        seen.at(
            text.count("\n", 0, found.start()) + 1, text[max(found.start() - 60, 0) : found.end() + 20].strip
        )
        seen.suspect(rules.HIDDEN_CHARACTERS, describe_hidden(found[0]))
        seen.at(1)


def _lines_of(path: str) -> dict[str, list[int]]:
    """Map each word of a manifest to the lines that it is on."""
    lines: dict[str, list[int]] = {}
    with suppress(OSError), open(path, errors="replace") as file:
        for number, line in enumerate(file.read(MAX_FILE_BYTES).split("\n"), 1):
            for word in set(re.findall(r"[\w./:-]+", line)):
                lines.setdefault(word, []).append(number)
    return lines
