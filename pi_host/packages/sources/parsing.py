"""Which kind of source a string, or a pin in a lock, stands for."""

import os
import re
from pathlib import Path

from pi_host.packages.lock import Pin
from pi_host.packages.sources.example import ExampleSource
from pi_host.packages.sources.folder import FolderSource
from pi_host.packages.sources.git.source import GitSource
from pi_host.packages.sources.index.source import IndexSource
from pi_host.packages.sources.interface import Source, invalid
from pi_host.packages.sources.npm.source import NpmSource
from pi_host.packages.sources.wheel.source import WheelSource
from pi_sdk.errors import PiError

MAX_LENGTH = 2000
# In the order in which they are offered a string. A bare name, which is left last, is a Python package.
_PARSERS: list[type[Source]] = [NpmSource, GitSource, ExampleSource, WheelSource, FolderSource, IndexSource]
KINDS = {kind.kind: kind for kind in _PARSERS}  # once pinned, an example is a folder


def parse_source(text: str, base: Path) -> Source:
    """Read a source of any kind. `base` is the folder that a relative path counts from."""
    text = text.strip()
    if not text or text.startswith("-") or len(text) > MAX_LENGTH or not text.isprintable():
        raise invalid(text)
    return next(filter(None, (kind.parse(text, base) for kind in _PARSERS)))


def kind_of(pin: Pin) -> type[Source]:
    """Return the class of the source that a pin came from."""
    return KINDS[pin.kind]


def member_source(text: str, bundle: Source) -> Source:
    """Read a source that a bundle lists. Only a bundle on this machine may name this machine's paths."""
    member = parse_source(text, Path(bundle.location if bundle.loads_in_place else "/"))
    if member.loads_in_place and text.startswith(".") and (neighbour := bundle.neighbour(member)):
        return neighbour
    if member.origin.startswith("path:") and not bundle.loads_in_place:
        raise PiError(f"{bundle.spec} lists the local path {text}, which only a local folder may do")
    return member


def may_mean_folder(source: Source, cwd: Path) -> bool:
    """Whether it was read as a package's name, though a folder here has that name."""
    return not source.is_local and not re.search("[:/]", source.spec) and os.path.isdir(cwd / source.spec)
