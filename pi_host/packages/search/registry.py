"""Searching a pi registry."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from pi_common.mirrors import Word, adding_server
from pi_host.packages.registry_client import Registry
from pi_host.packages.search.allowed import DEFAULT_INDEX
from pi_host.packages.search.interface import Answer, Query, Result, checked
from pi_host.packages.sources.parsing import parse_source
from pi_host.security.gate.candidate import Candidate
from pi_sdk.errors import PiError


class _Page(BaseModel):
    packages: list[Any]
    total: int


class _Package(BaseModel):
    model_config = ConfigDict(extra="allow")

    name: str
    version: str | None = None
    summary: str | None = None
    kinds: list[str] = []
    source: str | None = None  # of a package that was mirrored from elsewhere
    source_version: Word | None = None


@dataclass(frozen=True)
class RegistryPlace:
    """One registry."""

    registry: Registry
    is_asked_first: bool = False  # by an install, which then needs no `--index`

    @property
    def name(self) -> str:
        """`registry:` and the user's name for it, or its address if it has none."""
        is_unnamed = self.registry.name.startswith("index-")
        return f"registry:{self.registry.url if is_unnamed else self.registry.name}"

    @property
    def index(self) -> str:
        """The URL of its Python index."""
        return f"{self.registry.url}/simple"

    def search(self, query: Query) -> Answer:
        """Ask the registry's own search."""
        parameters = {"q": query.words, "limit": query.limit}
        if query.kind:
            parameters["kind"] = query.kind
        page = checked(_Page, self.registry.api("GET", "search", params=parameters, timeout=query.seconds))
        answer = Answer(has_more=page.total > len(page.packages))
        for entry in page.packages:
            try:
                answer.results.append(self._result(checked(_Package, entry)))
            except PiError:
                answer.unusable += 1
        return answer

    def _result(self, package: _Package) -> Result:
        source = parse_source(package.source or f"pypi:{package.name}", Path("/"))
        if source.kind not in ("index", "npm", "git"):
            raise PiError("a registry may not name this machine's files")
        if package.source and source.id != package.name:
            raise PiError("its source is another package's")
        origins, flags = [source.origin], []
        if source.kind == "index" and package.source:
            origins.append(DEFAULT_INDEX)
        elif source.kind == "index":
            origins.append(f"index:{self.index}")
            if not self.is_asked_first:
                flags = ["--index", self.index]
        is_server = "server" in package.kinds and source.has_releases
        arguments = ["install", *flags, source.spec]
        if is_server:
            arguments = adding_server(source.id, package.source_version or "")
        return Result(
            package.name,
            package.version,
            package.summary or "",
            package.kinds,
            self.name,
            Candidate.source(source.name, package.version, origins),
            source=None if is_server else source.spec,
            arguments=arguments,
            details={**(package.model_extra or {}), "index": self.index},
        )
