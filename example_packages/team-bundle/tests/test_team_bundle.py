def test_every_member_is_named_with_a_range(pi_agent):
    members = [source.partition("@^") for source in pi_agent.check()["packages"]]
    names = [name for name, _, version in members if version]
    assert names == ["git-checkpoint", "guard", "memory", "plan", "subagent", "todo"]
