"""A folder of the files that locks name, for a machine with no network. Nothing in it is taken on trust."""

import hashlib
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pi_sdk.errors import PiError
from pi_sdk.files import read_json

VERSION = 1
CATALOGUE = "export.json"


def exported_name(file: str, identity: str) -> str:
    """Name a file in an export. `identity` is its hash in the lock or, for git, its commit and ref."""
    return f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}-{file}"


@dataclass(frozen=True)
class Export:
    """A folder that `pi store export` wrote."""

    folder: Path

    @cached_property
    def files(self) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        """The name of each file that it holds, with that file's signatures."""
        if not (path := self.folder / CATALOGUE).is_file():
            raise PiError(f"{self.folder} has no {CATALOGUE}", "`pi store export FOLDER` makes an export.")
        saved = read_json(path)
        if type(saved.get("version")) is int and saved["version"] > VERSION:
            raise PiError(f"{path} was written by a newer pi-host", "Upgrade pi-host.")
        files = saved.get("files")
        if not isinstance(files, dict) or not all(
            isinstance(each, list) and all(map(_is_evidence, each)) for each in files.values()
        ):
            raise PiError(f"{path} is damaged", "Delete it, and export again.")
        return files

    def take(self, name: str, into: Path) -> Path:
        """Make a private copy of a file, so that what is verified is what is unpacked."""
        if name not in self.files or not (self.folder / name).is_file():
            raise PiError(
                f"the export {self.folder} lacks {name.partition('-')[2]}",
                "Export this lock again, with this version of pi-host. "
                "For another system or Python, pass --all-platforms.",
            )
        return shutil.copyfile(self.folder / name, into)


def _is_evidence(item: object) -> bool:
    match item:
        case {"git": str(signed)}:
            return len(signed) % 4 == 0 and bool(re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", signed))
        case {"bundle": dict(), "subject": str(), **rest} | {"approval": dict(), **rest}:
            return not rest
    return False
