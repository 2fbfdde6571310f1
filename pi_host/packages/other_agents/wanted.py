"""What other agents should have of one scope: its packages' parts, spelt for each. Nothing here writes."""

import math
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.frontmatter import is_on, read_fields
from pi_common.layouts.interface import as_word
from pi_common.other_agents.known import AGENTS, DEFAULT_AGENT, WRITTEN_FOR
from pi_common.other_agents.writing import PROGRAM, Entry, File, GatedHook, GatedServer, Listing
from pi_common.runnable import GUARD_EVENT, CommandHook
from pi_host.packages.load.both_scopes import loadable
from pi_host.packages.load.installed import as_package
from pi_host.packages.load.package import InstalledPackage, servers_brought
from pi_host.packages.load.reader import ScopeReader
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.lock import parse_both_sides, pins_for, reachable
from pi_host.packages.other_agents.record import WHOLE_FILE
from pi_host.packages.other_agents.skill_files import Content, PackageFiles
from pi_host.packages.other_agents.targets import Target
from pi_host.packages.other_agents.texts import PackageTexts, slug
from pi_host.packages.scopes.files import ScopeFiles, ScopeState
from pi_host.packages.scopes.servers import servers_of
from pi_host.packages.store.artefacts import PackageStore
from pi_host.packages.store.marks import Watch
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError
from pi_sdk.files import read_jsonc
from pi_sdk.mcp_entries import entries_in

EVERY_AGENT = "Other agents"
_STARTING_SECONDS = (
    30  # for the gate, on top of what hooks may take: an agent lets a call pass if it gives up
)
_SKILL_FILE = "SKILL.md"


class WantedCopy(NamedTuple):
    """A skill's folder, or a single file."""

    package: str
    files: dict[str, Content]  # by path inside it


class WantedEntry(NamedTuple):
    """A server or hook in a file of settings."""

    package: str
    keys: tuple[str, ...]
    command: str  # for an item of the list at those keys
    value: Any


@dataclass
class Wanted:
    """All that a scope's other agents should have, and what they cannot."""

    targets: Sequence[Target]
    copies: dict[Path, WantedCopy] = field(default_factory=dict)
    entries: dict[Path, list[WantedEntry]] = field(default_factory=dict)
    # The packages that are listed and do not load, so that what was written of them stays.
    waiting: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)  # those of them that the gate refuses: their texts go
    left_out: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # by package and agent
    failures: list[str] = field(default_factory=list)


def wanted_for(
    scope: ScopeFiles, ids: Sequence[str], rules: Rules, state: ScopeState | None = None
) -> Wanted:
    """Spell what a scope has installed, or would have in `state`, for the agents with these ids."""
    wanted = Wanted([Target(id_, scope) for id_ in ids])
    if not ids:
        return wanted
    statuses = ScopeReader(scope, rules, Watch(), state).packages()
    loading = [status for status in statuses if status.installation and not status.problem]
    packages = list(map(as_package, loadable(loading)[0]))
    _note_waiting(wanted, scope, statuses, {package.name for package in packages})
    names = _Names()
    for status, package in zip(loading, packages, strict=True):
        _PackageWriter(wanted, names, package, _files_of(status, scope)).write()
    for package_name, server in _servers(scope, packages):
        for target in wanted.targets:
            with _failures_noted(wanted):
                entry = Entry(server.name, target.writer.server(server))
                _add_entry(wanted, target, target.locations.servers, package_name, entry)
    return wanted


def _note_waiting(
    wanted: Wanted, scope: ScopeFiles, statuses: Sequence[PackageStatus], loading: set[str]
) -> None:
    pins = []
    with suppress(PiError):
        pins = pins_for(parse_both_sides(scope.lock_text(scope.state()), scope.lock_path))
    held = [status for status in statuses if status.problem]
    judged = [status for status in held if status.candidate]

    def with_members(some: Sequence[PackageStatus]) -> set[str]:
        ids = reachable(pins, filter(None, (status.id for status in some)))
        return ({status.name for status in some} | {pin.name for pin in pins if pin.id in ids}) - loading

    wanted.waiting, wanted.refused = with_members(held), with_members(judged)


def _files_of(status: PackageStatus, scope: ScopeFiles) -> PackageFiles:
    assert status.installation
    key = status.installation.tree or status.installation.key
    record = PackageStore(scope.places).record(key) if key else None
    return PackageFiles(os.path.realpath(status.top), record.files if record else None)


def _servers(scope: ScopeFiles, packages: Sequence[InstalledPackage]) -> Iterator[tuple[str, GatedServer]]:
    """List the servers that are switched on, each with the name of the package that brings it."""
    owners = {name: package.name for name, (package, _) in servers_brought(packages).items()}
    owners |= {entry.name: "" for entry in servers_of(scope)}
    written = read_jsonc(scope.folder / "mcp.json").get("mcpServers")
    switches = entries_in(written) if isinstance(written, dict) else {}
    for name, owner in owners.items():
        if not (isinstance(switches.get(name), dict) and switches[name].get("enabled") is False):
            yield owner, GatedServer(name, ())


def _add_entry(
    wanted: Wanted, target: Target, listings: Sequence[Listing], package: str, entry: Entry
) -> None:
    for listing in (each for each in listings if each.is_written):
        entries = wanted.entries.setdefault(target.file(listing), [])
        keys = (*listing.keys, entry.key)
        if not any((each.keys, each.command) == (keys, entry.command) for each in entries):
            entries.append(WantedEntry(package, keys, entry.command, entry.value))


@contextmanager
def _failures_noted(wanted: Wanted) -> Iterator[None]:
    try:
        yield
    except PiError as error:
        wanted.failures.append(error.message)


class _Names:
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
        numbered = (f"{longer}-{number}" for number in count(2))
        for choices in ([name, longer], numbered):
            for choice in choices:
                if choice and choice not in self._taken[kind]:
                    self._taken[kind].add(choice)
                    return choice
        raise AssertionError("the numbers never end")


class _PackageWriter:
    """Adds one package's skills, commands, subagents and hooks to what is wanted."""

    def __init__(self, wanted: Wanted, names: _Names, package: InstalledPackage, files: PackageFiles) -> None:
        self._wanted, self._names, self._package, self._files = wanted, names, package, files
        writers = [DEFAULT_AGENT.writer, *(target.writer for target in wanted.targets)]
        patterns = dict.fromkeys(each.runs_in_skills for each in writers if each and each.runs_in_skills)
        self._texts = PackageTexts(package, patterns)

    def write(self) -> None:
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
            with _failures_noted(self._wanted):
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
            self._add_files(target, target.locations.commands, target.writer.command(command))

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
            self._add_files(target, target.locations.agents, [spelt])

    def _hooks(self, hooks: Sequence[CommandHook]) -> None:
        seconds: dict[str, float] = {}
        for hook in hooks:
            if hook.adds_programs:
                self._leave_out(EVERY_AGENT, "its bin/")
            elif not hook.skill:  # which is named with its skill
                seconds[hook.event] = seconds.get(hook.event, _STARTING_SECONDS) + hook.seconds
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
                    self._add_files(target, target.locations.code, [each])
                    continue
                with _failures_noted(self._wanted):
                    _add_entry(self._wanted, target, target.locations.hooks, self._package.name, each)

    def _gated(self, target: Target, event: str, seconds: float) -> GatedHook:
        name, flag = self._package.name, ["-l"] if self._package.scope == "project" else []
        line = shlex.join([PROGRAM, "hook", "run", target.writer.id, event, name, *flag])
        return GatedHook(name, event, line, math.ceil(seconds), event == GUARD_EVENT)

    def _add_files(self, target: Target, folders: Sequence[str], files: Iterable[File]) -> None:
        for file in files:
            with _failures_noted(self._wanted):
                top, _, inside = file.path.partition("/")
                empty = WantedCopy(self._package.name, {})
                copy = self._wanted.copies.setdefault(target.folder(folders) / top, empty)
                copy.files.setdefault(inside or WHOLE_FILE, Content.of(file.text))

    def _free(self, kind: str, name: str) -> str:
        free = self._names.free(kind, name, self._package.name)
        if free != name:
            self._leave_out(EVERY_AGENT, f"the name {name}, which is taken: it is {free} there")
        return free

    def _leave_out(self, agent: str, what: str) -> None:
        self._wanted.left_out.setdefault((self._package.name, agent), []).append(what)
