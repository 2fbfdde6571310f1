import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pi_host.security import sandbox
from tests.support.agent import outcome, package

PROBE = """
    @tool
    async def run(code: str, ctx):
        scope = globals() | {"ctx": ctx, "Path": pathlib.Path}
        value = eval(code, scope)
        return str(await value if asyncio.iscoroutine(value) else value)

    def get(url):
        import urllib.request
        return urllib.request.urlopen(url).read().decode()
"""


@pytest.fixture(params=sandbox.MECHANISMS)
def mechanism(request, monkeypatch):
    if not sandbox.works(request.param):
        pytest.skip(f"{request.param} does not work here")
    monkeypatch.setattr(sandbox, "enforcer", lambda: request.param)
    return request.param


@pytest.fixture
def probe(open_agent, model, tmp_path):
    """Starts a package with these permissions. Its tool evaluates Python, in the worker."""
    if not sandbox.enforcer():
        pytest.skip("nothing here can enforce permissions")

    async def probe(more="", options=None, **permissions):
        folder = package(tmp_path / "probe", PROBE + more, permissions)
        agent = await open_agent(extensions=[folder], **options or {})

        async def run(code):
            return await outcome(agent, model, "run", code=code)

        run.agent = agent
        return run

    return probe


@pytest.fixture
def site():
    """A web server on loopback, which counts its visits."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            server.visits += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"a page")

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Page)
    server.visits, server.host = 0, f"127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
