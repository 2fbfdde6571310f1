"""A package's files: which language each is in, which skills carry, and which are only for developers."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pi_common.layouts.interface import Contents

Language = Literal["javascript", "typescript", "tsx", "python", "shell", "instructions", "other"]

_LANGUAGES: dict[Language, str] = {
    "javascript": ".js .mjs .cjs .jsx",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "python": ".py .pyw .pth",
    "shell": ".sh .bash .zsh .command",
    "instructions": ".md .mdx .mdc .txt",
    "other": ".rb .pl .php .lua .ps1 .psm1 .bat .cmd .vbs .applescript .fish .go .rs .swift .java .cs .r",
}
_BY_SUFFIX = {suffix: language for language, suffixes in _LANGUAGES.items() for suffix in suffixes.split()}
_INTERPRETERS: dict[bytes, Language] = {
    b"python": "python",
    b"node": "javascript",
    b"bun": "typescript",
    b"sh": "shell",
}
_NATIVE_NAME = re.compile(r"\.(?:node|so(?:\.[\d.]+)?|dylib|dll|pyd|exe|wasm|jar|class|pyc)$")
_NATIVE_START = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ", b"\0asm")
_FOR_PEOPLE = re.compile(
    r"(?i)(?:^|/)(?:readme|changelog|contributing|install|licen[cs]e|notice|security)(?:\.md|\.txt)?$"
)
_FOR_DEVELOPERS = re.compile(
    r"(?:^|/)(?:tests?|__tests__|specs?|e2e|fixtures|examples?|bench(?:marks?)?|evals?|docs?|website|\.github)/"
    r"|(?:^|/)__pycache__/(?=[^/]*\.pyc$)|(?:^|/)(?:test_[^/]*\.py|conftest\.py|[^/]*[._](?:test|spec)\.\w+)$"
)


def kind_by_name(path: str) -> Language | Literal["native"] | None:
    """Tell a file's kind by its name alone. TypeScript's declarations hold no code."""
    name = posixpath.basename(path).lower()
    if name in ("makefile", "justfile", "dockerfile"):
        return "other"
    if _NATIVE_NAME.search(name):
        return "native"
    return None if re.search(r"\.d\.[cm]?ts$", name) else _BY_SUFFIX.get(posixpath.splitext(name)[1])


def kind_by_start(start: bytes) -> Language | Literal["native"] | None:
    """Tell a program's kind by its first bytes."""
    if start.startswith(_NATIVE_START):
        return "native"
    if not start.startswith(b"#!"):
        return None
    line = start.partition(b"\n")[0]
    return next((language for word, language in _INTERPRETERS.items() if word in line), "other")


def is_for_people(path: str) -> bool:
    """Say whether a file is a text such as a README, which the model reads only if it is sent there."""
    return bool(_FOR_PEOPLE.search(path))


def developers_part(path: str) -> str | None:
    """Return the folder of tests, examples or documents that a file is in, or the file if it is one test."""
    found = _FOR_DEVELOPERS.search(path)
    return path[: found.end()] if found else None


def reader_of(language: Language) -> str:
    """Name the reader of a language. JavaScript and TypeScript have one."""
    return "javascript" if language in ("typescript", "tsx") else language


def files_in(folder: str) -> Iterator[str]:
    """Yield the files of one package or dependency, from its folder.

    A `node_modules`, a virtual environment or a link to a folder is not entered. It ends in `/`.
    """
    for parent, folders, names in os.walk(folder):
        start = f"{parent}/"[len(folder) + 1 :]
        if start and (parent.endswith("/node_modules") or "pyvenv.cfg" in names):
            folders.clear()
            yield start
            continue
        folders[:] = sorted(name for name in folders if name != ".git")
        yield from (start + name for name in sorted(names))
        yield from (f"{start}{name}/" for name in folders if os.path.islink(f"{parent}/{name}"))


def folders_of_skills(facts: Contents) -> tuple[str, ...]:
    """List the folders of a package's skills. Each ends in `/`, or is empty for the package's own."""
    skills = facts.resources.get("skills", ())
    return tuple(file.removesuffix("SKILL.md") for file in skills if posixpath.basename(file) == "SKILL.md")


def scripts_in(top: Path, facts: Contents) -> list[str]:
    """List the code that a package's skills carry."""
    carried = {folder + file for folder in folders_of_skills(facts) for file in files_in(str(top / folder))}
    carried -= {*facts.modules.values(), *facts.resources.get("extensions", ())}
    return sorted(file for file in carried if _is_script(top, file))


def _is_script(top: Path, file: str) -> bool:
    if kind := kind_by_name(file):
        return kind != "instructions"
    return not file.endswith("/") and "." not in posixpath.basename(file) and os.access(top / file, os.X_OK)
