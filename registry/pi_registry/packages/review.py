"""Releases that wait for a second person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, select, update

from pi_registry.accounts import access
from pi_registry.accounts.tokens import Principal
from pi_registry.packages import catalog, decisions
from pi_registry.packages.search import update_search_entry
from pi_registry.refusal import Refusal
from pi_registry.storage.database import timestamp
from pi_registry.storage.tables import files, projects, releases
from pi_sdk.text import printable

Withheld = Literal["held", "rejected"]


@dataclass(frozen=True)
class Decision:
    """A reviewer's word on a release, with what they saw of it."""

    approves: bool
    note: str
    digests: Sequence[str]  # of the files that they saw, so that none added since is approved unseen
    seen: int  # how many earlier decisions they saw, so that none is overturned unseen


def decide(db: Connection, caller: Principal, name: str, version: str, decision: Decision) -> None:
    """Approve or reject a release. Rejecting one that is approved takes it out of the index again.

    Nobody may approve their own. A decision that agrees with the last is recorded too, for its note.
    """
    access.require(db, caller, "review", name)
    version = catalog.require_release(db, name, version)
    key = {"project": name, "version": version}
    state = db.scalar(select(releases.c.review).filter_by(**key))
    if state is None:
        raise Refusal(409, f"{name} {version} needed no review and is out; to take it back, yank it")
    rows = db.execute(select(files.c.sha256, files.c.user).filter_by(**key)).all()
    digests = sorted(row.sha256 for row in rows)
    if decision.approves and caller.user in [row.user for row in rows]:
        raise Refusal(403, f"{caller.user} published {name} {version}, so another must approve it")
    wanted, note = "approved" if decision.approves else "rejected", printable(decision.note)
    earlier = decisions.made_on(db, name, version)
    if wanted != state and decision.seen != len(earlier):
        raise _out_of_date(f"{name} {version}", earlier, decision.seen)
    if decision.approves and set(decision.digests) != set(digests):
        raise Refusal(409, f"the files of {name} {version} are not those that you reviewed; look again")
    if earlier and [earlier[-1][field] for field in ("state", "by", "note")] == [wanted, caller.user, note]:
        return  # the same again, as in a retry
    db.execute(
        update(releases).filter_by(**key).values(review=wanted, reviewer=caller.user, review_note=note)
    )
    action = "approve" if decision.approves else "reject"
    caller.log(db, action, name, version=version, sha256=digests, note=note)
    update_search_entry(db, name)


def _out_of_date(release: str, earlier: Sequence[Mapping[str, Any]], seen: int) -> Refusal:
    """Return the refusal that tells a reviewer what was decided since they looked, the latest first."""
    if seen > len(earlier):
        return Refusal(409, f"the number of decisions on {release} is {len(earlier)}, not {seen}; look again")
    missed = [
        f"{each['state']} by {each['by']}" + (f" (“{each['note']}”)" if each["note"] else "")
        for each in reversed(earlier[seen:])
    ]
    return Refusal(409, f"nothing was changed, as {release} has been {', and before that '.join(missed)}")


def withheld(db: Connection, caller: Principal, state: Withheld) -> list[dict[str, Any]]:
    """List the releases in a state that the caller may look at: held oldest first, rejected newest first."""
    shown = releases.c["project", "version", "published"]
    query = select(*shown, *access.OWNERSHIP).join(projects).where(releases.c.review == state)
    order = releases.c.published if state == "held" else releases.c.published.desc()
    return [
        {
            "name": name,
            "version": version,
            "published": timestamp(published),
            "publishers": sorted(
                set(db.scalars(select(files.c.user).filter_by(project=name, version=version)))
            ),
            "decisions": decisions.made_on(db, name, version) if state == "rejected" else [],
        }
        for name, version, published, *ownership in db.execute(query.order_by(order)).all()
        if access.may(caller, "preview", access.Ownership(name, *ownership))
    ]
