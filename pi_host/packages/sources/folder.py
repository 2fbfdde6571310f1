"""`./folder`, or one extension file. It loads in place, so it has no origin to fetch from."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Self

from pi_host.packages.lock import Pin
from pi_host.packages.sources.interface import Source, disguise
from pi_host.web.urls import file_path


class FolderSource(Source):
    """A folder or one extension file on this machine."""

    kind, is_local, loads_in_place = "folder", True, True

    @classmethod
    def parse(cls, text: str, base: Path) -> Self | None:
        """Read a path, or return None for other text."""
        if not (found := local_path(text, base)):
            return None
        spec, path = found
        place = disguise(path) if os.path.isabs(spec) else os.path.normpath(spec)
        return cls(spec, f"path:{place}", os.path.basename(path), location=path)

    @classmethod
    def unpinned(cls, pin: Pin) -> str | None:
        """Say that nothing holds a folder's content. An example's is fixed by the release of the host."""
        if pin.id.startswith("example:"):
            return None
        return "it is a local folder, and loads whatever that holds"

    def neighbour(self, member: Source) -> Source:
        """Return a bundle's member that is named by a path from this folder."""
        return replace(member, id=f"path:{os.path.normpath(f'{self.id[5:]}/{member.spec}')}")


def local_path(text: str, base: Path) -> tuple[str, str] | None:
    """If the text names something on this machine, return how the settings spell it and its whole path."""
    if text[:7].lower() == "file://":
        text = file_path(text)
    is_file_name = text.endswith((".whl", ".py", ".ts", ".js"))
    if text.startswith((".", "~", "/")) or (":" not in text and ("/" in text or is_file_name)):
        return text, os.path.normpath(base / os.path.expanduser(text))
    return None
