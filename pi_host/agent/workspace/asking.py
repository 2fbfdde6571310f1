"""Joining confined code's denials to the view that asks about them, and to the code that saves a grant."""

import asyncio
from typing import Any

from pi_common.permissions import Permissions
from pi_host.agent.view import View
from pi_host.config.places import Places
from pi_host.plugins.extension import Extension
from pi_host.security.asking.allowance import Allowance, Questions
from pi_host.security.asking.remedies import Grantee


def questions_for(view: View, shared: dict[str, Any]) -> Questions:
    """Return the questions of a view. They are kept in what one workspace hands on to the next."""
    if "questions" not in shared:
        shared["questions"] = Questions(view, _save)
    questions: Questions = shared["questions"]
    return questions


def allowance_of(extension: Extension, places: Places, questions: Questions) -> Allowance:
    """Return the allowance of a confined extension's package."""
    owner, permissions = extension.owner, extension.permissions or Permissions()
    grantee = Grantee(owner.name, owner.scope, permissions, extension.leeway, extension.source)
    return questions.allowance_of(grantee, places)


async def _save(places: Places, grantee: Grantee, more: Permissions) -> None:
    def save() -> None:
        from pi_host.packages.granting import save_grant  # which is slow to import

        save_grant(places, grantee.scope, grantee.name, more)

    await asyncio.to_thread(save)
