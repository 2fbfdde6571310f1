"""Bringing a scope's other agents into line with its packages, and telling the user what came of that."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from pi_common.other_agents.writing import PROGRAM
from pi_host.packages.notes import Note, warning
from pi_host.packages.other_agents.changes import Changes, Difference
from pi_host.packages.other_agents.gathering import wanted_for
from pi_host.packages.other_agents.placing import place
from pi_host.packages.other_agents.planning import plan_changes
from pi_host.packages.other_agents.skill_files import hash_of
from pi_host.packages.other_agents.wanted import EVERY_AGENT, Wanted
from pi_host.packages.scopes.files import ScopeFiles, ScopeState
from pi_host.security.copies.record import NAME
from pi_host.security.gate.rules import Rules
from pi_host.security.trust.decisions import own_change
from pi_sdk.system import PYTHON

_MAX_NAMED = 8


def sync_other_agents(
    scope: ScopeFiles,
    ids: Sequence[str],
    rules: Rules,
    tell: Callable[[Note], None],
    dry_run: ScopeState | None = None,
) -> list[str]:
    """Write a scope's packages for the agents with these ids, and return what could not be done.

    With `dry_run`, only say what would be written once the scope is in that state.
    """
    wanted = wanted_for(scope, ids, rules, dry_run)
    changes = plan_changes(scope, wanted)
    remarks = {hash_of(text.encode(errors="replace"))[-16:]: text for text in _remarks(scope, wanted)}
    changes.after.told.extend(remarks)
    has_changes = bool(changes.copies or changes.files)
    if not dry_run:
        with own_change(scope.places) if has_changes and scope.name == "project" else nullcontext():
            place(scope, changes)
    if has_changes:
        tell(Note(_summary(scope, changes, "Would change" if dry_run else "Changed")))
    if has_changes and wanted.entries and not shutil.which(PROGRAM, path=scope.places.env.get("PATH")):
        advice = f"Add {os.path.dirname(PYTHON)} to it."
        tell(
            warning(
                f"other agents start servers and hooks by `{PROGRAM}`, which is not on your PATH. {advice}"
            )
        )
    for key, text in remarks.items():
        if key not in changes.before.told:
            tell(Note(text))
    for each in changes.differences:
        if each.kind in ("edited", "taken"):
            tell(warning(_left_alone(each, scope)))
    return list(dict.fromkeys(changes.failures))


def shown(path: Path, scope: ScopeFiles) -> str:
    """Spell a path from the project's top, or from `~`."""
    if scope.name == "project":
        return os.path.relpath(path, scope.folder.parent)
    home = Path.home().resolve()
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)


def _summary(scope: ScopeFiles, changes: Changes, verb: str) -> str:
    paths = {f"{shown(each.path.parent, scope)}/" for each in changes.copies}
    paths |= {shown(each.path, scope) for each in changes.files}
    lines = [f"{verb} for other agents:", *(f"  {path}" for path in sorted(paths))]
    if scope.name == "project":
        own = [name for name in ("settings.json", "pi.lock", "mcp.json") if (scope.folder / name).exists()]
        lines.append(f"Commit these together with {', '.join(f'.pi/{name}' for name in (*own, NAME))}.")
    return "\n".join(lines)


def _remarks(scope: ScopeFiles, wanted: Wanted) -> Iterator[str]:
    """Word what the user is to be told once on each machine."""
    yield from _left_out(wanted)
    yield from wanted.advice
    if wanted.copies:
        yield "Other agents follow skills and commands with their own tools, which no grant limits."
    for target in wanted.targets if wanted.entries else ():
        if target.writer.first_step and scope.name == "project":
            yield f"For {target.name}: {target.writer.first_step}."


def _left_out(wanted: Wanted) -> Iterator[str]:
    """Word one remark for each package and each set of agents that lack the same parts of it."""
    agents: dict[tuple[str, str], list[str]] = {}
    for (package, agent), parts in wanted.left_out.items():
        named = sorted(set(parts))
        more = [f"and {len(named) - _MAX_NAMED} more"] if len(named) > _MAX_NAMED else []
        agents.setdefault((package, "; ".join(named[:_MAX_NAMED] + more)), []).append(agent)
    for (package, what), names in agents.items():
        who = "other agents" if EVERY_AGENT in names else ", ".join(names)
        yield f"{package}: left out for {who}: {what}."


def _left_alone(difference: Difference, scope: ScopeFiles) -> str:
    what = shown(difference.path, scope)
    if difference.entry:
        what = f"`{difference.entry}` in {what}"
    if not difference.is_wanted and difference.entry:
        advice = "Without its package it cannot start, and a guard then blocks every call: delete it."
        return f"{what} was edited, so it stays. {advice}"
    if not difference.is_wanted:
        return f"{what} was edited, so it stays, and is now your own."
    whose = f"{difference.package}'s" if difference.package else "the one that runs through pi-host"
    why = "was edited" if difference.kind == "edited" else "is your own"
    return f"{what} {why}, so it is left as it is. For {whose}, delete it and run `pi install{scope.flag}`."
