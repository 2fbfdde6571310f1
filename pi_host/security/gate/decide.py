"""The gate itself: the one function that says whether code may run, and with what access."""

from collections.abc import Iterator

from pi_host.security.gate.candidate import Candidate, Subject
from pi_host.security.gate.checks import CHECKS
from pi_host.security.gate.confinement import grant_for, leeway_for, limits_on, refusal_to_download
from pi_host.security.gate.decision import Decision, Refused
from pi_host.security.gate.grants import Grant
from pi_host.security.gate.rules import ASK_FOR_DRAFTS, Rules
from pi_host.security.policy.stack import LEVELS, Policy

_SET_ASIDE_FOR_DRAFTS = ("allowedSources", "requireSignature", "run", "unmanaged")


def decide(candidate: Candidate, rules: Rules, agreed: Grant | None = None) -> Decision:
    """Judge a package, library, server or loose file. This changes nothing and asks nobody.

    `agreed` is the grant that the user consented to. Without one, the answer is what the candidate
    would get if they agreed to all of it, which is what an install shows them.
    """
    withheld = candidate.code - agreed.code if agreed else frozenset()
    candidate = candidate._replace(code=candidate.code - withheld)

    limits = limits_on(candidate, rules)
    grant, lacks_sandbox = grant_for(candidate, limits)
    refusals = [*_refusals_of(candidate, rules), *_refusals_of_needs(candidate, rules)]
    refusals += filter(None, [lacks_sandbox, refusal_to_download(candidate, limits)])

    is_grantable = candidate.confined_to is not None and candidate.declared is None and not limits.of_policy
    asks: list[str] = []
    if agreed:
        is_users_word = is_grantable and candidate.is_users_own and agreed.has_code
        asks = [] if is_users_word else grant.beyond(agreed)

    return Decision(
        refusals=refusals,
        level=_level(candidate, rules),
        grant=grant,
        asks=asks,
        withheld=withheld,
        is_unlimited=grant.has_code and grant.permissions is None and not limits.may_run_in_process,
        leeway=leeway_for(candidate, limits),
        heard=rules.heard_against(candidate.releases),
    )


def _refusals_of(candidate: Candidate, rules: Rules) -> Iterator[Refused]:
    if rules.mistake and candidate.kind != "loose":  # no rule in such a file could have been about those
        yield Refused("policy", rules.mistake.message, rules.mistake.hint)
    is_draft = any(map(rules.is_draft, candidate.subjects))
    if is_draft:
        rules = rules._replace(policy=Policy(tuple(file.for_draft() for file in rules.policy.files)))
    for check in CHECKS:
        for file in rules.policy.files:
            for refusal in check(candidate, file, rules):
                if is_draft and refusal.rule.partition(".")[0] in _SET_ASIDE_FOR_DRAFTS:
                    yield Refused(refusal.rule, refusal.message, ASK_FOR_DRAFTS)
                else:
                    yield refusal


def _refusals_of_needs(candidate: Candidate, rules: Rules) -> Iterator[Refused]:
    """Judge each submodule by its origin, and each npm dependency as a library.

    What needs one that is refused cannot run."""
    if rules.are_empty:
        return
    for origin in candidate.submodules:
        for refusal in _refusals_of(Candidate.source(origin.rpartition("/")[2], None, [origin]), rules):
            yield Refused(refusal.rule, f"{refusal.message} (a submodule of {candidate.name})", refusal.hint)
    for owner, releases in candidate.needs:
        for each in releases:
            library = Candidate(
                "library", each.name, [Subject(each.name, each.version, [f"npm:{each.name}"])]
            )
            for refusal in _refusals_of(library, rules):
                yield Refused(refusal.rule, f"{refusal.message} ({owner} needs it)", refusal.hint)


def _level(candidate: Candidate, rules: Rules) -> str:
    levels = [rules.policy.level_of(each.names, each.signer) or "untrusted" for each in candidate.subjects]
    return min(levels, key=LEVELS.index, default="untrusted")
