"""Adding to a package's contents what it offers to other agents, each thing once."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from pi_common.frontmatter import has_frontmatter
from pi_common.layouts.interface import Contents, as_word
from pi_common.layouts.plugins import choosing
from pi_common.layouts.plugins.pages import skill_name, text_of
from pi_common.layouts.resources import Kind
from pi_common.left_out import LeftOut, Omission
from pi_common.other_agents.claude_code import is_template, unused_in_agent
from pi_common.other_agents.known import MARKETPLACES, agent_id, command_format
from pi_common.other_agents.parts import Parts
from pi_common.runnable import CommandHook, PackagedServer


def with_plugin(top: Path, home: Path, facts: Contents, *, is_bare: bool) -> Contents:
    """Add to `facts` what the package in `top` has for other agents in `home`, a folder of it.

    `is_bare` says that it has no manifest or usual folders of Pi's. Raises PiError if a part is not valid.
    """
    top, home = Path(os.path.abspath(top)), Path(os.path.abspath(home))
    found = choosing.read_for_each_agent(top, home, facts)
    if not choosing.has_manifest(home) and any((home / name).is_file() for name in MARKETPLACES):
        facts = replace(facts, left_out=[*facts.left_out, LeftOut(Omission.MARKETPLACE)])
    if not found:
        return facts

    def relative(files: Iterable[Path]) -> list[str]:
        return list(dict.fromkeys(os.path.relpath(file, top) for file in files))

    first = found[0]
    facts = _only_what_is_for_pi(top, home, facts, found, is_bare=is_bare)
    skills = _skills(top, facts, found)
    commands = _commands(facts, found)
    agents = _from_all(found, lambda parts: parts.agents, agent_id)
    resources = dict(facts.resources)
    resources["skills"] = relative(skills)
    resources["prompts"] = [*resources.get("prompts", ()), *relative(commands.values())]
    # A skill with nothing to fill in is read as it is, with any `$1` that it shows.
    templates = {
        file: file.parent.name for file in skills if _has_shell_line(file) or is_template(text_of(file))
    }
    templates |= {file: name for name, file in commands.items()}
    hooks, hooks_left_out = _hooks(found, has_extension=bool(facts.modules or resources.get("extensions")))
    listed_name = as_word(choosing.listed_name(home))
    name = listed_name or as_word(first.manifest.get("name")) or facts.name
    return replace(
        facts,
        name=listed_name or facts.name or name,
        version=facts.version or as_word(first.manifest.get("version")),
        resources={kind: files for kind, files in resources.items() if files},
        plugin=name or "",
        laid_out_for=[parts.agent for parts in found],
        commands={os.path.relpath(file, top): name for file, name in templates.items()},
        shell_lines=relative(filter(_has_shell_line, templates)),
        agents=relative(agents),
        context=relative(file for file in first.context if file.is_file()),
        servers=_servers(top, facts, found),
        hooks=[hook._replace(file=os.path.relpath(hook.file, top)) for hook in hooks],
        settings={key: each for parts in reversed(found) for key, each in parts.settings.items()}
        | dict(facts.settings),
        left_out=[
            *facts.left_out,
            *dict.fromkeys(part for parts in found for part in parts.left_out),
            *_pages_left_out(found, loaded={*skills, *agents}),
            *hooks_left_out,
            *_others_left_out(found, [*commands.values(), *skills], agents),
        ],
    )


def _only_what_is_for_pi(
    top: Path, home: Path, facts: Contents, found: list[Parts], *, is_bare: bool
) -> Contents:
    """Take out of `facts` what Pi's rules found in folders that were not made for Pi."""
    resources: dict[Kind, list[str]] = {kind: list(files) for kind, files in facts.resources.items()}
    resources["extensions"] = choosing.without_their_extensions(top, facts, is_bare=is_bare)
    facts = replace(facts, resources=resources)
    if choosing.has_manifest(home) and not choosing.is_also_for_pi(home, facts):
        found[0].too_deep += [top / file for file in resources.get("skills", ()) if is_bare]
        return replace(facts, resources={})
    if found[0].lists_its_skills:
        return replace(facts, resources=resources | {"skills": []})
    return facts


def _from_all(
    found: list[Parts], files_of: Callable[[Parts], Iterable[Path]], name_of: Callable[[Path], str]
) -> list[Path]:
    """List the first agent's files, and then each other's that have a name of their own."""
    files: list[Path] = []
    passed_over: set[Path] = set()
    for parts in found:
        offered = [file for file in files_of(parts) if file not in passed_over and file not in files]
        taken = set(map(name_of, files)) if offered else set()
        files += [file for file in offered if not taken or name_of(file) not in taken]
        passed_over |= parts.passed_over
    return files


def _skills(top: Path, facts: Contents, found: list[Parts]) -> list[Path]:
    """List the skills that Pi's layout gave, then other agents'. Of two with one name, the first stays."""
    own = [top / file for file in facts.resources.get("skills", ())]
    # To those agents, a page that lies in skills/ is no skill.
    own = [file for file in own if file.name == "SKILL.md" or has_frontmatter(text_of(file))]
    offered = [*own, *_from_all(found, lambda parts: parts.skills, lambda file: file.parent.name)]
    by_name: dict[str, Path] = {}
    for file in dict.fromkeys(offered):
        kept = by_name.setdefault(skill_name(file), file)
        if kept != file and text_of(kept) != text_of(file):
            found[0].leave_out(Omission.UNUSABLE, os.path.relpath(file, top), "another skill has its name")
    return list(by_name.values())


def _commands(facts: Contents, found: list[Parts]) -> dict[str, Path]:
    """Map each command's name to its file, unless a prompt template of Pi's has that name.

    Where a skill is a command for the first agent, another agent's command of its name is a copy of it.
    """
    prompts = {Path(file).stem for file in facts.resources.get("prompts", ())}
    commands = dict(found[0].commands)
    skills = {file.parent.name for file in found[0].skills}
    for parts in found[1:]:
        for name, file in parts.commands.items():
            if name not in skills and file not in found[0].passed_over and file not in commands.values():
                commands.setdefault(name, file)
    return {name: file for name, file in commands.items() if name not in prompts}


def _servers(top: Path, facts: Contents, found: list[Parts]) -> list[PackagedServer]:
    """List one server of each name. That of the package's own `mcp.json` comes before any agent's."""
    servers = {}
    by_rank = sorted(found, key=lambda parts: not parts.owns_mcp_json)
    for parts in reversed(by_rank):
        for name, server in parts.servers.items():
            servers[name] = server._replace(file=os.path.relpath(server.file, top))
    if not any(parts.owns_mcp_json for parts in found):
        servers |= {server.name: server for server in facts.servers}
    return list(servers.values())


def _hooks(found: list[Parts], *, has_extension: bool) -> tuple[list[CommandHook], list[LeftOut]]:
    """Return the hooks that run, which are those of the first agent that has any, and what is left out."""
    for parts in found[1:]:  # a file that the first agent's manifest replaces is still for one of its own
        same_dialect = [hook for hook in parts.hooks if hook.dialect == found[0].dialect]
        unwanted = [hook for hook in same_dialect if Path(hook.file) in found[0].passed_over]
        parts.hooks = [hook for hook in parts.hooks if hook not in unwanted]
    chosen = next((parts for parts in found if parts.hooks), found[0])
    hooks = list(chosen.hooks)
    left_out = list(chosen.hooks_left_out)
    if chosen.dialect == found[0].dialect:
        hooks += found[0].skill_hooks
    elif found[0].skill_hooks:
        left_out.append(LeftOut.of(Omission.HOOKS_OF_ANOTHER_AGENT, found[0].agent, chosen.agent))
    if not hooks:
        left_out = [part for parts in found for part in parts.hooks_left_out]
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
    return hooks, list(dict.fromkeys(left_out))


def _pages_left_out(found: list[Parts], loaded: set[Path]) -> list[LeftOut]:
    """Name the skills and agents that are in the plugin's folders, and that none of its agents would load."""
    first = found[0]
    unusable: Mapping[Path, str] = {file: why for parts in found for file, why in parts.unusable.items()}
    left_out = [
        LeftOut.of(Omission.UNUSABLE, first.in_words([file]), why)
        for file, why in unusable.items()
        if file not in loaded
    ]
    too_deep = [file.parent for file in first.too_deep if file not in loaded and file not in unusable]
    if too_deep and not first.lists_its_skills:
        left_out.append(LeftOut.of(Omission.SKILLS_ELSEWHERE, first.in_words(too_deep), first.agent))
    return left_out


def _others_left_out(found: list[Parts], texts: list[Path], agents: list[Path]) -> list[LeftOut]:
    """List what is left out of the context, of the subagents, and of `texts`: the commands and skills."""
    left_out = [LeftOut.of(Omission.OTHER_CONTEXT, parts.agent) for parts in found[1:] if parts.context]
    if agents:
        left_out.append(LeftOut.of(Omission.NEEDS_PACKAGE, "agents", "subagent"))
    in_texts = {field for file in texts for field in command_format(file).unused_fields(text_of(file))}
    in_agents = {field for file in agents for field in unused_in_agent(text_of(file))}
    for where, fields in (("commands and skills", in_texts), ("agents", in_agents)):
        if fields:
            left_out.append(LeftOut.of(Omission.UNUSED_FIELDS, where, ", ".join(sorted(fields))))
    return left_out


def _has_shell_line(file: Path) -> bool:
    return re.search(command_format(file).shell_line, text_of(file)) is not None
