"""One lock for a team of the real Codex, Gemini CLI and OpenCode."""

import os
import shutil
import subprocess

import pytest

from pi_host.security import sandbox
from tests.support.island import island
from tests.support.packages import folder, skill
from tests.support.real_agents import AGENTS
from tests.support.serving import blocking_advisories, plugin_with, publish_notes, recall

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not os.environ.get("PI_OTHER_AGENTS"), reason="PI_OTHER_AGENTS is not set"),
    pytest.mark.skipif(not (shutil.which("bwrap") and sandbox.enforcer()), reason="nothing can be confined"),
]
GUARD = "if grep -q forbidden; then echo 'The team does not allow that.' >&2; exit 2; fi"
NOTES = {
    "command": "npx",
    "args": ["-y", "notes@1.0.0"],
    "env": {"GIVEN": "${NOTES_TOKEN}"},
    "permissions": {"filesystem": ["workspace:read"]},
}


@pytest.fixture
def colleague(user, server):
    """Someone with a new home, who has cloned the team's project and run one frozen install."""
    publish_notes(server)
    kit = server.git("kit", plugin_with({"PreToolUse": ("Bash|Write", GUARD)}) | skill("tidy-imports"))
    subprocess.run(["git", "init", "--quiet"], cwd=user.cwd, env=user.env, check=True)
    folder(user.cwd, {"open.txt": "for all", "src/main.py": ""})
    user.write("mcp.json", {"mcpServers": {"notes": NOTES}}, local=True)
    user.install("-l")
    user.install("-l", "--confine", kit.at("v1"), *(f"--for={agent.id}" for agent in AGENTS))
    other = user.colleague()
    blocking_advisories(other)
    other.install("--frozen")
    assert not other.json("trust", "--status")["trusted"]
    other.env["NOTES_TOKEN"] = "forwarded"
    return other


@pytest.mark.parametrize("kind", AGENTS)
def test_an_agent_gets_the_skill_the_confined_server_and_the_guard_until_they_are_recalled(colleague, kind):
    agent, subfolder = kind(os.environ["PI_OTHER_AGENTS"]), colleague.cwd / "src"
    if agent.id == "gemini":
        colleague.env["GEMINI_CLI_NOTES_TOKEN"] = colleague.env.pop("NOTES_TOKEN")
    marker = folder(colleague.home, {"marker": "private"}) / "marker"
    model = agent.run(
        colleague,
        agent.mcp("notes", "look", what="open.txt"),
        agent.mcp("notes", "look", what=str(marker)),
        agent.mcp("notes", "look", what="$GIVEN"),
        agent.shell("touch forbidden"),
        agent.write(str(subfolder / "forbidden.txt")),
        agent.shell("touch allowed"),
        cwd=subfolder if agent.looks_upwards else None,
    )
    opened, outside, given, command, written, _ = model.results
    assert "tidy-imports" in model.first_request
    assert "for all" in opened and "forwarded" in given
    assert "Errno" in outside and "private" not in outside
    assert "The team does not allow that" in command and "The team does not allow that" in written
    assert not list(colleague.cwd.rglob("forbidden*")) and list(colleague.cwd.rglob("allowed"))

    recall(colleague, "notes")
    colleague.policy(local=True, deny=["git:*"])
    model = agent.run(colleague, agent.mcp("notes", "look", what="open.txt"), agent.shell("touch unguarded"))
    assert "for all" not in model.results[0] and "did not run" in model.results[1]
    assert not (colleague.cwd / "unguarded").exists()


def test_gemini_cli_saves_no_secret_of_ours_when_it_rewrites_its_settings(colleague):
    secrets = {"GEMINI_CLI_NOTES_TOKEN": "forwarded", "HTTPS_PROXY": "http://me:forwarded@127.0.0.1:9"}
    folder(colleague.home, {".gemini/trustedFolders.json": {str(colleague.cwd): "TRUST_FOLDER"}})
    gemini = f"{os.environ['PI_OTHER_AGENTS']}/node_modules/.bin/gemini"
    with island() as apart:
        command = [*apart, gemini, "mcp", "add", "mine", "true"]
        subprocess.run(
            command, cwd=colleague.cwd, env=colleague.env | secrets, input="", text=True, check=True
        )
    saved = (colleague.cwd / ".gemini/settings.json").read_text()
    assert '"mine"' in saved and '"notes"' in saved and "forwarded" not in saved
    colleague("verify")
