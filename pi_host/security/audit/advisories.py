"""Known vulnerabilities in the OSV format, and whether one touches a given release."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Protocol
from urllib.parse import unquote

from pydantic import BaseModel, StringConstraints, ValidationError, model_validator

from pi_common.osv import defined_ecosystem, group_by_alias, ids_of, is_affected, is_commit_within
from pi_common.severity import UNRATED, Rating, gravest, is_malware, rate
from pi_host.security.audit.findings import Finding
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

_Subject = tuple[str, str]  # an ecosystem and a name, each in one spelling
_UNKNOWN = "?"  # in place of an ecosystem that OSV does not define
# Given a repository's URL and two commits: whether the first is in the second's history. Raises ValueError.
Ancestry = Callable[[str, str, str], bool]
_IF_IN_DOUBT = (
    "Correct the record {id}, or put right what keeps it from being checked. Then run `pi policy --refresh`."
)


@dataclass(frozen=True)
class Query:
    """One release to look for advisories about."""

    ecosystem: str  # PyPI, npm or GIT
    name: str  # for git, the repository's URL
    version: str | None  # for git, the tag
    commit: str | None = None
    id: str | None = None  # for git, the package's, which may be one folder or plugin of the repository


@dataclass(frozen=True)
class Advisory:
    """What one record says about one release."""

    id: str
    summary: str
    rating: Rating | None
    fixed: list[str]
    aliases: tuple[str, ...] = ()
    remark: str | None = None
    doubt: str | None = None  # why the record may affect the release or not

    @property
    def severity(self) -> str:
        """Its rating's severity, or the one that an unrated record gets."""
        return self.rating.severity if self.rating else UNRATED

    def finding(self, package: str) -> Finding:
        """Report it as a vulnerability of the named package."""
        notes = [f"fixed in {', '.join(self.fixed)}"] if self.fixed else []
        if self.aliases:
            notes.append(f"also {', '.join(self.aliases[:5])}")
        if self.remark:
            notes.append(self.remark)
        if self.doubt:
            notes.append(f"it is taken to apply, as it {self.doubt}")
        message = f"{self.id}: {self.summary}"
        if notes:
            message += f" ({'; '.join(notes)})"
        hint = _IF_IN_DOUBT.format(id=self.id) if self.doubt else None
        return Finding("vulnerability", package, message, self.severity, self.id, hint=hint)


class Advisories(Protocol):
    """A source of advisories: a service, or a folder of records."""

    def affecting(self, query: Query) -> Iterator[Advisory]:
        """Yield what it knows, then raise PiError if that may not be all. Not knowing is not being clean."""


_Key = Annotated[str, StringConstraints(to_lower=True)]


class _Typed(BaseModel, str_strip_whitespace=True, extra="allow"):
    """Records are also typed by hand, and a capital or a space must not make one affect nothing."""

    @model_validator(mode="before")
    @classmethod
    def _lower_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key.lower(): value for key, value in given.items() if value is not None}


class _Range(_Typed):
    type: str
    repo: str = ""
    events: list[dict[_Key, str]]

    @property
    def is_of_commits(self) -> bool:
        return self.type.upper() == "GIT"


class _Affected(_Typed):
    package: dict[_Key, str] = {}
    ranges: list[_Range] = []
    versions: list[str] = []


class Record(_Typed):
    """An OSV record. Its ratings and aliases are read by `pi_common`, as the registry reads them."""

    id: str
    summary: str = ""
    details: str = ""
    withdrawn: str | None = None
    severity: list[dict[_Key, str]] = []
    affected: list[_Affected] = []
    database_specific: dict[_Key, Any] = {}


@dataclass
class _Shelf:
    """The records of a folder that are not withdrawn."""

    by_subject: dict[_Subject, list[Record]] = field(default_factory=dict)
    twins: dict[str, list[Record]] = field(default_factory=dict)  # an id -> all records of the same fault
    problem: PiError | None = None  # the first file that could not be read


class AdvisoryFolder:
    """A folder of OSV records. `ancestry` places commits, for records that give a range of them."""

    def __init__(self, folder: Path, ancestry: Ancestry | None = None) -> None:
        self._folder, self._ancestry = folder, ancestry

    def affecting(self, query: Query) -> Iterator[Advisory]:
        """Yield what its records say. One that cannot be read hides no other, and is raised at the end."""
        shelf = self._shelf
        named = {id(r): r for subject in _asked_as(query) for r in shelf.by_subject.get(subject, ())}
        for advisory in matching(named.values(), query, self._ancestry):
            ratings = (_rate(twin, _about(twin, query)) for twin in shelf.twins[advisory.id])
            yield replace(advisory, rating=advisory.rating or gravest(ratings))
        if shelf.problem:
            raise shelf.problem

    @cached_property
    def _shelf(self) -> _Shelf:
        if not self._folder.is_dir():
            return _Shelf(problem=PiError(f"{self._folder} is not a folder"))
        paths = sorted(self._folder.rglob("*.[jJ][sS][oO][nN]"))
        if not paths and next(self._folder.rglob("*.y*ml"), None):
            return _Shelf(problem=PiError(f"{self._folder} holds YAML, and advisories are read as JSON"))
        shelf, records = _Shelf(), []
        for path in paths:
            try:
                records.append(parse_record(read_json(path), str(path)))
            except PiError as error:
                shelf.problem = shelf.problem or error
        records = [record for record in records if not record.withdrawn]
        for group in group_by_alias(records, lambda record: ids_of(dict(record))):
            for record in group:
                shelf.twins[record.id] = group
                for subject in {each for entry in record.affected for each in _subjects(entry)}:
                    shelf.by_subject.setdefault(subject, []).append(record)
        return shelf


def parse_record(document: Any, where: str) -> Record:
    """Check an OSV record. `where` names its file or server in errors."""
    try:
        return Record.model_validate(document)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise PiError(f"{where}: not an OSV record, at `{place}`") from None


def matching(records: Iterable[Record], query: Query, ancestry: Ancestry | None = None) -> list[Advisory]:
    """List the records that affect the release, and, with their `doubt` set, those that may."""
    found = []
    for record in (each for each in records if not each.withdrawn):
        entries, doubt = _touching(record, query, ancestry)
        if entries:
            found.append(replace(_advisory(record, entries, query), doubt=doubt))
    return found


def summarise(record: Record, query: Query) -> Advisory:
    """Describe a record of which a server has said that it affects the release."""
    entries, _ = _touching(record, query, None)
    return _advisory(record, entries or _about(record, query), query)


def _advisory(record: Record, entries: list[_Affected], query: Query) -> Advisory:
    ranges = [r for entry in entries for r in entry.ranges if r.is_of_commits == bool(query.commit)]
    fixed = [event["fixed"] for range_ in ranges for event in range_.events if "fixed" in event]
    summary = " ".join((record.summary or record.details).split())[:200]
    remark = "known malware" if is_malware(dict(record)) else None
    own = _subject(query.ecosystem, query.name)
    if entries and not any(own in _subjects(entry) for entry in entries):
        written = entries[0].package.get("ecosystem", "")
        remark = f"it is taken to apply, as OSV defines no ecosystem {written[:50]!r}"
    aliases = tuple(ids_of(dict(record))[1:])
    return Advisory(record.id, summary, _rate(record, entries), fixed, aliases, remark)


def _rate(record: Record, entries: list[_Affected]) -> Rating | None:
    return rate(dict(record), map(dict, entries))


def _subject(ecosystem: str, name: str) -> _Subject:
    known = defined_ecosystem(ecosystem) or _UNKNOWN
    if known == "npm":
        return known, name
    if known in ("git", _UNKNOWN):
        name = re.sub(r"^(\w+://)?([^/@]+@)?|(\.git)?/?$", "", name).replace(":", "/")
    if known in ("pypi", _UNKNOWN):
        name = re.sub(r"[-_.]+", "-", name)
    return known, name.lower()


def _subjects(entry: _Affected) -> set[_Subject]:
    """What an entry is about. Where its ecosystem is not known, its package URL decides, if it has one."""
    own = _subject(entry.package.get("ecosystem", ""), entry.package.get("name", ""))
    purl = re.match(r"pkg:(pypi|npm)/(@?[^@?#]+)", entry.package.get("purl", ""), re.I)
    if purl and own[0] == _UNKNOWN:
        own = _subject(purl[1], unquote(purl[2]))
    return {own, *(_subject("GIT", range_.repo) for range_ in entry.ranges if range_.repo)}


def _asked_as(query: Query) -> list[_Subject]:
    """A record under an unknown ecosystem, such as `pip`, may be about any package of that name."""
    _, loose = _subject(_UNKNOWN, query.name)
    names = [loose]
    if query.commit:  # a repository is also called OWNER/NAME, or NAME
        parts = loose.split("/")
        names = ["/".join(parts[start:]) for start in range(len(parts))]
    return [_subject(query.ecosystem, query.name), *((_UNKNOWN, name) for name in names if name)]


def _about(record: Record, query: Query) -> list[_Affected]:
    asked = _asked_as(query)
    return [entry for entry in record.affected if _subjects(entry).intersection(asked)]


def _touching(record: Record, query: Query, ancestry: Ancestry | None) -> tuple[list[_Affected], str | None]:
    """The entries that affect the release or, with none, those that may, and why that is not known."""
    entries = _about(record, query)
    if entries and not any(entry.versions or entry.ranges for entry in entries):
        return entries, None if is_malware(dict(record)) else "names no version"
    sure, unsure, doubt = [], [], None
    for entry in (each for each in entries if each.versions or each.ranges):
        try:
            if _touches(entry, query, ancestry):
                sure.append(entry)
        except ValueError as error:
            unsure.append(entry)
            doubt = str(error)
    return (sure, None) if sure else (unsure, doubt)


def _touches(entry: _Affected, query: Query, ancestry: Ancestry | None) -> bool:
    if not query.commit:
        ranges = [range_.events for range_ in entry.ranges if not range_.is_of_commits]
        return is_affected(query.version or "", entry.versions, ranges, query.ecosystem)
    if query.version in entry.versions:
        return True
    events = [item for range_ in entry.ranges for event in range_.events for item in event.items()]
    if ("introduced", query.commit) in events or ("last_affected", query.commit) in events:
        return True
    if (query.version and entry.versions) or ("fixed", query.commit) in events:
        return False
    own = _subject("GIT", query.name)
    commits = [each for each in entry.ranges if each.is_of_commits]
    commits = [each for each in commits if _subject("GIT", each.repo) == own] or commits
    if not commits or ancestry is None:
        raise ValueError("gives versions that cannot be compared with a commit")
    return any(is_commit_within(query.commit, each.events, partial(ancestry, query.name)) for each in commits)
