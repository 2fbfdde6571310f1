"""The terminal UI against Pi's, each in a pseudo-terminal that answers queries as a real one does."""

import os
import pty
import re
import select
import subprocess
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks import model as streams
from benchmarks.agent import SCALE, User, side_by_side
from benchmarks.measure import Sample

SECTION = (
    "## A heading\n\n" + "Some **bold** words and `code` in a sentence that goes on. " * 6 + "\n\n"
    "- one thing\n- another thing\n\n```python\n"
    + "total = sum(item.price for item in items)  # note\n" * 8
    + "```\n\n"
)
DELTA_CHARS, DELTAS_A_SECOND = 8, 1000
_QUERY = re.compile(rb"\x1b\](1[01]|4;\d+);\?|\x1b\[c")


class Terminal:
    def __init__(self, user: User) -> None:
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        env = user.env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self.began = time.monotonic()
        command = [*user.program, "--model", "local/scripted"]
        ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self._process = subprocess.Popen(command, env=env, cwd=user.cwd, start_new_session=True, **ends)
        os.close(theirs)
        self.wait_for(b"scripted")  # in the footer
        self.type(b"QZ")
        self.wait_for(b"Z")

    def type(self, keys: bytes) -> None:
        os.write(self._ours, keys)

    def wait_for(self, text: bytes) -> None:
        seen = b""
        while text not in seen:
            assert select.select([self._ours], [], [], 60)[0], seen
            seen = seen[-100:] + (data := os.read(self._ours, 1 << 16))
            for query in _QUERY.finditer(data):
                shade = b"/".join([b"0000" if query[1] == b"11" else b"cccc"] * 3)
                self.type(b"\x1b]%s;rgb:%s\a" % (query[1], shade) if query[1] else b"\x1b[?62c")

    @property
    def cpu_seconds(self) -> float:
        return sum(psutil.Process(self._process.pid).cpu_times()[:2])

    @property
    def peak_mebibytes(self) -> float:
        return int(Path(f"/proc/{self._process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._ours)


def usable_editor(user: User) -> Callable[[], Sample]:
    def once() -> Sample:
        with closing(Terminal(user)) as terminal:
            return Sample(time.monotonic() - terminal.began, terminal.peak_mebibytes)

    return once


def streaming(user: User) -> Callable[[], Sample]:
    """40 kB of Markdown over five seconds. The figure is CPU time."""
    answer = SECTION * 50 * SCALE

    def paced(number: int) -> Iterator[bytes]:
        began = time.monotonic()
        for count, place in enumerate(range(0, len(answer), DELTA_CHARS)):
            time.sleep(max(0, began + count / DELTAS_A_SECOND - time.monotonic()))
            yield streams.chunk({"content": answer[place : place + DELTA_CHARS]})
        yield streams.text(["FINIS"])

    def once() -> Sample:
        user.model.expect(paced)
        with closing(Terminal(user)) as terminal:
            time.sleep(0.5)
            before = terminal.cpu_seconds
            terminal.type(b"\r")
            terminal.wait_for(b"FINIS")
            return Sample(terminal.cpu_seconds - before, terminal.peak_mebibytes)

    return once


if __name__ == "__main__":
    side_by_side({"terminal: start to an editor": usable_editor, "terminal: CPU while streaming": streaming})
