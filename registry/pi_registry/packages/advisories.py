"""Owners' warnings about their own releases, as OSV records."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import orjson
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from sqlalchemy import Connection, bindparam, delete, insert, select

from pi_common.osv import group_by_alias, ids_of, is_affected
from pi_common.severity import gravest, rate
from pi_registry.accounts import access, names
from pi_registry.accounts.tokens import Principal
from pi_registry.packages import versions
from pi_registry.refusal import Refusal
from pi_registry.storage.database import now, timestamp
from pi_registry.storage.tables import advisories

MAX_PER_PACKAGE = 200
MAX_RECORD_BYTES = 64 << 10
MAX_DEPTH = 20
_OF_PROJECT = select(advisories.c.record).where(advisories.c.project == bindparam("name")).order_by("id")
_Version = Annotated[str, AfterValidator(lambda text: str(Version(text)))]
_Event = Annotated[
    dict[Literal["introduced", "fixed", "last_affected"], _Version], Field(min_length=1, max_length=1)
]


class OsvPackage(BaseModel):
    """A package as OSV names it."""

    name: str
    ecosystem: str = "PyPI"


class _Range(BaseModel):
    type: Literal["ECOSYSTEM"]
    events: list[_Event]


class _Affected(BaseModel):
    model_config = ConfigDict(extra="allow")  # such as its own `severity`

    package: OsvPackage
    ranges: list[_Range] = []
    versions: list[_Version] = []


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

    One with `withdrawn` no longer affects anything.
    """
    access.require(db, caller, "manage", name)
    for affected in record.affected:
        if (affected.package.ecosystem, names.canonical(affected.package.name)) != ("PyPI", name):
            raise Refusal(400, f"{record.id} may speak only of {name}, in the ecosystem PyPI")
        have_starts = [any("introduced" in event for event in each.events) for each in affected.ranges]
        if not (affected.versions or have_starts) or not all(have_starts):
            raise Refusal(400, f"{record.id} needs `versions` or ranges, each with an `introduced` event")
    if _is_deeper(dict(record) | {"affected": list(map(dict, record.affected))}, MAX_DEPTH):
        raise Refusal(400, f"{record.id} is nested over the limit of {MAX_DEPTH} deep")
    try:
        data = orjson.dumps(record.model_dump(exclude_none=True) | {"modified": timestamp(now())})
    except (TypeError, ValueError):
        raise Refusal(400, f"{record.id} holds text or a number that JSON cannot") from None
    db.execute(delete(advisories).filter_by(project=name, id=record.id))
    if len(data) > MAX_RECORD_BYTES or len(records_of(db, name)) >= MAX_PER_PACKAGE:
        raise Refusal(413, f"the limit is {MAX_PER_PACKAGE} advisories of {MAX_RECORD_BYTES >> 10} KiB each")
    db.execute(insert(advisories).values(project=name, id=record.id, record=orjson.loads(data)))
    caller.log(db, "advise", name, id=record.id, withdrawn=bool(record.withdrawn))


def records_of(db: Connection, name: str) -> list[Any]:
    """List a package's advisories that are not withdrawn. Access is not checked."""
    return [record for record in db.scalars(_OF_PROJECT, {"name": name}) if not record.get("withdrawn")]


def affecting(records: Sequence[Any], version: str) -> list[Any]:
    """List the records that affect a version. Raises ValueError if it is not one."""
    version = str(Version(version))
    return [record for record in records if any(_covers(each, version) for each in record["affected"])]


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


def _covers(affected: Any, version: str) -> bool:
    try:
        return is_affected(version, affected["versions"], (r["events"] for r in affected["ranges"]), "PyPI")
    except ValueError:  # a range with no start, which an earlier release accepted beside `versions`
        return False
