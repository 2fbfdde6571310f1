"""`pi grant` and `pi revoke`: what they take, and what they say of a slip."""

import pytest

from pi_common.manifest import parse_words
from pi_host.security.sandbox import enforcer
from pi_sdk import PiError

confining = pytest.mark.skipif(not enforcer(), reason="no sandbox works here")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("filesystem=workspace:ro", "filesystem=workspace:read"),
        ("filesystem=workspace:RW", "filesystem=workspace"),
        ("filesystem=Workspace:read", "filesystem=workspace:read"),
        ("filesystem=/data/**:ro", "filesystem=/data:read"),
        ("filesystem=/a,/b:ro", "filesystem=/a filesystem=/b:read"),
        ("network=https://me:hush@api.example.com/v1?key=hush", "network=api.example.com"),
        ("network=example.com:8080/path", "network=example.com:8080"),
        ("network=a.test,b.test", "network=a.test network=b.test"),
        ("network=a.test, process", "network=a.test process"),
        ("network:a.test", "network=a.test"),
        ("agent=conversation,steer", "agent=conversation agent=steer"),
        ("credentials=TOKEN=hush", "credentials=TOKEN"),
        ("credentials=$TOKEN", "credentials=TOKEN"),
    ],
)
def test_a_slip_is_refused_with_words_that_are_accepted(tmp_path, monkeypatch, typed, meant):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PiError) as refusal:
        parse_words([typed], "pi grant")
    assert refusal.value.hint == f"Did you mean: {meant}" and "hush" not in str(refusal.value)
    assert parse_words(meant.split(), "pi grant").as_typed() == meant.split()


@pytest.mark.parametrize(
    "typed",
    ["network", "network=", "process=git", "process=false", "filesystem=a:rx", "network=a*b", "agent=x"],
)
def test_what_means_nothing_is_refused(typed):
    with pytest.raises(PiError):
        parse_words([typed], "pi grant")


def test_every_documented_form_is_accepted(tmp_path):
    (odd := tmp_path / "a,b").mkdir()
    words = ["network=*", "network=*.a.test:443", "network=[::1]:80", "network=$URL", "network=$--flag"]
    words += ["filesystem=~/a b:read", "filesystem=workspace/docs:write", f"filesystem={odd}", "process"]
    assert sorted(parse_words(words, "pi grant").as_typed()) == sorted(words)


@confining
def test_revoke_takes_away_what_is_held_and_refuses_what_is_not(user, server):
    server.npm("kit", "1.0.0", {"extensions/a.py": ""})
    user.install("--confine", "npm:kit")
    user("grant", "kit", "process", "network=a.test", "agent=tools", "agent=calls")
    assert "It has: agent=calls" in user.refused("revoke", "kit", "process", "network=b.test")
    assert "still has agent calls" in user("revoke", "kit", "process", "agent=calls").stderr
    assert user.loaded()["kit"].permissions.as_typed() == ["agent=tools", "network=a.test"]


@confining
def test_revoke_narrows_what_a_package_declares_and_grant_gives_that_back(user, server):
    manifest = '[permissions]\nprocess = true\nnetwork = ["a.test"]\n'
    server.npm("kit", "1.0.0", {"extensions/a.py": "", "pi.toml": manifest})
    user.install("npm:kit")
    user("revoke", "kit", "process")
    assert user.loaded()["kit"].permissions.as_typed() == ["network=a.test"]
    user("grant", "kit", "process")
    assert user.loaded()["kit"].permissions.process


@confining
def test_a_server_is_not_granted_what_policy_forbids(user):
    user.write("mcp.json", {"mcpServers": {"n": {"command": "cat", "permissions": {}}}})
    user.policy(permissions={"*": {"network": ["a.test"]}})
    assert "policy forbids" in user.refused("grant", "n", "network=b.test")
    user("grant", "n", "network=a.test")
