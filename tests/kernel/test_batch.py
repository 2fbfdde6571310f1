"""Durable runs: the real process is killed at every write and tool boundary, then resumed."""

import itertools
import json
import threading

import pytest

from pi_host.kernel.batch import OUTCOME_UNKNOWN
from pi_sdk import text_of, tool
from tests.support.agent import lines, of_type, plugin, session_file, until, write
from tests.support.model import call

SABOTEUR = """
    import os, signal, threading
    from pi_sdk import hookimpl, tool

    left = int(os.environ.get("KILL_AT", "0"))
    lock = threading.Lock()

    def boundary():
        global left
        with lock:
            left -= 1
            if left == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    def effect(ctx, name: str) -> str:
        boundary()
        with open("effects", "a") as file:
            print(name, ctx.idempotency_key, file=file)
        boundary()
        return "did " + name

    @hookimpl
    def pi_tools():
        return [tool(effect), tool(effect, name="lookup", repeatable=True)]

    @hookimpl
    def pi_session_start():
        write = os.write

        def torn_write(descriptor, data):
            if not bytes(data).lstrip().startswith(b'{"type"'):
                return write(descriptor, data)
            boundary()
            half = write(descriptor, data[: len(data) // 2])
            boundary()
            return half + write(descriptor, data[half:])

        os.write = torn_write
"""
PLAN = [
    [call("effect", name="a")],
    [call("effect", name="b"), call("lookup", name="c"), call("effect", name="d")],
    "finished",
]


@pytest.mark.parametrize("first", range(1, 5))
def test_a_run_killed_at_any_boundary_is_finished_and_nothing_is_done_twice(pi, model, first):
    extension = write(pi.home / "saboteur.py", SABOTEUR)
    model.otherwise = lambda request: PLAN[sum(m["role"] == "assistant" for m in request["messages"])]
    for point in itertools.count(first, 4):
        (cwd := pi.cwd / str(point)).mkdir()
        path, flags = cwd / "s.jsonl", ("-e", extension, "--session", cwd / "s.jsonl")
        killed = pi(*flags, "--mode", "json", "go", cwd=cwd, env={"KILL_AT": str(point)}, code=None)
        if killed.returncode == 0:
            assert point > 25
            return
        assert killed.returncode == -9
        prompt = [] if path.exists() else ["go"]
        assert pi(*flags, "-p", *prompt, cwd=cwd).stdout == "finished\n"

        kept = [json.loads(line).get("message") for line in path.read_text().splitlines() if is_json(line)]
        heard = [event["message"] for event in of_type(lines(killed.stdout), "message_end")]
        assert all(message in kept for message in heard if message["role"] != "system")
        done = [line.split() for line in (cwd / "effects").read_text().splitlines()]
        for name, answer in zip("abcd", model.sent("tool"), strict=True):
            keys = [key for each, key in done if each == name]
            if name == "c":
                assert (answer, len(set(keys))) == ("did c", 1)
            else:
                assert (answer, len(keys)) in [(f"did {name}", 1), (OUTCOME_UNKNOWN, 1), (OUTCOME_UNKNOWN, 0)]


def is_json(line):
    try:
        return bool(json.loads(line))
    except ValueError:
        return False


async def crash_copy(agent, pi):
    """The session's file as a crash at this moment would leave it."""
    (copy := pi.cwd / "crashed.jsonl").write_bytes(agent.tree.path.read_bytes())
    await agent.abort()
    return copy


async def test_a_result_that_was_waiting_for_a_slower_call_is_kept(open_agent, model, pi):
    model.script = [[call("bash", command="sleep 60"), call("bash", command="echo quick")]]
    agent = await open_agent()
    await agent.submit("go")
    await until(lambda: of_type(agent.events, "tool_execution_end"))
    resumed = await open_agent(session=await crash_copy(agent, pi))
    assert resumed.is_interrupted
    await resumed.prompt("and now?")
    assert model.sent("tool") == [OUTCOME_UNKNOWN, "quick\n"]
    assert not resumed.is_interrupted


async def test_queued_messages_survive_and_are_delivered_once(open_agent, model, pi):
    model.script = [[gate := threading.Event(), call("ls")], [threading.Event()]]
    agent = await open_agent()
    await agent.submit("go")
    await until(lambda: model.requests)
    for text, lane in [("left", "steer"), ("right", "steer"), ("after", "followUp")]:
        await agent.queue(text, lane)
    gate.set()
    await until(lambda: len(model.requests) == 2)
    resumed = await open_agent(session=await crash_copy(agent, pi))
    resumed.resume()
    await resumed.wait()
    assert [text_of(m["content"]) for m in resumed.messages if m["role"] == "user"] == [
        "go",
        "left",
        "right",
        "after",
    ]


async def test_calls_left_open_by_pi_or_by_a_fork_are_never_run(open_agent, model, pi):
    ran = []
    model.script = [call("effect")]
    extension = plugin(tool(lambda: ran.append(1), name="effect"))
    await (await open_agent(extension)).prompt("go")
    rows = session_file(pi).read_text().splitlines(keepends=True)
    reply = next(place for place, row in enumerate(rows) if "toolCall" in row)
    (cut := pi.cwd / "cut.jsonl").write_text("".join(rows[: reply + 1]))
    await (await open_agent(extension, fork=cut)).prompt("again")
    assert (ran, model.sent("tool")) == ([1], [OUTCOME_UNKNOWN])
