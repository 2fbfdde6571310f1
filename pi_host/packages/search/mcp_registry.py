"""Searching an MCP registry, by version 0.1 of its API."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from pydantic import AliasPath, BaseModel, Field

from pi_host.config.places import Places
from pi_host.packages.search.allowed import Allowed
from pi_host.packages.search.interface import MAX_ANSWER_BYTES, Answer, Query, Result, checked
from pi_host.packages.search.server_commands import Addition, CannotRun, add_package, add_remote, entry_name
from pi_host.packages.search.server_json import Package, Server, Transport
from pi_host.packages.sources.index.configuration import Indexes
from pi_host.packages.sources.index.uv import public_index
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.security.gate.candidate import Candidate
from pi_host.web.network import Network, users_rules
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

PUBLIC_MCP_REGISTRY = "https://registry.modelcontextprotocol.io"
_PAGE_SIZE = 100
_MAX_PAGES = 10
_OFFICIAL = "io.modelcontextprotocol.registry/official"


class _Page(BaseModel):
    servers: list[Any] | None
    cursor: str | None = Field(None, validation_alias=AliasPath("metadata", "nextCursor"))


class _Listing(BaseModel):
    server: Server
    status: str = Field("active", validation_alias=AliasPath("_meta", _OFFICIAL, "status"))
    is_latest: bool = Field(True, validation_alias=AliasPath("_meta", _OFFICIAL, "isLatest"))

    def matches(self, words: list[str]) -> bool:
        """Say whether it is on offer, and has every word."""
        text = f"{self.server.name} {self.server.title or ''} {self.server.description}".lower()
        return self.is_latest and self.status != "deleted" and all(word in text for word in words)


def mcp_registry_url(places: Places) -> str | None:
    """Return the MCP registry's address, or None if it is switched off. A project has no say in it."""
    where = "PI_MCP_REGISTRY"
    given: object = places.env.get(where, "").strip()
    if not given:
        path = places.agent_dir / "settings.json"
        where, given = f"{path}: `mcpRegistry`", read_json(path).get("mcpRegistry")
    if given is None:
        return PUBLIC_MCP_REGISTRY
    if given == "off":
        return None
    if not isinstance(given, str) or not re.fullmatch(r"https?://[^\s?#]+", given):
        raise PiError(f"{where} must be an http or https URL, or `off`")
    return given.rstrip("/")


class McpRegistryPlace:
    """One MCP registry."""

    name = "mcp"

    def __init__(self, url: str, places: Places, allowed: Allowed) -> None:
        self._url, self._places, self._allowed = url, places, allowed
        self._npm = NpmConfig(places)

    def search(self, query: Query) -> Answer:
        """Find the servers that have the longest word in their name, and the others anywhere."""
        answer, words = Answer(), query.words.lower().split()
        if query.kind not in (None, "server"):
            return answer
        for page in self._pages(max(words, key=len, default=""), query.seconds):
            for entry in page.servers or ():
                try:
                    listing = checked(_Listing, entry)
                except PiError:
                    answer.unusable += 1
                    continue
                if listing.matches(words):
                    answer.results.append(self._result(listing))
            answer.has_more = bool(page.cursor)
            if len(answer.results) >= query.limit:
                break
        return answer

    def _pages(self, part_of_name: str, seconds: float) -> Iterator[_Page]:
        parameters = {"version": "latest", "limit": str(_PAGE_SIZE)}
        if part_of_name:
            parameters["search"] = part_of_name
        with Network(offline=False, rules=users_rules(self._places), hurry_seconds=seconds) as network:
            for _ in range(_MAX_PAGES):
                url = f"{self._url}/v0.1/servers?{urlencode(parameters)}"
                page = checked(_Page, network.json(url, {}, MAX_ANSWER_BYTES))
                yield page
                if page.cursor in (None, "", parameters.get("cursor")):
                    return
                parameters["cursor"] = str(page.cursor)

    def _result(self, listing: _Listing) -> Result:
        """Describe a server by the first way to run it that policy allows. Packages come before addresses."""
        server, name = listing.server, entry_name(listing.server)
        additions, problems = [], []
        ways: list[Package | Transport] = [*(server.packages or ()), *(server.remotes or ())]
        for way in ways:
            try:
                additions.append(self._addition(server, way))
            except CannotRun as reason:
                problems.append(str(reason))
        by_name = Candidate.source(name, server.version, [f"mcp:{server.name}"])
        details = {"deprecated": ""} if listing.status == "deprecated" else {}
        result = Result(
            server.name, server.version, server.description, ["server"], self.name, by_name, details=details
        )
        if not additions:
            return replace(result, problem=problems[0] if problems else "it lists no package or address")
        best = next((each for each in additions if self._allowed.admits(each.candidate)), additions[0])
        return replace(result, candidate=best.candidate, arguments=best.arguments, variables=best.variables)

    def _addition(self, server: Server, way: Package | Transport) -> Addition:
        if isinstance(way, Transport):
            return add_remote(server, way)
        addition = add_package(server, way)
        if way.registry_base_url:  # a namesake on the user's registry would be another package
            host = _host(way.registry_base_url)
            if not any(_host(each) == host for each in self._registries_for(way)):
                raise CannotRun(f"it is on {host}, which your npm or uv is not set up for")
        return addition

    def _registries_for(self, package: Package) -> Iterator[str]:
        """Yield where the user's install would look for a package, and the public place that mirrors copy."""
        if package.registry_type == "pypi":
            yield public_index()
            yield from (index.url for index in Indexes([], [], [], self._places).ordered)
        elif self._npm.has_own_registry(package.identifier):
            yield self._npm.registry(package.identifier)
        else:
            yield self._npm.usual_registry()
            yield self._npm.public_registry or ""


def _host(url: str) -> str:
    return redact(url).split("://")[-1].partition("/")[0].lower()
