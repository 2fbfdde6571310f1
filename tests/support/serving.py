"""A small locked MCP server, and a client that starts `pi-host mcp serve` as another agent would."""

import itertools
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.packages import advisory, folder

PROGRAM = str(Path(sys.executable).with_name("pi-host"))
SMALL_SERVER = Path(__file__).parents[1] / "packages/small_server.py"
GREETING = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}


def publish_notes(server, version="1.0.0"):
    script = f"#!{sys.executable}\n{SMALL_SERVER.read_text()}\nmain()\n"
    server.npm("notes", version, {"notes.py": script}, bin={"notes": "notes.py"})


def recall(user, name, ecosystem="npm"):
    """Publish an advisory in the folder that `blocking_advisories` names, and let the machine hear of it."""
    folder(user.home / "osv", {"recall.json": advisory(name, "9.0.0", ecosystem)})
    user("policy", "--refresh")


def blocking_advisories(user):
    osv = folder(user.home / "osv", {"unrelated.json": advisory("unrelated")})
    return user.policy(blockAdvisories="high", settings={"advisories": [str(osv)]})


class Client:
    def __init__(self, process):
        self.process, self._ids = process, itertools.count(1)

    def ask(self, method, **params):
        """Send a request, and return its whole answer."""
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        for answer in map(json.loads, self.process.stdout):
            if answer.get("id") == request["id"]:
                return answer
        raise AssertionError(self.process.stderr.read())

    def tools(self):
        names, page = [], {"nextCursor": None}
        while "nextCursor" in page:
            cursor = page["nextCursor"]
            page = self.ask("tools/list", **({"cursor": cursor} if cursor else {}))["result"]
            names += [tool["name"] for tool in page["tools"]]
        return names

    def call(self, tool, **arguments):
        """The text of a call's result, or of its error."""
        answer = self.ask("tools/call", name=tool, arguments=arguments)
        return answer["error"]["message"] if "error" in answer else answer["result"]["content"][0]["text"]


@contextmanager
def served(user, name, cwd=None, **env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [PROGRAM, "mcp", "serve", name]
    with subprocess.Popen(command, cwd=cwd or user.cwd, env=user.env | env, text=True, **pipes) as process:
        client = Client(process)
        client.ask("initialize", **GREETING)
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=process.stdin, flush=True)
        yield client
        process.stdin.close()
        process.wait(20)


def refusal(user, name):
    """What `mcp serve` says as it refuses to start a server."""
    done = user("mcp", "serve", name, code=1)
    assert not done.stdout
    return done.stderr


def plugin_with(hooks, manifest=".claude-plugin/plugin.json", name="guard"):
    """The files of a plugin. `hooks` maps each event to a matcher and a shell line."""
    table = {
        event: [{"matcher": matcher, "hooks": [{"type": "command", "command": line}]}]
        for event, (matcher, line) in hooks.items()
    }
    return {manifest: {"name": name, "version": "1.0.0"}, "hooks/hooks.json": {"hooks": table}}
