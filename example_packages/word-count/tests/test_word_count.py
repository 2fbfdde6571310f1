from pi_sdk.testing import call


def test_the_model_and_the_user_can_count(pi_agent):
    (pi_agent.workspace / "poem.txt").write_text("so much depends\nupon\n")
    calls = [call("word_count", text="one two"), call("file_word_count", path="poem.txt")]
    run = pi_agent.run("How long are they?", "/words poem.txt", script=[calls])
    assert [result.text for result in run.results] == ["2", "4"]
    assert "poem.txt has 4 words" in run.stderr
