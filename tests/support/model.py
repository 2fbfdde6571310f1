"""A real HTTP server that speaks Chat Completions, and says what it was scripted to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def call(name, /, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


def failure(status, message):
    return {"status": status, "message": message}


class ScriptedModel:
    """Each step of `script` is one reply: text, a call, a failure, or a list of text, calls and events.

    A `threading.Event` in a list holds the stream until it is set. A function makes a step of the request.
    """

    def __init__(self):
        self.script = []
        self.requests = []
        self.usage = {"prompt_tokens": 10, "completion_tokens": 5}
        self.hung_up = threading.Event()
        self.otherwise = "done"
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.port = self._server.server_port
        self._server.model = self
        self._server.handle_error = lambda *_: None
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def configure(self, agent_dir, **fields):
        models = [{"id": "m", "input": ["text", "image"], **fields}, {"id": "other", "reasoning": True}]
        url = f"http://127.0.0.1:{self.port}/v1"
        provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "k", "models": models}
        (agent_dir / "models.json").write_text(json.dumps({"providers": {"local": provider}}))

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def sent(self, role, request=-1):
        """The text of each message of a role in a request."""
        contents = [each["content"] for each in self.requests[request]["messages"] if each["role"] == role]
        return [
            c if isinstance(c, str) else "".join(part.get("text", "") for part in c or ()) for c in contents
        ]

    def tools(self, request=-1):
        return [tool["function"]["name"] for tool in self.requests[request].get("tools", ())]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        model = self.server.model
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        model.requests.append(request)
        step = model.script.pop(0) if model.script else model.otherwise
        step = step(request) if callable(step) else step
        failed = isinstance(step, dict) and "status" in step
        self.send_response(step["status"] if failed else 200)
        self.send_header("content-type", "application/json" if failed else "text/event-stream")
        self.end_headers()
        if failed:
            self.wfile.write(json.dumps({"error": {"message": step["message"]}}).encode())
        else:
            self._stream(step if isinstance(step, list) else [step], len(request["messages"]))

    def _stream(self, parts, turn):
        calls, reason = 0, None
        for part in parts:
            if isinstance(part, threading.Event):
                self._hold(part)
            elif isinstance(part, str):
                self._chunk({"content": part})
            elif "delta" in part:
                self._chunk(part["delta"])
            elif "finish" in part:
                reason = part["finish"]
            else:
                self._chunk({"tool_calls": [{"index": calls, "id": f"call{turn}_{calls}", "function": part}]})
                calls += 1
        self._chunk({}, reason or ("tool_calls" if calls else "stop"), usage=self.server.model.usage)
        self.wfile.write(b"data: [DONE]\n\n")

    def _hold(self, event):
        while not event.wait(0.01):
            try:
                self.wfile.write(b": waiting\n\n")
            except OSError:
                self.server.model.hung_up.set()
                raise

    def _chunk(self, delta, finish=None, **more):
        chunk = {
            "id": "reply",
            "model": "m",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
            **more,
        }
        self.wfile.write(b"data: " + json.dumps(chunk).encode() + b"\n\n")
