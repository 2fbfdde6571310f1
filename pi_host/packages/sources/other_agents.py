"""Gathering the servers and plugins that a user has set up for other agents, for `pi import`."""

import re
from dataclasses import dataclass, field
from typing import Any

from pi_common.layouts.plugins.commands import plugin_variables
from pi_common.layouts.plugins.servers import server_entry
from pi_common.left_out import in_words
from pi_common.limits import storable
from pi_common.other_agents.interface import OtherAgent
from pi_common.other_agents.known import AGENTS
from pi_common.other_agents.set_up import Found, FoundPlugin, FoundServers, NotImported, Search
from pi_common.other_agents.writing import PROGRAM
from pi_common.runnable import server_name
from pi_host.config.places import Places
from pi_sdk.errors import PiError
from pi_sdk.mcp_entries import VARIABLE, is_comment


@dataclass
class SetUp:
    """All that can be brought in from other agents, and a message for each thing that cannot."""

    servers: dict[str, dict[str, Any]] = field(default_factory=dict)  # by name, as entries of `mcp.json`
    sources: dict[str, str] = field(default_factory=dict)  # by the plugin's name
    left_out: list[str] = field(default_factory=list)
    private: set[str] = field(default_factory=set)  # the servers from files that are no part of the project

    def add(self, found: Found, agent: OtherAgent) -> None:
        """Take in one thing that an agent has. Of two with one name, the first stays."""
        match found:
            case FoundPlugin(name, source):
                self.sources.setdefault(name, source)
            case FoundServers():
                self._add_servers(found, agent)
            case NotImported(message):
                self.left_out.append(message)

    def _add_servers(self, found: FoundServers, agent: OtherAgent) -> None:
        for name, written in storable(found.entries, "its MCP servers").items():
            if is_comment(name, written):
                continue
            entry, left_out = server_entry(name, written, agent.servers)
            if entry and entry.get("command") == PROGRAM:  # which we wrote, for a server that we have
                continue
            self.left_out += in_words(left_out)
            if not entry:
                continue
            if name in found.turned_off:
                entry["enabled"] = False
            for key in entry.keys() & {"env", "headers"}:
                entry[key] = {variable: _escaped(value) for variable, value in entry[key].items()}
            if _has_foreign_placeholder(entry):
                self.left_out.append(f"the MCP server {name}: it has a ${{...}} that mcp.json cannot fill in")
            elif self.servers.setdefault(server_name(name), entry) != entry:
                self.left_out.append(f"a second, different MCP server named {name}")
            elif name not in found.shared:
                self.private.add(server_name(name))


def find_set_up(places: Places, *, project: bool) -> SetUp:
    """Read what other agents have for this project, or else for the user. None of their files is changed."""
    set_up = SetUp()
    search = Search(places.cwd, places.env, in_project=project)
    for agent in AGENTS:
        if agent.find_set_up is None:
            continue
        try:
            for found in agent.find_set_up(search):
                set_up.add(found, agent)
        except PiError as error:
            set_up.left_out.append(f"the rest of what {agent.name} has: {error.message}")
    return set_up


def _has_foreign_placeholder(entry: dict[str, Any]) -> bool:
    """Whether its command line or address has a `${...}` that only its own agent has a value for."""
    text = str([entry.get(key) for key in ("command", "args", "url", "cwd")])
    theirs = plugin_variables("", "", "").keys() | {"workspaceFolder", "pathSeparator"}
    return "${" in VARIABLE.sub(lambda use: use[0] if use[1] in theirs and use[2] is None else "", text)


def _escaped(value: str) -> str:
    """A variable stays one. Any other `$`, or a first `!`, would mean something in `mcp.json`."""
    return (
        value
        if re.fullmatch(r"\$[A-Z_]\w*", value)
        else re.sub(r"^!|\$(?!\{\w+(:-[^}]*)?\})", r"$\g<0>", value)
    )
