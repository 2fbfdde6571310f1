"""Warnings about releases, as OSV records: the registry's own packages', and any from elsewhere."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import nodesemver  # type: ignore[import-untyped]
import orjson
from packaging.version import VERSION_PATTERN, Version
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, bindparam, delete, func, insert, select

from pi_common.osv import defined_ecosystem, field_of, group_by_alias, ids_of, is_affected
from pi_common.severity import SEVERITIES, gravest, is_malware, rate
from pi_registry.accounts import access, ids, names
from pi_registry.accounts.tokens import Principal
from pi_registry.packages import versions
from pi_registry.packages.decisions import was_ever_approved
from pi_registry.refusal import Refusal
from pi_registry.storage.database import now, timestamp
from pi_registry.storage.tables import advisories

MAX_PER_PACKAGE = 200
MAX_RECORD_BYTES = 64 << 10
MAX_DEPTH = 20
_OF_PROJECT = select(advisories.c.record).where(advisories.c.project == bindparam("name")).order_by("id")
_Event = Annotated[
    dict[Literal["introduced", "fixed", "last_affected", "limit"], str], Field(min_length=1, max_length=1)
]
_PYTHON_VERSION = re.compile(rf"\s*{VERSION_PATTERN}\s*", re.X | re.I)
_ECOSYSTEMS = {"": "PyPI", "pypi": "PyPI", "npm": "npm", "git": "GIT"}  # by the start of an id


class OsvPackage(BaseModel):
    """A package as OSV names it."""

    name: str
    ecosystem: str = "PyPI"


class _Range(BaseModel):
    type: Literal["ECOSYSTEM", "SEMVER", "GIT"]
    repo: str | None = None
    events: list[_Event]


class _Affected(BaseModel):
    model_config = ConfigDict(extra="allow")  # such as its own `severity`

    package: OsvPackage | None = None  # which a record about commits may leave out
    ranges: list[_Range] = []
    versions: list[str] = []


class OsvRecord(BaseModel):
    """An OSV record. Fields that are not listed are kept as they are."""

    model_config = ConfigDict(extra="allow")

    id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,99}$")
    summary: str = ""
    details: str = ""
    withdrawn: str | None = None
    severity: list[dict[str, str]] = []
    affected: list[_Affected] = Field(min_length=1)
    database_specific: dict[str, Any] = {}


def advise(db: Connection, caller: Principal, name: str, record: OsvRecord) -> None:
    """Store an advisory about a package, in place of any earlier one with its id.

    What it says of other packages is left out. One with `withdrawn` no longer affects anything.
    """
    if ids.is_id(name):  # which need not be mirrored, and which reviewers may recall too
        ownership = replace(ids.ownership_of_id(db, caller, name), is_listed=True)
        if not access.may(caller, "review", ownership):
            access.check(caller, "manage", ownership)
        ids.register(db, ownership)
    else:
        access.require(db, caller, "manage", name)
    kind, _, own = name.partition(":") if ids.is_id(name) else ("", "", name)
    package = OsvPackage(name=own, ecosystem=_ECOSYSTEMS[kind])
    record.affected = [each for each in record.affected if _is_about(each, package)]
    if not record.affected:
        raise Refusal(400, f"{record.id} says nothing of {own}, in the ecosystem {package.ecosystem}")
    for affected in record.affected:
        if is_malware(dict(record)) and not (affected.versions or affected.ranges):
            affected.ranges = [_Range(type="ECOSYSTEM", events=[{"introduced": "0"}])]
        _normalise(affected, package, record.id)
        have_starts = [any("introduced" in event for event in each.events) for each in affected.ranges]
        if not (affected.versions or have_starts) or not all(have_starts):
            raise Refusal(400, f"{record.id} needs `versions` or ranges, each with an `introduced` event")
    written = field_of(record.database_specific, "severity")
    if written not in (None, "", "UNKNOWN") and not rate(dict(record), map(dict, record.affected)):
        # It would count as unrated, which `"blockAdvisories": "critical"` lets through.
        raise Refusal(400, f"{record.id}: its severity must be one of {', '.join(SEVERITIES)}")
    if _is_deeper(dict(record) | {"affected": list(map(dict, record.affected))}, MAX_DEPTH):
        raise Refusal(400, f"{record.id} is nested over the limit of {MAX_DEPTH} deep")
    try:
        data = orjson.dumps(record.model_dump(exclude_none=True) | {"modified": timestamp(now())})
    except (TypeError, ValueError):
        raise Refusal(400, f"{record.id} holds text or a number that JSON cannot") from None
    db.execute(delete(advisories).filter_by(project=name, id=record.id))
    if len(data) > MAX_RECORD_BYTES or len(_published_under(db, name)) >= MAX_PER_PACKAGE:
        raise Refusal(413, f"the limit is {MAX_PER_PACKAGE} advisories of {MAX_RECORD_BYTES >> 10} KiB each")
    db.execute(insert(advisories).values(project=name, id=record.id, record=orjson.loads(data)))
    caller.log(db, "advise", name, id=record.id, withdrawn=bool(record.withdrawn))


def _is_about(affected: _Affected, package: OsvPackage) -> bool:
    if (
        package.ecosystem == "GIT"
    ):  # a repository has many addresses, so the name it is published under decides
        return True
    named = affected.package
    if not named or defined_ecosystem(named.ecosystem) != package.ecosystem.lower():
        return False
    return package.name == (
        names.canonical(named.name) if package.ecosystem == "PyPI" else named.name.strip()
    )


def _normalise(affected: _Affected, package: OsvPackage, record_id: str) -> None:
    """Put an entry in one spelling. Raises unless its versions can be read."""
    ecosystem = package.ecosystem
    if ecosystem == "GIT":
        affected.package = OsvPackage(name=(affected.package or package).name, ecosystem=ecosystem)
        affected.versions = [each.strip() for each in affected.versions]
        return
    affected.package = package
    affected.ranges = [range_ for range_ in affected.ranges if range_.type != "GIT"]
    if ecosystem == "PyPI" and affected.ranges:  # such a list has every release, even from before PEP 440
        affected.versions = [each for each in affected.versions if _PYTHON_VERSION.fullmatch(each)]
    try:
        affected.versions = [_version(each, ecosystem) for each in affected.versions]
        for event in (each for range_ in affected.ranges for each in range_.events):
            for kind, value in event.items():
                event[kind] = value if (kind, value) == ("limit", "*") else _version(value, ecosystem)
    except ValueError as error:
        raise Refusal(400, f"{record_id}: {error}") from None


def _version(text: str, ecosystem: str) -> str:
    if ecosystem == "PyPI" or text.strip() == "0":
        return str(Version(text))
    found = nodesemver.clean(text, False)
    if not found:
        raise ValueError(f"{text[:50]!r} is not a whole npm version, as 1.2.0 is")
    return str(found)


def readable_records(db: Connection, caller: Principal, name: str) -> list[Any]:
    """List the advisories about a package that the caller may read.

    Machines may have one from elsewhere, or one whose approval was taken back, though none of it is on offer.
    """
    found = []
    for each in _advised_as(db, name):
        ownership = access.ownership_of(db, each)
        if ownership and (ids.is_id(each) or was_ever_approved(db, each)):
            ownership = replace(ownership, is_listed=True)
        if ownership and access.may(caller, "read", ownership):
            found += _published_under(db, each)
    return found


def records_of(db: Connection, name: str) -> list[Any]:
    """List the advisories about a package that are not withdrawn. Access is not checked."""
    return [record for each in _advised_as(db, name) for record in _published_under(db, each)]


def _advised_as(db: Connection, name: str) -> list[str]:
    """List the names whose advisories are about a package.

    For git that includes its whole repository. Letter case does not count there, as it does not on GitHub.
    """
    if not name.startswith("git:"):
        return [name]
    is_meant = func.lower(advisories.c.project).in_([name.lower(), name.lower().partition("#")[0]])
    return sorted(db.scalars(select(advisories.c.project).where(is_meant).distinct()))


def _published_under(db: Connection, name: str) -> list[Any]:
    return [record for record in db.scalars(_OF_PROJECT, {"name": name}) if not record.get("withdrawn")]


def affecting(records: Sequence[Any], *names: str) -> list[Any]:
    """List the records that affect a release, which has a version, or else a commit and perhaps tags."""
    return [record for record in records if any(_covers(each, *names) for each in record["affected"])]


def explain_advisory(record: Any, among: Sequence[Any], version: str | None) -> dict[str, Any]:
    """Return what a page shows of an advisory: its rating, fixed versions, aliases and links.

    It is rated as a host rates it: for the version shown, if it affects that, and with its aliases `among`
    the package's records. Its optional fields were kept unchecked, so they may be of any shape.
    """
    [twins] = [group for group in group_by_alias([record, *among], ids_of) if record in group]
    applying = affecting(twins, version) if version else []
    if record in applying:
        twins = applying
    rating = gravest(rate(twin, _entries(twin, version)) for twin in twins)
    events = [event for each in record["affected"] for range_ in each["ranges"] for event in range_["events"]]
    references = record["references"] if isinstance(record.get("references"), list) else []
    return {
        "severity": rating.severity if rating else None,
        "score": rating.score if rating else None,
        "fixed": sorted({event["fixed"] for event in events if "fixed" in event}, key=versions.sort_key),
        "aliases": ids_of(record)[1:],
        "links": [
            (str(each.get("type", "web")).capitalize(), each["url"])
            for each in references
            if isinstance(each, dict) and re.fullmatch(r"https?://[!-~]+", str(each.get("url")))
        ],
    }


def _is_deeper(value: Any, depth: int) -> bool:
    if depth < 0:
        return True
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and any(_is_deeper(child, depth - 1) for child in value)


def _entries(record: Any, version: str | None) -> list[Any]:
    """Return the entries of a record's `affected` that cover the version or, if none does, all."""
    covering = [each for each in record["affected"] if version and _covers(each, version)]
    return covering or list(record["affected"])


def _covers(affected: Any, *names: str) -> bool:
    ecosystem = affected["package"]["ecosystem"]
    if ecosystem == "GIT":
        return _covers_commit(affected, names)
    ranges = (each["events"] for each in affected["ranges"])
    try:
        return is_affected(versions.without_tree(names[0]), affected["versions"], ranges, ecosystem)
    except ValueError:  # a range with no start, which an earlier release accepted beside `versions`
        return False


def _covers_commit(affected: Any, names: Sequence[str]) -> bool:
    """Say whether an entry covers a commit, whose tags follow it in `names`.

    The registry has no history. So a range covers every commit but its fixes, unless a tag can be placed.
    """
    commit, tags = names[0], [tag.removeprefix("v") for tag in names[1:]]

    def is_named(text: str) -> bool:
        if text == "0":  # the start of all history, and not the tag v0
            return False
        is_commit = re.fullmatch(r"[0-9a-fA-F]{7,40}", text) and commit.startswith(text.lower())
        return bool(is_commit) or text == commit or text.removeprefix("v") in tags

    def named_as(*kinds: str) -> bool:
        events = (event for range_ in affected["ranges"] for event in range_["events"])
        return any(is_named(event[kind]) for event in events for kind in kinds if kind in event)

    if any(map(is_named, affected["versions"])):
        return True
    if named_as("fixed") or not affected["ranges"]:
        return False
    if not tags or named_as("introduced", "last_affected"):
        return True
    of_versions = [range_["events"] for range_ in affected["ranges"] if range_["type"] != "GIT"]
    if not of_versions:
        return not affected["versions"]  # which lists every tag in the range
    try:
        return any(is_affected(tag, (), of_versions, "PyPI") for tag in tags)
    except ValueError:  # a tag or a bound that is no version
        return True
