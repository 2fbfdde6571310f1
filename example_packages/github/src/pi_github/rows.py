"""From a row of the table to a tool."""

import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any

import httpx

from pi_sdk import Context, PiError, Tool

from .actions import route
from .answers import as_json
from .client import GitHub

Schema = dict[str, Any]
REPOSITORY = "/repos/{owner}/{repo}"
_NAME = {"type": "string", "pattern": r"^[A-Za-z0-9_.-]+$"}
_PAGING = {
    "page": {"type": "integer", "minimum": 1},
    "per_page": {"type": "integer", "minimum": 1, "maximum": 100, "description": "30 by default"},
}


def optional(schema: Schema) -> Schema:
    return schema | {"optional": True}


def record(**fields: Schema) -> Schema:
    return {
        "type": "object",
        "properties": {
            name: {k: v for k, v in each.items() if k != "optional"} for name, each in fields.items()
        },
        "required": [name for name, each in fields.items() if "optional" not in each],
    }


class Row:
    """`how` is a function, or a method and a path, where `~` stands for the repository's.

    The arguments that the path does not take are the query of a GET, or else the body.
    """

    def __init__(self, name: str, how: str | Callable[..., Awaitable[Any]], about: str, /, **fields: Schema):
        self._name, self._how, self._about = name, how, about
        self._is_paged = name.startswith(("list_", "search_"))
        in_repository = "~" in how if isinstance(how, str) else "base" in inspect.signature(how).parameters
        self._fields = ({"owner": _NAME, "repo": _NAME} if in_repository else {}) | fields
        if self._is_paged:
            self._fields |= {key: optional(schema) for key, schema in _PAGING.items()}

    def tool(self, github: GitHub) -> Tool:
        async def run(ctx: Context, **arguments: Any) -> str:
            given = {
                key: int(value) if isinstance(value, float) else value  # JSON Schema takes 7.0 for an integer
                for key, value in arguments.items()
                if key in self._fields
            }
            try:
                answer = await self._run(github, ctx, given)
            except PiError as error:
                raise PiError(github.redact(str(error))) from None
            return github.redact(answer if isinstance(answer, str) else as_json(answer))

        reads = self._name.startswith(("get_", "list_", "search_"))
        return Tool(run, f"github_{self._name}", self._about, record(**self._fields), repeatable=reads)

    async def _run(self, github: GitHub, ctx: Context, given: dict[str, Any]) -> Any:
        if not isinstance(self._how, str):
            if "owner" in given:
                given["base"] = route(REPOSITORY, owner=given.pop("owner"), repo=given.pop("repo"))
            wants_context = "ctx" in inspect.signature(self._how).parameters
            return await self._how(github, **given, **({"ctx": ctx} if wants_context else {}))
        method, template = self._how.replace("~", REPOSITORY).split()
        path = route(template, **{name: given.pop(name) for name in re.findall(r"{(\w+)}", template)})
        if method == "GET":
            query = {"q" if key == "query" else key: value for key, value in given.items()}
            response = await github.request(method, path, params=query)
        else:
            response = await github.request(method, path, json=None if method == "DELETE" else given)
        answer = response.json() if response.content else {}
        return _page(answer, response) if self._is_paged else answer


def _page(answer: Any, response: httpx.Response) -> dict[str, Any]:
    page = answer if isinstance(answer, dict) else {"items": answer}
    if following := response.links.get("next"):
        number = httpx.URL(following["url"]).params.get("page", "")
        page = {"next_page": int(number) if number.isdecimal() else None} | page
    return page
