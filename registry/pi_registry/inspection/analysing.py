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
MAX_SECONDS = 45  # under the minute after which proxies and upload clients commonly give up


def analyse_wheel(top: Path, facts: Contents) -> Behaviour:
    """Return what the wheel in `top` does. If reading it fails or takes too long, all of it is unseen."""
    if sum(path.lstat().st_size for path in top.rglob("*") if path.is_file()) <= MAX_BYTES_IN_THREAD:
        return analyse(top, facts)
    command = [sys.executable, "-P", "-m", __name__, str(top)]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=MAX_SECONDS, check=True
        )
    except subprocess.TimeoutExpired:
        return all_unseen(Unseen.LARGE)
    except subprocess.CalledProcessError as error:
        logging.getLogger(__name__).error("the analysis of a wheel failed: %r", error.stderr[-2000:])
        return all_unseen(Unseen.UNPARSED)
    return Behaviour.from_table(json.loads(done.stdout))


def all_unseen(why: Unseen) -> Behaviour:
    """Return the behaviour of a wheel that could not be read at all. Its one use names no file."""
    return Behaviour([Use("unknown", why.value, "", 0)])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    json.dump(analyse(folder, read_wheel(folder)).table(), sys.stdout)
