"""One search."""

import os

import httpx

from pi_sdk import PiError

from .providers import Provider

EXCERPT_CHARACTERS = 1500


async def search(provider: Provider, query: str, count: int) -> str:
    key = os.environ[provider.variable].strip()
    site = os.environ.get("WEB_SEARCH_URL", "").strip() or provider.site
    try:
        async with httpx.AsyncClient(base_url=site, timeout=30) as client:
            response = await client.request(**provider.request(key, query, count))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise PiError(f"No answer from {provider.name}: {error!r}") from None
    if not response.is_success:
        said = response.text.replace(key, "[key]")[:500]
        raise PiError(f"{provider.name} answered {response.status_code}: {said}")
    try:
        results = [
            f"{_line(each.get('title'))}\n{each['url']}\n{_line(excerpt)}".strip()
            for each, excerpt in provider.results(response.json())
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise PiError(f"{provider.name}'s answer is not a list of results.") from None
    return "\n\n".join(results[:count]) or "No results."


def _line(text: str | None) -> str:
    return " ".join((text or "").split())[:EXCERPT_CHARACTERS]
