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
    level: Literal["error", "warning"]
    check: str
    message: str


@dataclass
class Report:
    name: str | None = None
    version: str | None = None
    contents: dict[str, list[str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # messages give paths from these

    @property
    def ok(self) -> bool:
        return all(problem.level != "error" for problem in self.problems)

    def add(self, check: str, message: str, level: Literal["error", "warning"] = "error") -> None:
        for folder in self.folders:
            message = message.replace(f"{folder}{os.sep}", "")
        if (problem := Problem(level, check, message)) not in self.problems:
            self.problems.append(problem)

    @contextmanager
    def catching(self, check: str) -> Iterator[None]:
        try:
            yield
        except PiError as error:
            self.add(check, str(error))
