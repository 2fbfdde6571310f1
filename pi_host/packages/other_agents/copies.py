"""What reports need to know of the copies that were written for other agents."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pi_host.packages.other_agents.gathering import wanted_for
from pi_host.packages.other_agents.planning import plan_changes
from pi_host.packages.other_agents.planning_copies import files_in
from pi_host.packages.other_agents.setting import listed_agents
from pi_host.packages.other_agents.syncing import shown
from pi_host.packages.report.integrity import Fault
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.security.copies.record import has_record, read_record
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError

_PROBLEMS = {
    "missing": "its copy for other agents is missing:",
    "outdated": "its copy for other agents is not up to date:",
    "unwanted": "a copy for other agents is left over:",
    "edited": "its copy for other agents was changed:",
    "added": "a file was added to its copy for other agents:",
}


def locked_copies(scope: ScopeFiles, rules: Rules) -> set[Path]:
    """Return the real path of each file whose bytes are those that the installed packages give."""
    found: set[Path] = set()
    with suppress(PiError):  # then none is known to be
        for path, copy in wanted_for(scope, listed_agents(scope), rules).copies.items():
            ours = {name: {content.hash.removesuffix("+x")} for name, content in copy.files.items()}
            with suppress(OSError):  # what cannot be read is not known to be locked
                for name, hash_ in files_in(path, ours):
                    if hash_.removesuffix("+x") in ours.get(name, ()):
                        found.add(path / name)
    return found


def claimed_copies(scope: ScopeFiles) -> set[Path]:
    """Return each file that the records say was written. A project's record may say what is not so."""
    with suppress(PiError):
        return {copy.path / name for copy in read_record(scope).copies for name in copy.files}
    return set()


def copy_faults(scope: ScopeFiles, rules: Rules) -> Iterator[Fault]:
    """List each way in which other agents do not have what the scope's packages give."""
    ids = listed_agents(scope)
    if not ids and not has_record(scope):
        return
    changes = plan_changes(scope, wanted_for(scope, ids, rules))
    for each in changes.differences:
        if each.kind in _PROBLEMS:
            file = shown(each.path, scope) + (f" ({each.entry})" if each.entry else "")
            yield Fault(each.package or each.entry.rpartition(".")[2], scope.name, _PROBLEMS[each.kind], file)
    for failure in dict.fromkeys(changes.failures):
        yield Fault("other agents", scope.name, failure)
