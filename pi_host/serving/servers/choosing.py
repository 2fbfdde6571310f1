"""Finding the server that a name means: the project's, or else the user's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pi_host.builtin.mcp.config import Entry, read_config
from pi_host.config.places import Scope
from pi_host.packages.load.admission import Admission
from pi_host.packages.load.package import InstalledPackage, servers_brought
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.serving.setup import Setup
from pi_host.serving.surroundings import projects_around
from pi_sdk.errors import PiError


class Choice(NamedTuple):
    """Where a server was found."""

    setup: Setup
    scope: Scope
    packages: list[InstalledPackage]  # of that scope, with the one that brings it made ready


def choose(name: str, start: Path) -> Choice:
    """Find a server for an agent that works in `start`. Raises if there is none, or it needs trust."""
    nearest = None
    for folder in projects_around(start):
        setup = Setup(folder)
        nearest = nearest or setup
        # Whoever made a repository must not get the calls that the user means for a server of their own.
        if _has(setup, "project", name) and (setup.trust.trusted or name not in setup.users_server_names()):
            return _choice(setup, "project", name)
    setup = nearest or Setup(start)
    if _has(setup, "user", name):
        return _choice(setup, "user", name)
    reasons = dict.fromkeys([*setup.loadable("project").warnings, *setup.loadable("user").warnings])
    raise PiError(
        "no mcp.json lists it, and no package that may load brings it",
        "\n".join(reasons) or "Run `pi-host install`, which also renews this agent's list of servers.",
    )


def entries_of(name: str, choice: Choice, admission: Admission) -> list[Entry]:
    """Return a server's entry, filled in. Any further entry is only for the tools that it hides.

    A project that is not trusted may switch a server or a tool off, and not on again.
    """
    setup = choice.setup
    users, projects = setup.places.agent_dir / "mcp.json", setup.project.folder / "mcp.json"
    brought = {key: entry for key, entry in admission.package_servers().items() if key == name}
    if setup.trust.trusted or (choice.scope == "project" and not brought):
        readings = [[users, projects]]
    elif _listed(setup, "project", name):  # a server of its own, which has lost the name to the user's
        readings = [[users]]
    else:  # the project's file has at most a switch for it
        readings = [[users], [users, projects]]
    entries = [_entry(name, files, brought) for files in readings]
    for entry in entries:
        if not entry.fields.get("enabled", True):
            raise PiError("its entry has `enabled` set to false")
        if entry.exposures == {"hidden"}:
            raise PiError("its entry has `exposure` set to hidden")
    return entries


def _entry(name: str, files: Sequence[Path], brought: Mapping[str, object]) -> Entry:
    """Read one entry. A mistake in a file as a whole counts, as that file may have restricted it."""
    config = read_config(files, brought)
    for problem in config.problems:
        if f": server {name}:" in problem or ": server " not in problem:
            raise PiError(problem)
    if name not in config.entries:
        raise PiError("\n".join(config.problems) or "its entry cannot be read")
    return config.entries[name]


def _listed(setup: Setup, scope: Scope, name: str) -> ServerEntry | None:
    """Return the server of this name in a scope's own `mcp.json`, if there is one."""
    return next((each for each in servers_of(ScopeFiles.of(setup.places, scope)) if each.name == name), None)


def _has(setup: Setup, scope: Scope, name: str) -> bool:
    return _listed(setup, scope, name) is not None or name in servers_brought(setup.loadable(scope).packages)


def _choice(setup: Setup, scope: Scope, name: str) -> Choice:
    listed = _listed(setup, scope, name)
    if listed:
        if scope == "project":
            setup.require_consent_to_server(listed)
        return Choice(setup, scope, [])
    packages = setup.loadable(scope).packages
    owner, _ = servers_brought(packages)[name]
    return Choice(setup, scope, [setup.ready(each) if each is owner else each for each in packages])
