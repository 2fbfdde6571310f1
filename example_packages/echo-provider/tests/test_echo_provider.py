def test_it_streams_the_prompt_back_word_by_word(pi_agent):
    run = pi_agent.run("Is anyone there?", model="echo/echo")
    updates = [event["assistantMessageEvent"] for event in run.events if event["type"] == "message_update"]
    assert "".join(update.get("delta", "") for update in updates) == run.answer == "Is anyone there?"
