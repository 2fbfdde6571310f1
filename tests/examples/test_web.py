import gzip
import json
import ssl
import subprocess
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pi_sdk import PiError
from tests.examples import service_support as support
from tests.examples.service_support import needs_sandbox, serving, work
from tests.support.model import call
from tests.support.packages import program

pytestmark = pytest.mark.long

HTML = {"content-type": "text/html"}
LAMP = {"title": "Lamps", "url": "https://example.com/lamps"}


@pytest.fixture(scope="module")
def web():
    """Imports a module of the package."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(support.EXAMPLES / "web/src")
        patch.setattr("sys.dont_write_bytecode", True)
        yield lambda name: import_module(f"pi_web.{name}")


@pytest.fixture
def site(monkeypatch):
    """Serves its `pages`, and is allowed."""
    pages = {}
    with serving(lambda request: pages.get(request.path, (404, {}, b""))) as server:
        server.pages = pages
        monkeypatch.setenv("WEB_FETCH_ALLOW", f"https://other.example, {server.url}/")
        yield server


@needs_sandbox
def test_installed_from_the_registry_it_searches_and_fetches_within_its_limits(pi, model, site):
    assert "(isolated)" in support.install_from_registry(pi, "web")
    with serving(lambda request: (200, {}, {"results": [LAMP | {"content": "Three left"}]})) as service:
        site.pages["/"] = 200, HTML, b"<h2>Stock</h2><a href=lamps>Lamps</a>"
        site.pages["/away"] = 302, {"location": service.url}, b""
        # The proxy would let the package reach the search service, which web_fetch must not.
        urls = [site.url, f"{site.url}/away", service.url.replace("127.0.0.1", "127.1"), site.url]
        model.script = [call("web_search", query="lamps"), *(call("web_fetch", url=url) for url in urls)]
        env = {"TAVILY_API_KEY": "tvly-key", "WEB_SEARCH_URL": service.url, "WEB_FETCH_ALLOW": site.url}
        done = work(pi, "web-search", "--web-search-max-calls", "4", **env)
    assert (done.status["status"], done.status["toolCount"]) == ("configured", 2)
    found, page, redirected, disguised, over = done.results
    assert found == (False, "Lamps\nhttps://example.com/lamps\nThree left")
    assert page == (False, f"{site.url}\n\n## Stock\n\n[Lamps]({site.url}/lamps)")
    assert redirected[0] and "private address" in redirected[1] and disguised[0] and "403" in disguised[1]
    assert over[0] and "limit of 4" in over[1]
    assert len(service.requests) == 1 and "tvly-key" not in done.stdout + done.stderr


def test_flags_and_keys_decide_which_tools_there_are(pi, model):
    support.install_from_folder(pi, "web")
    for flags, reason, tools in [
        (["--no-web-search"], "disabled-by-flag", []),
        (["--web-search-provider", "brave"], "no-credentials", ["web_fetch"]),
    ]:
        done = work(pi, "web-search", *flags, EXA_API_KEY="k")
        assert (done.status["status"], done.status["reason"]) == ("skipped", reason)
        assert [name for name in model.tools() if name.startswith("web_")] == tools
    assert "Set BRAVE_API_KEY" in done.stderr
    model.script = [call("web_fetch", url="file:///a"), "One.", call("web_fetch", url="file:///a")]
    pi("--web-search-max-calls", "1", "-p", "One", "Two")
    assert model.sent("tool") == ["Only http and https URLs can be fetched."] * 2


def test_its_own_tests_pass(pi):
    assert support.own_tests(pi, "web") == 1


# As in tavily-python 0.8.5, @brave/brave-search-mcp-server 2.1.4 and exa-py 2.30.0.
@pytest.mark.parametrize(
    ("name", "target", "header", "sent", "answer"),
    [
        (
            "tavily",
            "POST /search",
            ("authorization", "Bearer the-key"),
            {"query": "a & b", "max_results": 3},
            {"results": [LAMP | {"content": "Three\nleft"}]},
        ),
        (
            "brave",
            "GET /res/v1/web/search",
            ("x-subscription-token", "the-key"),
            {"q": "a & b", "count": "3", "text_decorations": "false"},
            {"web": {"results": [LAMP | {"description": "Three left"}]}},
        ),
        (
            "exa",
            "POST /search",
            ("x-api-key", "the-key"),
            {"query": "a & b", "numResults": 3, "contents": {"highlights": True}},
            {"results": [LAMP | {"highlights": ["Three", "left"]}]},
        ),
    ],
)
async def test_each_provider(web, monkeypatch, name, target, header, sent, answer):
    provider, search = web("providers").PROVIDERS[name], web("search").search
    answers = [(200, {}, answer), (401, {}, {"error": "the-key is wrong"}), (200, {}, b"<html>")]
    with serving(lambda request: answers.pop(0)) as service:
        monkeypatch.setenv("WEB_SEARCH_URL", service.url)
        monkeypatch.setenv(provider.variable, "the-key\r\n")
        assert await search(provider, "a & b", 3) == "Lamps\nhttps://example.com/lamps\nThree left"
        for problem in (r"401: .*\[key\] is wrong", "not a list of results"):
            with pytest.raises(PiError, match=problem):
                await search(provider, "a", 3)
    request = service.requests[0]
    assert f"{request.method} {request.path}" == target and header in request.headers.items()
    assert (request.query or json.loads(request.body)) == sent


def test_which_addresses_are_public(web):
    private = """127.0.0.2 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 100.64.0.1 169.254.1.1 224.0.0.1
        ::1 :: fd00::1 fe80::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"""
    public = ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
    assert list(filter(web("addresses").is_public, private.split() + public)) == public


async def test_outside_the_sandbox_it_checks_names_itself(web, site, monkeypatch):
    monkeypatch.delenv("WEB_FETCH_ALLOW")
    for host in ("127.0.0.1", "LOCALHOST", "127.1", "2130706433", "[::ffff:127.0.0.1]"):
        with pytest.raises(PiError, match="is a private address"):
            await web("fetch").fetch(f"http://{host}:{site.server_port}/", 0)
    assert not site.requests


async def test_it_connects_to_the_checked_address_and_verifies_the_name(web, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    options = "req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    command = [program("openssl"), *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setattr(web("addresses"), "is_public", lambda address: True)
    with serving(lambda request: (200, {}, request.headers["host"].encode()), tls) as server:
        host = f"localhost:{server.server_port}"
        assert await web("fetch").fetch(host, 0) == f"https://{host}\n\n{host}"
        with pytest.raises(PiError, match="CERTIFICATE_VERIFY_FAILED"):
            await web("fetch").fetch(f"127.0.0.1:{server.server_port}", 0)


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (HTML | {"content-encoding": "gzip"}, gzip.compress("<p>café".encode())),
        (HTML, "<meta charset=windows-1252>café".encode("cp1252")),
        ({"content-type": "Text/Plain; charset=ISO-8859-1"}, "café".encode("latin-1")),
        ({"content-type": "text/plain; charset=hex"}, "café".encode()),
        (HTML, "café".encode("utf-16")),
        ({}, "café".encode("utf-8-sig")),
    ],
    ids=range(6),
)
async def test_encodings(web, site, headers, body):
    site.pages["/"] = 200, headers, body
    assert await web("fetch").fetch(site.url, 0) == f"{site.url}\n\ncafé"


async def test_limits(web, site):
    site.pages |= {
        "/long": (200, {}, b"a" * 51_200 + b"end"),
        "/bomb": (200, {"content-encoding": "gzip"}, gzip.compress(bytes(6 << 20))),
        "/loop": (302, {"location": "loop"}, b""),
        "/file": (302, {"location": "file:///a"}, b""),
        "/image": (200, {"content-type": "image/png"}, b""),
    }
    fetch = web("fetch").fetch
    assert (await fetch(f"{site.url}/long", 0)).endswith("Call again with offset=51200.]")
    assert (await fetch(f"{site.url}/long", 51_200)).endswith("\n\nend")
    problems = {"bomb": "5 MiB", "loop": "redirects", "file": "Only http", "image": "not text", "x": "404"}
    for path, problem in problems.items():
        with pytest.raises(PiError, match=problem):
            await fetch(f"{site.url}/{path}", 0)


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        (
            "<title>T</title><script>x</script><nav><nav></nav>x</nav><P>a\n &amp; <b>b </b>c",
            "# T\n\na & **b** c",
        ),
        ("<ol><li><p>a</p><ul><li>b<li></ul><li>c</ol>d", "1. a\n\n   - b\n   -\n2. c\n\nd"),
        ("<pre><code>if a:\r\n  <i>```</i>\n</code></pre>", "````\nif a:\n  ```\n````"),
        ("<table><tr><th>a<th>b<tr><td><p>1|2<td></table>c", "| a | b |\n|---|---|\n| 1\\|2 | |\n\nc"),
        (
            "<a href='../a b'> <img alt=A src=data:,></a> <a href=javascript:x>b</a>",
            "[![A]()](http://h/a%20b) b",
        ),
        ("<blockquote><p>a</blockquote>b<![odd]><br>AT&T", "> a\n\nb\nAT&T"),
        ("<div>" * 5000 + "deep", "deep"),
    ],
    ids=range(7),
)
def test_markdown(web, html, markdown):
    assert web("markdown").to_markdown(html, "http://h/x/") == markdown


TAGS = ["ul", "ol", "li", "pre", "table", "tr", "td", "a href=//[", "a href=x", "h1", "b", "base href", "![x"]


@given(st.lists(st.sampled_from([f"<{end}{tag}>" for tag in TAGS for end in ("", "/")] + [" ", "x"])))
def test_any_soup_of_tags_keeps_the_text_before_it(web, pieces):
    assert web("markdown").to_markdown("<p>start</p>" + "".join(pieces), "http://h/").startswith("start")
