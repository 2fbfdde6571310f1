"""The files of a skill that are copied for other agents."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pi_common.other_agents.known import AGENTS, MANIFESTS
from pi_host.packages.store.artefacts import file_hash

# What running a skill's scripts, or looking at its folder, leaves there.
BY_PRODUCTS = frozenset(["__pycache__", "node_modules", ".venv", ".DS_Store"])
# An agent would load a folder that has its manifest as a plugin, and run its hooks and servers itself.
_AGENTS_FOLDERS = {
    *(".pi", ".agents"),
    *(file.partition("/")[0] for file in MANIFESTS if file.startswith(".")),
    *(folder.partition("/")[0] for agent in AGENTS for folder in agent.files.project_folders),
}
_PRIVATE = re.compile(r"\.env(\.(?!example|sample|template).*)?|\.npmrc|\.netrc")


class Content(NamedTuple):
    """What one file is to hold: some bytes, or those of a package's file."""

    hash: str  # as the store writes it, with `+x` for a program
    source: bytes | Path

    @classmethod
    def of(cls, text: str) -> "Content":
        """Make the content of a file that was composed here."""
        data = text.encode(errors="replace")
        return cls(hash_of(data), data)


def hash_of(data: bytes) -> str:
    """Hash some bytes, as the store does a file."""
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class PackageFiles(NamedTuple):
    """The folder of one package. If it is in the store, only the files that are `locked` are its own."""

    top: str  # its real path
    locked: Mapping[str, str] | None  # path -> hash

    def below(self, folder: Path, left_out: list[str]) -> dict[str, Content]:
        """Map each file below a folder to its content. Links are followed, and `left_out` gets the rest."""
        return dict(self._walk(os.path.realpath(folder), "", set(), left_out))

    def _walk(
        self, folder: str, prefix: str, linked: set[str], left_out: list[str]
    ) -> Iterator[tuple[str, Content]]:
        """Each folder is reached through a link once at most, so that links cannot make a copy endless."""
        for child in sorted(os.scandir(folder), key=lambda child: child.name):
            if child.name.lower() == ".git" or child.name in BY_PRODUCTS:
                continue
            name, path = prefix + child.name, child.path
            if child.is_symlink():
                path = os.path.realpath(path)
                leads_up = f"{folder}/".startswith(f"{path}/")
                if leads_up or path in linked or not path.startswith(f"{self.top}/"):
                    left_out.append(name)
                    continue
                if child.is_dir():
                    linked.add(path)
            if name.lower() in _AGENTS_FOLDERS or not name.isprintable() or self._is_private(path):
                left_out.append(name)
            elif child.is_dir():
                yield from self._walk(path, f"{name}/", linked, left_out)
            elif child.is_file() and (hash_ := self._hash(path)):
                yield name, Content(hash_, Path(path))

    def _is_private(self, path: str) -> bool:
        """Whether it is a file in which the owner of a local folder keeps keys."""
        return self.locked is None and _PRIVATE.fullmatch(os.path.basename(path)) is not None

    def _hash(self, path: str) -> str | None:
        if self.locked is not None:
            return self.locked.get(path[len(self.top) + 1 :])
        return file_hash(path) + ("+x" if os.stat(path).st_mode & stat.S_IXUSR else "")
