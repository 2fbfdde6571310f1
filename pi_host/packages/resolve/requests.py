"""Which packages of a plan need their user's consent: the new ones, and those that reach further."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pi_common.analysis.behaviour import Behaviour
from pi_common.analysis.comparison import new_in, reaches_further
from pi_host.packages.resolve.plan import ConsentRequest, asks_for
from pi_host.packages.scopes.behaviour import Scoped, behaviour_of, contents_of, prepare
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.store.behaviours import Behaviours


def needing_consent(
    judged: Sequence[ConsentRequest], after: Scoped, agreed: Sequence[Scoped], behaviours: Behaviours
) -> list[ConsentRequest]:
    """Keep the requests that no earlier consent covers, each with what it asks for beyond the first of those.

    `agreed` holds the states of the scope that the user has consented to, the present one first.
    """
    for scoped in agreed:
        moved = [each.installation for each in judged if _has_moved(each.installation, after, scoped)]
        prepare(moved, after, behaviours)
        prepare([scoped[item.pin.slot] for item in moved], scoped, behaviours)
    requests = []
    for request in judged:
        beyond = list(_beyond_each(request, after, agreed, behaviours))
        if all(each.reasons or each.news for each in beyond):
            requests.append(beyond[0] if beyond else request)
    return requests


def _beyond_each(
    request: ConsentRequest, after: Scoped, agreed: Sequence[Scoped], behaviours: Behaviours
) -> Iterator[ConsentRequest]:
    item = request.installation
    for scoped in (each for each in agreed if item.pin.slot in each):
        old, news = scoped[item.pin.slot], Behaviour()
        if _has_moved(item, after, scoped):
            news = new_in(behaviour_of(item, after, behaviours), behaviour_of(old, scoped, behaviours))
        yield replace(
            request, reasons=asks_for(item, old), news=news if reaches_further(news) else Behaviour()
        )


def _has_moved(item: Installation, after: Scoped, earlier: Scoped) -> bool:
    old = earlier.get(item.pin.slot)
    return old is not None and contents_of(item, after) != contents_of(old, earlier)
