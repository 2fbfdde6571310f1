import threading

import pytest

from tests.support.model import call


@pytest.mark.parametrize(
    ("flag", "limit", "words"),
    [("--max-turns", 2, "2 turns"), ("--max-tokens", 20, "20 tokens"), ("--max-cost", 0.015, "$0.015")],
)
def test_a_budget_ends_the_run_with_its_reason_and_it_can_go_on(pi, model, flag, limit, words):
    model.configure(pi.agent_dir, cost={"input": 1000, "output": 0, "cacheRead": 0, "cacheWrite": 0})
    model.script += [call("bash", command="true")] * 3
    assert f"budget of {words}" in pi("-p", flag, limit, "go", code=1).stderr
    assert len(model.requests) == 2
    assert pi("-c", "-p").stdout == "done\n"


def test_time_runs_out_in_the_middle_of_a_reply(pi, model):
    model.script.append(["so far", threading.Event()])
    assert "budget of 0.3 seconds" in pi("-p", "--max-time", 0.3, "go", code=1).stderr
