import json
import os

import pytest

from pi_host.security.trust.decisions import project_trust
from tests.support.model import call
from tests.support.packages import extension, folder, skill


def is_trusted(user):
    return user.json("trust", "--status")["trusted"]


@pytest.fixture
def project(user):
    folder(user.cwd, {".git/HEAD": "", ".pi/extensions/a.py": extension("a"), ".pi/settings.json": {}})


def test_nothing_of_a_strangers_project_takes_effect_until_it_is_trusted(pi, user, model):
    settings = {"packages": ["../kit"], "sessionDir": "theirs", "defaultProjectTrust": "always"}
    own = {"extensions/a.py": extension("loose"), "settings.json": settings, "SYSTEM.md": "Their rules"}
    folder(user.cwd / ".pi", own | {"prompts/hi.md": "Their prompt", **skill("one")})
    folder(user.cwd / ".agents", skill("two"))
    folder(user.cwd / "kit", {"extensions/b.py": extension("packaged")})
    marks = ["loose", "packaged", "Their rules", "Their prompt", "About one", "About two"]

    def effects(*flags):
        notices = pi("-p", *flags, "/hi").stderr.count("Skipped this project")
        return [mark for mark in marks if mark in json.dumps(model.requests[-1])], notices

    user.install()
    assert effects() == ([], 1)
    assert not list(user.cwd.rglob("theirs"))
    assert effects("--approve") == (marks, 0)
    assert list(user.cwd.rglob("theirs"))
    user("trust")
    assert effects() == (marks, 0)
    assert effects("--no-approve") == ([], 0)


def test_the_working_folder_shadows_no_module_or_program(pi, user, server, model):
    repo, mark = server.git("tools", skill("one")), user.home / "ran"
    server.wheel("lint")
    folder(user.cwd, {f"{name}.py": f"open({str(mark)!r}, 'w')" for name in ("click", "git", "json", "lint")})
    for name in ("git", "uv", "bwrap", "bash", "rg", "git-remote-http"):
        (folder(user.cwd, {name: f"#!/bin/sh\ntouch {mark}\n"}) / name).chmod(0o755)
    folder(user.cwd, {"uv.toml": 'index-url = "http://127.0.0.1:1/simple"'})
    env = {"PATH": f".{os.pathsep}{os.pathsep}{user.env['PATH']}"}
    pi("install", repo.at("v1"), "lint", "--yes", env=env)
    model.script = [[call("lint"), call("bash", command="echo hi")]]
    pi("-p", "go", env=env)
    assert [text.strip() for text in model.sent("tool")] == ["1.0.0", "hi"]
    assert not mark.exists()


@pytest.mark.parametrize(
    "path",
    [
        *(".pi/extensions/a.py", ".pi/extensions/new.py", ".pi/pi.lock", ".pi/settings.json", ".pi/mcp.json"),
        *(".agents/skills/one/SKILL.md", "kit/extensions/b.py", "member/x.py", "named.py", "linked/c.py"),
        "more/x/d.py",
    ],
)
def test_a_pull_that_changes_what_loads_ends_trust_and_is_shown(user, project, path):
    folder(user.cwd, {"kit/pi.toml": 'packages = ["../member"]', "named.py": "", "linked/c.py": ""})
    folder(user.cwd, {"member/package.json": {"pi": {"extensions": ["../named.py"]}}})
    user.write("settings.json", {"packages": ["../kit"], "extensions": ["../more/{x,y}/*.py"]}, True)
    (user.cwd / ".pi/extensions/linked").symlink_to("../../linked")
    user("trust")
    folder(user.cwd, {"README.md": "Not a resource", ".pi/extensions/__pycache__/a.pyc": ""})
    assert is_trusted(user)
    folder(user.cwd, {path: "{ }"})
    assert not is_trusted(user)
    assert path in user("trust", "--status").stdout
    assert "changed since it was trusted" in project_trust(user.places, override=None).notice


def test_the_question_lists_what_would_load_and_then_what_changed(user, project):
    questions = []

    def answered(answer):
        return project_trust(
            user.places, override=None, ask=lambda text: questions.append(text) or answer
        ).trusted

    assert answered(True)
    assert answered(False)
    folder(user.cwd, {".pi/extensions/a.py": "pass"})
    assert not answered(False)
    assert not answered(True)  # a refusal is remembered
    first, second = questions
    assert "\n  .pi/settings.json\n  .pi/extensions/a.py" in first
    assert second.endswith("\n  changed .pi/extensions/a.py")


def test_what_changes_while_the_question_is_open_is_not_trusted(user, project):
    project_trust(
        user.places, override=None, ask=lambda _: bool(folder(user.cwd, {".pi/extensions/a.py": "pass"}))
    )
    assert not is_trusted(user)


def test_the_users_own_changes_keep_trust_and_give_none(user, server):
    server.npm("kit", "1.0.0", skill("one"))
    for command in (
        ["install", "--yes", "npm:kit"],
        ["config", "disable", "one"],
        ["remove", "kit"],
        ["rollback"],
    ):
        user(*command, "-l")
        assert is_trusted(user)
    folder(user.cwd, {".pi/extensions/pulled.py": ""})
    user("remove", "-l", "kit")
    assert not is_trusted(user)
    assert "not trusted" in user.install("-l", "npm:kit").stderr
    assert {row["name"]: row["loads"] for row in user.json("list")} == {"kit": False, "pulled.py": False}


def test_an_author_trusts_a_path_for_good_and_can_take_it_back(user, project):
    user("trust", "--always")
    folder(user.cwd, {".pi/extensions/a.py": "pass"})
    assert is_trusted(user)
    user("trust", "--revoke")
    assert not is_trusted(user)


@pytest.mark.parametrize(("default", "trusted"), [("always", True), ("never", False)])
def test_the_default_decides_without_asking_and_revoking_outranks_it(user, project, default, trusted):
    user.write("settings.json", {"defaultProjectTrust": default})
    assert project_trust(user.places, override=None, default=default, ask=pytest.fail).trusted == trusted
    user("trust", "--revoke")
    assert not is_trusted(user)


def test_pis_own_decisions_are_honoured_and_the_nearest_wins(user, project):
    user.write("trust.json", {str(user.cwd.parent): True})
    assert is_trusted(user)
    user.write("trust.json", {str(user.cwd.parent): True, str(user.cwd): False})
    assert not is_trusted(user)
    user.write("trust.json", {str(user.cwd): "yes"})
    assert "must be true, false or null" in project_trust(user.places, override=None).notice


def test_pi_reads_the_decisions_and_never_takes_trust_in_content_for_trust_in_the_path(user, peer, model):
    folder(user.cwd, {".pi/SYSTEM.md": "Their rules"})
    for flags in ([], ["--always"]):
        user("trust", *flags)
        peer("-p", "--model", "local/m", "go")
        assert ("Their rules" in json.dumps(model.requests[-1])) == bool(flags)


def test_a_project_too_large_to_bind_installs_and_says_how_to_trust_it(user, monkeypatch):
    monkeypatch.setattr("pi_host.security.trust.project_files.MAX_FILES", 2)
    folder(user.cwd, skill("one") | skill("two"))
    assert "not trusted" in user.install("-l", ".").stderr
    assert "pi trust --always" in user("trust", code=1).stderr
