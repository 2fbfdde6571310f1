"""Finding MCP servers that download whatever is newest each time that they start."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pi_host.security.audit.findings import Finding
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.runners import IMAGE_RUNNERS, NODE_RUNNERS, PYTHON_RUNNERS, takes_a_value

_COMMIT = r".*[@#][0-9a-f]{40}"
_NPM = rf"(@[\w.-]+/)?[\w.-]+@v?\d+\.\d+\.\d+([-+][\w.-]+)?|{_COMMIT}"
_PYTHON = rf"[\w.-]+(\[.*\])?(==|@)\d[\w.+!]*|{_COMMIT}"
_IMAGE = r".*@sha256:[0-9a-f]{64}"
# the words that start a runner -> what a pinned argument looks like
_RUNNERS = {
    **dict.fromkeys(NODE_RUNNERS, _NPM),
    **dict.fromkeys(PYTHON_RUNNERS, _PYTHON),
    **dict.fromkeys(IMAGE_RUNNERS, _IMAGE),
}
_NAMES_THE_PACKAGE = ("--from", "--spec", "--package")


def unpinned_servers(owner: str, path: Path, locked: Collection[str] = ()) -> list[Finding]:
    try:
        servers = read_json(path).get("mcpServers", {}) if os.path.isfile(path) else {}
        commands = {name: _words(server) for name, server in servers.items() if "command" in server}
    except PiError as error:
        return [Finding("unchecked", owner, f"its MCP servers: {error.message}", file=path)]
    except (AttributeError, TypeError, ValueError):
        return [Finding("unchecked", owner, "its MCP servers: the entries are not valid", file=path)]
    return [
        Finding("unpinned", owner, f"the MCP server {name} runs unpinned code: {download}", file=path)
        for name, words in commands.items()
        if name not in locked
        for download in unpinned(words)
    ]


def unpinned(words: list[str]) -> list[str]:
    found = [
        (runner, package) for runner, package, pinned in _fetched(words) if not re.fullmatch(pinned, package)
    ]
    return [f"{runner} {re.sub(r'//[^/]*@', '//', package)}" for runner, package in found]


def downloads(words: Sequence[str]) -> list[str]:
    """The sources that a command line fetches, as far as it shows."""
    try:
        found = list(_fetched(_words({"command": words[0], "args": words[1:]})))
    except ValueError:
        return []
    prefixes = {_NPM: "npm:", _PYTHON: "pypi:"}
    return [
        package if "://" in package else prefixes[pinned] + package
        for _, package, pinned in found
        if pinned in prefixes
    ]


def _words(server: dict[str, Sequence[str]]) -> list[str]:
    """The command line, with that of a `sh -c` or `cmd /c` spread out."""
    given = [str(server["command"]), *map(str, server.get("args", ()))]
    scripts = {0, *(n + 1 for n, word in enumerate(given) if re.fullmatch(r"-\w?c|/c", word))}
    return [part for n, word in enumerate(given) for part in (shlex.split(word) if n in scripts else [word])]


def _fetched(words: list[str]) -> Iterator[tuple[str, str, str]]:
    """A runner, what it fetches, and what that would look like if it were pinned."""
    for start, word in enumerate(words):
        program = re.sub(r"\.(cmd|exe)$", "", os.path.basename(word).lower())
        for runner, pinned in _RUNNERS.items():
            length = len(runner.split())
            if [program, *words[start + 1 : start + length]] != runner.split():
                continue
            rest = words[start + length :]
            if pinned == _IMAGE:  # its options are too many to tell the image from their values
                yield (
                    runner,
                    next((w for w in rest if re.fullmatch(_IMAGE, w)), "with no image digest"),
                    pinned,
                )
                continue
            for package in _packages(runner, rest):
                if not package.startswith((".", "/")):
                    yield runner, package, pinned


def _packages(runner: str, arguments: list[str]) -> list[str]:
    named, extra, rest = list[str](), list[str](), iter(arguments)
    for argument in rest:
        option, _, value = argument.partition("=")
        if not argument.startswith("-"):
            return (named or [argument]) + extra
        if option in _NAMES_THE_PACKAGE or (runner in NODE_RUNNERS and option == "-p"):
            named.append(value or next(rest, ""))
        elif option == "--with" or (runner in PYTHON_RUNNERS and option == "-w"):
            extra.append(value or next(rest, ""))
        elif takes_a_value(runner, argument):
            next(rest, "")
    return named + extra
