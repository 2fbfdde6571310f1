"""One try at one task: a run of pi in a fresh folder, and then the task's check."""

import asyncio
import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pi_evals.tasks import Task
from pi_sdk import Context, PiError, run_process
from pi_sdk.messages import is_priced

# So that an installed copy of the package is no part of the run without it.
BARE = ("--no-extensions", "--no-skills", "--no-prompt-templates", "--no-context-files", "--no-approve")


class Outcome(NamedTuple):
    passed: bool
    cost: float
    tokens: int
    is_priced: bool


async def trial(task: Task, flags: list[str], seconds: float, ctx: Context) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="pi-eval-", ignore_cleanup_errors=True) as top:
        work, sessions, output = Path(top, "work"), Path(top, "sessions"), bytearray()
        if task.folder:
            await asyncio.to_thread(shutil.copytree, task.folder, work, symlinks=True)
        work.mkdir(exist_ok=True)
        pi = [sys.executable, "-P", "-m", "pi_host", "--mode=json", f"--agent-dir={ctx.agent_dir}", *BARE]
        prompt = " " * task.prompt.startswith("@") + task.prompt  # or else it would name a file
        options = [f"--session-dir={sessions}", f"--max-time={seconds}", *flags, "--", prompt]
        code = await run_process([*pi, *options], output.extend, cwd=work)
        if problem := _problem(bytes(output), code):
            raise PiError(f"task {task.name} could not be run: {problem}")
        entries = [entry for file in sessions.rglob("*.jsonl") for entry in _records(file.read_bytes())]
        used = [usage for entry in entries if (usage := entry.get("message", entry).get("usage"))]
        tokens = sum(each[kind] for each in used for kind in ("input", "output", "cacheRead", "cacheWrite"))
        cost = sum(each["cost"]["total"] for each in used)
        return Outcome(await _passes(task, work, seconds), cost, tokens, all(map(is_priced, used)))


async def _passes(task: Task, work: Path, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await run_process(["sh", "-c", task.check], lambda _: None, cwd=work) == 0
    return False


def _problem(output: bytes, code: int) -> str | None:
    """A broken set-up or an outage must not be counted against either side. Meeting a budget is counted."""
    last = {event.get("type"): event for event in _records(output)}
    if failure := last.get("extension_error"):
        return f"{failure['package']} failed in {failure['event']}: {failure['error']}"
    if (reply := last.get("turn_end", {}).get("message", {})).get("stopReason") == "error":
        return str(reply.get("errorMessage"))
    if code and "budget_exceeded" not in last:
        said = [line for line in output.splitlines() if not line.startswith(b"{")]
        return b"\n".join(said[-5:]).decode(errors="replace") or f"pi exited with {code}"
    return None


def _records(data: bytes) -> list[dict[str, Any]]:
    records = []
    for line in data.splitlines():
        with suppress(ValueError):  # stderr is among them
            records += [json.loads(line)] if line.startswith(b"{") else []
    return records
