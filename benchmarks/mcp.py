"""A locked MCP server from its start to its list of tools, beside the same entry run by npx or uvx.

Both go through a session's own client, and then as another agent starts them: ours by `pi-host mcp serve`.
They are fetched first, and run with no network.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import RUNS, environment
from pi_host import create_agent_session

FILES, GIT = "@modelcontextprotocol/server-filesystem@2026.1.14", "mcp-server-git==2026.1.14"
SERVERS = {
    "npx": {"command": "npx", "args": ["-y", FILES, "."]},
    "uvx": {"command": "uvx", "args": ["--with", "mcp<2", GIT]},
}
GRANT = {"permissions": {"filesystem": ["workspace:read"], "process": True}}
SIDES = ("locked", "confined", "runner")


def prepare(home: Path) -> dict[str, str]:
    env = {**os.environ, **environment(home)} | {"npm_config_ignore_scripts": "true"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # which would make uvx's server compile itself at every start
    env["PATH"] += f":{Path(sys.executable).parent}"  # for uvx
    for side in SIDES:
        servers = {name: entry | (GRANT if side == "confined" else {}) for name, entry in SERVERS.items()}
        (home / side).mkdir()
        (home / side / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    for side in SIDES[:2]:
        install = [sys.executable, "-m", "pi_host", "install", "--yes"]
        own = env | {"PI_CODING_AGENT_DIR": str(home / side)}
        subprocess.run(install, env=own, cwd=home, check=True, capture_output=True)
        assert (home / side / "pi.lock").read_text().count("requested") == 3
        assert ("permissions" in (home / side / "mcp.json").read_text()) == (side == "confined")
    for warming in (
        ["npx", "-y", "-p", FILES, "true"],
        ["uvx", "--with", "mcp<2", "--from", GIT, "python", "-V"],
    ):
        subprocess.run(warming, env=env, cwd=home, check=True, capture_output=True)
    return env | {"npm_config_offline": "true", "UV_OFFLINE": "1"}


async def measure(home: Path) -> None:
    (home / "project").mkdir()
    agents = {side: await create_agent_session(cwd=home / "project", agent_dir=home / side) for side in SIDES}
    said: list[str] = []
    for agent in agents.values():
        agent.workspace.view.output = said.append
        await agent.prompt("/mcp")
    for name in SERVERS:
        times: dict[str, list[float]] = {side: [] for side in SIDES}
        for side in SIDES * (RUNS + 1):
            await agents[side].prompt(f"/mcp disable {name}")
            began = time.perf_counter()
            await agents[side].prompt(f"/mcp enable {name}")
            times[side].append(time.perf_counter() - began)
            assert said[-1].startswith(f"{name}: connected"), said[-1]
        report("a", name, times)
    for agent in agents.values():
        await agent.close()


def to_its_tools(command: list[str], home: Path, side: str) -> float:
    """Start a server as another agent does, and time it until it has listed its tools."""
    client = {"name": "benchmark", "version": "1"}
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    env = {**os.environ, "PI_CODING_AGENT_DIR": str(home / side)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    began = time.perf_counter()
    with subprocess.Popen(command, env=env, cwd=home / "project", text=True, **pipes) as server:

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        send(id=1, method="initialize", params=greeting)
        server.stdout.readline()
        send(method="notifications/initialized")
        send(id=2, method="tools/list")
        assert json.loads(server.stdout.readline())["result"]["tools"]
        return time.perf_counter() - began


def measure_serving(home: Path) -> None:
    for name, entry in SERVERS.items():
        serve = [str(Path(sys.executable).with_name("pi-host")), "mcp", "serve", name]
        commands = {"locked": serve, "confined": serve, "runner": [entry["command"], *entry["args"]]}
        times: dict[str, list[float]] = {side: [] for side in SIDES}
        for side in SIDES * (RUNS + 1):
            times[side].append(to_its_tools(commands[side], home, side))
        report("by `mcp serve`, a", name, times)


def report(label: str, name: str, times: dict[str, list[float]]) -> None:
    *ours, peer = (statistics.median(each[1:]) for each in times.values())
    for side, each in zip(SIDES, ours, strict=False):
        print(f"{label} {side} server to its tools | {each:.2f} s | {name} {peer:.2f} s | {each / peer:.2f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run(measure(Path(sys.argv[1])))
        measure_serving(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            apart = ["bwrap", "--unshare-net", "--dev-bind", "/", "/", sys.executable]
            env = prepare(Path(folder)) | {"BENCH_RUNS": str(RUNS)}
            subprocess.run([*apart, "-m", "benchmarks.mcp", folder], env=env, check=True)
