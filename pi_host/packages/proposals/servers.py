"""What an MCP server's entry shows that it needs: the folders and addresses that its user gave it."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.packages.proposals.least import Proposal
from pi_host.packages.scopes.servers import ServerEntry

_BY_PROXY = ("http", "https", "ws", "wss")


def with_entry(proposal: Proposal, entry: ServerEntry, places: Places) -> Proposal:
    """Add to a proposal what the server's arguments and variables name."""
    env = entry.fields.get("env")
    words = [*(entry.download.arguments if entry.download else entry.words[1:])]
    words = [word.partition("=")[2] if word.startswith("-") else word for word in words]
    values = [str(value) for value in env.values()] if isinstance(env, dict) else []
    hosts, obstacles = [], list(proposal.obstacles)
    for text in (each for each in (*words, *values) if "://" in each):
        with suppress(ValueError):
            url = urlsplit(text)
            if url.scheme in _BY_PROXY and url.hostname:
                hosts.append(url.netloc.rpartition("@")[2].lower())
            elif url.hostname:
                obstacles.append(f"it connects to a {url.scheme} server, and only HTTP leaves the sandbox")
    paths = [_place(word, places) for word in (*words, *values, str(entry.fields.get("cwd", "")))]
    more = Permissions(
        filesystem=tuple(filter(None, paths)), network=tuple(host for host in hosts if "$" not in host)
    )
    permissions = proposal.permissions.plus(more)
    if "workspace" in permissions.filesystem:
        permissions = permissions.minus(Permissions(filesystem=("workspace:read",)))
    return replace(proposal, permissions=permissions, obstacles=obstacles)


def _place(word: str, places: Places) -> str | None:
    """Return the place that a word names, if it is written as a path or names something in the project."""
    if not word or "://" in word or "\0" in word:
        return None
    path = Path(os.path.normpath(places.cwd / os.path.expanduser(word)))
    if not os.path.exists(path) and not (word.startswith(("/", "~/", "./")) and os.path.isdir(path.parent)):
        return None
    if not word.startswith(("/", "~")) and path.is_relative_to(places.cwd):
        return str("workspace" / path.relative_to(places.cwd))
    return word.rstrip("/") if word.startswith("~/") else str(path)
