"""Reading one of another agent's things with the analysis that packages get."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from pi_common.analysis.behaviour import OF_WHOLE_FILES, Behaviour, Suspicion, Unseen
from pi_common.analysis.file_kinds import files_in, kind_by_name
from pi_common.analysis.files import MAX_FILE_BYTES, FileReader
from pi_common.analysis.reading import MAX_FILES, analyse, analyse_server
from pi_common.frontmatter import read_nested
from pi_common.layouts.interface import Contents
from pi_common.layouts.plugins.pages import declares_hooks
from pi_common.layouts.reading import read_folder
from pi_common.other_agents.known import command_format
from pi_host.packages.elsewhere.folders import SKILL_FILE
from pi_host.packages.elsewhere.items import Item
from pi_host.packages.elsewhere.settings import command_lines, hooks_in, parse_settings
from pi_host.security.audit.findings import Finding
from pi_sdk.errors import PiError
from pi_sdk.text import read_text


class Reading:
    """What the analysis makes of one item. Each suspicion's `file` is a whole path."""

    def __init__(self, item: Item) -> None:
        self._item, self._site = item, item.site
        self._path = Path(os.path.realpath(item.path))
        self.suspicions: list[Suspicion] = []
        self.gaps: list[Finding] = []  # an `unchecked` finding for each thing that should have been read
        self.unread: set[Path] = set()  # native code, other languages and the like, which no reader follows
        try:
            self._read()
        except PiError as error:
            self._gap(error.message)

    def _read(self) -> None:
        item = self._item
        if item.source is not None:
            return
        if not self._site.may_read(item.path):
            self._gap("it leads out of the project, so it was not read")
        elif item.kind == "server" and item.entry:
            self._read_server(item.entry)
        elif item.entry is not None:
            self._read_hooks([item.entry], self._path)
        elif item.kind == "plugin":
            self._read_plugin()
        elif item.kind == "instructions":
            self._read_instructions()
        else:
            if item.kind == "skill":
                self._read_skills_folder()
            self._read_page()

    def _read_server(self, entry: Mapping[str, Any]) -> None:
        self._take(analyse_server(entry, self._path, self._site.base), self._site.base)
        line = " ".join([entry.get("command", ""), *entry.get("args", ())])
        self._read_commands([entry["command"]] if " " in entry.get("command", "") else [], self._path, line)

    def _read_hooks(self, hooks: Sequence[Mapping[str, Any]], file: Path) -> None:
        lines = [line for hook in hooks for line in command_lines(hook)]
        self._read_commands(lines, file, " ".join(lines))
        self._read_texts([hook["prompt"] for hook in hooks if isinstance(hook.get("prompt"), str)], file)

    def _read_plugin(self) -> None:
        if not os.path.isdir(self._path):
            if not os.path.isfile(self._path):
                raise PiError("it is not a regular file")
            reader = FileReader(self._site.top if self._site.scope.name == "project" else self._path.parent)
            reader.add(str(self._path))
            self._finish(reader)
            return
        try:
            facts = read_folder(self._path)
        except PiError as error:
            self._gap(f"only its code was read: {error.message}", "low")
            facts = Contents()
        self._take(analyse(self._path, facts), self._path)

    def _read_instructions(self) -> None:
        """Read a project's standing instructions, and none of the many files that they name."""
        reader, text = FileReader(self._path.parent), read_text(self._path)
        reader.loaded.add(str(self._path))
        seen = reader.observer(str(self._path))
        reader.guarded(seen, lambda: seen.read_part(text, "instructions", 0))
        self._take(reader.behaviour(), self._path.parent)

    def _read_skills_folder(self) -> None:
        """Read all that a skill carries. What it names outside its folder is the project's own work."""
        folder = Path(os.path.realpath(self._item.path.parent))
        names = list(islice(files_in(str(folder)), MAX_FILES + 1))
        if len(names) > MAX_FILES:
            self._gap(f"it has over {MAX_FILES:,} files, and the rest were not read")
        readers = {folder: FileReader(folder)}
        for name in sorted(names, key=lambda name: Path(name).name.lower() != SKILL_FILE):
            file = Path(os.path.realpath(folder / name))
            if name.endswith("/"):
                readers[folder].observer(f"{folder}/{name}").unseen(Unseen.BUNDLED)
            elif not self._site.may_read(file):
                self._gap(f"its {name} leads out of the project, so it was not read")
            else:
                top = folder if file.is_relative_to(folder) else file.parent
                if top not in readers:
                    readers[top] = FileReader(top)
                if Path(name).name.lower() == SKILL_FILE:
                    readers[top].add_text(str(file))
                else:
                    kind = kind_by_name(name)  # a link's name says how its file is run
                    readers[top].add(str(file), kind if top != folder and kind != "native" else None)
        for reader in readers.values():
            self._finish(reader)

    def _read_page(self) -> None:
        """Read a text for the model, with the shell lines and hooks that the agent itself runs for it."""
        file = self._path
        if self._item.kind != "skill":
            reader = FileReader(file.parent)
            reader.add_text(str(file))
            self._finish(reader)
        texts = [read_text(file)]
        if len(texts[0]) > MAX_FILE_BYTES:  # which the reader has said
            return
        if self._item.path.suffix.lower() == ".toml":
            values = [
                each for each in parse_settings(texts[0], self._item.path).values() if isinstance(each, str)
            ]
            self._read_texts([value for value in values if value not in texts[0]], file)  # which had escapes
            texts = values
        shell_line = command_format(self._item.path).shell_line
        lines = [found[found.lastindex or 0] for text in texts for found in re.finditer(shell_line, text)]
        self._read_commands(lines, file, " ".join(lines))
        if declares_hooks(file) and isinstance(table := read_nested(file, "hooks"), dict):
            self._read_hooks([hook for _, hook in hooks_in(table)], file)

    def _read_commands(self, lines: Sequence[str], file: Path, naming: str) -> None:
        """Read the shell lines that a file declares, their scripts, and those that `naming` has in full."""
        reader = FileReader(self._site.top)
        for line in lines:
            reader.read_command(str(file), line)
        for script in self._scripts_named_in(naming):
            reader.add(script)
        self._finish(reader)

    def _scripts_named_in(self, line: str) -> Iterator[str]:
        """Yield the files of code that a line names by a whole path or from `~`, which no reader follows."""
        home = Path.home()
        for start, rest in re.findall(r"""(~|\$HOME|\$\{HOME\}|(?<![^\s"'=]))"?(/[^\s"';|&)]+)""", line):
            path = f"{home}{rest}" if start else rest
            if kind_by_name(path) not in ("instructions", "native") and "\0" not in path:
                yield path

    def _read_texts(self, texts: Sequence[str], file: Path) -> None:
        """Read texts for the model that are values in a file of settings."""
        reader = FileReader(file.parent)
        reader.loaded.add(str(file))
        for text in texts:
            reader.read_command(str(file), text, "instructions")
        self._finish(reader)

    def _finish(self, reader: FileReader) -> None:
        reader.finish()
        self._take(reader.behaviour(), Path(reader.top))

    def _take(self, behaviour: Behaviour, top: Path) -> None:
        for found in behaviour.suspicions:
            file = top / found.file
            if found.severity != "high" and self._is_a_page_of_the_project(file):
                continue
            if self._is_settings(file):  # where a command line may hold a key
                found = found._replace(evidence=f"the entry of {self._item.name}")
            if file == self._path and self._item.line:
                found = found._replace(line=self._item.line)
            self.suspicions.append(found._replace(file=str(file)))
        for use in behaviour.of_kind("unknown"):
            file = top / use.file
            if use.value == Unseen.LARGE and not use.dependency:
                self._gap(f"{self._site.shown(file)} is past a limit of size or time, so it was not read")
            elif use.value in OF_WHOLE_FILES:
                self.unread.add(file)

    def _is_a_page_of_the_project(self, file: Path) -> bool:
        """Whether a file is a document outside the item, to which some script that it runs only refers."""
        own = Path(os.path.realpath(self._item.path.parent)) if self._item.kind == "skill" else self._path
        return (
            kind_by_name(file.name) == "instructions" and file != self._path and not file.is_relative_to(own)
        )

    def _is_settings(self, file: Path) -> bool:
        if self._item.kind == "plugin":
            return file.suffix == ".json"
        return self._item.entry is not None and file == self._path

    def _gap(self, message: str, severity: str = "") -> None:
        message = message.replace(str(self._path), self._site.shown(self._item.path))
        self.gaps.append(self._item.finding("unchecked", message, severity))
