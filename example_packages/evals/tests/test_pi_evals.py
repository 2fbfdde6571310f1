def test_a_bad_task_set_or_a_broken_package_gives_a_reason_and_no_score(pi_agent):
    task = '[[task]]\nname = "a"\nprompt = "Go."\n'
    (pi_agent.workspace / "bad.toml").write_text(f"\ufeff{task}")
    (pi_agent.workspace / "good.toml").write_text(f'repeat = 1\nflags = []\n{task}check = "true"')
    (pi_agent.workspace / "broken.py").write_text("raise ValueError('no good')")
    run = pi_agent.run("/eval bad.toml x", "/eval none.toml x", "/eval good.toml broken.py", check=False)
    reasons = ["bad.toml: task 1 check: Field required", "none.toml: No such file", "no good"]
    assert all(reason in error for reason, error in zip(reasons, run.errors, strict=True)), run.errors
    assert "total" not in run.stderr
