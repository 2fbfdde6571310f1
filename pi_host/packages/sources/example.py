"""`example:NAME`: one of the packages that come with this program. It loads in place, as a folder does."""

from functools import cache, cached_property
from pathlib import Path
from typing import Self

from pi_host.config.shipped import shipped_folder
from pi_host.packages.sources.folder import FolderSource
from pi_sdk.errors import PiError


class ExampleSource(FolderSource):
    """An example package. Its name means the same on every machine, wherever the host is installed."""

    @classmethod
    def parse(cls, text: str, base: Path) -> Self | None:
        """Read `example:NAME`, or return None for other text."""
        prefix, colon, name = text.lower().partition(":")
        if not colon or prefix != "example":
            return None
        name, known = name.strip(), examples()
        if name not in known:
            raise PiError(f"pi-host has no example package {name!r}", f"It has {', '.join(known)}.")
        return cls(f"example:{name}", f"example:{name}", name, location=str(known[name]))

    @cached_property
    def origin(self) -> str:
        """Its id, so that its data and secrets outlast a move of the host."""
        return self.id

    @property
    def absolute_spec(self) -> str:
        """Its spec, which names no path."""
        return self.spec


@cache
def examples() -> dict[str, Path]:
    """Map the name of each example package to its folder."""
    return {
        each.parent.name: each.parent
        for each in sorted(shipped_folder().glob("example_packages/*/README.md"))
    }
