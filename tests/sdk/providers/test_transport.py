import asyncio
import email.utils
import gzip
import socket
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pi_sdk.providers import sse
from pi_sdk.providers.failures import will_pass
from pi_sdk.testing.providers import HELLO, WIRES, Answer, ProviderServer
from tests.support.company import private_tls

BODY = WIRES["openai-completions"].encode(HELLO)


@given(st.sampled_from([b"\n", b"\r\n"]), st.sets(st.integers(0, 70)))
def test_events_are_the_same_however_they_are_cut(newline, cuts):
    stream = b": ping\n\nevent: a\ndata: {\ndata:1}\n\n\ndata: \xe2\x80\xa8two\n\n".replace(b"\n", newline)
    source, edges = sse.EventSource(), sorted({0, *cuts, 99})
    pieces = (stream[start:end] for start, end in zip(edges, edges[1:], strict=False))  # noqa: RUF007
    assert [event for piece in pieces for event in source.feed(piece)] == [b"{\n1}", b"\xe2\x80\xa8two"]


async def test_an_endless_event_is_refused(bench, monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 100_000)
    bench.describe()
    bench.server.answers = [Answer(b"data: " + b"x" * 300_000, then="stall")]
    assert "larger than the limit" in (await bench.reply())["errorMessage"]


async def test_turns_share_a_connection_until_the_server_closes_it(bench):
    bench.describe()
    models = bench.models()
    for _ in range(3):
        await bench.reply(models)
    assert len(bench.server.connections) == 1
    bench.server.connections[0].close()
    await bench.server.hung_up.wait()
    assert (await bench.reply(models))["stopReason"] == "stop"
    assert len(bench.server.connections) == 2


async def test_a_server_that_lingers_after_its_last_event_is_not_waited_for(bench):
    bench.describe()
    bench.server.answers = [Answer(BODY, then="stall")]
    assert (await bench.reply())["stopReason"] == "stop"


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\n" + BODY, "stop"),
        (
            b"HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(BODY), BODY),
            "stop",
        ),
        (b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(BODY), "stop"),
        (b"SSH-2.0-OpenSSH\r\n", "error"),
        (b"", "error"),
    ],
    ids=["ends by closing", "early hints", "compressed", "not HTTP", "nothing"],
)
async def test_other_ways_to_frame_a_response(bench, response, reason):
    async def serve(reader, writer):
        await reader.readuntil(b"16384}")
        writer.write(response)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        bench.describe(baseUrl=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        message = await bench.reply()
    assert message["stopReason"] == reason
    assert reason == "stop" or will_pass(message["errorMessage"])


async def test_a_url_is_sent_as_a_browser_would_send_it(bench):
    bench.describe(baseUrl=f"{bench.server.url.replace('http', 'HTTP')}/caf\u00e9 1/a%3Ab")
    await bench.reply()
    assert bench.sent.target == "/caf%C3%A9%201/a%3Ab/chat/completions"
    assert bench.sent.headers["host"] == bench.server.url.removeprefix("http://")


@pytest.mark.parametrize(
    ("api", "ending", "target"),
    [
        ("openai-completions", "/v1?api-version=1", "/v1/chat/completions?api-version=1"),
        ("openai-completions", "/v1/?a=b/c#top", "/v1/chat/completions?a=b/c"),
        ("openai-responses", "/v1?sig=abc/", "/v1/responses?sig=abc/"),
        ("openai-responses", "/v1#top", "/v1/responses"),
        ("anthropic-messages", "?team=a", "/v1/messages?team=a"),
        ("anthropic-messages", "/v1?team=a", "/v1/messages?team=a"),
        ("google-generative-ai", "/v1?team=a", "/v1/models/m:streamGenerateContent?team=a&alt=sse"),
    ],
)
async def test_a_query_in_the_base_url_follows_the_path(bench, api, ending, target):
    bench.describe(api, baseUrl=bench.server.url + ending)
    await bench.reply()
    assert bench.sent.target == target


async def test_an_error_does_not_show_the_query_of_the_base_url(bench):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{unheard.getsockname()[1]}"
        bench.describe(baseUrl=f"http://{server}?key=hunter2")
        said = (await bench.reply())["errorMessage"]
    assert server in said and "hunter2" not in said


@pytest.mark.parametrize("url", ["http://:{port}/v1", "http://127.0.0.1:{port}x/v1", "127.0.0.1:{port}"])
async def test_a_url_with_no_host_or_a_bad_port_is_sent_nothing(bench, url):
    bench.describe(baseUrl=url.format(port=bench.server.url.rpartition(":")[2]))
    assert "baseUrl must begin" in (await bench.reply())["errorMessage"]
    assert not bench.server.requests


async def test_a_page_in_place_of_events_is_shown(bench):
    bench.describe()
    bench.server.answers = [Answer(b"<h1>Sign in to the guest network</h1>")]
    assert "guest network" in (await bench.reply())["errorMessage"]


async def test_retry_after_may_be_a_date(bench):
    bench.describe()
    bench.server.answers = [
        Answer(status=503, headers={"retry-after": email.utils.formatdate(time.time() + 600, usegmt=True)})
    ]
    assert 500_000 < (await bench.reply())["retryAfterMs"] <= 600_000


async def test_a_key_with_a_line_break_is_neither_sent_nor_quoted(bench):
    bench.describe(apiKey="first\r\nx-second: half")
    message = await bench.reply()
    assert "authorization header holds a line break" in message["errorMessage"]
    assert "first" not in message["errorMessage"]
    assert not bench.server.requests


async def test_a_proxy_is_used_unless_the_host_is_excepted(bench, monkeypatch):
    bench.describe()
    async with ProviderServer(Answer(BODY)) as proxy:
        await bench.reply(bench.models(settings={"httpProxy": proxy.url}))
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        await bench.reply()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        await bench.reply()
    assert [request.target for request in proxy.requests] == [f"{bench.server.url}/chat/completions"] * 2
    assert len(bench.server.requests) == 1


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
async def test_a_private_certificate_is_refused_until_it_is_named(bench, monkeypatch, tmp_path, variable):
    tls, pem = private_tls(tmp_path)
    async with ProviderServer(Answer(BODY), tls=tls) as server:
        bench.describe(baseUrl=server.url)
        refusal = (await bench.reply())["errorMessage"]
        assert "SSL_CERT_FILE" in refusal and not will_pass(refusal)
        monkeypatch.setenv(variable, str(pem))
        assert (await bench.reply())["stopReason"] == "stop"


async def test_extensions_see_and_change_the_exchange_only_if_they_listen(bench):
    seen = []

    def hook(event):
        seen.append(event["type"])
        event.get("payload", {})["seed"] = 7
        event.get("headers", {}).update({"X-Trace": "t", "User-Agent": None})

    bench.describe()
    bench.hook = hook
    await bench.reply()
    assert not seen
    names = [
        "before_provider_request",
        "before_provider_headers",
        "after_provider_response",
        "provider_stream_event",
    ]
    await bench.reply(hooks=names)
    assert list(dict.fromkeys(seen)) == names
    assert (bench.sent.json["seed"], bench.sent.headers["x-trace"]) == (7, "t")
    assert "user-agent" not in bench.sent.headers
