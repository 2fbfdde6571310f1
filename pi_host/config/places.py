"""The folders and the variables that one run works with."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Literal, Self

from pi_sdk.errors import PiError
from pi_sdk.records import record

Scope = Literal["user", "project"]
STORE = "store/v1"  # below the agent's folder, or the spare one
AUTHOR_DIR = "PI_AUTHOR_DIR"  # set for a package's test


@record
class Places:
    """Where a run works, and where it keeps its files."""

    cwd: Path
    agent_dir: Path
    spare_dir: Path | None = (
        None  # takes what would be added to the store or the cache, if they are read-only
    )
    env: Mapping[str, str] = field(default_factory=lambda: os.environ, compare=False, repr=False)
    indexes: tuple[str, ...] = field(default=(), compare=False)  # the URLs that this command was given

    @classmethod
    def find(cls, cwd: str | Path | None = None, agent_dir: str | Path | None = None) -> Self:
        agent_dir = agent_dir or os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
        try:
            return cls(Path(cwd or ".").resolve(), Path(agent_dir).expanduser().resolve())
        except FileNotFoundError:
            raise PiError("the current folder no longer exists", "Change to another.") from None

    @property
    def project_dir(self) -> Path:
        return self.cwd / ".pi"

    @property
    def authors(self) -> Self | None:
        """The author's own places, if this is a package's test and so has a scratch folder."""
        folder = self.env.get(AUTHOR_DIR)
        return replace(self, agent_dir=Path(folder), spare_dir=None) if folder else None

    @property
    def cache_dir(self) -> Path:
        """Holds only what can be made again."""
        return (self.spare_dir or self.agent_dir) / "cache"

    def data_dir(self, name: str) -> Path:
        """The data folder of the first package to have a name. `data_folder` says which is a package's."""
        return self.agent_dir / "data" / re.sub(r"^\.|[^\w.@-]", lambda match: f"%{ord(match[0]):02X}", name)

    def state_path(self, scope: str, folder: Path) -> Path:
        """Says what the scope in that folder has installed."""
        name = "user" if scope == "user" else hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
        return self.agent_dir / "installed" / f"{name}.json"

    def scope_dir(self, scope: Scope) -> Path:
        return self.agent_dir if scope == "user" else self.project_dir


def repository_top(folder: Path) -> Path | None:
    """Return the top of the git repository that a folder is in, if it is in one."""
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)
