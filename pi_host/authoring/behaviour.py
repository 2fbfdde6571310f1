"""Holding what a package's code is seen to do against what its `pi.toml` declares."""

from collections.abc import Iterator

from pi_common.analysis.behaviour import (
    MODELS_KEYS,
    OTHER_SESSIONS,
    WHOLE_ENVIRONMENT,
    Behaviour,
    Unseen,
    Use,
)
from pi_common.analysis.wording import place_of
from pi_common.layouts.interface import Contents
from pi_common.permissions import GIT, Permissions
from pi_host.authoring.report import CheckReport
from pi_host.security.gate.grants import permissions_beyond
from pi_host.security.sandbox.profile import names_secret
from pi_host.security.sandbox.proxy import allows

# With one of these, the code may need a permission of that kind which reading does not show.
_HIDDEN_BY = {
    "network": {Unseen.ADDRESS},
    "filesystem": {Unseen.PATH},
    "credentials": {Unseen.VARIABLE},
    "process": {Unseen.PROGRAM},
}


def check_behaviour(report: CheckReport, behaviour: Behaviour, facts: Contents) -> None:
    """Report what users would be warned of, and where the code and `[permissions]` disagree."""
    for found in behaviour.suspicions:
        is_error = found.kind == "hidden-unicode" and found.severity == "high"
        message = (
            f"{place_of(found)}: users will see a {found.severity} finding: {found.reason}: {found.evidence}"
        )
        report.add("behaviour", message, "error" if is_error else "warning")
    declared = facts.permissions
    if declared is None or not facts.has_code:
        return
    uses = [use for use in behaviour.uses if use.file not in behaviour.scripts]  # which no grant holds
    for use in uses:
        if not use.guessed and (needed := _missing(use, declared, facts)):
            report.add("permissions", f"{place_of(use)}: it needs {needed}, which pi.toml lacks", "warning")
    if not facts.requires:  # a library could need anything
        for unused in _unused(declared, uses):
            report.add("permissions", f"pi.toml asks for {unused}, and no use of that was seen", "warning")


def _missing(use: Use, declared: Permissions, facts: Contents) -> str | None:
    """Return the line of `[permissions]` that a use needs, unless it is covered."""
    match use.kind:
        case "process":  # hooks, servers and shell lines may start programs anyway
            return None if declared.process or facts.runs else f"`process = true`, to run {use.value}"
        case "network":
            hosts = [entry.partition(":")[0] for entry in declared.network]
            is_covered = (
                use.value in hosts or allows(hosts, use.value, 443) or any("$" in each for each in hosts)
            )
        case "credentials":
            is_covered = use.value in (WHOLE_ENVIRONMENT, MODELS_KEYS, *declared.credentials)
            is_covered = is_covered or names_secret(declared.credentials, use.value)
        case "agent" if use.value == OTHER_SESSIONS:
            return "full access, to open another session"
        case "filesystem" if use.value == GIT:  # it may well keep a repository of its own
            return None
        case "filesystem":
            is_covered = not permissions_beyond(Permissions(filesystem=(use.value,)), declared)
        case _:
            is_covered = use.kind == "unknown" or use.value in declared.agent_in_effect
    return None if is_covered else f'`{use.kind} = ["{use.value}"]`'


def _unused(declared: Permissions, uses: list[Use]) -> Iterator[str]:
    """Name each kind of permission that is declared although nothing of that kind is seen, or could hide."""
    unseen = {use.value for use in uses if use.kind == "unknown"}
    if unseen - set().union(*_HIDDEN_BY.values()):
        return
    kinds = {use.kind for use in uses}
    for kind, hidden_by in _HIDDEN_BY.items():
        may_be_a_programs = kind != "process" and declared.process
        if getattr(declared, kind) and kind not in kinds and not unseen & hidden_by and not may_be_a_programs:
            yield f"`{kind}`"
