"""Timing two programs in turn, and printing the ratio."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

OURS = [str(Path(sys.executable).with_name("pi"))]
RUNS = int(os.environ.get("BENCH_RUNS", 7))
# Linux counts the memory of whoever starts a program toward its peak, so something small must start it.
_STARTER = """
import os, sys, time
began = time.monotonic()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{began} {time.monotonic()} {used.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Sample(NamedTuple):
    seconds: float
    mebibytes: float = 0  # the peak resident size of the largest process
    stdout: str = ""
    began: float = 0  # by time.monotonic
    stderr: str = ""


def peer() -> list[str]:
    """The command that runs Pi."""
    if not (folder := os.environ.get("PI_REFERENCE")):
        sys.exit("Set PI_REFERENCE to a folder made by .ci/reference.")
    return [f"{folder}/node/bin/node", os.path.realpath(f"{folder}/node_modules/.bin/pi")]


def environment(home: Path) -> dict[str, str]:
    """Nothing of the user's own, so that both programs start equal."""
    node = os.path.join(os.environ.get("PI_REFERENCE", ""), "node/bin")
    path = f"{node}:{os.environ['PATH']}"
    return {
        "HOME": str(home),
        "PATH": path,
        "LANG": "C.UTF-8",
        "PI_SKIP_VERSION_CHECK": "1",
        "PI_TELEMETRY": "0",
    }


def run(command: Sequence[object], **options: Any) -> Sample:
    """Run to the end. `options` are those of subprocess.run. A failure ends the benchmark."""
    with tempfile.NamedTemporaryFile("r") as figures, tempfile.TemporaryFile("w+") as stdout:
        starter = [sys.executable, "-ISc", _STARTER, figures.name, *map(str, command)]
        done = subprocess.run(
            starter, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE, **options
        )
        if done.returncode:
            stdout.seek(0)
            sys.exit(f"{command} failed:\n{stdout.read()[-2000:]}{done.stderr.decode()}")
        began, ended, peak = map(float, figures.read().split())
        stdout.seek(0)
        mebibytes = peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)
        return Sample(ended - began, mebibytes, stdout.read(), began, done.stderr.decode(errors="replace"))


def compare(name: str, sides: Mapping[str, Callable[[], Sample]], runs: int = RUNS) -> None:
    """Warm each side up once, run them in turn, and print the medians. Ratios are the first ÷ each other.

    Each side must check that its run did the work. With BENCH_JSON set, the row is also appended there.
    """
    rounds = [[side()[:2] for side in sides.values()] for _ in range(runs + 1)][1:]
    medians = {
        label: [statistics.median(each[place][figure] for each in rounds) for figure in (0, 1)]
        for place, label in enumerate(sides)
    }
    ours, *others = medians.values()
    figures = [
        f"{label} {seconds:.4g} s" + f", {memory:.0f} MiB" * bool(memory)
        for label, (seconds, memory) in medians.items()
    ]
    ratios = [
        f"time {ours[0] / seconds:.2f}" + (f", memory {ours[1] / memory:.2f}" if memory else "")
        for seconds, memory in others
    ]
    print(" | ".join([name, *figures, *ratios]), flush=True)
    if path := os.environ.get("BENCH_JSON"):
        with open(path, "a") as file:
            print(json.dumps({"name": name, "medians": medians}), file=file)
