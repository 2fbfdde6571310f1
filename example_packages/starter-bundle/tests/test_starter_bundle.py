def test_it_lists_one_package_of_each_kind(pi_agent):
    names = [source.partition("@")[0] for source in pi_agent.check()["packages"]]
    assert names == ["commit-prompts", "echo-provider", "harbour-theme", "review-skill", "word-count"]
