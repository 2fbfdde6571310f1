"""What reviewers have decided. The audit log is the record, so no decision or note is ever overwritten."""

from typing import Any

from sqlalchemy import Connection, select

from pi_registry.storage.database import timestamp
from pi_registry.storage.tables import events

_STATES = {"approve": "approved", "reject": "rejected"}  # by the log's action


def made_on(db: Connection, name: str, version: str) -> list[dict[str, Any]]:
    """List the decisions on a release, oldest first. Access is not checked."""
    query = select(events).where(events.c.project == name, events.c.action.in_(_STATES)).order_by(events.c.id)
    return [
        {
            "state": _STATES[row.action],
            "by": row.user,
            "note": row.details["note"],
            "time": timestamp(row.time),
        }
        for row in db.execute(query)
        if row.details["version"] == version
    ]


def was_ever_approved(db: Connection, name: str) -> bool:
    """Say whether any release of a package has been approved, even if that was taken back."""
    return db.scalar(select(events.c.id).filter_by(project=name, action="approve").limit(1)) is not None
