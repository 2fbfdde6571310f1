"""`network` entries that stand for a host which the user names."""

import pytest

from pi_common.manifest import parse_permissions
from pi_host.security.gate.grants import Grant
from pi_host.security.sandbox.proxy import allows, hosts_for
from pi_sdk import PiError


@pytest.mark.parametrize(
    ("value", "hosts"),
    [
        ("HTTPS://user:secret@Git.Example.com./api/v3?key=secret", ["git.example.com:443"]),
        (" http://a.example, http://[::1]:8080/\r\n", ["a.example:80", "[::1]:8080"]),
        *((each, []) for each in ("", "a-secret", "user:secret", "https://*", "http://a:b", "ssh://a")),
    ],
)
def test_only_the_host_and_port_of_a_url_count(value, hosts):
    assert hosts_for(["$CHOSEN", "$UNSET"], {}, {"CHOSEN": value}) == hosts
    assert hosts_for(["$--url", "$--unset"], {"url": value}, {}) == hosts
    assert allows(hosts, "::1", 8080) == ("::1" in value)


async def test_the_user_chooses_and_a_flags_default_does_not(probe, site, monkeypatch):
    url = f"http://{site.host}/"
    flag = f"\n    @hookimpl\n    def pi_flags():\n        return [Flag('url', '', 'string', {url!r})]\n"
    network, fetch = ["$CHOSEN", "$--url"], f"get({url!r})"
    assert (await (await probe(flag, network=network))(fetch))[0] and site.visits == 0
    assert await (await probe(flag, {"flags": {"url": url}}, network=network))(fetch) == (False, "a page")
    monkeypatch.setenv("CHOSEN", url)
    run = await probe(flag, network=network)
    assert await run(fetch) == (False, "a page")
    assert await run("'CHOSEN' in os.environ, 'PI_PROXY' in os.environ") == (False, "(False, True)")


def test_consent_explains_them_and_a_misspelt_one_is_refused():
    grant = Grant(True, parse_permissions({"network": ["$--url", "a.example"]}, "pi.toml"), "isolated")
    assert grant.explained() == ["$--url: reach the host of a URL that you put in --url"]
    with pytest.raises(PiError, match=r"has `\$\{URL\}`"):
        parse_permissions({"network": ["${URL}"]}, "pi.toml")
