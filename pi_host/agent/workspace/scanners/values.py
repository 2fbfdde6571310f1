"""What scanners are asked about, and what comes of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pi_common.analysis.behaviour import Suspicion


class Target(NamedTuple):
    """A package to scan."""

    name: str
    version: str | None
    ecosystem: str | None  # "npm" or "PyPI"; None for any other
    path: Path  # its folder, or its one file


@dataclass
class Scanned:
    """What the scanners made of one package. All of the text is fit to print."""

    suspicions: list[Suspicion] = field(default_factory=list)  # each rule is `SCANNER/RULE`
    failures: list[str] = field(default_factory=list)  # the same words for each package that one befell
    scanners: list[str] = field(default_factory=list)  # the names of those that answered
