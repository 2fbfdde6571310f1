"""The names that a registry of ours keeps for its organisations. Asking for them gives no name away."""

import json

from pi_common.indexes import RESERVATIONS, RESERVED_HEADER, name_digest
from pi_host.packages.sources.index.configuration import Index
from pi_host.web.network import HttpError, Network
from pi_sdk.records import record


@record
class Reserved:
    """What one index reserves, as digests."""

    prefixes: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()

    def covers(self, name: str) -> bool:
        """Say whether a canonical name is listed, or is a listed prefix, or lies under one."""
        parts = name.split("-")
        prefixes = ("-".join(parts[: length + 1]) for length in range(len(parts)))
        return name_digest(name) in self.names or not self.prefixes.isdisjoint(map(name_digest, prefixes))


def read_reserved(network: Network, index: Index) -> Reserved:
    """Ask an index what it reserves. Another kind of index reserves nothing. Raises if it does not say."""
    url = f"{index.url}/{RESERVATIONS}"
    try:
        text, _ = network.text(url, {"Accept": "application/json", **index.headers(url)})
    except HttpError as error:
        if error.status >= 500 or error.status == 429 or RESERVED_HEADER in error.headers:
            raise
        return Reserved()
    try:
        listed = json.loads(text)
        return Reserved(frozenset(listed["prefixes"]), frozenset(listed["names"]))
    except (ValueError, LookupError, TypeError, RecursionError):  # some have a page for any address
        return Reserved()
