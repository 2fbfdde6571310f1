import pytest

from tests.support.packages import bundle, folder, skill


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
    assert "brought by" in user.install("-l", team.at("v1")).stderr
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
