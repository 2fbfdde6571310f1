#!/usr/bin/env python3
"""Compare what plugins load here with what Claude Code loads of them.

    scripts/compare_plugins.py PATH/TO/claude CLONE...

Each clone is a git repository with `.claude-plugin/marketplace.json`. Both programs load every plugin that
it holds, with a scratch home, and are asked for their commands, skills and agents. No model is asked and no
server starts, but the plugins' hooks and extensions run, so use a sandbox. Exits 1 if a difference was not
named at install, or if a start had a warning.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PI = str(Path(sys.executable).with_name("pi"))
Names = dict[str, set[str]]


def run(*words: str) -> str:
    done = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    if done.returncode:
        print(f"failed: {' '.join(words[1:])[:200]}: {done.stderr[-500:]}")
    return done.stdout + done.stderr


def in_claude_code(claude: str, clone: Path, entries: list[dict]) -> Names:
    """Ask Claude Code what it loads of each folder. An entry that lists its skills is taken at its word."""
    plugins = [each["name"] for each in entries]
    listed = [f"{each['name']}:{Path(path).name}" for each in entries for path in each.get("skills", ())]
    words = [claude, "-p", "hello", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"]
    words += [f"--plugin-dir={clone / each['source']}" for each in entries if "skills" not in each]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        start = next(event for event in map(json.loads, process.stdout or ()) if "slash_commands" in event)
        process.kill()
    found = {"commands and skills": start["slash_commands"] + listed, "agents": start["agents"]}
    prefixes = tuple(f"{plugin}:" for plugin in plugins)
    return {kind: {name for name in names if name.startswith(prefixes)} for kind, names in found.items()}


async def in_pi(plugins: list[str]) -> tuple[Names, list[str]]:
    from pi_host.agent.workspace.commands import slash_commands
    from pi_host.agent.workspace.loaded import Workspace

    workspace = await Workspace.load({})
    warnings = list(workspace.warnings)
    names: dict[str, str] = {}
    for row in slash_commands(workspace):  # a skill may have two names, and its folder's comes last
        if row["name"].partition(":")[0] in plugins and ":" in row["name"]:
            names[row["sourceInfo"]["path"]] = row["name"]
    agents = {agent["name"] for agent in workspace.programs.agents(warnings.append)}
    await workspace.close()
    return {"commands and skills": set(names.values()), "agents": agents}, warnings


def compare(claude: str, clone: Path) -> bool:
    market = json.loads((clone / ".claude-plugin/marketplace.json").read_text())
    entries = [each for each in market["plugins"] if isinstance(each["source"], str)]
    plugins = [each["name"] for each in entries]
    theirs = in_claude_code(claude, clone, entries)
    said = run(PI, "install", "--yes", *(f"git:{clone.as_uri()}#plugin={name}" for name in plugins))
    left_out = [line for line in said.splitlines() if "does not carry over" in line]
    ours, faults = asyncio.run(in_pi(plugins))
    print(f"{clone.parent.name}/{clone.name}: {len(plugins)} plugins", *left_out, sep="\n  ")
    for kind, names in theirs.items():
        print(f"  {kind}: {len(names)} in Claude Code, {len(ours[kind])} here")
        faults += [f"only here: {name}" for name in sorted(ours[kind] - names)]
        for name in sorted(names - ours[kind]):
            plugin, *_, last = name.split(":")
            if not any(
                line.startswith(f"{plugin}:") and last in line.partition("over:")[2] for line in left_out
            ):
                faults.append(f"missing, and not named: {name}")
    print(*(f"  {fault}\n" for fault in faults), sep="", end="")
    return not faults


def main(claude: str, *clones: str) -> int:
    results = []
    for clone in [Path(each).resolve() for each in clones]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            for name in [name for name in os.environ if name.startswith(("PI_", "CLAUDE_", "XDG_"))]:
                del os.environ[name]
            os.environ.update(HOME=home, ANTHROPIC_API_KEY="none")
            os.environ.update(
                ANTHROPIC_BASE_URL="http://127.0.0.1:9", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1"
            )
            os.mkdir(f"{home}/project")
            os.chdir(f"{home}/project")
            results.append(compare(claude, clone))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
