"""What the tests of github, web and otel share: a loopback server, a registry, and `pi run`."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from pi_host.authoring.pack import build
from pi_host.security import sandbox
from tests.authoring.test_new import passes
from tests.registry import services
from tests.registry.site import Site
from tests.support.package_user import User

EXAMPLES = Path(__file__).parents[2] / "example_packages"
needs_sandbox = pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can enforce permissions")


@contextmanager
def serving(answer, tls=None):
    """`answer` makes (status, headers, body) of a request. A body that is not bytes is sent as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            url, data = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
            request = SimpleNamespace(
                method=self.command, path=url.path, query=dict(parse_qsl(url.query, True)), body=data
            )
            request.headers = {name.lower(): value for name, value in self.headers.items()}
            server.requests.append(request)
            status, headers, body = answer(request)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in (headers | {"content-length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def install_from_registry(pi, name):
    """Check it, publish it to a real registry, and install it from there. Returns what the user was told."""
    place = pi.home.parent / "registry"
    place.mkdir()
    env = {"PI_REGISTRY_DATA": str(place / "data")}
    with services.replicas(env, 1) as processes:
        site, wheel = Site(env, processes), build(EXAMPLES / name, place)
        user = _user(pi, f"{site.url}/simple")
        user("check", "--strict", wheel)
        site.upload((wheel.name, wheel.read_bytes()))
        done = user.install(name)
    return done.stdout + done.stderr


def install_from_folder(pi, name):
    with serving(lambda request: (404, {}, b"")) as index:
        _user(pi, f"{index.url}/simple").install(EXAMPLES / name)


def own_tests(pi, name):
    """How many of the package's own tests passed. None may fail."""
    with serving(lambda request: (404, {}, b"")) as index:
        return passes(_user(pi, f"{index.url}/simple"), EXAMPLES / name)


def work(pi, extension, *flags, **env):
    """`pi run`, with its events, one extension's status, and (failed, text) for each tool call."""
    done = pi("run", *flags, input="Go.", env=env)
    done.events = [json.loads(line) for line in done.stdout.splitlines()]
    assert not [each for each in done.events if each["type"] == "extension_error"]
    (done.status,) = (each for each in done.events if each.get("extension") == extension)
    messages = [each["message"] for each in done.events if each["type"] == "message_end"]
    done.results = [(m["isError"], m["content"][0]["text"]) for m in messages if m["role"] == "toolResult"]
    return done


def _user(pi, index):
    pi.env |= {"UV_DEFAULT_INDEX": index, "UV_CONFIG_FILE": os.devnull, "PIP_CONFIG_FILE": os.devnull}
    return User(pi.home, pi.cwd, pi.env)
