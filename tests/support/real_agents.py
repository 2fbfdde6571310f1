"""The real Codex, Gemini CLI and OpenCode, each in a scratch home with only loopback, and a model for them.

`PI_OTHER_AGENTS` names a folder whose `node_modules` has the three.
"""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.island import island
from tests.support.packages import folder
from tests.support.serving import PROGRAM


class Model:
    """Makes each call of `script` in turn, whichever API it is asked in, and then says that it is done.

    A call is a tool's name and its arguments. A request that offers no tools, as for a title, gets no call.
    """

    def __init__(self, agent, script):
        self.agent, self.script, self.requests = agent, list(script), []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def reply(self, request):
        if not request.get("tools"):
            return self.agent.events(None, "")
        self.requests.append(request)
        return self.agent.events(self.script.pop(0) if self.script else None, f"call{len(self.requests)}")

    @property
    def first_request(self):
        return json.dumps(self.requests[0])

    @property
    def results(self):
        """What the model was told of each of its calls, as text."""
        return [json.dumps(each) for each in self.agent.results(self.requests[-1])]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in self.server.model.reply(request):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())


class Agent:
    looks_upwards = True  # from a subfolder, for the settings of the project

    def __init__(self, installed):
        self.modules = Path(installed, "node_modules")

    def run(self, user, *script, cwd=None):
        """Give the agent one prompt, and return the model that it talked to."""
        model = Model(self, script)
        try:
            env = user.env | {"PATH": f"{Path(PROGRAM).parent}:{user.env['PATH']}"}
            command = self.prepare(user, f"http://127.0.0.1:{model.port}", env)
            with island(model.port) as apart:
                options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
                done = subprocess.run([*apart, *command], cwd=cwd or user.cwd, env=env, **options)
        finally:
            model.close()
        model.said = done.stdout + done.stderr
        assert done.returncode == 0 and model.requests and not model.script, model.said
        return model


class Codex(Agent):
    id = "codex"

    def prepare(self, user, url, env):
        config = f"""
            model = "gpt-5.5"  # which it offers apply_patch to
            mcp_optional_startup_grace_ms = 0  # or it would wait only a second for a server
            model_provider = "local"
            model_providers.local = {{ name = "local", base_url = "{url}/v1", wire_api = "responses" }}
            projects."{user.cwd}".trust_level = "trusted"
        """
        folder(user.home, {".codex/config.toml": config})
        # A user reviews the hooks once, in /hooks, and approves each call.
        unasked = ["--dangerously-bypass-hook-trust", "--dangerously-bypass-approvals-and-sandbox"]
        return [self.modules / ".bin/codex", "exec", *unasked, "go"]

    def shell(self, line):
        return "exec_command", {"cmd": line}

    def write(self, path):
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch\n"

    def mcp(self, server, tool, **arguments):
        return f"mcp__{server}.{tool}", arguments

    def events(self, call, id_):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
        if call and isinstance(call[1], str):
            item = {"type": "custom_tool_call", "call_id": id_, "name": call[0], "input": call[1]}
        elif call:
            namespace, _, name = call[0].rpartition(".")
            item = {"type": "function_call", "call_id": id_, "name": name, "arguments": json.dumps(call[1])}
            item |= {"namespace": namespace} if namespace else {}
        return [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "reply"}},
        ]

    def results(self, request):
        return [each["output"] for each in request["input"] if each.get("type", "").endswith("call_output")]


class Gemini(Agent):
    id = "gemini"
    looks_upwards = False

    def prepare(self, user, url, env):
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        settings["privacy"] = {"usageStatisticsEnabled": False}
        trusted = {str(user.cwd): "TRUST_FOLDER"}
        folder(user.home / ".gemini", {"settings.json": settings, "trustedFolders.json": trusted})
        env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "none", "GEMINI_CLI_NO_RELAUNCH": "true"}
        return [self.modules / ".bin/gemini", "--yolo", "--model", "gemini-2.5-flash", "-p", "go"]

    def shell(self, line):
        return "run_shell_command", {"command": line}

    def write(self, path):
        return "write_file", {"file_path": path, "content": "text"}

    def mcp(self, server, tool, **arguments):
        return f"mcp_{server}_{tool}", arguments

    def events(self, call, id_):
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "done"}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]

    def results(self, request):
        parts = [part for each in request["contents"] for part in each["parts"]]
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]


class OpenCode(Agent):
    id = "opencode"

    def prepare(self, user, url, env):
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}}}
        provider["options"] = {"baseURL": f"{url}/v1", "apiKey": "none"}
        config = {"provider": {"local": provider}, "model": "local/m"}
        folder(user.home, {".config/opencode/opencode.json": config})
        # Before it loads a plugin it tries to install its own library, which ours does not use.
        env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
        return [self.modules / "opencode-linux-x64/bin/opencode", "run", "go"]

    def shell(self, line):
        return "bash", {"command": line, "description": "A command"}

    def write(self, path):
        return "write", {"filePath": path, "content": "text"}

    def mcp(self, server, tool, **arguments):
        return f"{server}_{tool}", arguments

    def events(self, call, id_):
        delta = {"content": "done"}
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            delta = {"tool_calls": [{"index": 0, "id": id_, "type": "function", "function": function}]}
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}
        return [{"id": "reply", "choices": [choice]}]

    def results(self, request):
        return [each["content"] for each in request["messages"] if each["role"] == "tool"]


AGENTS = (Codex, Gemini, OpenCode)
