"""Searching the lists of the marketplaces that the user has added. This needs no network."""

from dataclasses import dataclass
from pathlib import Path

from pi_host.config.places import Places
from pi_host.packages.marketplaces import ListedPlugin, plugins_with
from pi_host.packages.search.interface import Answer, Query, Result
from pi_host.packages.sources.parsing import parse_source
from pi_host.security.gate.candidate import Candidate
from pi_sdk.errors import PiError


@dataclass(frozen=True)
class MarketplacesPlace:
    """All of the user's marketplaces."""

    places: Places
    name = "marketplaces"

    def search(self, query: Query) -> Answer:
        """Find the plugins that have every word."""
        answer = Answer()
        if query.kind not in (None, "plugin"):
            return answer
        for plugin in plugins_with(query.words, self.places):
            try:
                answer.results.append(_result(plugin))
            except PiError:
                answer.unusable += 1
        return answer


def _result(plugin: ListedPlugin) -> Result:
    source = parse_source(plugin.source, Path("/"))
    return Result(
        plugin.name,
        None,
        plugin.summary,
        ["plugin"],
        f"marketplace:{plugin.marketplace}",
        Candidate.source(source.name, None, [source.origin]),
        source=source.spec,
        arguments=["install", source.spec],
    )
