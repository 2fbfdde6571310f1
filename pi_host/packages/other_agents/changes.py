"""A plan for one scope's other agents, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from pi_host.packages.other_agents.skill_files import Content
from pi_host.security.copies.record import Record

# `edited` and `taken` are left alone. `added` is a file of the user's in a copy, which stays there.
Kind = Literal["missing", "outdated", "unwanted", "edited", "taken", "added"]


class Difference(NamedTuple):
    """One way in which an agent's files are not as the scope's packages would have them."""

    kind: Kind
    package: str
    path: Path
    entry: str = ""  # its name in that file
    is_wanted: bool = True


class CopyChange(NamedTuple):
    """A copy that is to hold these files, and those of the user's that it has now. With neither, it goes."""

    path: Path
    files: Mapping[str, Content]
    carried: Sequence[str] = ()


class FileChange(NamedTuple):
    """A file of settings that is to change from one content to another. None is no file."""

    path: Path
    old: bytes | None
    new: bytes | None


@dataclass
class Changes:
    """What is to be done for one scope's other agents, and the record before and after."""

    before: Record
    after: Record
    copies: list[CopyChange] = field(default_factory=list)
    files: list[FileChange] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
