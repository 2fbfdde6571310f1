"""How each search service is asked, and how it answers."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Provider(NamedTuple):
    name: str
    variable: str
    site: str
    request: Callable[[str, str, int], dict[str, Any]]  # of the key, the query and the count
    results: Callable[[Any], list[tuple[dict[str, Any], str | None]]]  # each with its excerpt


PROVIDERS = {
    "tavily": Provider(
        "Tavily",
        "TAVILY_API_KEY",
        "https://api.tavily.com",
        lambda key, query, count: {
            "method": "POST",
            "url": "/search",
            "headers": {"authorization": f"Bearer {key}"},
            "json": {"query": query, "max_results": count},
        },
        lambda answer: [(each, each.get("content")) for each in answer["results"]],
    ),
    "brave": Provider(
        "Brave",
        "BRAVE_API_KEY",
        "https://api.search.brave.com",
        lambda key, query, count: {
            "method": "GET",
            "url": "/res/v1/web/search",
            "headers": {"x-subscription-token": key, "accept": "application/json"},
            "params": {"q": query, "count": count, "text_decorations": False},
        },
        lambda answer: [
            (each, each.get("description")) for each in (answer.get("web") or {}).get("results", ())
        ],
    ),
    "exa": Provider(
        "Exa",
        "EXA_API_KEY",
        "https://api.exa.ai",
        lambda key, query, count: {
            "method": "POST",
            "url": "/search",
            "headers": {"x-api-key": key},
            "json": {"query": query, "numResults": count, "contents": {"highlights": True}},
        },
        lambda answer: [(each, " ".join(each.get("highlights") or ())) for each in answer["results"]],
    ),
}
