"""Putting together what several sources of advisories say about one release."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from pi_common.osv import group_by_alias
from pi_common.severity import SEVERITIES, gravest
from pi_sdk.errors import PiError
from pi_sdk.records import record

if TYPE_CHECKING:  # it loads pydantic, which an install from git does without
    from pi_host.security.audit.advisories import Advisories, Advisory, Query

# Whose word it is. `deciding`: a service that may settle a question for `blockAdvisories`. `adding`: one that
# was named below that rule, and so can only add to what is known. `source`: the package's own index,
# or the mirror.
Standing = Literal["deciding", "adding", "source"]


@record
class Service:
    """An OSV service or a folder of records, with what its word counts for."""

    advisories: Advisories
    standing: Standing
    is_policys: bool = False
    is_default: bool = False  # nobody named it, so it is told no private name


@dataclass
class Answers:
    """What was heard about one release."""

    heard: list[tuple[Standing, Advisory]] = field(default_factory=list)
    failures: list[tuple[Service, PiError]] = field(default_factory=list)
    answered: list[Service] = field(default_factory=list)

    def ask(self, services: Iterable[Service], queries: Sequence[Query]) -> None:
        """Put each query to each service. What one says before it fails still counts."""
        for service in services:
            errors = []
            for query in queries:
                try:
                    for advisory in service.advisories.affecting(query):
                        self.heard.append((service.standing, advisory))
                except PiError as error:
                    errors.append(error)
            if errors:
                self.failures.append((service, errors[0]))
            else:
                self.answered.append(service)

    def advisories(self) -> list[Advisory]:
        """List each fault once, by the gravest of the records that are aliases of each other."""
        groups = group_by_alias(self.heard, lambda each: [each[1].id, *each[1].aliases])
        return [_as_one(group) for group in groups]


def _as_one(group: Sequence[tuple[Standing, Advisory]]) -> Advisory:
    """An unrated record takes the rating of an alias, unless that would let a lower source loosen policy."""
    rated = []
    for standing, advisory in group:
        ratings = (other.rating for whose, other in group if whose in (standing, "deciding"))
        rated.append(replace(advisory, rating=advisory.rating or gravest(ratings)))
    own_rating = {advisory.id for _, advisory in group if advisory.rating}
    first = max(rated, key=lambda a: (SEVERITIES.index(a.severity), not a.doubt, a.id in own_rating))
    ids = dict.fromkeys([*(each.id for each in rated), *(id_ for each in rated for id_ in each.aliases)])
    return replace(
        first,
        aliases=tuple(id_ for id_ in ids if id_ != first.id),
        fixed=first.fixed or next((each.fixed for each in rated if each.fixed), []),
        doubt=first.doubt if all(each.doubt for each in rated) else None,
    )
