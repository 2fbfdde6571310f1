import signal
import subprocess
import threading
from datetime import datetime

import pytest

from pi_host.security.sandbox import enforcer
from tests.support.agent import PRELUDE, lines, of_type, wait_for, write
from tests.support.model import call, failure


def test_the_lines_come_in_the_order_of_the_contract(pi, model):
    write(pi.home / "s/SKILL.md", "---\ndescription: A skill\n---")
    model.script += [failure(500, "overloaded"), call("bash", command="pwd")]
    flags = ["--model", "local/m", "--cwd", pi.home, "--skill", "s", "--retry-base-delay-ms", 1]
    header, *events = lines(pi("run", *flags, "--dangerously-skip-permissions", input="go").stdout)
    assert (header["type"], header["version"], header["cwd"]) == ("session", 3, str(pi.home))
    assert all(e["sessionId"] == header["id"] and datetime.fromisoformat(e["timestamp"]) for e in events)
    opening = ["sandbox_status", *["extension_status"] * 4, "skills_status", "agent_start"]
    assert [event["type"] for event in events[:7]] == opening
    assert [(e["extension"], e["status"], e.get("reason")) for e in events[1:5]] == [
        ("github", "skipped", "no-profile"),
        ("web-search", "skipped", "no-credentials"),
        ("file-search", "configured", None),
        ("telemetry", "skipped", "disabled-by-flag"),
    ]
    assert of_type(events, "auto_retry_start")[0]["maxAttempts"] == 5
    assert events[-1]["type"] == "usage_snapshot"
    assert (events[-1]["stats"]["toolCalls"], events[-1]["stats"]["tokens"]["total"]) == (1, 30)
    assert model.sent("tool") == [f"{pi.home}\n"] and "grep" in model.tools()


@pytest.mark.parametrize(
    ("fields", "cost", "is_incomplete"),
    [({}, 0, True), ({"cost": {"input": 0}}, 0, False), ({"cost": {"input": 1000}}, 0.01, False)],
)
def test_the_summary_tells_an_unknown_price_from_a_free_model(pi, model, fields, cost, is_incomplete):
    model.configure(pi.agent_dir, **fields)
    stats = lines(pi("run", input="Go.").stdout)[-1]["stats"]
    assert (stats["cost"], stats.get("costIsIncomplete", False)) == (cost, is_incomplete)


def test_the_limit_of_steps_is_announced_before_the_end(pi, model):
    model.otherwise = call("bash", command="true")
    events = lines(pi("run", "--max-steps", 2, "--no-file-search", input="go").stdout)
    reached, ended = of_type(events, "max_steps_reached", "agent_end")
    assert (reached["maxSteps"], reached["steps"], ended["type"]) == (2, 2, "agent_end")
    assert len(model.requests) == 2 and "grep" not in model.tools()


def test_a_package_gets_its_flags_and_reports_itself(pi, model):
    code = """
@hookimpl
def pi_session_start(ctx):
    ctx.append_entry("extension_status", {"extension": "github", "status": "configured", **ctx.flags})
"""
    done = pi("run", "-e", write(pi.home / "x.py", PRELUDE + code), "--profile", "read", "--otel", input="go")
    github, _, _, telemetry = of_type(lines(done.stdout), "extension_status")
    assert (github["status"], github["profile"], telemetry["reason"]) == (
        "configured",
        "read",
        "invalid-config",
    )
    assert "otel package is not loaded" in done.stderr


@pytest.mark.parametrize(
    ("flags", "prompt", "code"),
    [
        ([], "", 2),
        (["--nope"], "go", 2),
        (["--sandbox", "gondolin"], "go", 2),
        (["--model", "no/such"], "go", 1),
    ],
)
def test_a_run_that_cannot_start_writes_nothing(pi, model, flags, prompt, code):
    assert pi("run", *flags, input=prompt, code=code).stdout == "" and not model.requests


@pytest.mark.skipif(not enforcer(), reason="nothing here can enforce permissions")
def test_the_sandbox_has_only_the_variables_given(pi, model):
    model.script.append(call("bash", command='echo "$GIVEN,$OTHER"'))
    done = pi("run", "--sandbox", enforcer(), "--sandbox-env", "GIVEN=a=b", input="go", env={"OTHER": "x"})
    assert lines(done.stdout)[1]["backend"] == enforcer() and model.sent("tool") == ["a=b,\n"]


def test_sigterm_ends_the_run_in_good_order(pi, model):
    model.script.append(["so far", threading.Event()])
    with pi.start("run", stdin=subprocess.PIPE) as worker:
        worker.stdin.write("go")
        worker.stdin.close()
        wait_for(lambda: model.requests)
        worker.send_signal(signal.SIGTERM)
        kinds = [event["type"] for event in lines(worker.stdout.read())]
    assert (worker.returncode, kinds[-3:]) == (143, ["agent_end", "agent_settled", "usage_snapshot"])
