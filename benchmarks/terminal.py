"""The terminal UI against Pi's, each in a pseudo-terminal that answers queries as a real one does."""

import json
import os
import pty
import re
import select
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks import model as streams
from benchmarks.agent import SCALE, User, side_by_side
from benchmarks.measure import OURS, Sample, compare
from pi_sdk.wire import dumps

SECTION = (
    "## A heading\n\n" + "Some **bold** words and `code` in a sentence that goes on. " * 6 + "\n\n"
    "- one thing\n- another thing\n\n```python\n"
    + "total = sum(item.price for item in items)  # note\n" * 8
    + "```\n\n"
)
DELTA_CHARS, DELTAS_A_SECOND = 8, 1000
_QUERY = re.compile(rb"\x1b\](1[01]|4;\d+);\?|\x1b\[c")


class Terminal:
    def __init__(self, user: User, shown: bytes = b"scripted") -> None:
        """Start a program, wait for what is `shown` (by default in the footer), and see it echo a key."""
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        env = user.env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self.began = time.monotonic()
        command = [*user.program, "--model", "local/scripted"]
        ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self._process = subprocess.Popen(command, env=env, cwd=user.cwd, start_new_session=True, **ends)
        os.close(theirs)
        self.wait_for(shown)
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


def session_list(user: User, count: int, *, search: bool = False) -> Callable[[], Sample]:
    """From `/resume` to its first rows or, with `search`, to a word that only the oldest session has."""
    user.ask("-p")
    [first] = user.home.glob(".pi/agent/sessions/*/*.jsonl")
    header, *entries = map(json.loads, first.read_text().splitlines())
    output = {"role": "toolResult", "toolCallId": "a", "content": [{"type": "text", "text": "x = 1\n" * 600}]}
    for number in range(count):
        texts = [
            f"Task {number}",
            *["Some words that were said. " * 20] * 18,
            f"{'' if number else 'aardvark '}kept",
        ]
        said = [{"role": "user", "content": text} for text in texts]
        messages = [*said, *[output] * 10]
        lines = [header, *(entries[-1] | {"id": str(n), "message": each} for n, each in enumerate(messages))]
        first.with_name(f"{number}.jsonl").write_bytes(b"".join(dumps(line) + b"\n" for line in lines))

    def once() -> Sample:
        with closing(Terminal(user)) as terminal:
            time.sleep(0.5)
            began = time.monotonic()
            terminal.type(b"\x15/resume\r")
            terminal.wait_for(b"messages")
            if search:
                terminal.type(b"aardvark")
                terminal.wait_for(b"kept")
            return Sample(time.monotonic() - began, terminal.peak_mebibytes)

    return once


def file_completion(user: User) -> Callable[[], Sample]:
    """CPU time to type a name after `@`, in a repository of 49,000 files with 100 rules of what to ignore."""
    rules = (f"*.e{number}\nbuilt{number}/\n" for number in range(50))
    (user.cwd / ".gitignore").write_text("".join(rules))
    for number in range(490):
        (folder := user.cwd / f"src/part{number // 20}/area{number}").mkdir(parents=True)
        for file in range(100):
            (folder / f"module_{number}_{file}.py").touch()
    (folder / "warehouse.zig").touch()

    def once() -> Sample:
        with closing(Terminal(user)) as terminal:
            time.sleep(0.5)
            before = terminal.cpu_seconds
            for key in b"\x15@warehouse":
                terminal.type(bytes([key]))
                time.sleep(0.15)
            terminal.wait_for(b"zig")
            return Sample(terminal.cpu_seconds - before, terminal.peak_mebibytes)

    return once


def against_ourselves() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = streams.Model()
        many, few, searched, project = (User(OURS, Path(folder, str(n)), model) for n in range(4))
        compare("the session list", {"3,000": session_list(many, 3000), "30": session_list(few, 30)})
        compare("searching 3,000 sessions", {"ours": session_list(searched, 3000, search=True)})
        compare("CPU for @ in 49,000 files", {"ours": file_completion(project)})


if __name__ == "__main__":
    side_by_side({"terminal: start to an editor": usable_editor, "terminal: CPU while streaming": streaming})
    if not sys.argv[1:] or "ourselves" in sys.argv:
        against_ourselves()
