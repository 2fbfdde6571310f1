"""Running the shared analysis on an unpacked release, without holding up the server.

Parsing holds Python's lock, for seconds on a large file, so a large release is read by a process of its own.
Run as a module with an `Unpacked` in JSON, this is that process.
"""

import json
import logging
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pi_common.analysis.behaviour import Behaviour, Unseen, Use, joined
from pi_common.analysis.reading import analyse
from pi_common.layouts.interface import Contents
from pi_common.layouts.reading import read_folder, read_wheel

MAX_BYTES_IN_THREAD = 128 << 10  # unpacked. Up to here, starting a process would cost more than it saves
MAX_SECONDS = 45  # the client that uploads a wheel waits for this
MAX_SECONDS_FOR_A_TREE = 180
LIBRARIES = "site-packages"  # the folder in which a page shows a release's Python dependencies


class Unpacked(NamedTuple):
    """A release on disk. A mirrored one has its npm dependencies inside it, and its libraries beside it."""

    top: Path
    is_wheel: bool = True
    libraries: Mapping[str, Path] = {}  # by NAME@VERSION

    def contents(self) -> Contents:
        """Read what it holds, as the host does."""
        return read_wheel(self.top) if self.is_wheel else read_folder(self.top)


def analyse_release(release: Unpacked, facts: Contents) -> Behaviour:
    """Return what a release does. If reading it fails or takes too long, all of it is unseen."""
    size = sum(path.stat().st_size for path in release.top.rglob("*") if path.is_file())
    try:
        if size <= MAX_BYTES_IN_THREAD and not release.libraries:
            return analyse(release.top, facts)
        return _analyse_in_a_process(release)
    except subprocess.TimeoutExpired:
        return all_unseen(Unseen.LARGE)
    except Exception:  # a fault of the analysis must not take a published release's page away
        logging.getLogger(__name__).exception("the analysis of a release failed")
        return all_unseen(Unseen.UNPARSED)


def _analyse_in_a_process(release: Unpacked) -> Behaviour:
    seconds = MAX_SECONDS if release.is_wheel and not release.libraries else MAX_SECONDS_FOR_A_TREE
    request = json.dumps(release, default=str).encode()
    printed = subprocess.check_output([sys.executable, "-P", "-m", __name__], input=request, timeout=seconds)
    return Behaviour.from_table(json.loads(printed))


def _of_library(label: str, top: Path) -> Behaviour:
    found = analyse(top, read_wheel(top)).as_dependency(label)
    folder = f"{LIBRARIES}/{label}"
    return Behaviour(
        [each._replace(file=f"{folder}/{each.file}") for each in found.uses],
        [each._replace(file=f"{folder}/{each.file}") for each in found.suspicions],
    )


def all_unseen(why: Unseen) -> Behaviour:
    """Return the behaviour of a release that could not be read at all. Its one use names no file."""
    return Behaviour([Use("unknown", why.value, "", 0)])


if __name__ == "__main__":
    folder, is_wheel, libraries = json.load(sys.stdin)
    own = analyse(Path(folder), Unpacked(Path(folder), is_wheel).contents())
    others = [_of_library(label, Path(top)) for label, top in libraries.items()]
    json.dump((joined([own, *others]) if others else own).table(), sys.stdout)
