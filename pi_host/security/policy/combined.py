"""The verdict of the system's, the user's and the project's policy on one package.

Each file is applied knowing only itself and those above it, so a lower one can only tighten.
"""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PosixPath
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pi_host.config.places import Places
from pi_host.security.policy.file import LEVELS, PolicyFile, parse_policy, read_policy_file
from pi_host.security.policy.remote import RemotePolicy
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from pi_common.permissions import Permissions
    from pi_common.signatures import Signer


class Subject(NamedTuple):
    name: str
    version: str | None
    origins: Sequence[str]  # such as `pypi:name` and `index:URL`, or `git:host/owner/repo`
    signer: "Signer | None" = None
    is_library: bool = False


class Verdict(NamedTuple):
    level: str
    run: str | None = None  # None leaves it to the package's permissions
    rule: str | None = None  # what set `run`, and in which file
    limits: tuple["Permissions", ...] = ()  # each of these confines it


class _Url(PosixPath):
    """Stands for a remote policy's file in messages."""

    def __str__(self) -> str:
        return super().__str__().replace(":/", "://", 1)


class Refused(PiError):
    def __init__(self, subject: Subject, rule: str, file: PolicyFile, why: str) -> None:
        super().__init__(f"{subject.name} is refused by `{rule}` in {file.path}: {why}")


class Policy(NamedTuple):
    files: tuple[PolicyFile, ...]  # highest first

    @classmethod
    def load(cls, places: Places, *, project: bool, kept: str | None = None) -> Self:
        """`kept` is the text of the project's policy from when it was trusted, if it no longer is."""
        own = places.project_dir / "policy.json"
        files = [read_policy_file(path, places) for path in policy_paths(places, project=project)]
        files.append(None if kept is None else parse_policy(kept, own, places))
        return cls.of(files, places)

    @classmethod
    def of(cls, files: Iterable[PolicyFile | None], places: Places) -> Self:
        """With the one that each extends before it."""
        found = []
        for file in filter(None, files):
            if file.remote:
                found.append(_extended(file.remote, file.folder, places))
            found.append(file)
        return cls(tuple(found))

    @staticmethod
    def refresh(places: Places) -> list[str]:
        """Fetch those that are extended. Returns why any could not be, and its copy stands."""
        problems = []
        for path in policy_paths(places, project=False):
            if (file := read_policy_file(path, places)) and file.remote:
                try:
                    file.remote.refresh()
                except PiError as error:
                    problems.append(f"the policy {file.remote.url} was not renewed: {error.message}")
        return problems

    @property
    def required(self) -> dict[str, Path]:
        return {name: file.path for file in reversed(self.files) for name in file.require}

    @property
    def blocks_advisories(self) -> bool:
        return any(file.block_advisories for file in self.files)

    def required_with(self, bundles: Iterable[tuple[str, Sequence[str]]]) -> dict[str, Path]:
        """To require a bundle is to require the members that it brings."""
        named = self.required
        return {
            member: named[name] for name, members in bundles if name in named for member in members
        } | named

    def check_managed(self, name: str) -> None:
        """For code that no lock holds."""
        for file in self.files:
            if file.refuses_unmanaged:
                raise Refused(Subject(name, None, ()), "unmanaged", file, "no lock holds its code")

    def denies(self, subject: Subject) -> bool:
        return any(_names(subject, file.deny) for file in self.files)

    def check_denied(self, subject: Subject) -> None:
        for file in self.files:
            for pattern in file.deny:
                if _names(subject, [pattern]):
                    raise Refused(subject, "deny", file, f"it matches {pattern}")

    def lists(self, subject: Subject) -> bool:
        """Whether its signer is one that the policy names for it."""
        return _level(subject, self.files) is not None

    @property
    def keys(self) -> list[str]:
        return [rule.key for file in self.files for rule in file.signers if rule.key]

    @property
    def trusted_root(self) -> Path | None:
        """The highest file that names signers or a root decides whom identities are checked against."""
        for file in self.files:
            if file.trusted_root or any(rule.signer.issuer for rule in file.signers):
                return file.trusted_root
        return None

    @property
    def strictest_age(self) -> PolicyFile | None:
        return max((f for f in self.files if f.min_age_days), key=lambda f: f.min_age_days, default=None)

    @property
    def report_to(self) -> list[str]:
        """Each file's, so that a lower one cannot turn a higher one's reports away."""
        return list(dict.fromkeys(file.report_to for file in self.files if file.report_to))

    @property
    def signs_libraries(self) -> bool:
        return any(file.require_signed_libraries for file in self.files)

    @property
    def asks_on_changed_tools(self) -> bool:
        return any(file.changed_mcp_tools == "ask" for file in self.files)

    def admit(self, subject: Subject) -> None:
        """The rules that need only a name and a source, and so come before any download."""
        self.check_denied(subject)
        for file in self.files:
            allowed = file.allowed_sources
            if allowed is not None and not any(
                fnmatchcase(origin.lower(), pattern.lower().rstrip("/"))
                for origin in subject.origins
                for pattern in allowed
            ):
                raise Refused(subject, "allowedSources", file, f"{subject.origins[-1]} is not listed")

    def judge(self, subject: Subject) -> Verdict:
        self.admit(subject)
        level = _level(subject, self.files) or "untrusted"
        verdict = Verdict(level)
        for count, file in enumerate(self.files, 1):
            known = _level(subject, self.files[:count])
            if known is None:
                _demand_signature(subject, file)
            own_level = min(level, known or "untrusted", key=LEVELS.index)
            run, rule = None if subject.is_library else file.run.get(own_level), f"run.{own_level}"
            if run == "refuse":
                raise Refused(subject, rule, file, f"{_signed(subject)}, which makes it {own_level}")
            if run == "isolated" or (run and not verdict.run and not file.is_project):
                verdict = Verdict(level, run, f"`{rule}` in {file.path}")
        for file in self.files if not subject.is_library else ():
            for limit in (each for pattern, each in file.permissions.items() if _names(subject, [pattern])):
                verdict = Verdict(
                    level, "isolated", f"`permissions` in {file.path}", (*verdict.limits, limit)
                )
        return verdict


def _extended(remote: RemotePolicy, folder: Path, places: Places) -> PolicyFile:
    """A copy with a mistake stops everything, the renewal in the background too. So it is asked for again."""

    def parsed(text: str) -> PolicyFile:
        if (file := parse_policy(text, _Url(remote.url), places, folder)).remote:
            raise PiError(f"{remote.url}: a policy that is extended cannot extend another")
        return file

    text = remote.text()
    try:
        return parsed(text)
    except PiError:
        with suppress(PiError):
            text = remote.refresh()
        return parsed(text)


def judge_modules(policy: Policy, modules: Iterable[Any], owner: str) -> None:
    """Raises if it refuses one of the npm packages that `owner` needs. Each has a name and a version."""
    try:
        for module in modules if policy.files else ():
            policy.judge(Subject(module.name, module.version, [f"npm:{module.name}"], None, True))
    except Refused as error:
        raise PiError(f"{error.message} ({owner} needs it)", error.hint) from None


def policy_paths(places: Places, *, project: bool) -> list[Path]:
    """`PI_SYSTEM_POLICY` adds a file. It cannot take the system's own away."""
    extra = places.env.get("PI_SYSTEM_POLICY")
    paths = [Path("/etc/pi/policy.json"), *([Path(extra)] if extra else []), places.agent_dir / "policy.json"]
    if extra and not os.path.lexists(extra):
        raise PiError(f"{extra}: PI_SYSTEM_POLICY names a file that does not exist")
    return [*paths, places.project_dir / "policy.json"] if project else paths


def signer_matches(wanted: "Signer", signer: "Signer | None") -> bool:
    if signer is None or signer.issuer != wanted.issuer:
        return False
    return fnmatchcase(signer.name, re.sub(r"[\[?]", r"[\g<0>]", wanted.name))


def _level(subject: Subject, files: Sequence[PolicyFile]) -> str | None:
    """The lowest level among the files that speak of this package; None unless all accept its signer."""
    levels = []
    for file in files:
        if rules := [rule for rule in file.signers if _names(subject, rule.packages)]:
            accepted = [rule.level for rule in rules if signer_matches(rule.signer, subject.signer)]
            if not accepted:
                return None
            levels.append(max(accepted, key=LEVELS.index))
    return min(levels, key=LEVELS.index, default=None)


def _demand_signature(subject: Subject, file: PolicyFile) -> None:
    if file.require_signed_libraries if subject.is_library else file.require_signature:
        rule = "requireSignedLibraries" if subject.is_library else "requireSignature"
        unlisted = ", whom `signers` does not list for it" if subject.signer else ""
        raise Refused(subject, rule, file, _signed(subject) + unlisted)


def _signed(subject: Subject) -> str:
    return f"it is signed by {subject.signer}" if subject.signer else "it has no signature by a known signer"


def _names(subject: Subject, patterns: Sequence[str]) -> bool:
    names = [_fold(name) for name in (subject.name, f"{subject.name}@{subject.version}", *subject.origins)]
    return any(fnmatchcase(name, _fold(pattern)) for pattern in patterns for name in names)


def _fold(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
