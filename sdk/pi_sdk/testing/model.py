"""A model on loopback that speaks Chat Completions and says what it was scripted to."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from pi_sdk.testing import ScriptedCall

Step = str | ScriptedCall | list[str | ScriptedCall]  # one reply
LAST_WORD = "Done."  # the reply once the script has run out


@contextmanager
def scripted_model(script: Sequence[Step], requests: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Gives the models.json that offers scripted/scripted, and appends to `requests` what it is sent."""

    class _ModelHandler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            turn = len(requests)
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(_stream(script[turn] if turn < len(script) else LAST_WORD, turn))

        def log_message(self, *_: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), _ModelHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        provider = {
            "baseUrl": f"http://127.0.0.1:{server.server_port}/v1",
            "api": "openai-completions",
            "apiKey": "scripted",
            "models": [{"id": "scripted", "input": ["text", "image"]}],
        }
        try:
            yield {"providers": {"scripted": provider}}
        finally:
            server.shutdown()


def _stream(step: Step, turn: int) -> bytes:
    parts = step if isinstance(step, list) else [step]
    calls = [
        {
            "index": place,
            "id": f"call_{turn}_{place}",
            "function": {"name": part.name, "arguments": json.dumps(part.arguments)},
        }
        for place, part in enumerate(part for part in parts if isinstance(part, ScriptedCall))
    ]
    delta = {"content": "".join(part for part in parts if isinstance(part, str)), "tool_calls": calls}
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}]}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
