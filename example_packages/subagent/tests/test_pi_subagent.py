from pi_sdk.testing import call


def test_a_child_reports_and_cannot_be_given_more_than_the_users_ceiling(pi_agent):
    pi_agent.settings["packageConfig"] = {"subagent": {"budget": {"turns": 2}}}
    (pi_agent.workspace / "a").write_text("forty-two")
    read = call("read", path="a")
    first = [call("subagent", task="Read a.", tools=["read"]), read, "It is 42."]
    run = pi_agent.run(
        "Go.", script=[*first, call("subagent", task="Again.", max_turns=99), read, read, "So."]
    )
    assert run.requests[2]["messages"][-1]["content"] == "forty-two"
    assert [(result.text, result.is_error) for result in run.results] == [
        ("It is 42.", False),
        ("The child did not finish. The run was stopped at its budget of 2 turns.", True),
    ]
