"""`npm:@scope/name@range`."""

import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from pi_common.layouts.interface import Contents
from pi_host.packages.lock import Pin
from pi_host.packages.sources.interface import Source, invalid

_NPM = re.compile(r"((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@(.+))?", re.A)


class NpmSource(Source):
    """A package on an npm registry."""

    kind, has_releases = "npm", True

    @classmethod
    def parse(cls, text: str, base: Path) -> Self | None:
        """Read `npm:NAME` with an optional range or tag, or return None for other text."""
        if text[:4].lower() != "npm:":
            return None
        if not (match := _NPM.fullmatch(text[4:].strip())):
            raise invalid(text)
        return cls(text, f"npm:{match[1]}", match[1], (match[2] or "").strip())

    @classmethod
    def package_url(cls, pin: Pin) -> str:
        """Return the release's `pkg:npm` URL."""
        return f"pkg:npm/{quote(pin.id.removeprefix('npm:'))}@{quote(pin.version or '')}"

    @classmethod
    def advisory_subjects(cls, pin: Pin, contents: Contents | None) -> list[tuple[Any, ...]]:
        """Ask about the release under the ecosystem `npm`."""
        return [("npm", pin.id.removeprefix("npm:"), pin.version)]
