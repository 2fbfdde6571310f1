"""Spelling one package's skills, commands, subagents and hooks for each of a scope's other agents."""

import math
import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path

from pi_common.frontmatter import is_on, read_fields
from pi_common.layouts.interface import as_word
from pi_common.other_agents.known import AGENTS, DEFAULT_AGENT, WRITTEN_FOR
from pi_common.other_agents.writing import PROGRAM, File, GatedHook
from pi_common.runnable import CommandHook
from pi_host.packages.load.package import InstalledPackage
from pi_host.packages.other_agents.skill_files import Content, PackageFiles
from pi_host.packages.other_agents.targets import Target
from pi_host.packages.other_agents.texts import PackageTexts, slug
from pi_host.packages.other_agents.wanted import EVERY_AGENT, Wanted, WantedCopy
from pi_sdk.errors import PiError

_SKILL_FILE = "SKILL.md"


class Names:
    """Gives each part a name that no earlier one has. Some agents keep commands among their skills."""

    def __init__(self) -> None:
        self._taken = {
            "skills and commands": set[str](),
            "subagents": {
                slug(name) for _, writer in WRITTEN_FOR.values() for name in writer.built_in_agents
            },
        }

    def free(self, kind: str, name: str, package: str) -> str:
        """Return the name itself or, if it is taken, one that starts with the package's."""
        longer = slug(f"{package}-{name}")[:60].rstrip("-") or "skill"
        choices = chain([name, longer], (f"{longer}-{number}" for number in count(2)))
        free = next(choice for choice in choices if choice and choice not in self._taken[kind])
        self._taken[kind].add(free)
        return free


class PackageSpeller:
    """Adds one package's skills, commands, subagents and hooks to what is wanted."""

    def __init__(self, wanted: Wanted, names: Names, package: InstalledPackage, files: PackageFiles) -> None:
        self._wanted, self._names, self._package, self._files = wanted, names, package, files
        writers = [DEFAULT_AGENT.writer, *(target.writer for target in wanted.targets)]
        patterns = dict.fromkeys(each.runs_in_skills for each in writers if each and each.runs_in_skills)
        self._texts = PackageTexts(package, patterns)

    def add_all(self) -> None:
        """Add each part, and name those that no other agent can have."""
        package = self._package
        kinds: list[tuple[Iterable[str], Callable[[Path], None]]] = [
            (package.resources["skills"], self._skill),
            (package.resources["prompts"], self._command),
            (package.parts.get("agents", ()), self._subagent),
        ]
        for files, add in kinds:
            for file in map(Path, files):
                try:
                    add(file)
                except PiError as error:
                    self._leave_out(EVERY_AGENT, error.message.replace(f"{package.root}/", ""))
        self._hooks([CommandHook.from_table(hook) for hook in package.parts.get("hooks", ())])
        ours_alone = {
            "its extensions": package.modules or package.resources["extensions"],
            "its themes": package.resources["themes"],
            "its context files": package.parts.get("context"),
        }
        for what in [*(name for name, has in ours_alone.items() if has), *self._texts.left_out]:
            self._leave_out(EVERY_AGENT, what)

    def _skill(self, file: Path) -> None:
        fields = read_fields(file, is_lenient=True)
        name = self._free("skills and commands", self._texts.skill_name(file, fields))
        lost: list[str] = []
        files = self._files.below(file.parent, lost) if file.name.upper() == _SKILL_FILE.upper() else {}
        for each in lost:
            self._leave_out(EVERY_AGENT, f"{each} of the skill {name}")
        original = files.pop(file.name, None) or Content.of(file.read_text(errors="replace"))
        for inside in [each for each in files if os.path.basename(each).upper() == _SKILL_FILE.upper()]:
            inner = file.parent / inside
            if text := self._texts.skill(inner, read_fields(inner, is_lenient=True), None, None):
                files[inside] = Content.of(text)
        for target in self._wanted.targets:
            if is_on(fields.get("disable-model-invocation")) and not target.writer.hides_skills:
                self._leave_out(
                    target.name, "`disable-model-invocation` in skills, so its model may use them"
                )
            with self._wanted.noting_failures():
                path = target.folder(target.locations.skills) / name
                if path not in self._wanted.copies:
                    text = self._texts.skill(file, fields, name, self._folder_of_copy(target, name))
                    own = {_SKILL_FILE: Content.of(text) if text else original}
                    self._wanted.copies[path] = WantedCopy(self._package.name, files | own)

    def _folder_of_copy(self, target: Target, name: str) -> str | None:
        """Spell where a skill's copy is, unless its agent tells a skill that itself."""
        if any(agent.placeholders.skill for agent in AGENTS if agent.name == target.name):
            return None
        return f"{'~/' if self._package.scope == 'user' else ''}{target.locations.skills[0]}/{name}"

    def _command(self, file: Path) -> None:
        command = self._texts.command(file)
        command = command._replace(name=self._free("skills and commands", command.name))
        for target in self._wanted.targets:
            self._wanted.add_files(
                target, target.locations.commands, self._package.name, target.writer.command(command)
            )

    def _subagent(self, file: Path) -> None:
        agent = self._texts.subagent(file)
        agent = agent._replace(name=self._free("subagents", agent.name))
        for target in self._wanted.targets:
            is_for_it = [target.name] == self._package.parts["laid_out_for"][:1]
            if agent.tools is not None and not target.writer.limits_tools:
                self._leave_out(
                    target.name, "subagents' lists of tools: one that cannot edit is made read-only"
                )
            elif not is_for_it and self._texts.foreign_tools(agent):
                self._leave_out(target.name, "subagents' tools that only their own agent has")
            if not is_for_it and agent.own_fields.get("model", "inherit") != "inherit":
                self._leave_out(target.name, "subagents' models")
            spelt = target.writer.subagent(agent if is_for_it else agent._replace(own_fields={}))
            self._wanted.add_files(target, target.locations.agents, self._package.name, [spelt])

    def _hooks(self, hooks: Sequence[CommandHook]) -> None:
        seconds: dict[str, float] = {}
        for hook in hooks:
            if hook.adds_programs:
                self._leave_out(EVERY_AGENT, "its bin/")
            elif not hook.skill:  # which is named with its skill
                seconds[hook.event] = seconds.get(hook.event, 0) + hook.seconds
        if seconds and not as_word(self._package.name):
            self._wanted.failures.append(
                f"the hooks of {self._package.name!r} need a package with a plainer name"
            )
            return
        for target in self._wanted.targets:
            for event in seconds.keys() - target.writer.events.keys():
                self._leave_out(target.name, f"its hooks on {event}")
            gate = partial(self._gated, target)
            gated = [gate(event, total) for event, total in seconds.items() if event in target.writer.events]
            for each in target.writer.hooks(gated) if gated else ():
                if isinstance(each, File):
                    self._wanted.add_files(target, target.locations.code, self._package.name, [each])
                else:
                    self._wanted.add_entry(target, target.locations.hooks, self._package.name, each)

    def _gated(self, target: Target, event: str, seconds: float) -> GatedHook:
        name, flag = self._package.name, ["-l"] if self._package.scope == "project" else []
        line = shlex.join([PROGRAM, "hook", "run", target.writer.id, event, name, *flag])
        return GatedHook(name, event, line, math.ceil(seconds))

    def _free(self, kind: str, name: str) -> str:
        free = self._names.free(kind, name, self._package.name)
        if free != name:
            self._leave_out(EVERY_AGENT, f"the name {name}, which is taken: it is {free} there")
        return free

    def _leave_out(self, agent: str, what: str) -> None:
        self._wanted.left_out.setdefault((self._package.name, agent), []).append(what)
