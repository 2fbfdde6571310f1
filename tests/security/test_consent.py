import json
import os
import pty

import pytest

from tests.support.packages import extension, skill


def release(server, version, permissions):
    files = {"extensions/main.py": extension("hello"), **skill("tidy")}
    server.npm(
        "kit", version, files | ({} if permissions is None else {"pi.toml": f"[permissions]\n{permissions}"})
    )


@pytest.fixture
def enforcer(monkeypatch):
    return lambda name: monkeypatch.setattr("pi_host.security.sandbox.enforcer", lambda: name)


def test_without_a_terminal_consent_is_shown_and_the_flag_is_named(user, server):
    release(server, "1.0.0", 'network = ["example.invalid"]')
    said = user.refused("install", "npm:kit")
    for words in (
        "npm:kit@1.0.0",
        "signer       unsigned\n",
        "main",
        "tidy",
        "network example.invalid",
        "--yes",
    ):
        assert words in said


@pytest.mark.parametrize(("answer", "names"), [("n", set()), ("", {"kit"})])
def test_a_terminal_shows_progress_and_asks(pi, user, server, answer, names):
    release(server, "1.0.0", None)
    ours, theirs = pty.openpty()
    with pi.start(
        "install", "npm:kit", stdin=theirs, stderr=theirs, env=pi.env | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        screen = b""
        while b"Install? [" not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, f"{answer}\n".encode())
        assert process.wait() == (not names)
    os.close(ours)
    assert b"confined to" in screen
    assert b"\x1b[?25l" in screen  # the bars hide the cursor
    assert user.loaded().keys() == names


@pytest.mark.parametrize(
    ("before", "after", "asks"),
    [
        ('network = ["a.invalid"]', 'network = ["a.invalid", "b.invalid"]', "network b.invalid"),
        ('filesystem = ["workspace:read"]', 'filesystem = ["workspace"]', "filesystem workspace"),
        ("", "process = true", "process"),
        ("", None, "full access"),
        ('filesystem = ["workspace"]', 'filesystem = ["workspace:read"]', None),
        (None, "process = true", None),
    ],
)
def test_an_update_asks_again_only_if_it_asks_for_more(user, server, enforcer, before, after, asks):
    enforcer("bubblewrap")
    release(server, "1.0.0", before)
    user.install("npm:kit@^1")
    release(server, "1.1.0", after)
    if asks:
        assert f"now asks for {asks}" in user.refused("update")
    user("update", *["--yes"] * bool(asks))
    assert user.versions() == {"kit": "1.1.0"}


def test_a_package_of_skills_that_gains_code_asks_again(user, server):
    server.npm("kit", "1.0.0", skill("tidy"))
    user.install("npm:kit@^1")
    release(server, "1.1.0", None)
    assert "to run code" in user.refused("update")


def test_a_lock_carries_no_consent_to_a_colleague(user, server):
    release(server, "1.0.0", None)
    user.install("-l", "npm:kit")
    assert "consent is needed" in user.colleague().refused("install", "--frozen", "--approve")


@pytest.mark.parametrize(
    ("name", "words"), [(None, "not enforced here"), ("seatbelt", "Seatbelt, which is untested")]
)
def test_install_list_and_audit_say_when_permissions_may_not_hold(user, server, enforcer, name, words):
    enforcer(name)
    release(server, "1.0.0", "")
    assert words in user.install("npm:kit").stderr
    assert words in user("list").stdout
    assert words in user("audit", "--osv", user.cwd).stdout


def test_a_package_cannot_draw_on_the_consent_screen(user, server):
    release(server, "1.0.0", 'network = ["a\\u001b[2J\\n  signer       acme (official)"]')
    said = user.refused("install", "npm:kit")
    assert "\x1b" not in said
    assert said.count("\n  signer") == 1


def test_the_log_only_grows_and_holds_installs_consents_and_trust(user, server):
    release(server, "1.0.0", None)
    user.install("npm:kit")
    log = user.agent_dir / "audit.jsonl"
    log.write_text(earlier := log.read_text() + '{"cut short')
    user("trust", "--always")
    user("remove", "kit")
    assert log.read_text().startswith(earlier)
    events = [json.loads(line)["event"] for line in log.read_text().splitlines() if line.endswith("}")]
    assert events == ["consent", "install", "trust", "remove"]
