"""File permissions, which do not bind root. `.ci/run` runs these as another user."""

import os
import subprocess

import pytest

from pi_host.security.sandbox import enforcer
from tests.support.agent import outcome, write
from tests.support.model import call
from tests.support.package_user import new_server, server, user  # noqa: F401
from tests.support.packages import extension, skill

pytestmark = pytest.mark.skipif(os.geteuid() == 0, reason="root may read and write anything")


@pytest.fixture(autouse=True)
def writable_again(tmp_path):
    yield
    subprocess.run(["chmod", "-R", "u+rwX", tmp_path], check=True)


@pytest.mark.skipif(not enforcer(), reason="no sandbox works here")
def test_a_read_only_home_runs_isolated_packages_and_reports_on_them(pi, user, server, model):  # noqa: F811
    code = extension("peek", "[open('/etc/passwd').close(), __import__('os').path.exists('x')][1]")
    server.wheel("kit", files={"__init__.py": code, "pi.toml": "[permissions]\n"})
    server.npm("other", "1.0.0", skill("one"))
    user.install("kit")
    (pi.home / "advisories").mkdir()
    subprocess.run(["chmod", "-R", "a-w", pi.home / ".pi"], check=True)
    model.script = [call("peek")]
    pi("-p", "--no-session", "-e", "npm:other", "go")
    assert model.sent("tool") == ["False"] and "About one" in model.sent("system")[0]
    pi("verify")
    pi("audit", "--osv", pi.home / "advisories")
    assert "isolated" in pi("info", "kit").stdout and "one" in pi("info", "npm:other").stdout
    assert "is read-only" in pi("install", "--yes", "npm:other", code=1).stderr


@pytest.mark.parametrize("name", ["skills", "skills/one", "prompts", "extensions"])
@pytest.mark.parametrize("mode", [0o000, 0o600])
async def test_a_folder_that_cannot_be_read_is_named(open_agent, pi, capsys, name, mode):
    (pi.agent_dir / name).mkdir(parents=True)
    (pi.agent_dir / name).chmod(mode)
    await open_agent()
    assert f"{pi.agent_dir / name}: Permission denied" in capsys.readouterr().err


async def test_the_tools_obey_permissions_and_name_what_they_could_not_search(open_agent, pi, model):
    agent = await open_agent(tools=["+grep"])
    write(pi.cwd / "fixed", "old").chmod(0o444)
    assert (await outcome(agent, model, "write", path="fixed", content="new"))[0]
    assert (pi.cwd / "fixed").read_text() == "old"
    write(pi.cwd / "closed/open", "old").parent.chmod(0o555)
    assert not (await outcome(agent, model, "write", path="closed/open", content="new"))[0]
    write(pi.cwd / "secret", "needle").chmod(0)
    assert "secret (Permission denied)" in (await outcome(agent, model, "grep", pattern="needle"))[1]


def test_a_closed_place_of_another_agents_costs_only_itself_and_fails_the_audit(user, server):  # noqa: F811
    kit = server.git("acme/kit", skill("tidy"))
    (user.cwd / ".claude").mkdir(0o555)
    said = user("install", "-l", "--yes", "--for", "claude,codex", kit.at("v1"), code=1).stderr
    assert ".claude: it is read-only" in said
    (user.cwd / ".agents/skills/tidy/SKILL.md").chmod(0)
    (user.cwd / ".claude").chmod(0)
    assert "SKILL.md: Permission denied" in user("verify", code=1).stdout
    assert ".claude: Permission denied" in user("list").stderr
    findings = user.json("audit", "--offline", code=1)["findings"]
    unread = {
        each["file"] for each in findings if (each["kind"], each["severity"]) == ("unchecked", "medium")
    }
    assert unread >= {str(user.cwd / ".claude"), str(user.cwd / ".agents/skills/tidy/SKILL.md")}
