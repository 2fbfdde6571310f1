"""`./x.whl`."""

import os
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from pi_common.layouts.interface import Contents, canonical
from pi_host.packages.lock import Pin
from pi_host.packages.sources.folder import local_path
from pi_host.packages.sources.interface import Source


class Distribution(Source):
    """A Python distribution is the same to a bill of materials and to OSV, wherever it is from."""

    @classmethod
    def package_url(cls, pin: Pin) -> str:
        """Return the release's `pkg:pypi` URL."""
        return f"pkg:pypi/{quote(pin.id.removeprefix('pypi:'))}@{quote(pin.version or '')}"

    @classmethod
    def advisory_subjects(cls, pin: Pin, contents: Contents | None) -> list[tuple[Any, ...]]:
        """Ask about the release under the ecosystem `PyPI`."""
        return [("PyPI", pin.id.removeprefix("pypi:"), pin.version)]


class WheelSource(Distribution):
    """A wheel file on this machine."""

    kind, is_local = "wheel", True

    @classmethod
    def parse(cls, text: str, base: Path) -> Self | None:
        """Read the path of a wheel, or return None for other text."""
        if not (found := local_path(text, base)) or not found[1].endswith(".whl"):
            return None
        name = canonical(os.path.basename(found[1]).partition("-")[0])
        return cls(found[0], f"pypi:{name}", name, location=found[1])

    @property
    def names_a_release(self) -> bool:
        """True, as a file is one release."""
        return True
