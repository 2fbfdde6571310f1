"""A scripted model on loopback that does as little as it can, so that the programs are what is measured."""

import json
import threading
import time
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

USAGE = {"prompt_tokens": 10, "completion_tokens": 5}


def chunk(delta: dict[str, Any], finish: str | None = None, **more: Any) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return f"data: {json.dumps({'id': 'r', 'model': 'scripted', 'choices': [choice], **more})}\n\n".encode()


def ending(reason: str = "stop") -> bytes:
    return chunk({}, reason, usage=USAGE) + b"data: [DONE]\n\n"


def text(pieces: Iterable[str]) -> bytes:
    return b"".join(chunk({"content": piece}) for piece in pieces) + ending()


def call(call_id: str, name: str, arguments: dict[str, Any], deltas: int = 1) -> bytes:
    whole = json.dumps(arguments)
    size = -(-len(whole) // deltas)
    parts = [{"index": 0, "id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}]
    parts += [
        {"index": 0, "function": {"arguments": whole[n : n + size]}} for n in range(0, len(whole), size)
    ]
    return b"".join(chunk({"tool_calls": [part]}) for part in parts) + ending("tool_calls")


class Model(ThreadingHTTPServer):
    """`reply` is given the number of a request, from 0, and gives its stream in the pieces to send."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.expect(lambda number: [text(["done"])])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def expect(self, reply: Callable[[int], Iterable[bytes]]) -> None:
        self.reply, self.last_request = reply, b""
        self.arrivals: list[float] = []

    def configure(self, home: Path) -> None:
        provider = {
            "baseUrl": f"http://127.0.0.1:{self.server_port}/v1",
            "api": "openai-completions",
            "apiKey": "k",
            "models": [{"id": "scripted", "contextWindow": 100_000_000}],
        }
        (home / ".pi/agent").mkdir(parents=True, exist_ok=True)
        (home / ".pi/agent/models.json").write_text(json.dumps({"providers": {"local": provider}}))

    def handle_error(self, *args: Any) -> None:
        """A program that exits leaves its connection open."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def log_message(self, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        self.server.last_request = self.rfile.read(int(self.headers["content-length"]))
        self.server.arrivals.append(time.monotonic())
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in self.server.reply(len(self.server.arrivals) - 1):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")
