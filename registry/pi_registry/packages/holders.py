"""Who has a package: those who downloaded it with a token, and the machines that report what they have."""

from typing import Annotated, Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects import postgresql, sqlite

from pi_registry.accounts.tokens import Principal
from pi_registry.packages import versions
from pi_registry.refusal import Refusal
from pi_registry.storage.database import now, timestamp
from pi_registry.storage.tables import downloads, installations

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

    Raises if `want` cannot be understood, since an empty answer would say that nobody has it.
    """
    found = {}
    for key, table, time in (("downloads", downloads, "last"), ("machines", installations, "reported")):
        shown = [column for column in table.c if column.name != "project"]
        rows = db.execute(select(*shown).where(table.c.project == name).order_by(*shown)).mappings().all()
        had = {row["version"] for row in rows}
        wanted = {each for each in had if not want or versions.is_within(each, want)}
        found[key] = [{**row, time: timestamp(row[time])} for row in rows if row["version"] in wanted]
    if want and not any(found.values()) and not versions.is_range(want):
        raise Refusal(400, f"{want} is not a version, a range or a commit; try 1.2.3, ^1.2 or >=1,<2")
    return found
