"""What each kind of source must be able to do."""

import base64
import hashlib
import os
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol
from urllib.parse import quote

from pi_common.layouts.interface import Contents
from pi_host.packages.lock import Pin
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.records import record

if TYPE_CHECKING:
    from pi_host.security.audit.advisories import Advisory
    from pi_host.security.audit.findings import Finding
    from pi_host.security.signatures.verification import Evidence


@record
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
        """Read a source, or return None if the text is meant for another kind. Raises if it is malformed."""
        raise NotImplementedError

    @classmethod
    def spec_of(cls, pin: Pin) -> str | None:
        """Return a source string for exactly the pinned release, if the lock says enough."""
        return f"{pin.id}@{pin.version}" if cls.has_releases else None

    @classmethod
    def package_url(cls, pin: Pin) -> str:
        """Return the package URL (purl) of a pin, for audits and bills of materials."""
        return f"pkg:generic/{quote(pin.name, safe='')}" + (f"@{pin.commit}" if pin.commit else "")

    @classmethod
    def advisory_subjects(cls, pin: Pin, contents: Contents | None) -> list[tuple[Any, ...]]:
        """List what to ask OSV about. Each holds the fields of a `Query`."""
        return []

    @classmethod
    def unpinned(cls, pin: Pin) -> str | None:
        """Say how a pin can change with no change to the settings, or return None if it cannot."""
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
    def absolute_spec(self) -> str:
        """A spec that means the same from any folder."""
        return self.location if self.is_local else self.spec

    @property
    def names_a_release(self) -> bool:
        """Whether it asks for a version, range or ref, and is not just a package's name."""
        return bool(self.want)

    @property
    def is_beyond_pi(self) -> bool:
        """Whether Pi would try to install it at every start, and fail."""
        return False

    def is_same_package(self, other: "Source") -> bool:
        """Say whether two sources mean one package, at whatever versions."""
        return self.origin == other.origin or (self.id == other.id and not self.loads_in_place)

    def neighbour(self, member: "Source") -> "Source | None":
        """Return what a relative path means in a bundle that comes from here, or None if it means nothing."""
        return None


class Origin(Protocol):
    """What reaches the sources of one kind over the network. There is one for each kind but folders."""

    def accepts(self, source: Source, pin: Pin) -> bool:
        """Whether the pin answers the source. Needs no network."""

    def key(self, pin: Pin) -> str:
        """Return the pinned release's key in the store. Needs no network."""

    def choose(
        self, sources: Sequence[Source], locked: Collection[Pin] = (), preferred: str = ""
    ) -> Pin | None:
        """Pin the newest release that answers all the sources, or return None.

        Those `locked` need not age. The `preferred` version or commit is chosen if it can be.
        """

    def download(self, source: Source, pin: Pin, into: Path) -> Path:
        """Fetch the pinned release's archive. The caller checks its hash."""

    def evidence(self, source: Source, pin: Pin) -> "list[Evidence]":
        """Fetch the signatures that are published with a release."""

    def latest(self, source: Source) -> str | None:
        """Return the newest version, whatever the source asks for."""

    def notices(self, source: Source, pin: Pin) -> "list[Finding]":
        """Return any yank or deprecation of a release. Raises Unpublished if it is gone."""

    def advisories(self, source: Source, pin: Pin) -> "list[Advisory]":
        """Return the advisories that the source publishes with a release."""

    def is_private(self, pin: Pin) -> bool:
        """Whether it is known to come from a place that is not public. Raises if that is in doubt."""


class RuledOut(PiError):
    """A rule stands against what was asked for, so it must not be fetched in some other way either."""


class Unpublished(PiError):
    """The source answered, and no longer has the locked release."""


def invalid(text: str) -> PiError:
    """Make the error for text that is no source."""
    examples = "Sources look like name@1.2.3, git:host/owner/repo@v1, npm:@scope/name or ./folder."
    return PiError(f"not a valid package source: {redact(text)[:200]!r}", examples)


def disguise(path: str) -> str:
    """Turn a path into a name that can go in a lock without giving this machine's folders away."""
    return f"{os.path.basename(path)}~{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"


def key_of(*parts: str | None) -> str:
    """Hash some parts into one key."""
    return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()


def hash_like(expected: str, path: Path) -> str:
    """Hash a file in the same form as another hash: `sha256:HEX`, or npm's `sha512-BASE64`."""
    algorithm = "sha256" if ":" in expected else expected.partition("-")[0]
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, algorithm).digest()
    return f"sha256:{digest.hex()}" if ":" in expected else f"{algorithm}-{base64.b64encode(digest).decode()}"
