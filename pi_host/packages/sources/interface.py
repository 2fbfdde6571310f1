"""What each kind of source must be able to do."""

import base64
import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol
from urllib.parse import quote

from pi_common.layouts.interface import Contents
from pi_host.packages.lock import Pin
from pi_host.web.urls import redact
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from pi_host.security.audit.advisories import Advisory
    from pi_host.security.audit.findings import Finding
    from pi_host.security.signatures.verification import Evidence


@dataclass(frozen=True)
class Source:
    """What a source string asks for. Each kind is a subclass, which knows all that needs no network."""

    spec: str  # as written, less any credentials
    id: str  # the same for every version, and free of this machine's paths
    name: str  # for git and folders, a guess until the content is read
    want: str = ""  # a version, range, dist-tag or git ref
    location: str = ""  # a git URL with its credentials, or an absolute path
    subfolder: str = ""
    extras: str = ""
    plugin: str = ""  # its name in the marketplace that the repository holds

    kind: ClassVar[str]
    is_local: ClassVar[bool] = False
    loads_in_place: ClassVar[bool] = False  # so there is nothing to fetch, hash or store
    has_releases: ClassVar[bool] = False  # a server lists its versions, and can yank one
    is_solved_together: ClassVar[bool] = False  # its version is chosen along with all the others of its kind

    @classmethod
    def parse(cls, text: str, base: Path) -> "Source | None":
        """None if the text is not meant for this kind. If it is, and is malformed, an error."""
        raise NotImplementedError

    @classmethod
    def spec_of(cls, pin: Pin) -> str | None:
        """A source string for exactly that release, if the lock says enough."""
        return f"{pin.id}@{pin.version}" if cls.has_releases else None

    @classmethod
    def package_url(cls, pin: Pin) -> str:
        return f"pkg:generic/{quote(pin.name, safe='')}" + (f"@{pin.commit}" if pin.commit else "")

    @classmethod
    def advisory_subjects(cls, pin: Pin, contents: Contents | None) -> list[tuple[Any, ...]]:
        """What to ask OSV about: an ecosystem, a name, a version and perhaps a commit."""
        return []

    @classmethod
    def unpinned(cls, pin: Pin) -> str | None:
        """How it can change with no change to the settings, if it can."""
        return None

    @cached_property
    def origin(self) -> str:
        """Where it comes from, as policies name it and as the two scopes compare it."""
        return f"path:{os.path.realpath(self.location)}" if self.is_local else self.id

    @property
    def portable(self) -> str:
        """The spec as the lock holds it."""
        return disguise(self.spec) if self.is_local and os.path.isabs(self.spec) else self.spec

    @property
    def names_a_release(self) -> bool:
        return bool(self.want)

    def is_same_package(self, other: "Source") -> bool:
        return self.origin == other.origin or (self.id == other.id and not self.loads_in_place)

    def neighbour(self, member: "Source") -> "Source | None":
        """What a relative path means in a bundle that comes from here."""
        return None


class Origin(Protocol):
    """Reaches the sources of one kind."""

    def accepts(self, source: Source, pin: Pin) -> bool:
        """Whether the pin answers the source. Needs no network."""

    def key(self, pin: Pin) -> str:
        """The pinned artefact's name in the store. Needs no network."""

    def choose(self, sources: Sequence[Source], locked: Collection[Pin] = ()) -> Pin | None:
        """The newest release that answers them all, or None if they disagree. Those `locked` need not age."""

    def download(self, source: Source, pin: Pin, into: Path) -> Path:
        """The pinned artefact's archive. The caller checks its hash."""

    def evidence(self, source: Source, pin: Pin) -> "list[Evidence]":
        """The signatures that are published with it."""

    def latest(self, source: Source) -> str | None:
        """The newest release, whatever the source asks for."""

    def notices(self, source: Source, pin: Pin) -> "list[Finding]":
        """What its source says against it: a yank or a deprecation. Raises Unpublished if it is gone."""

    def advisories(self, source: Source, pin: Pin) -> "list[Advisory]":
        """The advisories that its source publishes with it."""

    def is_private(self, pin: Pin) -> bool:
        """Whether it is known to come from a place that is not public. Raises if that is in doubt."""


class RuledOut(PiError):
    """A rule stands against what was asked for, so it must not be fetched in some other way either."""


class Unpublished(PiError):
    """The source answered, and no longer has the locked release."""


def invalid(text: str) -> PiError:
    examples = "Sources look like name@1.2.3, git:host/owner/repo@v1, npm:@scope/name or ./folder."
    return PiError(f"not a valid package source: {redact(text)[:200]!r}", examples)


def disguise(path: str) -> str:
    return f"{os.path.basename(path)}~{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"


def key_of(*parts: str | None) -> str:
    return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()


def hash_like(expected: str, path: Path) -> str:
    """A file's hash in the form of another: `sha256:HEX`, or npm's `sha512-BASE64`."""
    algorithm = "sha256" if ":" in expected else expected.partition("-")[0]
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, algorithm).digest()
    return f"sha256:{digest.hex()}" if ":" in expected else f"{algorithm}-{base64.b64encode(digest).decode()}"
