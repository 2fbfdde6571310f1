"""Who has a package: those who downloaded it with a token, and the machines that report what they have."""

from typing import Annotated, Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects import postgresql, sqlite

from pi_registry.accounts.ids import is_id, within
from pi_registry.accounts.tokens import Principal
from pi_registry.packages import versions
from pi_registry.packages.listing import releases_of
from pi_registry.refusal import Refusal
from pi_registry.storage.database import now, timestamp
from pi_registry.storage.tables import downloads, installations, mirror_parts, mirrored

MAX_REPORTED = 5000
_Text = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]


class ReportedPackage(BaseModel):
    """One package that a machine has installed."""

    name: Annotated[_Text, Field(max_length=214)]
    version: Annotated[_Text, Field(max_length=100)] = ""
    source: _Text = ""


class MachineReport(BaseModel):
    """All that one machine has installed, for its user or for one project."""

    machine: Annotated[_Text, Field(max_length=255)]
    place: _Text = Field(description="`user`, or a project's folder")
    packages: list[ReportedPackage] = Field(max_length=MAX_REPORTED)


def count_download(db: Connection, caller: Principal, name: str, version: str) -> None:
    """Note that a user has downloaded a release once more."""
    key = {"project": name, "version": version, "user": caller.user}
    new = (sqlite if db.dialect.name == "sqlite" else postgresql).insert(downloads)
    again = {"times": downloads.c.times + 1, "last": now()}
    db.execute(
        new.values(**key, times=1, last=now()).on_conflict_do_update(index_elements=list(key), set_=again)
    )


def record_report(db: Connection, caller: Principal, report: MachineReport) -> None:
    """Store a report, in place of the last that this user sent for the machine and place."""
    caller.require("read")
    key = {"user": caller.user, "machine": report.machine, "place": report.place}
    db.execute(delete(installations).filter_by(**key))
    distinct = sorted({(each.name, each.version, each.source) for each in report.packages})
    rows = [
        key | {"project": name, "version": version, "source": source, "reported": now()}
        for name, version, source in distinct
    ]
    if rows:
        new = (sqlite if db.dialect.name == "sqlite" else postgresql).insert(installations)
        db.execute(new.on_conflict_do_nothing(), rows)


def holders(db: Connection, name: str, want: str | None) -> dict[str, list[dict[str, Any]]]:
    """List the `downloads` of a package and the `machines` that have it, for a version, a range or all.

    Those who have it as a dependency of a mirrored release are listed too, with that release in `through`.
    So are those who have a folder or plugin of a repository.
    Raises if `want` cannot be understood, since an empty answer would say that nobody has it.
    """
    found = _holders_of(db, name, want)
    for id_, version, own in _releases_that_bring(db, name, want):
        through = _holders_of(db, id_, version)
        if name.startswith("pypi:"):  # a machine reports its Python libraries by itself
            del through["machines"]
        for key, rows in through.items():
            found[key] += [row | {"version": own, "through": f"{id_}@{version}"} for row in rows]
    parts = [id_ for id_ in within(db, name) if id_ != name] if name.startswith("git:") else []
    for id_ in parts:
        for key, rows in _holders_of(db, id_, want).items():
            found[key] += [row | {"through": id_} for row in rows]
    is_known = any(each.is_meant_by(want or "") for id_ in (name, *parts) for each in releases_of(db, id_))
    if want and not any(found.values()) and not (is_known or versions.is_range(want)):
        raise Refusal(400, f"{want} is not a version, a range or a commit; try 1.2.3, ^1.2 or >=1,<2")
    return found


def _holders_of(db: Connection, name: str, want: str | None) -> dict[str, list[dict[str, Any]]]:
    # A download is counted under a mirrored release's version here, and a machine reports its source's.
    meant = [each for each in releases_of(db, name) if want and is_id(name) and each.is_meant_by(want)]
    spellings = {text for each in meant for text in (each.version, each.names[0])}
    reported = installations.c.source == name if is_id(name) else installations.c.project == name
    if name.startswith("pypi:"):
        reported = (installations.c.project == name[5:]) & installations.c.source.startswith("index:")
    found = {}
    for key, table, chosen, time in (
        ("downloads", downloads, downloads.c.project == name, "last"),
        ("machines", installations, reported, "reported"),
    ):
        shown = [column for column in table.c if column.name != "project"]
        rows = db.execute(select(*shown).where(chosen).order_by(*shown)).mappings().all()
        had = {row["version"] for row in rows}
        wanted = {each for each in had if not want or each in spellings or versions.is_within(each, want)}
        found[key] = [{**row, time: timestamp(row[time])} for row in rows if row["version"] in wanted]
    return found


def _releases_that_bring(db: Connection, name: str, want: str | None) -> list[tuple[str, str, str]]:
    """List the id and version of each mirrored release with a package in its tree, and that package's."""
    query = select(*mirrored.c["project", "version"], mirror_parts.c.package_version).join(mirror_parts)
    rows = db.execute(query.where(mirror_parts.c.package == name, mirrored.c.project != name).distinct())
    chosen = [row for row in rows if not want or versions.is_within(row.package_version, want)]
    return sorted((row.project, row.version, row.package_version) for row in chosen)
