"""What isolation adds to a call and to a long conversation, and how long a confined start takes."""

import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.agent import PYTHON_TOOL, SCALE, TYPESCRIPT_TOOL
from pi_host import create_agent_session
from pi_host.kernel.abort import Abort
from pi_host.kernel.calls import Call
from pi_host.security.sandbox import enforcer

CALLS = 2000
STARTS = 30
HOOKS = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "true"}]}]}}
TURNS = (30 * SCALE, 300 * SCALE)
TOGETHER = (10, 100)
AT_START = "from pi_sdk import hookimpl\n@hookimpl\ndef pi_session_start(): pass\n"
LISTENERS = {
    "main.py": """
from pi_sdk import hookimpl

@hookimpl
def pi_context(event):
    return {"messages": event["messages"][1:]}
""",
    "main.ts": 'export default (pi) => pi.on("context", (it) => ({ messages: it.messages.slice(1) }));',
}
SERVER = {"command": "true", "permissions": {}}


async def main(home: Path) -> None:
    sides = {
        "isolated": "api = 1\n[permissions]\n",
        "node": "api = 1\n[permissions]\n",
        "in_process": "api = 1\n",
    }
    for name, manifest in sides.items():
        (home / name / "extensions").mkdir(parents=True)
        file, code = ("main.ts", TYPESCRIPT_TOOL) if name == "node" else ("main.py", PYTHON_TOOL)
        (home / name / "extensions" / file).write_text(code.replace("tool_N", name))
        (home / name / "pi.toml").write_text(manifest)
    (home / "project").mkdir()
    times: dict[str, list[float]] = {name: [] for name in sides}
    async with await create_agent_session(
        cwd=home / "project", agent_dir=home / "agent", extensions=[home / name for name in sides]
    ) as agent:
        assert (
            agent.toolbox.active["isolated"].plugin.grant
            and not agent.toolbox.active["in_process"].plugin.grant
        )
        tools = agent.toolbox.bound(agent.toolbox.active)
        for name in [*sides] * CALLS:
            call = Call(
                {"type": "toolCall", "id": "c", "name": name, "arguments": {"text": "hi"}}, "key", None
            )
            began = time.perf_counter()
            result = await agent.conversation.caller.call(call, tools, Abort())
            times[name].append(time.perf_counter() - began)
            assert result["content"] == [{"type": "text", "text": "hi"}]
    *isolated, inside = (statistics.median(each) * 1000 for each in times.values())
    for language, each in zip(("Python", "Node"), isolated, strict=True):
        times_of = f"{enforcer()} {each:.2f} ms | in process {inside:.2f} ms"
        print(f"a call to {language} | {times_of} | {each - inside:+.2f} ms")


async def starts(home: Path) -> None:
    """Time a worker from nothing to its first answer, and a hook and a server's program from start to end."""
    files = {
        "worker/extensions/main.py": PYTHON_TOOL,
        "worker/pi.toml": "api = 1\n[permissions]\n",
        "hook/.claude-plugin/plugin.json": '{"name": "hook"}',
        "hook/hooks/hooks.json": json.dumps(HOOKS),
        "hook/pi.toml": 'api = 1\n[permissions]\nagent = ["conversation"]\n',
        "project/README.md": "",
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    async with await create_agent_session(
        cwd=home / "project", agent_dir=home / "agent", extensions=[home / "worker", home / "hook"]
    ) as agent:
        workspace = agent.workspace
        assert [plugin for plugin, _ in workspace.plugins.hooks["input"] if plugin.owner.name == "hook"]

        async def worker() -> None:
            await agent.toolbox.active["tool_N"].plugin.runner.load()

        async def hook() -> None:
            await workspace.plugins.dispatch({"type": "input", "text": "hi", "source": "interactive"})

        async def server() -> None:
            start = workspace.programs.admit_server("server", str(home / "agent/mcp.json"), SERVER)
            process = await asyncio.create_subprocess_exec(*start["command"], env=start["env"])
            assert await process.wait() == 0

        for run in (worker, hook, server):
            times = []
            for _ in range(STARTS):
                began = time.perf_counter()
                await run()
                times.append(time.perf_counter() - began)
            median, least = statistics.median(times) * 1000, min(times) * 1000
            print(f"start of a {run.__name__} | {enforcer()} {median:.0f} ms | at best {least:.0f} ms")


async def listening(home: Path) -> None:
    """Count the CPU, in the host and the worker, of a `context` listener that leaves out a message.

    Each turn adds a call and its result of 8 kB.
    """
    (home / "project").mkdir(parents=True)
    for file, code in LISTENERS.items():
        kit = home / Path(file).suffix[1:]
        (kit / "extensions").mkdir(parents=True)
        (kit / "extensions" / file).write_text(code)
        (kit / "pi.toml").write_text('api = 1\n[permissions]\nagent = ["conversation", "steer"]\n')
        async with await create_agent_session(
            cwd=home / "project", agent_dir=home / "agent", extensions=[kit]
        ) as agent:
            figures = []
            for turns in (1, *TURNS):
                messages: list[Any] = []
                began = cpu_seconds()
                for turn in range(turns):
                    messages += _turn(turn)
                    event = await agent.workspace.plugins.dispatch({"type": "context", "messages": messages})
                    assert len(event["messages"]) == len(messages) - 1
                figures.append(cpu_seconds() - began)
            each = [f"{turns} turns {took:.2f} s" for turns, took in zip(TURNS, figures[1:], strict=True)]
            print(f"CPU of a context listener in {file} |", " | ".join(each))


def _turn(number: int) -> list[Any]:
    call = {"type": "toolCall", "id": f"c{number}", "name": "read", "arguments": {"path": "file.txt"}}
    usage = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0) | {"cost": {"total": 0}}
    result = {"toolCallId": call["id"], "toolName": "read", "isError": False}
    return [
        {"role": "assistant", "content": [call], "stopReason": "toolUse", "usage": usage},
        {"role": "toolResult", "content": [{"type": "text", "text": f"{number:79}\n" * 100}], **result},
    ]


def cpu_seconds() -> float:
    """Return the CPU time so far of this process and of those below it that still run."""
    return sum(sum(each.cpu_times()[:2]) for each in (psutil.Process(), *psutil.Process().children(True)))


async def together(home: Path) -> None:
    """Time the start of a session whose confined packages all listen for it."""
    (home / "project").mkdir(parents=True)
    kits = [home / f"kit{number}" for number in range(max(TOGETHER))]
    for kit in kits:
        (kit / "extensions").mkdir(parents=True)
        (kit / "extensions/main.py").write_text(AT_START)
        (kit / "pi.toml").write_text("api = 1\n[permissions]\n")
    for count in TOGETHER:
        for _ in range(2):  # the first learns what they declare
            began = time.perf_counter()
            async with await create_agent_session(
                cwd=home / "project", agent_dir=home / "agent", extensions=kits[:count]
            ) as agent:
                took, plugins = time.perf_counter() - began, agent.workspace.plugins
                assert sum(bool(plugin.grant) for plugin, _ in plugins.hooks["session_start"]) == count
                assert not plugins.unstarted
        print(f"start of {count} workers together | {enforcer()} {took:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder) / "calls"))
        asyncio.run(starts(Path(folder) / "starts"))
        asyncio.run(together(Path(folder) / "together"))
        asyncio.run(listening(Path(folder) / "listening"))
