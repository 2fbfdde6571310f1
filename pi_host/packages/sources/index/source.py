"""`name@^1.2`, or `pypi:name`."""

from pathlib import Path
from typing import Self

from pi_common.ranges import parse_index_source
from pi_host.packages.sources.interface import invalid
from pi_host.packages.sources.wheel.source import Distribution


class IndexSource(Distribution):
    """A package on a Python index."""

    kind, has_releases, is_solved_together = "index", True, True

    @classmethod
    def parse(cls, text: str, base: Path) -> Self:
        """Read a name with an optional range. This kind is tried last, so any other text is an error."""
        if not (parsed := parse_index_source(text)):
            raise invalid(text)
        name, extras, want = parsed
        return cls(text, f"pypi:{name}", name, want, extras=extras)
