"""The rules that limit code without refusing it: from a manifest, an entry and policy to one grant."""

from dataclasses import dataclass, field
from functools import reduce

from pi_common.permissions import Permissions
from pi_host.security import sandbox
from pi_host.security.gate.candidate import Candidate
from pi_host.security.gate.checks import level_in_file
from pi_host.security.gate.decision import Refused
from pi_host.security.gate.grants import NOT_ENFORCED, Grant
from pi_host.security.gate.leeway import Leeway
from pi_host.security.gate.narrowing import narrowed
from pi_host.security.gate.rules import Rules
from pi_host.security.policy.stack import first_match


@dataclass
class Limits:
    """What policy and a candidate's entry say about how it runs."""

    isolated_by: str | None = None  # the rule that insists on a sandbox, as a refusal names it
    may_run_in_process: bool = False  # by `run`, whatever permissions it declares
    of_policy: list[Permissions] = field(default_factory=list)  # it gets only what each of these allows


def limits_on(candidate: Candidate, rules: Rules) -> Limits:
    """Gather what `run`, `permissions`, `drafts` and the candidate's own entry say."""
    limits, policy = Limits(), rules.policy
    if candidate.kind not in ("package", "server"):
        return limits
    for subject in candidate.subjects:
        for file in policy.files:
            level = level_in_file(subject, file, policy)
            if file.run.get(level) == "isolated":
                limits.isolated_by = f"`run.{level}` in {file.path}"
            elif file.run.get(level) == "in-process" and not file.is_project:
                limits.may_run_in_process = True
        for file in policy.files:
            for pattern, permissions in file.permissions.items():
                if first_match([pattern], candidate.names_of(subject)):
                    limits.isolated_by = f"`permissions` in {file.path}"
                    limits.of_policy.append(permissions)
            if file.drafts is not None and rules.is_draft(subject):
                limits.isolated_by = f"`drafts` in {file.path}"
                limits.of_policy.append(file.drafts)
    if candidate.confined_to is not None:
        where = "mcp.json" if candidate.kind == "server" else "the settings"
        limits.isolated_by = f"its `permissions` in {where}"
    return limits


def grant_for(candidate: Candidate, limits: Limits) -> tuple[Grant, Refused | None]:
    """Work out what a candidate gets. It is refused if it must be isolated, and nothing here can do that."""
    code = candidate.code
    if not candidate.has_code:
        return Grant(False, candidate.declared, "in-process"), None

    stated = [each for each in (candidate.declared, candidate.confined_to, *limits.of_policy) if each]
    permissions = reduce(narrowed, stated) if stated else None
    if not limits.isolated_by and (permissions is None or limits.may_run_in_process):
        return Grant(True, permissions, "in-process", code=code), None

    isolated = Grant(True, permissions or Permissions(), "isolated", code=code)
    if sandbox.enforcer():
        return isolated, None
    if not limits.isolated_by:  # only its own manifest asks, so the user may agree to do without
        return Grant(True, permissions, "in-process", unenforced=True, code=code), None
    return isolated, Refused(
        "sandbox",
        f"{candidate.name} is refused by {limits.isolated_by}: "
        f"it must run isolated, and that is {NOT_ENFORCED}",
        "`pi doctor` gives the cause and the remedy.",
    )


def leeway_for(candidate: Candidate, limits: Limits) -> Leeway:
    """Work out how far a candidate's user can widen its grant."""
    of_policy = reduce(narrowed, limits.of_policy) if limits.of_policy else None
    return Leeway(candidate.declared, of_policy, has_entry=candidate.confined_to is not None)


def refusal_to_download(candidate: Candidate, limits: Limits) -> Refused | None:
    """Refuse a server that is not locked and is confined, since a sandbox gives it nowhere to download to."""
    is_confined = limits.isolated_by is not None or candidate.confined_to is not None
    if candidate.awaits_locking and is_confined:
        return Refused("permissions", "it is confined, so it cannot download itself", "Run `pi install`.")
    return None
