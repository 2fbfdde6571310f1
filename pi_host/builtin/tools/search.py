"""grep and find, over the files that git would not ignore."""

from __future__ import annotations

import asyncio
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from typing import TYPE_CHECKING

from pi_host.builtin.tools.parameters import schema
from pi_sdk import Context, PiError, tool
from pi_sdk.output import head

if TYPE_CHECKING:
    from regex import Pattern

MAX_LINE_CHARS = 500
MAX_SEARCHED_BYTES = 64 << 20
SMALL_BYTES = 1 << 16
READ_TOGETHER = 32  # files, each of which is open meanwhile
MATCH_SECONDS = 5
GLOB = "such as 'src/**/*.py'; one without a slash matches names at any depth"
GLOB_HINT = "A glob starts from path, and lists choices as *.{py,js}."
_PIECES = re.compile(r"\[(?:\\.|[^\]])*\]|\\.")  # a set of characters, or an escape
_EDGES = {r"\<": r"(?:<|\m)", r"\>": r"(?:>|\M)"}  # a word's edge to grep and ripgrep, and the sign to others


@tool(
    parameters=schema(
        "pattern",
        pattern=("string", "A regular expression, or plain text with literal"),
        path=("string", "The folder or file to search; the working folder if left out"),
        glob=("string", f"Search only files that match a glob, {GLOB}"),
        ignoreCase=("boolean", "Match either letter case"),
        literal=("boolean", "Take the pattern as plain text"),
        context=("number", "How many lines to show on each side of a match"),
        limit=("number", "How many matches to return at most; 100 if left out"),
    ),
    active=False,
    repeatable=True,
)
def grep(
    ctx: Context,
    pattern: str,
    path: str = ".",
    glob: str | None = None,
    ignoreCase: bool = False,
    literal: bool = False,
    context: float = 0,
    limit: float = 100,
) -> str:
    """Search files for lines that match, skipping those in .gitignore. Gives path:line: text.

    Output stops at 50 KB, and lines at 500 characters.
    """
    from pi_host.builtin.tools.walking import Walk

    compiled, root = _compile(pattern, literal, ignoreCase), ctx.cwd / path
    is_one_file = root.is_file()
    walk = Walk(root.parent if is_one_file else root, lambda: ctx.aborted)
    names = [root.name] if is_one_file else walk.matching(glob or "*")
    folder, searched = str(walk.root), False

    def texts() -> Iterator[tuple[str, str]]:
        nonlocal searched
        allowed = _allowed(ctx, folder, names, walk.skipped)
        while batch := {f"{folder}/{name}": name for name in islice(allowed, READ_TOGETHER)}:
            searched = True
            plain = [] if is_one_file else [file for file, name in batch.items() if name not in walk.special]
            small = _small_files(plain)
            for file, name in batch.items():
                try:
                    yield name, _text(small[file] if file in small else _whole(file), is_named=is_one_file)
                except OSError as error:
                    walk.skipped[name] = error.strerror or str(error)

    def matches() -> Iterator[list[str]]:
        for name, text in _candidates(texts(), compiled):
            try:
                yield from _matches(name, text, compiled, max(int(context), 0))
            except TimeoutError:
                raise PiError(f"The pattern took over {MATCH_SECONDS} seconds in {name}.") from None

    found = matches()
    lines, cut = head((line for match in islice(found, max(int(limit), 1)) for line in match), limit=-1)
    if glob and not searched and not walk.skipped:
        raise PiError(f"Nothing was searched: no file in {walk.root} matches {glob}.", GLOB_HINT)
    return _listing(lines, cut or next(found, None) is not None, "No matches found", walk.skipped)


def _compile(pattern: str, literal: bool, ignore_case: bool) -> Pattern[str]:
    import regex

    if "\n" in pattern or (not literal and r"\n" in re.findall(r"\[\^(?:\\.|[^\]])*\]|\\.", pattern)):
        raise PiError("A pattern is matched against one line at a time, so it cannot hold a line end.")
    flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
    if literal:
        return regex.compile(regex.escape(pattern), flags)
    try:
        return regex.compile(_PIECES.sub(lambda piece: _EDGES.get(piece[0], piece[0]), pattern), flags)
    except regex.error as error:
        raise PiError(f"Not a valid regular expression: {error}") from None


def _allowed(ctx: Context, folder: str, names: Iterable[str], skipped: dict[str, str]) -> Iterator[str]:
    """Asked before a file is searched, or being skipped would tell whether it matches."""
    files = (name for name in names if not name.endswith("/"))
    while batch := {f"{folder}/{name}": name for name in islice(files, 2000)}:
        for path in asyncio.run(ctx.withheld(list(batch))):
            skipped[batch.pop(path)] = "tool policy"
        yield from batch.values()


def _small_files(paths: list[str]) -> dict[str, bytes]:
    """Read those of some regular files that are small and readable, with as few system calls as will do.

    All are asked for before any is waited for, so that a disk fetches them together.
    """
    opened, contents = {}, {}
    try:
        for path in paths:
            try:
                opened[path] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                if sys.platform == "linux":
                    os.posix_fadvise(opened[path], 0, SMALL_BYTES, os.POSIX_FADV_WILLNEED)
            except OSError:  # `_whole` will meet it too, and report it
                continue
        for path, file in opened.items():
            try:
                if len(data := os.read(file, SMALL_BYTES)) < SMALL_BYTES:
                    contents[path] = data
            except OSError:
                continue
    finally:
        for file in opened.values():
            os.close(file)
    return contents


def _whole(path: str) -> bytes:
    """Read any file. One that is gone, or is not a regular file, is empty."""
    try:
        status = os.stat(path)
        if status.st_size > MAX_SEARCHED_BYTES:
            raise OSError(f"over {MAX_SEARCHED_BYTES >> 20} MiB")
        if not stat.S_ISREG(status.st_mode):
            return b""
        file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:  # deleted just now, or a link that leads nowhere
        return b""
    try:
        return os.read(file, status.st_size or 1 << 20)  # those in /proc give no size
    finally:
        os.close(file)


def _text(data: bytes, *, is_named: bool) -> str:
    if b"\0" in data:
        if is_named:
            raise OSError("not UTF-8 text")
        return ""
    text = data.decode(errors="replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n") if "\r" in text else text


def _candidates(files: Iterable[tuple[str, str]], pattern: Pattern[str]) -> Iterator[tuple[str, str]]:
    """Small files are tried together, since setting a search's time limit costs more than searching one."""
    batch: dict[str, str] = {}
    size = 0
    for name, text in chain(files, [("", "")]):
        batch[name], size = text, size + len(text)
        if size >= SMALL_BYTES or not name:
            if len(text) >= SMALL_BYTES or _may_match("\n".join(batch.values()), pattern):
                yield from batch.items()
            batch, size = {}, 0


def _may_match(text: str, pattern: Pattern[str]) -> bool:
    with suppress(TimeoutError):  # the search of each file names the slow one
        return _sees_past_its_line(pattern.pattern) or bool(pattern.search(text, timeout=1, concurrent=True))
    return True


def _matches(name: str, text: str, pattern: Pattern[str], context: int) -> Iterator[list[str]]:
    if not text or not (
        _sees_past_its_line(pattern.pattern) or pattern.search(text, timeout=MATCH_SECONDS, concurrent=True)
    ):
        return
    lines = text.removesuffix("\n").split("\n")
    for index, line in enumerate(lines):
        if pattern.search(line, timeout=MATCH_SECONDS):
            shown = range(max(index - context, 0), min(index + context + 1, len(lines)))
            yield [_row(name, near + 1, lines[near], ":" if near == index else "-") for near in shown]


@cache
def _sees_past_its_line(pattern: str) -> bool:
    """Whether the text around a line could undo its match: by an anchor, a negation, or no going back."""
    return bool(re.search(r"\\[AZzGX]|\(\?(?:<?!|>|\(|\w*-|\w*w)|[*+?}]\+|\(\*", pattern))


def _row(name: str, number: int, line: str, mark: str) -> str:
    return f"{name}{mark}{number}{mark} {line[:MAX_LINE_CHARS]}{'... [cut]' * (len(line) > MAX_LINE_CHARS)}"


@tool(
    parameters=schema(
        "pattern",
        pattern=("string", f"A glob, {GLOB}"),
        path=("string", "The folder to search; the working folder if left out"),
        limit=("number", "How many paths to return at most; 1000 if left out"),
    ),
    active=False,
    repeatable=True,
)
def find(ctx: Context, pattern: str, path: str = ".", limit: float = 1000) -> str:
    """Find files and folders by name, skipping those in .gitignore. Output stops at 50 KB."""
    from pi_host.builtin.tools.walking import Walk

    walk = Walk(ctx.cwd / path, lambda: ctx.aborted)
    lines, more = head(walk.matching(pattern), max(int(limit), 1))
    return _listing(lines, more, "No files found", walk.skipped)


def _listing(lines: list[str], more: bool, nothing: str, skipped: Mapping[str, str]) -> str:
    """Only a search that looked everywhere says that it found nothing."""
    notes = ["[There are more. Narrow the search or raise limit.]"] * more
    if skipped:
        some = ", ".join(f"{name[:150]} ({why})" for name, why in islice(skipped.items(), 5))
        notes.append(f"[Not searched: {some}{f' and {len(skipped) - 5} more' * (len(skipped) > 5)}]")
        if not lines and skipped.keys() != {".pi/"}:  # which every sandbox hides
            raise PiError(f"The search was not complete, and the rest has no match.\n{notes[-1]}")
    return "\n\n".join(["\n".join(lines) or nothing, *notes])
