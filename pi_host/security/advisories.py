"""Known vulnerabilities in the OSV format, and whether one touches a given release."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Protocol

from packaging.utils import canonicalize_version
from pydantic import BaseModel, StringConstraints, ValidationError, model_validator

from pi_common.osv import is_within
from pi_common.severity import ratings
from pi_host.security.findings import SEVERITIES, Finding
from pi_sdk.errors import PiError
from pi_sdk.files import read_json


@dataclass(frozen=True)
class Query:
    ecosystem: str  # PyPI, npm or GIT
    name: str  # for git, the repository's URL
    version: str | None  # for git, the tag
    commit: str | None = None


@dataclass(frozen=True)
class Advisory:
    id: str
    summary: str
    severity: str
    fixed: list[str]

    def finding(self, package: str) -> Finding:
        fix = f" (fixed in {', '.join(self.fixed)})" if self.fixed else ""
        return Finding("vulnerability", package, f"{self.id}: {self.summary}{fix}", self.severity, self.id)


class Advisories(Protocol):
    def affecting(self, query: Query) -> list[Advisory]:
        """Raises PiError when it cannot tell: not knowing is not the same as clean."""


_Key = Annotated[str, StringConstraints(to_lower=True)]


class _Typed(BaseModel, str_strip_whitespace=True):
    """Records are also typed by hand, and a capital or a space must not make one affect nothing."""

    @model_validator(mode="before")
    @classmethod
    def _lower_keys(cls, given: Any) -> Any:
        return {key.lower(): value for key, value in given.items()} if isinstance(given, dict) else given


class _Range(_Typed):
    type: str
    repo: str = ""
    events: list[dict[_Key, str]]


class _Affected(_Typed):
    package: dict[_Key, str] = {}
    ranges: list[_Range] = []
    versions: list[str] = []


class Record(_Typed):
    id: str
    summary: str = ""
    details: str = ""
    withdrawn: str | None = None
    severity: list[dict[_Key, str]] = []
    affected: list[_Affected] = []
    database_specific: dict[_Key, Any] = {}


class AdvisoryFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def affecting(self, query: Query) -> list[Advisory]:
        if isinstance(self._records, PiError):
            raise self._records
        records = self._records.get(_subject(query.ecosystem, query.name), {}).values()
        return matching(records, query)

    @cached_property
    def _records(self) -> dict[tuple[str, str], dict[str, Record]] | PiError:
        found: dict[tuple[str, str], dict[str, Record]] = {}
        try:
            if not self._folder.is_dir():
                raise PiError(f"{self._folder} is not a folder")
            paths = sorted(self._folder.rglob("*.[jJ][sS][oO][nN]"))
            if not paths and next(self._folder.rglob("*.y*ml"), None):
                raise PiError(f"{self._folder} holds YAML, and advisories are read as JSON")
            for path in paths:
                record = parse_record(read_json(path), str(path))
                for affected in record.affected:
                    for subject in _subjects(affected):
                        found.setdefault(subject, {})[record.id] = record
        except PiError as error:
            return error
        return found


def parse_record(document: Any, where: str) -> Record:
    try:
        return Record.model_validate(document)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise PiError(f"{where}: not an OSV record, at `{place}`") from None


def matching(records: Iterable[Record], query: Query) -> list[Advisory]:
    return [
        summarise(record, query)
        for record in records
        if not record.withdrawn and any(_touches(a, query, record.id) for a in _about(record, query))
    ]


def summarise(record: Record, query: Query) -> Advisory:
    ranges = [r for a in _about(record, query) for r in a.ranges if (r.type == "GIT") == bool(query.commit)]
    fixed = [event["fixed"] for range_ in ranges for event in range_.events if "fixed" in event]
    return Advisory(
        record.id, " ".join((record.summary or record.details).split())[:200], _severity(record), fixed
    )


def _severity(record: Record) -> str:
    """As its database rates it, else by its CVSS vector. One that nobody rated is not assumed mild."""
    found = ratings(record.database_specific.get("severity"), record.severity)
    return next((rating for rating, _ in found if rating in SEVERITIES), "high")


def _subject(ecosystem: str, name: str) -> tuple[str, str]:
    if ecosystem == "GIT":
        return "git", re.sub(r"^(\w+://)?([^/@]*@)?|(\.git)?/?$", "", name).replace(":", "/").lower()
    return ecosystem.lower(), re.sub(r"[-_.]+", "-", name).lower() if ecosystem.lower() == "pypi" else name


def _subjects(affected: _Affected) -> set[tuple[str, str]]:
    own = _subject(affected.package.get("ecosystem", ""), affected.package.get("name", ""))
    return {own, *(_subject("GIT", range_.repo) for range_ in affected.ranges if range_.repo)}


def _about(record: Record, query: Query) -> list[_Affected]:
    return [a for a in record.affected if _subject(query.ecosystem, query.name) in _subjects(a)]


def _touches(affected: _Affected, query: Query, id_: str) -> bool:
    if query.version in affected.versions:
        return True
    if query.commit:
        events = [item for range_ in affected.ranges for event in range_.events for item in event.items()]
        if any(value == query.commit for kind, value in events if kind in ("introduced", "last_affected")):
            return True
        if (query.version and affected.versions) or ("fixed", query.commit) in events:
            return False
        raise PiError(f"{id_} gives a range of commits, which only an OSV service can place it in")
    version, ranges = query.version or "", [r.events for r in affected.ranges if r.type != "GIT"]
    if query.ecosystem == "PyPI" and canonicalize_version(version) in map(
        canonicalize_version, affected.versions
    ):
        return True
    try:
        if any(is_within(version, events, query.ecosystem) for events in ranges):
            return True
    except ValueError:
        raise PiError(f"{id_} has a version that cannot be compared") from None
    if not all(any("introduced" in event for event in events) for events in ranges):
        raise PiError(f"{id_} has a range with no `introduced` event")
    return False
