"""What scanners are asked about, and what comes of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from pi_common.analysis.behaviour import Suspicion
from pi_host.packages.lock import Pin


class Target(NamedTuple):
    """A package to scan."""

    name: str
    version: str | None
    ecosystem: str | None  # "npm" or "PyPI"; None for any other
    path: Path  # its folder, or its one file

    @classmethod
    def of(cls, pin: Pin, path: Path) -> Self:
        """Describe the package of a pin, whose files are at `path`."""
        ecosystem = {"npm": "npm", "pypi": "PyPI"}.get(pin.id.partition(":")[0])
        return cls(pin.name, pin.version, ecosystem, path)


@dataclass
class Scanned:
    """What the scanners made of one package. All of the text is fit to print."""

    suspicions: list[Suspicion] = field(default_factory=list)  # each rule is `SCANNER/RULE`
    failures: list[str] = field(default_factory=list)  # the same words for each package that one befell
    scanners: list[str] = field(default_factory=list)  # the names of those that answered
