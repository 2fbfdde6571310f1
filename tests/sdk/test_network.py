"""Models, installs, MCP and the sandbox's proxy all follow the same rules."""

import asyncio
import socket
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import httpx
import pytest

from pi_host.builtin.mcp.config import Surroundings, read_config
from pi_host.builtin.mcp.server import McpServer
from pi_host.config.places import Places
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.security.sandbox.denials import NO_ARBITER
from pi_host.security.sandbox.proxy import Proxy
from pi_host.web.network import Network
from pi_sdk import PiError
from pi_sdk.network import NetworkRules
from pi_sdk.testing.providers import HELLO, WIRES, Answer, ProviderServer
from tests.support.agent import write
from tests.support.company import INSIDE, CompanyProxy, private_tls
from tests.support.model_bench import bench  # noqa: F401


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("a.test, .Example.com", "https://api.example.com", True),
        ("*.example.com", "https://example.com", True),
        ("example.com", "https://notexample.com", False),
        ("example.com:8443", "https://example.com", False),
        ("example.com:443", "https://example.com", True),
        ("10.0.0.0/8 [::1]", "http://10.2.3.4:81", True),
        ("10.0.0.0/8 [::1]", "http://[::1]:81", True),
        ("*", "http://any", True),
    ],
)
def test_no_proxy_takes_domains_ports_and_ranges(no_proxy, url, is_direct):
    rules = NetworkRules.of({"all_proxy": "proxy:3128", "NO_PROXY": no_proxy})
    assert rules.proxy_for(url) == (None if is_direct else "http://proxy:3128")


def test_on_macos_the_systems_proxy_is_the_last_resort(monkeypatch):
    monkeypatch.setattr("urllib.request.getproxies", lambda: {"https": "http://system:1"})
    monkeypatch.setattr("urllib.request.proxy_bypass", lambda host: host.endswith(".local"))
    monkeypatch.setattr("sys.platform", "linux")
    assert NetworkRules.of({}).proxy_for("https://a.test") is None
    monkeypatch.setattr("sys.platform", "darwin")
    urls = ("https://a.test", "http://a.test", "https://a.local")
    assert [NetworkRules.of({}).proxy_for(url) for url in urls] == ["http://system:1", None, None]
    assert NetworkRules.of({}, "http://set:2").proxy_for("https://a.test") == "http://set:2"


def test_a_socks_proxy_needs_no_version():
    assert NetworkRules.of({"all_proxy": "socks://p:1080/"}).proxy_for("https://a.test") == "socks5://p:1080/"


def test_a_bad_proxy_or_authority_is_named_without_its_password(tmp_path):
    with pytest.raises(PiError, match="socks5") as refusal:
        NetworkRules.of({"HTTPS_PROXY": "ftp://me:secret@proxy"}).proxy_for("https://a.test")
    assert "secret" not in str(refusal.value)
    for path in (tmp_path / "missing.pem", write(tmp_path / "text.pem", "not a certificate")):
        with pytest.raises(PiError, match=path.name):
            NetworkRules.of({"NODE_EXTRA_CA_CERTS": str(path)}).tls()


def test_programs_get_the_usual_authorities_and_the_extra_one_in_a_single_file(tmp_path):
    _, pem = private_tls(tmp_path)
    with NetworkRules.of({"NODE_EXTRA_CA_CERTS": str(pem)}, "http://p:1").for_programs() as env:
        bundle = Path(env["SSL_CERT_FILE"]).read_text()
    assert pem.read_text() in bundle and bundle.count("BEGIN CERT") > 50
    assert env["HTTPS_PROXY"] == "http://p:1"


async def through_sandbox(url, hosts, rules):
    denied, listener = [], socket.create_server(("127.0.0.1", 0))

    async def refuse(denial):
        denied.append(denial.wanted)

    denials = SimpleNamespace(
        package="kit", arbiter=NO_ARBITER, decide=refuse, report=lambda denial: denied.append(denial.wanted)
    )
    sandbox_proxy = Proxy(hosts, denials, rules)
    await sandbox_proxy.serve(listener)
    try:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with httpx.AsyncClient(proxy=address, verify=rules.tls()) as client:
            return (await client.get(url)).status_code, denied
    finally:
        sandbox_proxy.close()


@pytest.mark.parametrize("is_secure", [True, False])
@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_everything_reaches_a_private_server_through_the_companys_proxy(
    bench,  # noqa: F811
    monkeypatch,
    scheme,
    is_secure,
):
    tls, pem = private_tls(bench.folder)
    answer = Answer(WIRES["openai-completions"].encode(HELLO))
    async with CompanyProxy() as proxy, ProviderServer(answer, tls=tls if is_secure else None) as server:
        url = server.url.replace("127.0.0.1", INSIDE)
        env = {"ALL_PROXY": proxy.url(scheme), "NODE_EXTRA_CA_CERTS": str(pem), "HOME": str(bench.folder)}
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        rules = NetworkRules.of(env)

        bench.describe(baseUrl=url)
        assert (await bench.reply())["stopReason"] == "stop"
        with Network(offline=False) as network:
            assert "data:" in (await asyncio.to_thread(network.text, f"{url}/package", {}))[0]
        assert await through_sandbox(f"{url}/sandboxed", [INSIDE], rules) == (200, [])

        server.answers = [Answer(status=401)]
        config = read_config([write(bench.folder / "mcp.json", {"mcpServers": {"a": {"url": f"{url}/mcp"}}})])
        admit = AsyncMock(return_value={"asksOnChange": False})
        around = Surroundings(bench.folder, bench.folder, None, rules, env, admit)
        mcp = McpServer(config.entries["a"], around, lambda _: None)
        mcp.start()
        await mcp.wait()
    targets = [request.target for request in server.requests]
    assert targets[:4] == ["/chat/completions", "/package", "/sandboxed", "/mcp"]
    assert set(proxy.asked) == {INSIDE}


async def test_the_users_proxy_is_no_way_round_a_grant():
    async with CompanyProxy() as proxy, ProviderServer(Answer()) as server:
        rules = NetworkRules.of({"ALL_PROXY": proxy.url("http")})
        inside = server.url.replace("127.0.0.1", INSIDE)
        assert await through_sandbox(inside, ["other.test"], rules) == (403, [INSIDE])
        assert await through_sandbox(server.url, ["*"], rules) == (403, ["127.0.0.1"])
    assert not proxy.asked


@pytest.mark.parametrize("key", ["cafile", "ca", "ca[]"])
async def test_npmrc_names_an_authority_unless_it_is_a_strangers(tmp_path, key):
    tls, pem = private_tls(tmp_path)
    env = {"npm_config_userconfig": str(tmp_path / "none")}
    value = pem if key == "cafile" else '"' + pem.read_text().replace("\n", "\\n") + '"'
    (tmp_path / ".npmrc").write_text(f"{key}={value}\r\n", encoding="utf-8-sig")
    async with ProviderServer(Answer(b"{}"), tls=tls) as server:
        with Network(offline=False, rules=NetworkRules()) as network:
            trusted, strange = (
                network.under(
                    NpmConfig(Places(tmp_path, tmp_path, env=env), tmp_path, trusted=each).rules(
                        network.rules
                    )
                )
                for each in (True, False)
            )
            assert await asyncio.to_thread(trusted.json, server.url, {}) == {}
            with pytest.raises(PiError, match="NODE_EXTRA_CA_CERTS"):
                await asyncio.to_thread(strange.json, server.url, {})


async def test_pi_install_trusts_the_authority_in_npmrc_or_in_nodes_variable(pi, tmp_path):
    tls, pem = private_tls(tmp_path)
    async with ProviderServer(Answer(status=404), tls=tls) as server:

        async def error(**env):
            env["npm_config_registry"] = server.url
            return (await asyncio.to_thread(pi, "install", "npm:absent", code=1, env=env)).stderr

        assert "CERTIFICATE_VERIFY_FAILED" in await error()
        assert "answered 404" in await error(NODE_EXTRA_CA_CERTS=str(pem))
        write(pi.home / ".npmrc", f"cafile={pem}")
        assert "answered 404" in await error()
