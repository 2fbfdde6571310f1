"""Daily use: scopes, filters, removal, rollback, working offline and the store."""

import json
import re
import shutil
from pathlib import Path

import pytest

from pi_host.security.sandbox import enforcer
from tests.support.packages import extension, folder, skill, wheel_file


@pytest.fixture
def kit(server):
    for version in ("1.0.0", "2.0.0"):
        server.npm("kit", version, skill("one") | skill("two") | {"prompts/hi.md": "Hi"})


def skills(user):
    return [Path(file).parent.name for file in user.loaded()["kit"].resources["skills"]]


def test_the_projects_version_wins(user, kit):
    user.install("npm:kit@2.0.0")
    user.install("-l", "npm:kit@1.0.0")
    assert [(p.version, p.scope) for p in user.loading()[0]] == [("1.0.0", "project")]
    assert [(row["scope"], row["loads"]) for row in user.json("list")] == [("user", False), ("project", True)]
    user("remove", "-l", "kit")
    assert user.versions() == {"kit": "2.0.0"}


@pytest.mark.parametrize(
    ("patterns", "on"),
    [
        ([], []),
        (["one"], ["one"]),
        (["!one"], ["two"]),
        (["!*", "+skills/two"], ["two"]),
        (["-skills/two"], ["one"]),
    ],
)
def test_filters_choose_resources_and_outlive_an_install(user, kit, patterns, on):
    user.write(
        "settings.json", {"theme": "dark", "packages": [{"source": "npm:kit@1.0.0", "skills": patterns}]}
    )
    user.install("npm:kit@2.0.0")
    assert user.settings() == {"theme": "dark", "packages": [{"source": "npm:kit@2.0.0", "skills": patterns}]}
    assert skills(user) == on
    assert user.loaded()["kit"].resources["prompts"]


def test_config_switches_one_resource_in_either_scope(user, kit):
    user.install("npm:kit")
    user("config", "disable", "one")
    assert skills(user) == ["two"]
    assert {"resource": "kit:skills/one/SKILL.md", "kind": "skills", "enabled": False} in user.json("config")
    user("config", "-l", "enable", "kit:one")
    user("config", "-l", "disable", "kit:two")
    assert skills(user) == ["one"]
    user("install", "--frozen")
    assert "no resource is called three" in user.refused("config", "enable", "three")


def test_a_relative_path_counts_from_its_settings_file_and_loads_in_place(user):
    folder(user.cwd / "kit", skill("one"))
    user.install("-l", "./kit")
    assert user.settings(True)["packages"] == ["../kit"]
    folder(user.cwd / "kit", skill("two"))
    assert skills(user) == ["one", "two"]
    other = user.colleague()
    other.install("--frozen")
    assert other.loaded()["kit"].root == other.cwd / "kit"


def test_a_folder_listed_by_hand_loads_without_an_install(user):
    folder(user.agent_dir / "kit", skill("one"))
    user.write("settings.json", {"packages": ["./kit"]})
    assert skills(user) == ["one"]


def test_settings_with_a_trailing_comma_are_an_error_with_file_and_line(user, kit):
    path = user.write("settings.json", '{\n  "theme": "dark",\n}\n')
    for command in (
        ["install", "npm:kit", "--yes"],
        ["remove", "kit"],
        ["config", "disable", "builtin:tools"],
    ):
        assert re.search(rf"{path}:[23]:", user.refused(*command))  # Python 3.13 points at the comma


def test_settings_that_are_a_link_stay_one(user, kit, tmp_path):
    (user.agent_dir / "settings.json").symlink_to(folder(tmp_path, {"dot/s.json": "{}"}) / "dot/s.json")
    user.install("npm:kit")
    assert json.loads((tmp_path / "dot/s.json").read_text()) == {"packages": ["npm:kit@2.0.0"]}


@pytest.mark.parametrize("damage", ["store", "installed", "pi.lock", "folder", "conflict", "policy"])
def test_remove_works_whatever_is_broken(user, server, kit, damage):
    mine = folder(user.cwd / "mine", {"extensions/a.py": extension("a")})
    user.install("npm:kit", "./mine", wheel_file(user.cwd, "lint"))
    if damage == "conflict":
        folder(mine, {"pi.toml": 'requires = ["lint>=2", "click<1"]'})
    elif damage in ("pi.lock", "policy"):
        user.write({"policy": "policy.json"}.get(damage, damage), "nonsense")
    else:
        shutil.rmtree(mine if damage == "folder" else user.agent_dir / damage)
    server.requests.clear()
    for name in ("kit", "mine", "lint"):
        user("remove", name)
    assert user.settings()["packages"] == user.loading()[0] == server.requests == []


def test_remove_takes_an_entry_that_is_not_understood_and_names_the_other_scope(user, kit):
    user.write("settings.json", {"packages": ["what is this?"]})
    user("uninstall", "what is this?")
    user.install("-l", "npm:kit")
    assert "Pass -l" in user.refused("remove", "kit")


def test_rollback_goes_back_one_change_without_the_network(user, kit):
    assert "no earlier state" in user.refused("rollback")
    user.install("npm:kit@1.0.0")
    before = user.snapshot()
    for change in (["install", "npm:kit@2.0.0"], ["remove", "kit"]):
        user(*change)
        user("store", "prune")
        user("rollback", "--offline")
        assert user.snapshot() == before


def test_a_dry_run_shows_the_change_and_makes_none(user, kit):
    user.install("npm:kit@1.0.0")
    before = user.snapshot()
    assert "1.0.0 → 2.0.0" in user("install", "npm:kit@2.0.0", "--dry-run").stdout
    assert user.json("remove", "kit", "--dry-run")["changes"][0]["event"] == "remove"
    assert user.snapshot() == before


def test_offline_installs_from_the_store_or_says_what_is_missing(user, server, kit):
    server.wheel("lint", requires=["words"])
    server.wheel("words", library=True)
    sources = ["lint", "npm:kit@^1", server.git("review", skill("review")).at("v1")]
    user.install(*sources)
    server.requests.clear()
    user.install("-l", "--offline", *sources)
    assert user.lock_text(True) == user.lock_text()
    assert "offline" in user.refused("install", "npm:kit@2.0.0", "--offline")
    user.cwd = user.colleague().cwd
    user.install("--frozen")
    assert {package.scope for package in user.loaded().values()} == {"project"}
    assert server.requests == []


def test_prune_deletes_what_neither_a_scope_nor_a_rollback_needs(user, server, kit):
    server.npm("kit", "3.0.0", skill("one"))
    for version in ("1.0.0", "2.0.0", "3.0.0"):
        user.install(f"npm:kit@{version}")
    assert user.json("store", "prune", "--dry-run")["artefacts"] == 1
    assert [user.json("store", "prune")["artefacts"] for _ in range(2)] == [1, 0]
    user("verify")


def test_after_a_new_python_one_command_rebuilds_from_the_lock(user, server, kit):
    server.wheel("fast", tag="py311-none-any")
    user.install("fast", "npm:kit")
    state = json.loads((user.agent_dir / "installed/user.json").read_text())
    user.write("installed/user.json", state | {"python": "cpython-310-linux-x86_64"})
    packages, [warning] = user.loading()
    assert [package.name for package in packages] == ["kit"]
    assert "another version of Python. Run `pi install`" in warning
    user("install")
    assert user.loaded().keys() == {"fast", "kit"}


def test_a_rebuilt_local_wheel_installs_again_and_frozen_refuses_it(user):
    user.install(wheel_file(user.cwd, "lint"))
    file = wheel_file(user.cwd, "lint", files=skill("new"))
    assert "does not match" in user.refused("install", "--frozen")
    user.install(file)
    assert user.loaded()["lint"].resources["skills"]


def test_info_shows_a_source_without_installing_it(user, kit):
    assert user.json("info", "npm:kit@^1")["resources"]["skills"] == ["one", "two"]
    assert user.json("list") == []


def test_the_shell_completes_commands_and_installed_names(pi, user, kit):
    user.install("npm:kit")
    for words, answer in (("pi remove k", "plain,kit"), ("pi roll", "plain,rollback")):
        env = {"_PI_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert pi(env=env).stdout.split() == [answer]


def test_rollback_lifts_a_confinement_with_consent_and_leaves_one_written_by_hand(user, server):
    if not enforcer():
        pytest.skip("no sandbox works here")
    for version in ("1.0.0", "2.0.0"):
        server.npm("kit", version, {"extensions/a.py": extension("a")})
    user.install("--full-access", "npm:kit@1.0.0")
    before = user.snapshot()
    user.install("--confine", "npm:kit@1.0.0")
    assert "now asks for full access" in user.refused("rollback")
    user("rollback", "--yes")
    assert user.snapshot() == before
    user.write("settings.json", {"packages": [entry := {"source": "npm:kit@1.0.0", "permissions": {}}]})
    user.install("npm:kit@2.0.0")
    user("rollback")
    assert user.settings()["packages"] == [entry]
