"""Adding to a package's contents what it offers to other agents, each thing once."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pi_common.layouts.interface import Contents, as_word
from pi_common.layouts.plugins.reader import is_plugin_for, read_plugin
from pi_common.left_out import LeftOut, Omission
from pi_common.other_agents.claude_code import is_template, unused_in_agent
from pi_common.other_agents.known import AGENTS, MANIFESTS, MARKETPLACES, command_format
from pi_common.other_agents.parts import Parts
from pi_common.runnable import CommandHook, PackagedServer
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.text import read_text


def plugin_manifests(top: Path) -> dict[str, dict[str, Any]]:
    """Map the name of each agent that a folder is laid out for to its manifest.

    An agent's hidden folder counts even without the manifest, which is then empty.
    """
    return {
        agent: read_json(top / file)
        for agent, file in MANIFESTS.items()
        if (top / file).is_file() or ("/" in file and (top / file).parent.is_dir())
    }


def with_plugin(top: Path, home: Path, facts: Contents, *, is_bare: bool) -> Contents:
    """Add to `facts` what the package in `top` has for other agents in `home`, a folder of it.

    `is_bare` says that it has no manifest or usual folders of Pi's. Raises PiError if a part is not valid.
    """
    top, home = Path(os.path.abspath(top)), Path(os.path.abspath(home))
    found = _read_for_each_agent(home, facts)
    if not found:
        if any((home / name).is_file() for name in MARKETPLACES):
            return replace(facts, left_out=[*facts.left_out, LeftOut(Omission.MARKETPLACE)])
        return facts

    def relative(files: Iterable[Path]) -> list[str]:
        return list(dict.fromkeys(os.path.relpath(file, top) for file in files))

    first = found[0]
    skills = _skills(top, facts, found)
    commands = _commands(facts, found)
    agents = {file.stem: file for parts in reversed(found) for file in parts.agents}
    resources = dict(facts.resources)
    if is_bare:  # its index.js is no extension of Pi's
        resources["extensions"] = [file for file in resources.get("extensions", ()) if file.endswith(".py")]
    resources["skills"] = relative(skills)
    resources["prompts"] = [*resources.get("prompts", ()), *relative(commands.values())]
    # A skill with nothing to fill in is read as it is, with any `$1` that it shows.
    templates = {
        file: file.parent.name for file in skills if _has_shell_line(file) or is_template(_text(file))
    }
    templates |= {file: name for name, file in commands.items()}
    hooks, hooks_left_out = _hooks(found, has_extension=bool(facts.modules or resources.get("extensions")))
    name = as_word(first.manifest.get("name")) or facts.name
    return replace(
        facts,
        name=name if first.is_listed else facts.name or name,
        version=facts.version or as_word(first.manifest.get("version")),
        resources={kind: files for kind, files in resources.items() if files},
        plugin=name or "",
        laid_out_for=[parts.agent for parts in found],
        commands={os.path.relpath(file, top): name for file, name in templates.items()},
        shell_lines=relative(filter(_has_shell_line, templates)),
        agents=relative(agents.values()),
        context=relative(file for file in first.context if file.is_file()),
        servers=_servers(top, facts, found),
        hooks=[hook._replace(file=os.path.relpath(hook.file, top)) for hook in hooks],
        left_out=[
            *facts.left_out,
            *dict.fromkeys(part for parts in found for part in parts.left_out),
            *hooks_left_out,
            *_others_left_out(found, [*commands.values(), *skills], agents),
        ],
    )


def _read_for_each_agent(home: Path, facts: Contents) -> list[Parts]:
    agents = [agent for agent in AGENTS if is_plugin_for(home, agent)]
    if not agents and _lacks_only_a_manifest(home, facts):
        agents = [agent for agent in AGENTS if agent.plugins and agent.plugins.is_manifest_optional]
    return [read_plugin(home, agent) for agent in agents]


def _lacks_only_a_manifest(home: Path, facts: Contents) -> bool:
    if facts.modules or facts.resources.get("extensions") or facts.packages:
        return False
    if (home / "hooks/hooks.json").is_file() or any(home.glob("commands/*.md")):
        return True
    return not facts.is_package and ((home / ".mcp.json").is_file() or any(home.glob("agents/*.md")))


def _skills(top: Path, facts: Contents, found: list[Parts]) -> list[Path]:
    """List the skills that Pi's layout gave, and then other agents' that have a name of their own."""
    own = [] if found[0].is_listed else [top / file for file in facts.resources.get("skills", ())]
    # To those agents, a page that lies in skills/ is no skill.
    own = [file for file in own if file.name == "SKILL.md" or _text(file).lstrip().startswith("---")]
    taken = {file.parent.name for file in own}
    more = {file.parent.name: file for parts in reversed(found) for file in parts.skills}
    return [*own, *(file for name, file in more.items() if name not in taken)]


def _commands(facts: Contents, found: list[Parts]) -> dict[str, Path]:
    """Map each command's name to its file, unless a prompt template of Pi's has that name."""
    prompts = {Path(file).stem for file in facts.resources.get("prompts", ())}
    commands = {name: file for parts in reversed(found) for name, file in parts.commands.items()}
    return {name: file for name, file in commands.items() if name not in prompts}


def _servers(top: Path, facts: Contents, found: list[Parts]) -> list[PackagedServer]:
    """List one server of each name. That of the package's own `mcp.json` comes before any agent's."""
    servers = {}
    for parts in reversed(found):
        for name, server in parts.servers.items():
            servers[name] = server._replace(file=os.path.relpath(server.file, top))
    servers |= {server.name: server for server in facts.servers}
    return list(servers.values())


def _hooks(found: list[Parts], *, has_extension: bool) -> tuple[list[CommandHook], list[LeftOut]]:
    """Return the hooks that run, which are those of the first agent that has any, and what is left out."""
    chosen = next((parts for parts in found if parts.hooks), found[0])
    hooks = list(chosen.hooks)
    left_out = list(chosen.hooks_left_out)
    if has_extension and not all(hook.is_guard for hook in hooks):
        # Its extension is how it does the same here. A guard stays, since twice is better than never.
        hooks = [hook for hook in hooks if hook.is_guard]
        left_out.append(LeftOut(Omission.HOOKS_BESIDE_EXTENSION))
    running = {hook.command for hook in hooks}
    for parts in found:
        if running and parts is not chosen and any(hook.command not in running for hook in parts.hooks):
            left_out.append(LeftOut.of(Omission.HOOKS_OF_ANOTHER_AGENT, parts.agent, chosen.agent))
    if found[0].programs:
        hooks.append(found[0].programs)
    return hooks, left_out


def _others_left_out(found: list[Parts], texts: list[Path], agents: Mapping[str, Path]) -> list[LeftOut]:
    """List what is left out of the context, of the subagents, and of `texts`: the commands and skills."""
    left_out = [LeftOut.of(Omission.OTHER_CONTEXT, parts.agent) for parts in found[1:] if parts.context]
    if agents:
        left_out.append(LeftOut.of(Omission.NEEDS_PACKAGE, "agents", "subagent"))
    in_texts = {field for file in texts for field in command_format(file).unused_fields(_text(file))}
    in_agents = {field for file in agents.values() for field in unused_in_agent(_text(file))}
    for where, fields in (("commands and skills", in_texts), ("agents", in_agents)):
        if fields:
            left_out.append(LeftOut.of(Omission.UNUSED_FIELDS, where, ", ".join(sorted(fields))))
    return left_out


def _has_shell_line(file: Path) -> bool:
    return re.search(command_format(file).shell_line, _text(file)) is not None


def _text(file: Path) -> str:
    with suppress(PiError):  # which is reported when it loads
        return read_text(file)
    return ""
