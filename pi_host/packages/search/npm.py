"""Searching the user's npm registry for Pi's packages."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from pydantic import BaseModel

from pi_host.config.places import Places
from pi_host.packages.search.interface import MAX_ANSWER_BYTES, Answer, Query, Result, checked
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.packages.sources.parsing import parse_source
from pi_host.security.gate.candidate import Candidate
from pi_host.web.network import Network, users_rules
from pi_sdk.errors import PiError

KEYWORD = "pi-package"
_LARGEST_PAGE = 250
_KINDS = ("extension", "skill", "prompt", "theme", "provider")


class _Page(BaseModel):
    objects: list[Any]
    total: int = 0


class _Package(BaseModel):
    name: str
    version: str
    description: str | None = None
    keywords: list[str] | str | None = None

    @property
    def keyword_list(self) -> list[str]:
        """Its keywords, which some packages write as one text."""
        if isinstance(self.keywords, str):
            return self.keywords.replace(",", " ").split()
        return self.keywords or []

    @property
    def kinds(self) -> list[str]:
        """The kinds that its keywords name, as `skills` and `pi-extension` do."""
        words = {each.lower().removeprefix("pi-").removesuffix("s") for each in self.keyword_list}
        return [kind for kind in _KINDS if kind in words]


class _Match(BaseModel):
    package: _Package


@dataclass(frozen=True)
class NpmPlace:
    """The registry that the user's npm configuration names. A project has no say in where words go."""

    places: Places
    name = "npm"

    def search(self, query: Query) -> Answer:
        """Find the packages with Pi's keyword that the registry matches to the words."""
        if query.kind not in (None, *_KINDS):
            return Answer()
        config = NpmConfig(self.places)
        page = self._page(config, query)
        answer = Answer(has_more=page.total > len(page.objects))
        for entry in page.objects:
            try:
                package = checked(_Match, entry).package
                # Not every registry understands `keywords:`.
                if KEYWORD in package.keyword_list and query.kind in (None, *package.kinds):
                    answer.results.append(self._result(package, config))
            except PiError:
                answer.unusable += 1
        return answer

    def _page(self, config: NpmConfig, query: Query) -> _Page:
        size = _LARGEST_PAGE if query.kind else min(query.limit, _LARGEST_PAGE)
        parameters = urlencode({"text": f"keywords:{KEYWORD} {query.words}".strip(), "size": size})
        url = f"{config.registry(KEYWORD)}/-/v1/search"
        rules = config.rules(users_rules(self.places))
        with Network(offline=False, rules=rules, hurry_seconds=query.seconds) as network:
            document = network.json(f"{url}?{parameters}", config.headers(url, KEYWORD), MAX_ANSWER_BYTES)
        return checked(_Page, document)

    def _result(self, package: _Package, config: NpmConfig) -> Result:
        # The source has no version, since an exact one would pass policy's cooldown.
        source = parse_source(f"npm:{package.name}", Path("/"))
        if source.name != package.name or config.has_own_registry(package.name):
            raise PiError("its name would install another package")
        return Result(
            package.name,
            package.version,
            package.description or "",
            package.kinds,
            self.name,
            Candidate.source(source.name, package.version, [source.origin]),
            source=source.spec,
            arguments=["install", source.spec],
        )
