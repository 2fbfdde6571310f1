"""What an npm registry says about a package."""

import base64
import re
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from pi_sdk.errors import PiError


class Attestations(BaseModel):
    """Where a release's provenance is kept."""

    url: str


class Dist(BaseModel):
    """A release's tarball: its address and hashes."""

    tarball: str
    integrity: str | None = None
    shasum: str | None = None
    attestations: Attestations | None = None

    @classmethod
    def of_hash(cls, hash_: str) -> "Dist":
        """Describe a tarball that is known by its hash alone, as in a mirror."""
        if hash_.startswith("sha1-"):
            return cls(tarball=hash_, shasum=base64.b64decode(hash_.removeprefix("sha1-")).hex())
        return cls(tarball=hash_, integrity=hash_)

    @property
    def hash(self) -> str:
        """The strongest hash that the registry gives, in npm's form."""
        if found := re.findall(r"sha(?:512|384|256)-[\w+/=]+", self.integrity or ""):
            return str(max(found))
        if self.shasum and re.fullmatch(r"[0-9a-f]{40}", self.shasum):
            return f"sha1-{base64.b64encode(bytes.fromhex(self.shasum)).decode()}"
        raise PiError("the registry gives no hash for it")


class Release(BaseModel):
    """One version of a package."""

    dist: Dist
    deprecated: str | bool | None = None
    # What it needs. These are only handed on to npm, and old releases have them in many shapes.
    dependencies: Any = None
    optional: Any = Field(None, alias="optionalDependencies")
    peers: Any = Field(None, alias="peerDependencies")
    about_peers: Any = Field(None, alias="peerDependenciesMeta")
    bundled: Any = Field(None, alias="bundleDependencies")


class Packument(BaseModel):
    """A package's page, as npm calls it: its versions, their dates, and its dist-tags."""

    versions: dict[str, Release] = {}
    tags: dict[str, str] = Field({}, alias="dist-tags")
    time: dict[str, Any] = {}


def parse_packument(document: Any, name: str) -> Packument:
    """Check a registry's answer, leaving out the versions that have no tarball."""
    if isinstance(document, dict) and isinstance(versions := document.get("versions"), dict):
        document = document | {"versions": {key: each for key, each in versions.items() if _has_file(each)}}
    try:
        return Packument.model_validate(document)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise PiError(f"the registry's answer for {name} is not valid at `{place}`") from None


def _has_file(release: object) -> bool:
    """Say whether a release has a tarball.

    Some very old ones have none, and mirrors spell that in several ways.
    """
    dist = release.get("dist") if isinstance(release, dict) else None
    return isinstance(dist, dict) and bool(dist.get("tarball"))
