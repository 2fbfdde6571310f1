def test_the_theme_is_whole(pi_agent):
    assert pi_agent.check()["themes"] == ["harbour"]
