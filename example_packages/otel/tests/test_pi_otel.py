import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from pi_sdk.testing import call


def test_a_run_is_traced_without_its_content(pi_agent):
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            spans.extend(body["resourceSpans"][0]["scopeSpans"][0]["spans"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        flags = ["--otel-endpoint", f"http://127.0.0.1:{server.server_port}"]
        pi_agent.run("A secret", script=[call("write", path="a", content="A secret")], flags=flags)
        server.shutdown()
    names = [span["name"] for span in spans]
    assert names == ["chat scripted", "execute_tool write", "chat scripted", "invoke_agent pi"]
    assert "secret" not in json.dumps(spans)
