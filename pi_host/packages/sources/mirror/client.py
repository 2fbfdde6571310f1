"""Asking a registry's mirror what it offers, and downloading from it."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

from pydantic import TypeAdapter, ValidationError

from pi_common.mirrors import OfferedRelease, Signatures, file_key
from pi_host.packages.lock import Pin
from pi_host.packages.sources.index.configuration import Index
from pi_host.packages.sources.interface import RuledOut, Unpublished
from pi_host.packages.sources.parsing import kind_of
from pi_host.security.audit.advisories import Advisory, Query, parse_record, summarise
from pi_host.security.audit.findings import Finding
from pi_host.security.signatures.verification import Evidence
from pi_host.web.network import HttpError, Network
from pi_sdk.errors import PiError

T = TypeVar("T")
_LOCK = "--locked"  # in place of a source: what this machine's locks hold


class NotMirrored(RuledOut):
    """The mirror does not offer something, and policy allows no other source."""


class Mirror:
    """The registry that policy names in `mirror`, with the user's login for it."""

    def __init__(self, registry: Index, network: Network, *, wants_added_signatures: bool) -> None:
        self.registry, self.url, self._network = registry, registry.url, network
        self._wants_added_signatures = wants_added_signatures
        self._offered: dict[str, list[OfferedRelease]] = {}

    def serves(self, index: Index | None) -> bool:
        """Say whether a Python index is on this registry, and so needs no copy."""
        return index is not None and index.is_on(self.url)

    def releases(self, id_: str) -> list[OfferedRelease]:
        """List the releases of a package that may be installed, in the order in which they were mirrored."""
        if id_ not in self._offered:
            self._network.require(id_)
            self._offered[id_] = self._get(f"releases?{urlencode({'id': id_})}", list[OfferedRelease])
        return self._offered[id_]

    def releases_in(self, repository: str) -> list[OfferedRelease]:
        """The same for a git repository's id, together with all its folders and plugins."""
        query = urlencode({"id": repository, "parts": "true"})
        return self._get(f"releases?{query}", list[OfferedRelease])

    def copies_of(self, pin: Pin) -> list[OfferedRelease]:
        """List the releases that have a pin's own files. They differ in their dependencies."""
        return [release for release in self.releases(pin.id) if _has_files_of(release, pin)]

    def tree_of(self, pin: Pin, *, is_server: bool) -> OfferedRelease:
        """Return the release whose npm dependencies a new pin gets: the last one mirrored, yanks aside."""
        copies = [release for release in self.copies_of(pin) if release.is_server == is_server]
        if not copies:
            arguments = ["--server", _spec(pin)] if is_server else [_spec(pin)]
            raise self.lacks("the tree of its dependencies", *arguments)
        return max(reversed(copies), key=lambda release: release.yanked is None)

    def require(self, pin: Pin) -> None:
        """Raise unless the mirror offers this very release with this very tree, whatever the store holds."""
        copies = self.copies_of(pin)
        if not any(pin.digest == release.digest or not pin.commit for release in copies):
            raise self.lacks(f"{pin.name} {pin.release}", _LOCK if copies else _spec(pin))
        trees = [(release.modules, release.links) for release in copies]
        if (pin.modules or pin.links) and (pin.modules, pin.links) not in trees:
            raise self.lacks(f"the tree of dependencies that is locked for {pin.name} {pin.release}", _LOCK)

    def download(self, hash_: str, into: Path, what: str) -> Path:
        """Download the file with a hash, which the caller checks. `what` names it in errors."""
        self._network.require(what)
        url = f"{self.url}/mirror/files/{file_key(hash_)}"
        try:
            return self._network.download(url, self.registry.headers(url), into, label=what)
        except HttpError as error:
            raise (self.lacks(what, _LOCK) if error.status == 404 else self._explained(error)) from None

    def signatures(self, hash_: str) -> list[Evidence]:
        """Fetch a file's signatures. Those that were added in the registry matter only with policy's keys."""
        found = self._get(f"files/{file_key(hash_)}/signatures", Signatures)
        added = found.added if self._wants_added_signatures else []
        return [each.model_dump() for each in (*found.original, *added)]

    def notices(self, pin: Pin) -> list[Finding]:
        """Return a release's yank or deprecation. Raises Unpublished if the mirror does not offer it."""
        copies = self.copies_of(pin)
        if not copies:
            raise Unpublished(f"the mirror {self.url} does not offer {pin.release}")
        own = [release for release in copies if release.modules == pin.modules]
        release = own[-1] if own and pin.modules else max(copies, key=lambda each: each.yanked is None)
        said = [f"deprecated: {release.deprecated}"] if release.deprecated else []
        if release.yanked is not None:
            said.append(f"yanked: {release.yanked or 'no reason given'}")
        return [Finding("yanked", pin.name, text) for text in said]

    def is_private(self, pin: Pin) -> bool:
        """Say whether a package or dependency was not known to be public when it was mirrored."""
        return not self._get(f"public?{urlencode({'id': pin.id})}", bool)

    def advisories(self, pin: Pin) -> list[Advisory]:
        """List the registry's advisories about a release."""
        queries = (Query(*subject) for subject in kind_of(pin).advisory_subjects(pin, None))
        return [advisory for query in queries for advisory in self.affecting(query)]

    def affecting(self, query: Query) -> Iterator[Advisory]:
        """Yield the registry's advisories, as an OSV service would. It knows a repository by its id."""
        package = {"ecosystem": query.ecosystem, "name": query.id or query.name}
        question = {"package": package, "version": query.version, "commit": query.commit}
        answer = self._get("advisories", dict[str, list[Any]], post=question)
        for record in answer.get("vulns", ()):
            yield summarise(parse_record(record, self.url), query)

    def lacks(self, what: str, *arguments: str) -> NotMirrored:
        """Make the refusal of something that is not there. `arguments` would bring it into the mirror."""
        command = self._command(*arguments)
        where = ", in a checkout that has this lock" if _LOCK in arguments else ""
        return NotMirrored(
            f"{what} is not in the mirror {self.url}, or has not passed review there",
            f"Policy allows no other source. Ask someone who publishes there to run `{command}`{where}.",
        )

    def way_to_a_fix(self, pin: Pin, *, is_in_dependency: bool) -> str:
        """Say how a fix for a recalled release gets into the mirror."""
        if is_in_dependency:
            command = self._command(_spec(pin), *(["--server"] if pin.server else []), "--renew")
        else:  # a library is not followed by itself
            command = self._command(pin.id if pin.library else "--update")
        return f"If the mirror has no fix yet, ask someone who publishes there to run `{command}`."

    def _command(self, *arguments: str) -> str:
        return shlex.join(["pi", "registry", "mirror", *arguments, "--index", self.url])

    def _get(self, path: str, shape: type[T], post: Any = None) -> T:
        url = f"{self.url}/mirror/{path}"
        try:
            answer = self._network.json(url, self.registry.headers(url), post=post)
            return TypeAdapter(shape).validate_python(answer)
        except HttpError as error:
            raise self._explained(error) from None
        except ValidationError:
            raise PiError(f"{self.url}, which policy names in `mirror`, did not answer as one") from None

    def _explained(self, error: HttpError) -> PiError:
        if error.status in (401, 403):
            return PiError(
                f"the mirror {self.url} is for its organisation's members, and did not accept your login",
                f"Run `pi login {self.url}`, or set PI_REGISTRY_URL and PI_REGISTRY_TOKEN.",
            )
        if error.status in (404, 405):
            return PiError(f"{self.url}, which policy names in `mirror`, is no registry with a mirror")
        return error


def on_offer(releases: Sequence[OfferedRelease], kept: Sequence[Pin]) -> list[OfferedRelease]:
    """Leave out the releases that are yanked, unless a lock has them."""
    locked = {(pin.version, pin.commit) for pin in kept}
    return [each for each in releases if each.yanked is None or (each.version, each.commit) in locked]


def by_rank(releases: Sequence[OfferedRelease], ref: str) -> list[OfferedRelease]:
    """Order releases so that the last is where a branch or tag was last seen at its source."""
    return sorted(releases, key=lambda each: each.refs[ref].rank if ref in each.refs else 0)


def _has_files_of(release: OfferedRelease, pin: Pin) -> bool:
    if pin.commit:
        parts = (release.commit, release.submodules, tuple(release.siblings))
        return parts == (pin.commit, pin.submodules, pin.siblings)
    hashes = {file.hash for file in release.archives}
    return release.version == pin.version and (not pin.files or not hashes.isdisjoint(pin.files.values()))


def _spec(pin: Pin) -> str:
    return kind_of(pin).spec_of(pin) or _LOCK
