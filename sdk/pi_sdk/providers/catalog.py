"""What is known of hosted models: a file for each provider, so that a start reads only the one in use.

`scripts/catalog.py` writes the files that are shipped, and `pi update --models` newer ones in the cache.
"""

import re
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from pi_sdk import wire

SHIPPED = Path(__file__).with_name("catalog_data")
__all__ = ["OTHER_NAMES", "known_models", "refreshed_dir"]

OTHER_NAMES = {
    "aws": "amazon-bedrock",
    "azure": "openai",
    "x-ai": "xai",
    "cloudflare": "cloudflare-workers-ai",
}
_DATE = r"[-@](\d{4}-?\d\d-?\d\d|latest)$"


def known_models(vendor: str, wanted: str | None, cache_dir: Path) -> list[dict[str, Any]]:
    """A provider's current models, as in models.json, or what can be told of the id `wanted`.

    An id that is not listed gets the abilities of its nearest relative, and no price.
    """
    models = _read(OTHER_NAMES.get(vendor, vendor), cache_dir)
    if wanted is None:
        return [model for model in models if not model.get("retired")]
    for name in (wanted, re.sub(_DATE, "", wanted)):
        if same := next((model for model in models if model["id"] == name), None):
            return [{**_without(same, "retired"), "id": wanted}]
    relative = max(models, key=lambda model: _kinship(model["id"], wanted), default=None)
    if relative is None or _kinship(relative["id"], wanted) < (False, 2):
        return [{"id": wanted}]
    return [{**_without(relative, "name", "cost", "free", "retired"), "id": wanted}]


def refreshed_dir(cache_dir: Path) -> Path:
    return cache_dir / "catalog"


def shipped_models() -> dict[str, list[dict[str, Any]]]:
    """Return every model in the shipped files, by provider."""
    return {path.stem: wire.loads(path.read_bytes())["models"] for path in SHIPPED.glob("*.json")}


def _read(provider: str, cache_dir: Path) -> list[dict[str, Any]]:
    """The newer of the two editions. Its models are the newest first."""
    editions = []
    for folder in (refreshed_dir(cache_dir), SHIPPED):
        with suppress(OSError, ValueError, LookupError, TypeError):
            edition = wire.loads((folder / f"{provider}.json").read_bytes())
            editions.append((str(edition["date"]), list(edition["models"])))
    return max(editions, key=lambda edition: edition[0], default=("", []))[1]


def _kinship(first: str, second: str) -> tuple[bool, int]:
    """Whether two ids differ only in their numbers, and how many words and numbers they start with alike."""
    bare = (re.sub(r"^.*/|^([a-z]+\.)+", "", each.lower()) for each in (first, second))
    ours, theirs = (re.findall(r"[a-z]+|\d+", re.sub(_DATE, "", each)) for each in bare)
    words = [[part for part in parts if part.isalpha()] for parts in (ours, theirs)]
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))
    return words[0] == words[1], len(list(alike))


def _without(model: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in model.items() if key not in keys}
