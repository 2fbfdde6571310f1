"""The rules of policy that can refuse code. Each is one function, and is listed in `CHECKS`.

A check is handed the candidate and one policy file, and yields that file's refusals. It is called for
every file in force, wherever code comes in: an install, `-e`, a start, a server's start or a report.
"""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from pi_common.severity import SEVERITIES
from pi_host.security.gate.candidate import Candidate, Subject
from pi_host.security.gate.decision import Refused
from pi_host.security.gate.rules import Rules
from pi_host.security.policy.stack import LEVELS, Policy, first_match

if TYPE_CHECKING:
    from pi_host.security.policy.file import PolicyFile

Check = Callable[[Candidate, "PolicyFile", Rules], Iterator[Refused]]


def deny(candidate: Candidate, file: "PolicyFile", rules: Rules) -> Iterator[Refused]:
    """Refuse what a pattern of `deny` names."""
    for subject in candidate.subjects:
        pattern = first_match(file.deny, candidate.names_of(subject))
        if pattern:
            name = subject.name if first_match([pattern], subject.names) else candidate.server
            yield _refused(name or subject.name, "deny", file, f"it matches {pattern}")


def allowed_sources(candidate: Candidate, file: "PolicyFile", rules: Rules) -> Iterator[Refused]:
    """Refuse what has no origin that `allowedSources` lists."""
    if file.allowed_sources is None:
        return
    patterns = [pattern.lower().rstrip("/") for pattern in file.allowed_sources]
    for subject in candidate.subjects:
        if not any(fnmatchcase(origin.lower(), each) for origin in subject.origins for each in patterns):
            yield _refused(subject.name, "allowedSources", file, f"{subject.origins[-1]} is not listed")


def require_signature(candidate: Candidate, file: "PolicyFile", rules: Rules) -> Iterator[Refused]:
    """Refuse what no listed signer has signed, under `requireSignature` or `requireSignedLibraries`."""
    if candidate.kind in ("package", "server") and file.require_signature:
        rule = "requireSignature"
    elif candidate.kind == "library" and file.require_signed_libraries:
        rule = "requireSignedLibraries"
    else:
        return
    for subject in candidate.subjects:
        if rules.policy.down_to(file).level_of(subject.names, subject.signer) is None:
            unlisted = ", whom `signers` does not list for it" if subject.signer else ""
            yield _refused(subject.name, rule, file, _who_signed(subject) + unlisted, _to_sign(candidate))


def run(candidate: Candidate, file: "PolicyFile", rules: Rules) -> Iterator[Refused]:
    """Refuse a package or server whose signer has a level for which `run` says `refuse`."""
    if candidate.kind not in ("package", "server"):
        return
    for subject in candidate.subjects:
        level = level_in_file(subject, file, rules.policy)
        if file.run.get(level) == "refuse":
            why = f"{_who_signed(subject)}, which makes it {level}"
            yield _refused(subject.name, f"run.{level}", file, why, _to_sign(candidate))


def unmanaged(candidate: Candidate, file: "PolicyFile", rules: Rules) -> Iterator[Refused]:
    """Refuse code that no lock holds, under `"unmanaged": "refuse"`."""
    runs_something = candidate.has_code or candidate.awaits_locking
    if file.refuses_unmanaged and runs_something and not candidate.is_locked:
        yield _refused(candidate.name, "unmanaged", file, "no lock holds its code")


def mirror(candidate: Candidate, file: "PolicyFile", rules: Rules) -> Iterator[Refused]:
    """Refuse a server that would download itself, and so get round the mirror.

    For everything else, the fetcher asks `Rules.mirror` in place of a source.
    """
    if not file.mirror or candidate.is_locked or not candidate.server:
        return
    if candidate.awaits_locking:
        yield _until_locked("mirror", file)
    elif any(each.origins[0].startswith(("npm:", "pypi:", "git:")) for each in candidate.subjects):
        why = "its command downloads it from elsewhere, and cannot be locked"
        yield _refused(candidate.name, "mirror", file, why, "Start it with a plain `npx` or `uvx`.")


def min_release_age(candidate: Candidate, file: "PolicyFile", rules: Rules) -> Iterator[Refused]:
    """Refuse a server that would download a release of any age.

    For everything else, the sources apply `Rules.release_age` as they choose a release.
    """
    if file.min_age_days and candidate.awaits_locking:
        yield _until_locked("minReleaseAgeDays", file)


def block_advisories(candidate: Candidate, file: "PolicyFile", rules: Rules) -> Iterator[Refused]:
    """Refuse a release with an advisory as grave as `blockAdvisories`, and a server that could fetch one."""
    if not file.block_advisories:
        return
    if candidate.awaits_locking:
        yield _until_locked("blockAdvisories", file)
    blocked = SEVERITIES[SEVERITIES.index(file.block_advisories) :]
    for finding in rules.heard_against(candidate.releases):
        if finding.kind == "vulnerability" and finding.severity in blocked:
            why = f"{finding.package} has the {finding.severity} advisory {finding.message}"
            remedy = (
                f"Run `pi update {candidate.name}`, install another version (with --override, if a bundle "
                "brings it), or remove it."
            )
            yield _refused(candidate.name, "blockAdvisories", file, why, finding.hint or remedy)


def block_findings(candidate: Candidate, file: "PolicyFile", rules: Rules) -> Iterator[Refused]:
    """Refuse code with a finding as grave as `blockFindings`, unless this file or a higher one accepts it."""
    if not file.block_findings:
        return
    if candidate.awaits_locking:
        yield _until_locked("blockFindings", file)
    if candidate.inspect is None:
        return
    from pi_common.analysis.wording import suspicion_in_words

    inspection = candidate.inspect(rules.places)
    for found in (each for each in inspection.suspicions if file.blocks(each.severity)):
        if not rules.policy.down_to(file).acceptance_of(found.id, inspection.digest):
            source = _as_typed(candidate)
            remedy = f"`pi info {source}` shows the evidence."
            if inspection.digest:
                remedy += f" Whoever keeps that policy can run `pi accept {source} {found.id} --note WHY`."
            yield _refused(candidate.name, "blockFindings", file, suspicion_in_words(found), remedy)


# Where several refuse, the user is told of the first.
CHECKS: list[Check] = [
    deny,
    allowed_sources,
    require_signature,
    run,
    unmanaged,
    mirror,
    min_release_age,
    block_advisories,
    block_findings,
]


def level_in_file(subject: Subject, file: "PolicyFile", policy: Policy) -> str:
    """Return a signer's level as one file sees it. A file below it can lower that, and cannot raise it."""
    overall = policy.level_of(subject.names, subject.signer) or "untrusted"
    known = policy.down_to(file).level_of(subject.names, subject.signer) or "untrusted"
    return min(overall, known, key=LEVELS.index)


def _refused(name: str, rule: str, file: "PolicyFile", why: str, hint: str | None = None) -> Refused:
    return Refused(rule, f"{name} is refused by `{rule}` in {file.path}: {why}", hint)


def _as_typed(candidate: Candidate) -> str:
    """Return what names a candidate in a command, where its name and version are enough for that."""
    for subject in candidate.subjects[:1]:
        if subject.version and subject.origins[0].startswith(("npm:", "pypi:")):
            return f"{subject.origins[0]}@{subject.version}"
    return f"mcp:{candidate.server}" if candidate.server else "SOURCE"


def _to_sign(candidate: Candidate) -> str | None:
    """Say how a release comes by a signature that counts, unless it is of a kind that cannot."""
    if not (candidate.is_locked and candidate.releases) or candidate.kind == "library":
        return None
    return (
        f"Have a listed signer sign it, as with `pi approve {_as_typed(candidate)} --key KEY`, and run "
        "`pi install` or `pi update`. Or take a release that one has signed."
    )


def _until_locked(rule: str, file: "PolicyFile") -> Refused:
    return Refused(rule, f"`{rule}` in {file.path} holds only once it is locked", "Run `pi install`.")


def _who_signed(subject: Subject) -> str:
    return f"it is signed by {subject.signer}" if subject.signer else "it has no signature by a known signer"
