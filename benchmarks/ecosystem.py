"""Published packages, in both programs.

python -m benchmarks.ecosystem FOLDER npm:NAME@VERSION...   # install them there; runs none of their code
python -m benchmarks.ecosystem FOLDER                       # start with them; give this no network

FOLDER gets three homes: `plain` as `pi install --yes` leaves it, `ours` with `--full-access`, and `pi`.
"""

import json
import os
import shutil
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks import model as streams
from benchmarks.agent import User
from benchmarks.measure import OURS, RUNS, Sample, compare, environment, peer, run
from benchmarks.model import Model
from benchmarks.terminal import Terminal


def install(
    program: list[str], home: Path, sources: list[str], *, cold: bool, flags: Sequence[str] = ()
) -> Callable[[], Sample]:
    """Warm, ours has its store and lock, and Pi has npm's cache."""
    env = {**os.environ, **environment(home), "npm_config_ignore_scripts": "true"}
    agent = home / ".pi/agent"

    def once() -> Sample:
        for folder in [home] if cold else [agent / "installed", agent / "npm"]:
            shutil.rmtree(folder, ignore_errors=True)
        home.mkdir(parents=True, exist_ok=True)
        commands = [["--yes", *flags, *sources]] if program == OURS else [[source] for source in sources]
        samples = [run([*program, "install", *each], env=env, cwd=home) for each in commands]
        entries = json.loads((agent / "settings.json").read_text())["packages"]
        confined = [each for each in entries if isinstance(each, dict) and "permissions" in each]
        assert len(entries) == len(sources) and bool(confined) == (program == OURS and not flags)
        return Sample(sum(each.seconds for each in samples))

    return once


def start(user: User, tools: set[frozenset[str]], *, first: bool = False) -> Callable[[], Sample]:
    """Time a start to its first request, with the summed PSS of all processes then.

    `tools` gathers the names that each side offered, which must be the same, and no side may report a
    failure. With `first`, nothing is left of earlier starts: Pi keeps that in the temporary folder, and we in
    the cache.
    """
    temporary = user.home / "tmp"
    user.env["TMPDIR"] = str(temporary)

    def once() -> Sample:
        sizes = []

        def reply(number: int) -> bytes:
            [starter] = psutil.Process().children()
            sizes.append(sum(map(_shared_size, starter.children(recursive=True))))
            return streams.text(["done"])

        for folder in [temporary, user.home / ".pi/agent/cache"] if first else []:
            shutil.rmtree(folder, ignore_errors=True)
        temporary.mkdir(exist_ok=True)
        sample = user.ask("-p", reply=reply)
        offered = json.loads(user.model.last_request)["tools"]
        tools.add(frozenset(each["function"]["name"] for each in offered))
        assert len(tools) == 1 and len(offered) > 4, tools
        assert "failed" not in sample.stderr.lower(), sample.stderr
        return Sample(user.model.arrivals[0] - sample.began, sizes[0] / (1 << 20))

    return once


def _shared_size(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.NoSuchProcess:
        return 0


def editor(user: User) -> Callable[[], Sample]:
    def once() -> Sample:
        with closing(Terminal(user, shown="──".encode())) as terminal:
            return Sample(time.monotonic() - terminal.began)

    return once


def measure_installs(top: Path, sources: list[str]) -> None:
    for cold in (True, False):
        sides = {"ours": (OURS, top / "plain"), "Pi": (peer(), top / "pi")}
        installs = {side: install(*where, sources, cold=cold) for side, where in sides.items()}
        compare(f"install published packages, {'cold' if cold else 'warm'}", installs, min(RUNS, 3))
    install(OURS, top / "ours", sources, cold=True, flags=["--full-access"])()


def measure_starts(top: Path) -> None:
    if len(socket.if_nameindex()) > 1:
        sys.exit("This runs strangers' code. Put `bwrap --unshare-net --dev-bind / /` before it.")
    model, tools = Model(), set[frozenset[str]]()
    pi = User(peer(), top / "pi", model)
    for home, access in (("plain", "plain install"), ("ours", "full access")):
        ours = User(OURS, top / home, model)
        first = {"ours": start(ours, tools, first=True), "Pi": start(pi, tools, first=True)}
        compare(f"first start with published packages, {access}", first, min(RUNS, 3))
        later = {"ours": start(ours, tools), "Pi": start(pi, tools)}
        compare(f"start with published packages, {access}", later)
        compare(f"terminal: usable editor with them, {access}", {"ours": editor(ours), "Pi": editor(pi)})


if __name__ == "__main__":
    if sys.argv[2:]:
        measure_installs(Path(sys.argv[1]).absolute(), sys.argv[2:])
    else:
        measure_starts(Path(sys.argv[1]).absolute())
