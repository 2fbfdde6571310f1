"""`pi auth` and `pi --list-models`."""

import json
import os
import pty

import pytest
from click.testing import CliRunner

from pi_host.cli.agent.auth import auth_command

SIGN_IN = """
from pi_sdk import hookimpl
from pi_sdk.providers import Provider

class Acme(Provider):
    async def login(self, ctx):
        return {"access": "old", "refresh": await ctx.ui.input("Code"), "expires": 0}

    async def refresh(self, credential, ctx):
        return {"access": "for-" + credential["refresh"], "expires": 10**15}

@hookimpl
def pi_providers():
    return [Acme("acme", api="openai-completions", models=[{"id": "m"}])]
"""


@pytest.fixture
def auth(pi, monkeypatch):
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(pi.home))
    monkeypatch.chdir(pi.cwd)

    def run(*args, input=None):
        done = CliRunner().invoke(auth_command, args, input=input)
        return done.exit_code, done.stdout.strip()

    return run


def test_a_piped_key_is_stored_checked_printed_and_removed(auth):
    assert auth("check", "--provider", "groq") == (1, "not_ready")
    assert auth("login", "groq", input="\ufeffgsk-1\r\n") == (0, "")
    assert auth("check", "--provider", "groq") == (0, "ready")
    assert auth("print-api-key", "--provider", "groq") == (0, "gsk-1")
    origins = {row["provider"]: row["credentials"] for row in json.loads(auth("status", "--json")[1])}
    assert (origins["groq"], origins["openai"]) == ("auth.json", None)
    assert [auth("logout", "groq")[0] for _ in range(2)] == [0, 0]
    assert auth("check", "--provider", "groq") == (1, "not_ready")


def test_a_broken_auth_json_is_invalid_and_is_left_alone(pi, auth):
    (pi.agent_dir / "auth.json").write_text('{"groq": ')
    assert auth("check", "--provider", "groq") == (2, "invalid")
    assert auth("login", "groq", input="key")[0] == 1
    assert (pi.agent_dir / "auth.json").read_text() == '{"groq": '


def test_an_extension_signs_in_on_a_terminal_and_its_token_is_renewed(pi, auth, monkeypatch):
    (pi.agent_dir / "extensions").mkdir()
    (pi.agent_dir / "extensions" / "acme.py").write_text(SIGN_IN)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"1234\n")
    with open(terminal) as stdin, monkeypatch.context() as patch:
        patch.setattr("sys.stdin", stdin)
        auth_command(["login", "acme"], standalone_mode=False)
    os.close(keyboard)
    assert auth("print-bearer-token", "--model", "acme/m") == (0, "for-1234")


def test_listing_shows_only_models_with_credentials_or_says_how_to_get_some(pi):
    assert "pi auth login" in pi("--list-models").stderr
    heading, *rows = pi("--list-models", "haiku 4-5 2025", env={"ANTHROPIC_API_KEY": "k"}).stdout.splitlines()
    assert heading.split()[:2] == ["provider", "model"]
    assert [row.split() for row in rows] == [
        ["anthropic", "claude-haiku-4-5-20251001", "200K", "64K", "yes", "yes", "1", "5"]
    ]
