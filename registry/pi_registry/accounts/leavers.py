"""Removing a person from one organisation, which its admins may do. `people` removes one from all."""

from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from pi_registry.accounts import organisations
from pi_registry.accounts.tokens import Principal, teams_of, user_name
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import leavers, projects, publishers, teams


def remove(db: Connection, caller: Principal, organisation: str, user: str) -> dict[str, Any]:
    """Take a user out of an organisation's teams, and end the CI jobs that they trusted for its packages.

    Their groups no longer count there, whatever the provider says of them. Returns what was ended.
    """
    organisations.require(db, caller, "administer", organisation)
    user = user_name(user)
    if user == caller.user:
        raise Refusal(409, f"you cannot remove yourself from {organisation}; ask another admin")
    left = sorted(team for team in teams_of(db, user) if team.startswith(f"{organisation}/"))
    if not left:
        raise Refusal(404, f"{user} is in no team of {organisation}")
    db.execute(insert(leavers).values(organisation=organisation, user=user))
    for name, members in db.execute(
        select(teams.c.name, teams.c.members).where(teams.c.name.in_(left))
    ).all():
        db.execute(update(teams).filter_by(name=name).values(members=sorted({*members} - {user})))
    own_packages = select(projects.c.name).filter_by(organisation=organisation)
    theirs = (publishers.c.user == user, publishers.c.project.in_(own_packages))
    jobs = sorted(db.scalars(select(publishers.c.project).where(*theirs).distinct()))
    db.execute(delete(publishers).where(*theirs))
    done: dict[str, Any] = {"teams": left, "trusted_publishers": jobs}
    caller.log(db, "member.remove", organisation=organisation, leaver=user, **done)
    return {"user": user, **done}


def restore(db: Connection, caller: Principal, organisation: str, user: str) -> None:
    """Let a user's groups count in an organisation again, and let its teams name them."""
    organisations.require(db, caller, "administer", organisation)
    user = user_name(user)
    if not db.execute(delete(leavers).filter_by(organisation=organisation, user=user)).rowcount:
        raise Refusal(404, f"{user} was not removed from {organisation}")
    caller.log(db, "member.restore", organisation=organisation, name=user)
