def test_the_templates_take_an_argument_or_do_without(pi_agent):
    commit, notes = pi_agent.run("/commit the cache was stale", "/release-notes").prompts
    assert "The reason for the change: the cache was stale." in commit
    assert "since the latest tag" in notes
