from pi_sdk.testing import call


def test_only_what_is_known_to_read_or_is_named_runs_until_plan_mode_is_off(pi_agent):
    pi_agent.settings["packageConfig"] = {"plan": {"allow": ["wri*"]}}
    calls = [call("ls"), call("bash", command="true"), call("write", path="a", content="")]
    run = pi_agent.run("/plan Look.", "/plan approve", "/plan off", "Go.", script=[calls, "Seen.", calls[1]])
    assert [result.is_error for result in run.results] == [False, True, False, False]
    assert "No plan is waiting." in run.stderr
    assert run.tools == ["read", "bash", "edit", "write"]
