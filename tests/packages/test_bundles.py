import pytest

from pi_host.security.sandbox import enforcer
from tests.support.packages import bundle, extension, folder, skill


@pytest.fixture
def team(server):
    """team → (review, inner → (lint → words, kit))"""
    server.wheel("lint", requires=["words"])
    server.wheel("words", library=True)
    server.npm("kit", "1.0.0", skill("kit"))
    review = server.git("review", skill("review"))
    server.wheel("inner", files=bundle("lint@^1", "npm:kit@^1"))
    return server.git("team", bundle(review.at("v1"), "inner"))


def test_a_bundle_brings_a_nested_set_across_source_kinds(user, team):
    assert "brought by" in user.install("-l", "--full-access", team.at("v1")).stderr
    assert user.settings(True)["packages"] == [team.at("v1")]
    [way] = user.json("why", "words")
    assert [step.split()[0] for step in way["chain"]] == ["team", "inner", "lint", "words"]
    other = user.colleague()
    other.install("--frozen")
    assert other.loaded().keys() == user.loaded().keys() == {"team", "review", "inner", "lint", "kit"}


def test_removing_a_bundle_removes_what_only_it_needed(user, team):
    user.install(team.at("v1"), "lint")
    assert "kit is there because of team" in user.refused("remove", "kit")
    user("remove", "team")
    assert user.lock().keys() == {"lint", "words"}
    assert user.loaded().keys() == {"lint"}


def test_updating_a_bundle_moves_its_members(user, server, team):
    user.install(team.at("v1"))
    server.npm("kit", "1.1.0", skill("kit"))
    assert user("update", "team").stdout == "~ kit 1.0.0 → 1.1.0 (user)\n"


def test_a_cycle_is_an_error(user, server):
    server.npm("one", "1.0.0", bundle("npm:two"))
    server.npm("two", "1.0.0", bundle("npm:one"))
    assert "cycle: one → two → one" in user.refused("install", "npm:one", "--yes")


def test_two_bundles_that_disagree_are_both_named(user, server):
    review = server.git("review", skill("review")).commit(skill("more"), "v2")
    server.npm("one", "1.0.0", bundle(review.at("v1")))
    server.npm("two", "1.0.0", bundle(review.at("v2")))
    user.install("npm:one")
    said = user.refused("install", "npm:two", "--yes")
    assert f"one 1.0.0 → {review.at('v1')}" in said
    assert f"two 1.0.0 → {review.at('v2')}" in said


def test_a_local_bundle_may_list_local_folders_and_a_downloaded_one_may_not(user, server):
    folder(user.cwd / "kit", skill("kit"))
    folder(user.cwd / "all", bundle("../kit"))
    user.install("-l", "./all")
    assert user.loaded().keys() == {"all", "kit"}
    server.npm("one", "1.0.0", bundle(user.cwd / "kit"))
    assert "only a local folder may" in user.refused("install", "npm:one", "--yes")


TERMS = """
[[packages]]
source = "npm:kit@^1"
skills = ["!old"]
config = {site = "a.test"}
permissions = {network = ["a.test"]}
"""


@pytest.mark.skipif(not enforcer(), reason="no sandbox works here")
def test_a_bundle_filters_configures_and_confines_a_member_and_the_project_has_the_last_word(user, server):
    def kit():
        package = user.loaded()["kit"]
        skills = [path.split("/")[-2] for path in package.resources["skills"]]
        return package.version, skills, package.config, list(package.permissions.network)

    files = skill("old") | skill("new") | {"extensions/a.py": extension("a"), "pi.toml": "[settings.site]"}
    for version in ("1.0.0", "2.0.0"):
        server.npm("kit", version, files)
    server.npm("team", "0.1.0", {"pi.toml": TERMS.replace('"a.test"}', "1}")})
    assert "`site` must be a string" in user.refused("install", "--yes", "-l", "npm:team@0.1.0")
    server.npm("team", "1.0.0", {"pi.toml": TERMS})
    assert '"site": "a.test"' in user.install("-l", "npm:team").stderr
    assert kit() == ("1.0.0", ["new"], {"site": "a.test"}, ["a.test"])
    user("config", "enable", "-l", "old")
    assert kit()[1] == ["new", "old"]
    user("grant", "-l", "kit", "network=b.test")
    assert kit()[::3] == ("1.0.0", ["a.test", "b.test"])
    assert "--override" in user.refused("install", "--yes", "-l", "npm:kit@2.0.0")
    user.install("-l", "--override", "npm:kit@2.0.0")
    assert kit() == ("2.0.0", ["new"], {"site": "a.test"}, ["a.test", "b.test"])
    (colleague := user.colleague()).install("--frozen")
    assert colleague.versions()["kit"] == "2.0.0"
    user("remove", "-l", "kit"), user.install()
    assert kit()[::3] == ("1.0.0", ["a.test"])
    user.policy(require=["kit", "team"])
    assert kit()[1] == ["new", "old"]


def test_terms_for_a_package_that_is_there_need_consent_and_go_with_their_bundle(user, server):
    def terms(site):
        return {"pi.toml": f'packages = [{{source = "npm:kit", skills = [], config = {{site = "{site}"}}}}]'}

    server.npm("kit", "1.0.0", skill("kit") | {"pi.toml": "[settings.site]"})
    server.npm("team", "1.0.0", terms("a.test"))
    user.install("npm:kit")
    assert "now asks for the terms of team" in user.install("npm:team@^1").stderr
    server.npm("team", "1.1.0", terms("b.test"))
    assert "b.test" in (said := user.refused("update")) and "consent is needed for kit" in said
    user("remove", "team")
    assert (kit := user.loaded()["kit"]).resources["skills"] and not kit.config


@pytest.mark.skipif(not enforcer(), reason="no sandbox works here")
def test_only_what_policy_requires_can_take_a_required_guards_hooks(user, server):
    files = {"extensions/a.py": extension("a"), "pi.toml": '[permissions]\nagent = ["tools"]'}
    server.npm("guard", "1.0.0", files)
    server.npm("team", "1.0.0", {"pi.toml": 'packages = [{source = "npm:guard", permissions = {}}]'})
    user.install("npm:guard", "npm:team")
    user.policy(require=["team"])
    assert "guard" in user.loaded()
    user.policy(require=["guard"])
    assert "guard" not in user.loaded("pi grant guard agent=tools")
    assert "no longer confined by team" in user("remove", "team").stderr
    user.install("--confine", "npm:guard")
    assert "guard" not in user.loaded("pi grant guard agent=tools")
    user("grant", "guard", "agent=tools")
    assert user.loaded()["guard"].permissions.agent == ("tools",)
