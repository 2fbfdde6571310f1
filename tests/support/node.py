"""The Node runtime for a test's user, and a client for RPC that drives either program."""

import json
import subprocess
import textwrap
import threading

import pytest

from pi_host.config.places import Places
from pi_host.packages.libraries import node_libraries
from tests.support.agent import write


@pytest.fixture(scope="session")
def fetched_libraries(reference):
    """Fetched once, from the real registry, and kept beside Pi."""
    (agent_dir := reference / "runtime").mkdir(exist_ok=True)
    node_libraries(Places(reference, agent_dir), lambda note: None)
    (agent_dir / "cache/node").mkdir(parents=True, exist_ok=True)
    return agent_dir


@pytest.fixture
def with_node(pi, reference, fetched_libraries, monkeypatch):
    """Node is on the user's PATH, and Pi's libraries are in their store."""
    pi.env["PATH"] = f"{reference}/node/bin:{pi.env['PATH']}"
    monkeypatch.setenv("PATH", pi.env["PATH"])
    for kept in (*fetched_libraries.glob("store/v1/*/*"), fetched_libraries / "cache/node"):
        (link := pi.agent_dir / kept.relative_to(fetched_libraries)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(kept)


def script(path, body, imports=""):
    """An extension, of the body of its function. `tool(name, run)` registers one that answers with text."""
    tool = """const tool = (name: string, run: any, more = {}) => pi.registerTool({
        name, label: name, description: name, parameters: Type.Object({ it: Type.Optional(Type.String()) }),
        execute: async (_id, { it }, signal, update, ctx) =>
            ({ content: [{ type: "text", text: String(await run(it, ctx, signal, update)) }], details: {} }),
        ...more });"""
    head = f'import {{ Type }} from "@sinclair/typebox";\nimport * as fs from "node:fs";\n{imports}'
    return write(path, f"{head}\nexport default function (pi: any) {{\n{tool}\n{textwrap.dedent(body)}\n}}\n")


class Rpc:
    """Dialogs get the `answers` in turn, and are cancelled when those run out. A number picks an option."""

    def __init__(self, program, *args, answers=()):
        self.process = program.start("--mode", "rpc", *args, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.answers, self.heard = list(answers), []
        self._watchdog = threading.Timer(120, self.process.kill)
        self._watchdog.start()

    def __call__(self, kind, **fields):
        self._send({"type": kind, "id": "request", **fields})
        response = self.until(lambda event: event["type"] == "response")
        assert response["success"], response
        return response.get("data")

    def say(self, text):
        """And wait for any run that it starts."""
        self("prompt", message=text)
        while (state := self("get_state"))["isStreaming"] or state["isCompacting"]:
            self.until(lambda event: event["type"] in ("agent_settled", "compaction_end"))

    def until(self, condition):
        for line in self.process.stdout:
            self.heard.append(event := json.loads(line) if line.startswith("{") else {"type": line})
            if event.get("method") in ("select", "confirm", "input", "editor"):
                answer = self.answers.pop(0) if self.answers else None
                answer = event["options"][answer] if type(answer) is int else answer
                key = "cancelled" if answer is None else "confirmed" if isinstance(answer, bool) else "value"
                self._send(
                    {"type": "extension_ui_response", "id": event["id"], key: answer is None or answer}
                )
            if condition(event):
                return event
        raise AssertionError(f"it ended: {self.heard[-5:]}")

    def _send(self, message):
        self.process.stdin.write(json.dumps(message) + "\n")
        self.process.stdin.flush()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.communicate()
        self._watchdog.cancel()
