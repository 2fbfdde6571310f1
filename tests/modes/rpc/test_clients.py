"""Clients that were written for Pi drive this program unchanged."""

import json
import subprocess
from pathlib import Path

from tests.support.agent import write
from tests.support.model import call

LAUNCHER = """
const child = (await import("node:child_process")).spawn(%s, process.argv.slice(2), { stdio: "inherit" });
process.on("SIGTERM", () => child.kill());
"""
# These differ from run to run, or with the words of each program's own prompts.
VARYING = {"sessionFile", "sessionId", "entryId", "firstKeptEntryId", "path", "summary", "tokensBefore"}
VARYING |= {"estimatedTokensAfter", "tokens", "percent", "usage", "sourceInfo"}


def shape(value):
    if isinstance(value, dict):
        return {key: key in VARYING or shape(each) for key, each in value.items()}
    return list(map(shape, value)) if isinstance(value, list) else value


def test_pis_own_client_gets_the_answers_that_pi_gives(pi, peer, model, node):
    write(pi.agent_dir / "prompts/review.md", "Review it")
    pi.env |= peer.env
    answers = []
    for program in (write(pi.home / "launch.mjs", LAUNCHER % json.dumps(pi.program)), peer.program):
        settings = {
            "compaction": {"keepRecentTokens": 1},
            "extensions": ["-builtin:mcp", "-builtin:llama.cpp"],
        }
        write(pi.agent_dir / "settings.json", settings)
        answers.append(shape(node(Path(__file__).with_name("drive.mjs").read_text(), str(program))))
    assert [(a, b) for a, b in zip(*answers, strict=True) if a != b] == []


def test_pi_acp_runs_a_prompt_with_a_tool(pi, model, reference):
    model.script += [call("bash", command="echo from-the-tool"), "all done"]
    path = pi.home / "bin"  # with no npm on it, so that the adapter looks for no newer release
    path.mkdir()
    (path / "pi").symlink_to(pi.program)
    (path / "bash").symlink_to("/bin/bash")
    command = [reference / "node/bin/node", reference / "node_modules/pi-acp/dist/index.js"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=pi.env | {"PATH": str(path)}, **pipes) as adapter:
        updates = []

        def ask(method, **params):
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=adapter.stdin, flush=True)
            while (answer := json.loads(adapter.stdout.readline())).get("id") != method:
                updates.append(answer)
            assert "error" not in answer, answer
            return answer["result"]

        ask("initialize", protocolVersion=1, clientCapabilities={})
        session = ask("session/new", cwd=str(pi.cwd), mcpServers=[])["sessionId"]
        ended = ask("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "go"}])
    assert ended["stopReason"] == "end_turn"
    assert "from-the-tool\\n" in json.dumps(updates) and "all done" in json.dumps(updates)
