"""What `pi check` finds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pi_sdk.errors import PiError


@dataclass(frozen=True)
class Problem:
    """One fault, with the name of the check that found it."""

    level: Literal["error", "warning"]
    check: str
    message: str


@dataclass
class CheckReport:
    """What a package holds, and its problems, gathered as the checks run."""

    name: str | None = None
    version: str | None = None
    contents: dict[str, list[str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # messages give paths from these

    @property
    def ok(self) -> bool:
        """Whether there is no error. Warnings do not count."""
        return all(problem.level != "error" for problem in self.problems)

    def add(self, check: str, message: str, level: Literal["error", "warning"] = "error") -> None:
        """Note a problem once, with the paths in its message made relative."""
        for folder in self.folders:
            message = message.replace(f"{folder}{os.sep}", "")
        problem = Problem(level, check, message)
        if problem not in self.problems:
            self.problems.append(problem)

    @contextmanager
    def catching(self, check: str) -> Iterator[None]:
        """Turn a PiError in the block into a problem, so that the other checks still run."""
        try:
            yield
        except PiError as error:
            self.add(check, str(error))
