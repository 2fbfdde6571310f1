"""What isolation adds to one call of a tool whose worker is running, and how long a confined start takes."""

import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.agent import PYTHON_TOOL, TYPESCRIPT_TOOL
from pi_host import create_agent_session
from pi_host.kernel.abort import Abort
from pi_host.kernel.calls import Call
from pi_host.security.sandbox import enforcer

CALLS = 2000
STARTS = 30
HOOKS = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "true"}]}]}}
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
        print(f"a call to {language} | {times_of} | +{each - inside:.2f} ms")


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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder) / "calls"))
        asyncio.run(starts(Path(folder) / "starts"))
