"""Advisories from a service that speaks OSV's query API."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.sources.git.history import Histories
from pi_host.packages.sources.index.configuration import Index
from pi_host.security.audit.advisories import (
    Advisories,
    Advisory,
    AdvisoryFolder,
    Query,
    parse_record,
    summarise,
)
from pi_host.web.urls import file_path, redact
from pi_sdk.errors import PiError

PUBLIC_SERVICE = "https://api.osv.dev"
_MAX_PAGES = 100


class OsvService:
    """A server that answers OSV queries."""

    def __init__(self, url: str, fetcher: Fetcher) -> None:
        try:
            Index.parse(url)
        except PiError:
            raise PiError(f"not the URL of an OSV service: {redact(url)}") from None
        self._url = f"{url.rstrip('/').removesuffix('/v1/query')}/v1/query"
        self._network, self._headers = fetcher.network, fetcher.python.indexes.headers(url)

    def affecting(self, query: Query) -> Iterator[Advisory]:
        """Yield the advisories that the server has for one release."""
        package = {"package": {"ecosystem": query.ecosystem, "name": query.name}, "version": query.version}
        question: dict[str, Any] = {"commit": query.commit} if query.commit else package
        for _ in range(_MAX_PAGES):
            answer = self._network.json(self._url, self._headers, post=question)
            if not isinstance(answer, dict) or answer.keys() - {"vulns", "next_page_token"}:
                break
            records = [parse_record(record, redact(self._url)) for record in answer.get("vulns") or ()]
            yield from (summarise(record, query) for record in records if not record.withdrawn)
            if not answer.get("next_page_token"):
                return
            question["page_token"] = answer["next_page_token"]
        raise PiError(f"{redact(self._url)} did not answer as an OSV service does")


def advisory_sources(places: Sequence[str], base: Path, fetcher: Fetcher) -> list[Advisories]:
    """Open each place, which is the URL of a service or a folder that counts from `base`."""
    is_ancestor = Histories(fetcher.network, fetcher.store, may_fetch=not fetcher.mirror).is_ancestor
    return [
        OsvService(place, fetcher)
        if "://" in place
        else AdvisoryFolder(base / Path(place).expanduser(), is_ancestor)
        for place in (file_path(p) if p.startswith("file:") else p for p in places)
    ]
