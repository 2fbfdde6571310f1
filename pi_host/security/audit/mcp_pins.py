"""Finding MCP servers that download whatever is newest each time that they start."""

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from pi_host.security.audit.findings import Finding
from pi_sdk.errors import PiError
from pi_sdk.files import read_jsonc
from pi_sdk.runners import RunnerCall, runner_calls

_COMMIT = r".*[@#][0-9a-f]{40}"
_PINNED = {  # what a pinned download looks like in each ecosystem
    "npm": rf"(@[\w.-]+/)?[\w.-]+@v?\d+\.\d+\.\d+([-+][\w.-]+)?|{_COMMIT}",
    "pypi": rf"[\w.-]+(\[.*\])?(==|@)\d[\w.+!]*|{_COMMIT}",
    "image": r".*@sha256:[0-9a-f]{64}",
}


def unpinned_servers(owner: str, path: Path, locked: Collection[str] = ()) -> list[Finding]:
    """Return a finding for each unpinned download in an mcp.json, except in the `locked` servers."""
    try:
        servers = read_jsonc(path).get("mcpServers", {}) if os.path.isfile(path) else {}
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
    """List what a command line downloads with no exact version, each after its runner's name."""
    found = []
    for call in runner_calls(words):
        pinned = re.compile(_PINNED[call.ecosystem])
        if call.ecosystem != "image":
            loose = [package for package in _remote_packages(call) if not pinned.fullmatch(package)]
            found += [f"{call.runner} {re.sub(r'//[^/]*@', '//', package)}" for package in loose]
        elif not any(map(pinned.fullmatch, words[call.places.stop :])):  # not all its options are known
            found.append(f"{call.runner} with no image digest")
    return found


def unpinned_downloads(server: Mapping[str, Any]) -> list[str]:
    """List the downloads of this entry for which `unpinned_servers` has a finding."""
    try:
        return unpinned(_words(server)) if "command" in server else []
    except (TypeError, ValueError):
        return []


def downloads(words: Sequence[str]) -> list[str]:
    """List the sources of the packages that a command line fetches, as far as it shows."""
    try:
        spread = _words({"command": words[0], "args": words[1:]})
    except ValueError:
        return []
    return [
        package if "://" in package else f"{call.ecosystem}:{package}"
        for call in runner_calls(spread)
        if call.ecosystem != "image"
        for package in _remote_packages(call)
    ]


def _words(server: Mapping[str, Sequence[str]]) -> list[str]:
    """The command line, with that of a `sh -c` or `cmd /c` spread out."""
    given = [str(server["command"]), *map(str, server.get("args", ()))]
    scripts = {0, *(n + 1 for n, word in enumerate(given) if re.fullmatch(r"-\w?c|/c", word))}
    return [part for n, word in enumerate(given) for part in (shlex.split(word) if n in scripts else [word])]


def _remote_packages(call: RunnerCall) -> list[str]:
    return [package for package in call.packages if not package.startswith((".", "/"))]
