def test_the_model_is_told_of_the_skill_and_the_user_can_call_it(pi_agent):
    run = pi_agent.run("/skill:review the last commit")
    assert "<name>review</name>" in run.system_prompt
    assert "Report the gravest first" in run.prompts[0]
