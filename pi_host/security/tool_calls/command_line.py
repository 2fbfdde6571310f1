"""What a shell line says: its commands, and the files that it names.

Quotes hide nothing here. Reading too much into a line costs a question, and reading too little a rule.
"""

import os
import re
from collections.abc import Iterator
from glob import iglob
from itertools import islice
from pathlib import Path
from typing import NamedTuple

_BETWEEN_COMMANDS = re.compile(r"(?<![<>])&(?!>)|(?<!>)\||[;\n`(){}]|\$(?=\()")
_WORD = r"""(?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s<>|&;()])+"""
_OUTPUT = re.compile(rf">(?!&\s*(?:\d+|-)(?![^\s;&|)]))[>|&]?\s*({_WORD})")
_CD = re.compile(rf"\b(?:cd|pushd)\s+({_WORD})")
_STREAMS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_MAX_EXPANDED, _MAX_FOLDERS = 1000, 20


class NamedFile(NamedTuple):
    """A file that a shell line reads or writes."""

    path: str
    is_written: bool
    is_known: bool = True  # False if only the shell can tell which file it is


def commands_in(line: str) -> list[str]:
    """Split a shell line into its single commands."""
    return [" ".join(part.split()) for part in _BETWEEN_COMMANDS.split(line) if part.strip()]


def files_in(line: str, cwd: Path) -> Iterator[NamedFile]:
    """Yield where output is sent, and each word that is a file, from any folder that the line moves to."""
    line, folders = line.replace("\\\n", ""), [cwd]
    for word in _CD.findall(line)[:_MAX_FOLDERS]:
        folders.append(folders[-1] / _unquoted(word))
    for word in dict.fromkeys(_OUTPUT.findall(line)):
        if (name := _unquoted(word)) not in _STREAMS:
            is_known = not re.search(r"[$`{]", os.path.basename(name))
            yield from (NamedFile(path, True, is_known) for path in _expanded(name, folders))
    for word in dict.fromkeys(re.findall(_WORD, line) + re.findall(r"""[^\s<>|&;()`'"=]+""", line)):
        paths = _expanded(_unquoted(word), folders)
        yield from (NamedFile(path, False) for path in paths if os.path.isfile(path))


def _unquoted(word: str) -> str:
    return os.path.expanduser(re.sub(r"""\\(.)|['"\0]""", r"\1", word))


def _expanded(name: str, folders: list[Path]) -> Iterator[str]:
    for folder in folders:
        yield os.path.join(folder, name)
        if re.search(r"[*?[]", name):
            yield from (
                os.path.join(folder, each) for each in islice(iglob(name, root_dir=folder), _MAX_EXPANDED)
            )
