"""The commands of docs/mixed-teams.md, as written, with its sources on loopback."""

import re
import subprocess
from pathlib import Path

import pytest

from pi_host.security import sandbox
from tests.other_agents.writing import plugin
from tests.support.packages import GIT_ENV, folder, skill
from tests.support.serving import publish_notes, served

PAGE = Path(__file__).parents[2] / "docs/mixed-teams.md"


@pytest.mark.long
@pytest.mark.skipif(not sandbox.enforcer(), reason="nothing can be confined")
def test_a_team_follows_the_page(pi, user, server):
    publish_notes(server)
    text = re.sub(r"'git:github.com/\S+", server.git("kit", plugin()).at("v1"), PAGE.read_text())
    text = re.sub(r"@modelcontextprotocol/server-filesystem\S+", "notes@1.0.0", text)
    text = re.sub(r"pi-host install (-l git|--frozen$)", r"pi-host install --yes \1", text, flags=re.M)
    look, install, commit, join, check = re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M)

    def run(person, script):
        (person.agent_dir / "osv").mkdir(exist_ok=True)
        person.write("settings.json", {"advisories": ["osv"]})
        env = GIT_ENV | person.env | {"PATH": f"{Path(pi.program).parent}:{person.env['PATH']}"}
        return subprocess.run(
            ["bash", "-ec", script], cwd=person.cwd, env=env, input="", capture_output=True, text=True
        )

    user.policy(local=True, unmanaged="refuse")
    done = run(user, f"git init -q\n{look}{install}{commit}git status --porcelain >&2")
    assert done.returncode == 0 and "??" not in done.stderr, done.stdout + done.stderr
    other = user.colleague()
    assert run(other, f"{join}git diff --exit-code").returncode == 0
    with served(other, "files") as client:
        assert "look" in client.tools()
    done = run(other, check)
    assert done.returncode == 0, done.stdout + done.stderr
    assert run(other, "git rm -q .codex/hooks.json; git commit -qm 'No guard'").returncode == 0
    assert run(other, check).returncode == 1
    folder(other.cwd / ".claude", skill("stray"))
    done = run(other, f"git add .; git commit -qm More\n{check}")
    assert done.returncode == 1 and "stray" in done.stdout
