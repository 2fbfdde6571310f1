"""grep and find, over the files that git would not ignore."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from pi_host.builtin.tools.parameters import locate, schema
from pi_sdk import Context, PiError, tool
from pi_sdk.output import head

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec
    from regex import Pattern

MAX_LINE_CHARS = 500
MAX_SEARCHED_BYTES = 64 << 20
MATCH_SECONDS = 5
GLOB = "such as 'src/**/*.py'; one without a slash matches names at any depth"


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
    import regex

    flags = regex.MULTILINE | (regex.IGNORECASE if ignoreCase else 0)
    try:
        compiled = regex.compile(regex.escape(pattern) if literal else pattern, flags)
    except regex.error as error:
        raise PiError(f"Not a valid regular expression: {error}") from None
    root, wanted = locate(path, ctx), _glob(glob or "*")
    names = [root.name] if root.is_file() else filter(wanted, walk(root, lambda: ctx.aborted))
    folder = root.parent if root.is_file() else root
    matches = (match for name in names for match in _matches(folder, name, compiled, max(int(context), 0)))
    found = list(islice(matches, max(int(limit), 1)))
    lines, cut = head((line for match in found for line in match), limit=-1)
    return _listing(lines, cut or next(matches, None) is not None, "No matches found")


def _matches(folder: Path, name: str, pattern: Pattern[str], context: int) -> Iterator[list[str]]:
    path = folder / name
    try:
        data = path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_SEARCHED_BYTES else b""
    except OSError:
        return
    text = "" if b"\0" in data else data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if not text or not pattern.search(text, timeout=MATCH_SECONDS, concurrent=True):
        return
    lines = text.removesuffix("\n").split("\n")
    for index, line in enumerate(lines):
        if pattern.search(line, timeout=MATCH_SECONDS):
            shown = range(max(index - context, 0), min(index + context + 1, len(lines)))
            yield [_row(name, near + 1, lines[near], ":" if near == index else "-") for near in shown]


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
    lines, more = head(
        filter(_glob(pattern), walk(locate(path, ctx), lambda: ctx.aborted)), max(int(limit), 1)
    )
    return _listing(lines, more, "No files found")


def _listing(lines: list[str], more: bool, nothing: str) -> str:
    return "\n".join(lines) + "\n\n[There are more. Narrow the search or raise limit.]" * more or nothing


def _glob(pattern: str) -> Callable[[str], bool]:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE | glob.NEGATE | glob.NEGATEALL
    matcher = glob.compile(pattern.removeprefix("./"), flags=flags)
    return matcher.match


def walk(root: Path, aborted: Callable[[], bool]) -> Iterator[str]:
    """Paths under `root` in order, with a slash after folders. Links to folders are not followed."""
    if not root.is_dir():
        raise PiError(f"{root}: no such folder")
    root = root.resolve()
    above = [root, *root.parents]
    repository = next((index for index, folder in enumerate(above) if (folder / ".git").exists()), 0)
    rules = [rule for folder in above[1 : repository + 1] for rule in _ignore_rules(str(folder))]

    def visit(folder: str, prefix: str, rules: list[tuple[str, GitIgnoreSpec]]) -> Iterator[str]:
        rules = _ignore_rules(folder) + rules
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            return
        for entry in entries:
            slash = "/" * entry.is_dir(follow_symlinks=False)
            verdicts = (spec.check_file(entry.path[len(base) :] + slash).include for base, spec in rules)
            if entry.name == ".git" or aborted() or next((v for v in verdicts if v is not None), False):
                continue
            yield prefix + entry.name + slash
            if slash:
                yield from visit(entry.path, f"{prefix}{entry.name}/", rules)

    return visit(str(root), "", rules)


def _ignore_rules(folder: str) -> list[tuple[str, GitIgnoreSpec]]:
    from pathspec import GitIgnoreSpec

    try:
        lines = Path(folder, ".gitignore").read_text("utf-8-sig", "replace").splitlines()
        return [(os.path.join(folder, ""), GitIgnoreSpec.from_lines(lines))]
    except (OSError, ValueError):
        return []
