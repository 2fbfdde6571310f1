"""Deciding whose plugin a folder is, and how much of it is also for Pi."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_common.layouts.interface import Contents
from pi_common.layouts.plugins.pages import declares_hooks
from pi_common.layouts.plugins.reader import manifest_of, read_plugin
from pi_common.left_out import LeftOut, Omission
from pi_common.limits import read_limited
from pi_common.other_agents.interface import OtherAgent
from pi_common.other_agents.known import AGENTS, DEFAULT_AGENT, ENTRY
from pi_common.other_agents.parts import Parts
from pi_sdk.errors import PiError
from pi_sdk.files import read_json


def plugin_manifests(top: Path) -> dict[str, dict[str, Any]]:
    """Map the name of each agent that a folder is laid out for to its manifest.

    An agent's hidden folder counts even without the manifest, which is then empty.
    """
    found: dict[str, dict[str, Any]] = {}
    for agent in AGENTS:
        names = agent.plugins.manifests if agent.plugins else ()
        if file := manifest_of(top, agent):
            found[agent.name] = read_json(file)
        elif any("/" in name and (top / name).parent.is_dir() for name in names):
            found[agent.name] = {}
    return found


def read_for_each_agent(top: Path, home: Path, facts: Contents) -> list[Parts]:
    """Read `home` for each agent that it is laid out for. `facts` is what Pi's layout made of `top`."""
    found: list[Parts] = []
    for agent in _named_agents(home) or _agents_by_layout(top, home, facts):
        assert agent.plugins
        try:
            found.append(read_plugin(home, agent, is_first=not found))
        except PiError as error:
            if not (found and agent.plugins.is_dispensable):
                raise
            reason = error.message.replace(f"{home}/", "")
            found[0].left_out.append(LeftOut.of(Omission.AGENT_UNREADABLE, agent.name, reason))
    return found


def listed_name(home: Path) -> object:
    """Return the name that a marketplace gave to the plugin, if it came from one."""
    return read_limited(home / ENTRY).get("name")


def has_manifest(home: Path) -> bool:
    """Say whether a folder says that it is another agent's plugin, and does not merely look like one."""
    return bool(_named_agents(home))


def is_also_for_pi(home: Path, facts: Contents) -> bool:
    """Say whether a plugin was made for Pi too, so that Pi's rules apply to its folders."""
    if facts.modules or facts.resources.get("extensions") or (home / "pi.toml").is_file():
        return True
    with suppress(PiError):
        about = read_json(home / "package.json")
        return "pi" in about or "pi-package" in str(about.get("keywords"))
    return False


def is_all_or_nothing(home: Path, facts: Contents) -> bool:
    """Say whether nothing of a folder may load once its plugin is invalid, as its format demands."""
    formats = [agent.plugins for agent in AGENTS if agent.plugins and manifest_of(home, agent)]
    return bool(formats) and formats[0].is_strict and not is_also_for_pi(home, facts)


def without_their_extensions(top: Path, facts: Contents, *, is_bare: bool) -> list[str]:
    """List Pi's extensions, less a plugin's own index.js and what is another agent's kind of extension."""
    return [
        file
        for file in facts.resources.get("extensions", ())
        if file.endswith(".py") or not (is_bare or (top / file).with_name("extension.mjs").is_file())
    ]


def _named_agents(home: Path) -> list[OtherAgent]:
    """List the agents whose manifests the folder has. A marketplace's entry may stand in for one."""
    agents = [agent for agent in AGENTS if manifest_of(home, agent)]
    if DEFAULT_AGENT in agents or not (home / ENTRY).is_file():
        return agents
    has_own_marketplaces = any(agent.plugins and agent.plugins.marketplaces for agent in agents)
    if has_own_marketplaces and read_limited(home / ENTRY).keys() <= {"name"}:
        return agents
    return [DEFAULT_AGENT, *agents]


def _agents_by_layout(top: Path, home: Path, facts: Contents) -> list[OtherAgent]:
    """Name the agent whose files a folder with no manifest has, unless it is a package with code for Pi."""
    if facts.modules or facts.resources.get("extensions") or facts.packages:
        return []
    if (home / "hooks/hooks.json").is_file() or any(home.glob("commands/*.md")):
        return [DEFAULT_AGENT]
    for agent in AGENTS:
        if agent.plugins and agent.plugins.telltale and any(home.glob(agent.plugins.telltale)):
            return [agent]
    if any(declares_hooks(Path(os.path.normpath(top / file))) for file in facts.resources.get("skills", ())):
        return [DEFAULT_AGENT]
    has_other_parts = (home / ".mcp.json").is_file() or any(home.glob("agents/*.md"))
    return [DEFAULT_AGENT] if has_other_parts and not facts.is_package else []
