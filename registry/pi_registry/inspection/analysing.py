"""Running the shared analysis on an unpacked wheel, without holding up the server.

Parsing holds Python's lock, for seconds on a large file, so a large wheel is read by a process of its own.
Run as a module with a wheel's folder, this is that process.
"""

import json
import logging
import subprocess
import sys
from pathlib import Path

from pi_common.analysis.behaviour import Behaviour, Unseen, Use
from pi_common.analysis.reading import analyse
from pi_common.layouts.interface import Contents
from pi_common.layouts.reading import read_wheel

MAX_BYTES_IN_THREAD = 128 << 10  # unpacked. Up to here, starting a process would cost more than it saves
MAX_SECONDS = 45  # the client that uploads a wheel waits for this


def analyse_wheel(top: Path, facts: Contents) -> Behaviour:
    """Return what the wheel in `top` does. If reading it fails or takes too long, all of it is unseen."""
    size = sum(path.stat().st_size for path in top.rglob("*") if path.is_file())
    try:
        return analyse(top, facts) if size <= MAX_BYTES_IN_THREAD else _analyse_in_a_process(top)
    except subprocess.TimeoutExpired:
        return all_unseen(Unseen.LARGE)
    except Exception:  # a fault of the analysis must not take a published release's page away
        logging.getLogger(__name__).exception("the analysis of a wheel failed")
        return all_unseen(Unseen.UNPARSED)


def _analyse_in_a_process(top: Path) -> Behaviour:
    command = [sys.executable, "-P", "-m", __name__, str(top)]
    printed = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=MAX_SECONDS)
    return Behaviour.from_table(json.loads(printed))


def all_unseen(why: Unseen) -> Behaviour:
    """Return the behaviour of a wheel that could not be read at all. Its one use names no file."""
    return Behaviour([Use("unknown", why.value, "", 0)])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    json.dump(analyse(folder, read_wheel(folder)).table(), sys.stdout)
