from pi_sdk.testing import call


def test_notes_past_the_prompts_room_are_found_by_recall(pi_agent):
    notes = ["The Oldest note", *(f"{number} {'x' * 990}" for number in range(7))]
    script = [call("remember", text=text) for text in (*notes, "x" * 1001)]
    assert pi_agent.run("Go.", script=script).results[-1].is_error
    run = pi_agent.run("Go.", script=[[call("recall", query="oldest"), call("forget", id="../a")]])
    assert "Oldest" not in run.system_prompt and "older notes: search them with recall" in run.system_prompt
    assert run.results[0].text.endswith("] The Oldest note")
    assert run.results[1].text == "There is no note ../a."
