"""The marketplaces that the user has added, as `marketplaces.json` remembers them."""

from pathlib import Path
from typing import Any, NamedTuple

from pi_host.config.places import Places
from pi_sdk.errors import PiError
from pi_sdk.files import read_json


class ListedPlugin(NamedTuple):
    """One plugin that a marketplace lists."""

    name: str
    marketplace: str
    source: str
    summary: str


def marketplaces_path(places: Places) -> Path:
    """Return the file that lists the user's marketplaces."""
    return places.agent_dir / "marketplaces.json"


def read_marketplaces(places: Places) -> dict[str, Any]:
    """Return each marketplace's `source` and `plugins`, by its name."""
    path = marketplaces_path(places)
    markets = read_json(path)
    for name, each in markets.items():
        match each:
            case {"source": str(), "plugins": dict()}:
                continue
        raise PiError(f"{path}: {name} is not valid", "Delete the file, and add the marketplaces again.")
    return markets


def plugins_with(words: str, places: Places) -> list[ListedPlugin]:
    """List the plugins that have every word in their name or summary."""
    return [
        ListedPlugin(name, market, f"{each['source']}#plugin={name}", str(summary))
        for market, each in read_marketplaces(places).items()
        for name, summary in each["plugins"].items()
        if all(word in f"{name} {summary}".lower() for word in words.lower().split())
    ]
