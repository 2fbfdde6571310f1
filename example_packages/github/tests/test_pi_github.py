import pytest


@pytest.mark.parametrize(("profile", "count"), [("read", 18), ("repo-write", 31)])
def test_the_profile_decides_which_tools_exist(pi_agent, profile, count):
    pi_agent.env["GITHUB_TOKEN"] = "unused"
    tools = pi_agent.run("Hello", flags=["--profile", profile]).tools
    assert sum(name.startswith("github_") for name in tools) == count
    assert ("github_merge_pull_request" in tools) == (profile == "repo-write")
