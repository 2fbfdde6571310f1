"""The agent against Pi. Name workloads to run only those. BENCH_SCALE multiplies their sizes, without Pi."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import model as streams
from benchmarks.measure import OURS, Sample, compare, environment, peer, run
from benchmarks.model import Model

SCALE = int(os.environ.get("BENCH_SCALE", 1))
PYTHON_TOOL = """
from pi_sdk import hookimpl, tool

@tool
def tool_N(text: str) -> str:
    "Give the text back."
    return text

@hookimpl
def pi_tools():
    return [tool_N]
"""
TYPESCRIPT_TOOL = """
export default function (pi) {
  pi.registerTool({
    name: "tool_N", label: "tool_N", description: "Give the text back.",
    parameters: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
    execute: async (id, { text }) => ({ content: [{ type: "text", text }], details: {} }),
  });
}
"""


class User:
    """One program, with a home and a project of its own."""

    def __init__(self, program: list[str], home: Path, model: Model) -> None:
        self.program, self.home, self.model, self.cwd = program, home, model, home / "project"
        self.env = environment(home) | {"PI_OFFLINE": "1"}
        self.cwd.mkdir(parents=True, exist_ok=True)
        model.configure(home)

    def ask(
        self, *flags: object, reply: Callable[[int], bytes] = lambda number: streams.text(["done"])
    ) -> Sample:
        self.model.expect(lambda number: [reply(number)])
        return run([*self.program, "--model", "local/scripted", *flags, "go"], env=self.env, cwd=self.cwd)


Workload = Callable[[User], Callable[[], Sample]]


def start(user: User, packages: int = 0) -> Callable[[], Sample]:
    folders = [user.home / f"packages/p{number}" for number in range(packages)]
    for number, folder in enumerate(folders):
        extension, code = ("py", PYTHON_TOOL) if user.program == OURS else ("ts", TYPESCRIPT_TOOL)
        _write(folder / f"extensions/main.{extension}", code.replace("_N", f"_{number}"))
        _write(
            folder / f"skills/s{number}/SKILL.md", f"---\nname: s{number}\ndescription: A skill.\n---\nDo it."
        )
        _write(folder / f"prompts/p{number}.md", "---\ndescription: A prompt.\n---\nDo $1.")
    if user.program == OURS and folders:
        run([*OURS, "install", "--yes", *folders], env=user.env, cwd=user.cwd)
    elif folders:
        _write(user.home / ".pi/agent/settings.json", json.dumps({"packages": list(map(str, folders))}))

    def once() -> Sample:
        sample, request = user.ask("-p"), user.model.last_request
        assert request.count(b'"name":"tool_') == request.count(b"<location>") == packages
        return sample._replace(seconds=user.model.arrivals[0] - sample.began)

    return once


def turns(user: User, count: int = 300 * SCALE) -> Callable[[], Sample]:
    _write(user.cwd / "file.txt", f"{'x' * 79}\n" * 100)

    def reply(number: int) -> bytes:
        return (
            streams.call(f"c{number}", "read", {"path": "file.txt"})
            if number < count
            else streams.text(["done"])
        )

    def once() -> Sample:
        sample = user.ask("-p", "--session-dir", "saved", reply=reply)
        [session] = user.cwd.glob("saved/*.jsonl")
        assert min(session.stat().st_size, len(user.model.last_request)) > count * 8000
        session.unlink()
        return sample

    return once


def deltas(user: User, count: int = 50_000 * SCALE) -> Callable[[], Sample]:
    stream = streams.text(["word "] * count)

    def once() -> Sample:
        sample = user.ask("--mode", "json", reply=lambda number: stream)
        assert sample.stdout.count('"text_delta"') == count
        return sample

    return once


def large_call(user: User, size: int = 200_000 * SCALE) -> Callable[[], Sample]:
    arguments = {"path": "out.txt", "content": f"{'x' * 79}\n" * (size // 80)}
    replies = [streams.call("c", "write", arguments, size // 40), streams.text(["done"])]

    def once() -> Sample:
        sample = user.ask("-p", reply=replies.__getitem__)
        assert (user.cwd / "out.txt").stat().st_size == size
        (user.cwd / "out.txt").unlink()
        return sample

    return once


def resume(user: User, *, is_first: bool, count: int = 50_000 * SCALE) -> Callable[[], Sample]:
    """The first resume finds a file that pi-host has never seen. A later one has its index in the cache."""
    with (original := user.home / "long.jsonl").open("w") as file:
        file.writelines(
            f"{json.dumps(entry, separators=(',', ':'))}\n" for entry in _long_session(user.cwd, count)
        )

    def once() -> Sample:
        shutil.copyfile(original, copy := user.home / "resumed.jsonl")
        if is_first:
            shutil.rmtree(user.home / ".pi/agent/cache/sessions", ignore_errors=True)
        os.sync()  # or else the one that syncs its session would pay for the copy
        sample = user.ask("-p", "--session", copy)
        assert b"The story so far" in user.model.last_request and len(user.model.last_request) < 100_000
        return sample

    return once


def search(user: User, tool: str, count: int = 60_000 * SCALE) -> Callable[[], Sample]:
    """Pi needs `rg` and `fd` on PATH, and with an older `fd` a repository."""
    run(["git", "init", "-q"], cwd=user.cwd)
    for number in range(count):
        _write(user.cwd / f"d{number % 600}/f{number}.txt", "some words\n" * 100 + f"mark{number}\n")
    arguments = {"pattern": "mark777$" if tool == "grep" else "f777.txt"}
    replies = [streams.call("c", tool, arguments), streams.text(["done"])]

    def once() -> Sample:
        sample = user.ask("-p", "--tools", tool, reply=replies.__getitem__)
        assert b"d177/f777.txt" in user.model.last_request
        return sample

    return once


def _long_session(cwd: Path, count: int) -> Iterator[dict[str, Any]]:
    stamp, kinds = "2026-01-01T00:00:00.000Z", ("input", "output", "cacheRead", "cacheWrite")
    usage = dict.fromkeys((*kinds, "totalTokens"), 1) | {"cost": dict.fromkeys((*kinds, "total"), 0)}
    reply = {"role": "assistant", "api": "openai-completions", "provider": "local", "model": "scripted"}
    speakers = [{"role": "user"}, reply | {"usage": usage, "stopReason": "stop"}]
    said = {"content": [{"type": "text", "text": "some words\n" * 143}], "timestamp": 1}
    summary = {"summary": "The story so far", "firstKeptEntryId": f"{count - 20:08x}", "tokensBefore": 1}
    yield {"type": "session", "version": 3, "id": "long", "timestamp": stamp, "cwd": str(cwd)}
    for number in range(count + 1):
        links = {
            "id": f"{number:08x}",
            "parentId": f"{number - 1:08x}" if number else None,
            "timestamp": stamp,
        }
        kind, fields = (
            ("message", {"message": speakers[number % 2] | said})
            if number < count
            else ("compaction", summary)
        )
        yield {"type": kind, **links, **fields}


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def side_by_side(workloads: dict[str, Workload]) -> None:
    model = Model()
    for name, workload in workloads.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            with tempfile.TemporaryDirectory() as folder:
                programs = {"ours": OURS} if SCALE > 1 else {"ours": OURS, "Pi": peer()}
                compare(
                    name,
                    {
                        side: workload(User(program, Path(folder, side), model))
                        for side, program in programs.items()
                    },
                )


if __name__ == "__main__":
    side_by_side(
        {
            "start to first request": start,
            "the same with 50 packages": partial(start, packages=50 * SCALE),
            "300 turns": turns,
            "50,000 deltas": deltas,
            "200 kB tool call": large_call,
            "resume 100 MB, the first time": partial(resume, is_first=True),
            "resume 100 MB, a later time": partial(resume, is_first=False),
            "grep 60,000 files": partial(search, tool="grep"),
            "find in 60,000 files": partial(search, tool="find"),
        }
    )
