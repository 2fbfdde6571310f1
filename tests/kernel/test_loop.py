import asyncio
import threading

import pytest

from pi_sdk import tool
from tests.support.agent import lines, of_type, plugin, results, until
from tests.support.model import call


@tool
def add(a: int, b: int = 1) -> int:
    """Add."""
    return a + b


async def test_the_loop_runs_tools_until_the_model_stops_calling_them(open_agent, model):
    model.script = [call("add", a=2, b=3), call("add", a=5), "six"]
    agent = await open_agent(plugin(add))
    assert await agent.prompt("count") == "six"
    assert model.sent("tool") == ["5", "6"]


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        (call("add", a="many"), 'a: "many" is not of type "integer"'),
        (call("add"), '"a" is a required property'),
        (call("subtract"), "Tool subtract not found"),
        (call("divide"), "ZeroDivisionError"),
        (call("leave"), "tried to exit"),
    ],
)
async def test_a_bad_call_is_an_error_that_the_model_sees(open_agent, model, request_, complaint):
    def leave():
        raise SystemExit(3)

    model.script = [request_]
    agent = await open_agent(plugin(add, tool(lambda: 1 / 0, name="divide"), tool(leave)))
    assert await agent.prompt("go") == "done"
    assert complaint in model.sent("tool")[0]
    assert results(agent)[0]["isError"]


async def test_a_quoted_number_and_a_null_for_an_optional_are_mended(open_agent, model):
    model.script = [call("add", a="41", b=None)]
    await (await open_agent(plugin(add))).prompt("go")
    assert model.sent("tool") == ["42"]


async def test_calls_run_together_and_are_answered_in_the_order_asked(open_agent, model):
    second_is_done = asyncio.Event()

    @tool
    async def step(name: str) -> str:
        await second_is_done.wait() if name == "first" else second_is_done.set()
        return name

    model.script = [[call("step", name="first"), call("step", name="second")]]
    agent = await open_agent(plugin(step))
    await agent.prompt("go")
    ended = [event["result"]["content"][0]["text"] for event in of_type(agent.events, "tool_execution_end")]
    assert ended == ["second", "first"]
    assert model.sent("tool") == ["first", "second"]


@pytest.mark.parametrize(
    ("options", "paths", "overlap"),
    [
        ({}, "aa", True),
        ({"alone": True}, "ab", False),
        ({"writes": "path"}, "ab", True),
        ({"writes": "path"}, "al", False),
    ],
)
async def test_a_tool_can_run_alone_and_writes_to_one_file_take_turns(
    open_agent, model, pi, options, paths, overlap
):
    (pi.cwd / "l").symlink_to("a")
    log = []

    @tool(**options)
    async def slow(path: str) -> None:
        log.append("in")
        await asyncio.sleep(0.05)
        log.append("out")

    model.script = [[call("slow", path=path) for path in paths]]
    await (await open_agent(plugin(slow))).prompt("go")
    assert log == (["in", "in", "out", "out"] if overlap else ["in", "out", "in", "out"])


async def test_steering_follows_the_current_tools_and_a_follow_up_the_end(open_agent, model):
    model.script = [[gate := threading.Event(), call("add", a=1)], call("add", a=2), "finished", "extra"]
    agent = await open_agent(plugin(add))
    await agent.submit("go")
    await until(lambda: model.requests)
    assert await agent.submit("later", when_busy="followUp") == "queued"
    await agent.submit("turn left", when_busy="steer")
    gate.set()
    await agent.wait()
    roles = [message["role"] for message in model.requests[-1]["messages"]]
    assert roles[1:] == ["user", "assistant", "tool", "user", "assistant", "tool", "assistant", "user"]
    assert model.sent("user") == ["go", "turn left", "later"]


async def test_the_model_and_tools_stay_fixed_until_the_turn_ends(open_agent, model):
    @tool(alone=True)
    async def switch(ctx) -> None:
        await ctx.set_model("other")
        ctx.set_active_tools(["read"])

    model.script = [[call("switch"), call("add", a=1)]]
    await (await open_agent(plugin(switch, add))).prompt("go")
    assert model.sent("tool")[1] == "2"
    assert [request["model"] for request in model.requests] == ["m", "other"]
    assert model.tools() == ["read"]


async def test_an_entry_is_on_disk_before_anyone_hears_of_it(open_agent, model):
    model.script = [call("add", a=1)]
    agent = await open_agent(plugin(add))
    saved = []

    def check(event):
        if event["type"] == "message_end" and event["message"]["role"] != "system":
            saved.append(lines(agent.tree.path.read_text())[-1]["message"] == event["message"])

    agent.subscribe(check)
    await agent.prompt("go")
    assert saved == [True] * 4


async def test_abort_closes_the_stream_keeps_its_text_and_the_session_goes_on(open_agent, model):
    model.script = [["half a ", threading.Event()], "again"]
    agent = await open_agent()
    await agent.submit("go")
    await until(lambda: any("delta" in e.get("assistantMessageEvent", {}) for e in agent.events))
    await agent.abort()
    await until(model.hung_up.is_set)
    assert agent.messages[-1]["stopReason"] == "aborted"
    assert agent.messages[-1]["content"] == [{"type": "text", "text": "half a "}]
    assert agent.events[-1] == {"type": "agent_settled", "aborted": True}
    assert await agent.prompt("more") == "again"


async def test_abort_gives_every_call_a_result(open_agent, model):
    seen = []

    @tool
    def watchful(ctx) -> None:
        seen.append("started")
        while not ctx.aborted:
            threading.Event().wait(0.01)
        seen.append("told")

    model.script = [[call("watchful"), call("bash", command="sleep 60")]]
    agent = await open_agent(plugin(watchful))
    await agent.submit("go")
    await until(lambda: seen)
    await agent.abort()
    assert seen == ["started", "told"]
    assert [result["content"][0]["text"] for result in results(agent)] == ["Operation aborted"] * 2
    assert len(model.requests) == 1


async def test_a_call_in_a_reply_that_was_cut_off_never_runs(open_agent, model, pi):
    model.script = [[call("write", path="a", content="half"), {"finish": "length"}]]
    await (await open_agent()).prompt("go")
    assert not (pi.cwd / "a").exists()


async def test_a_result_can_end_the_run(open_agent, model):
    model.script = [call("finish")]
    await (await open_agent(plugin(tool(lambda: {"content": [], "terminate": True}, name="finish")))).prompt(
        "go"
    )
    assert len(model.requests) == 1


async def test_a_call_whose_arguments_are_not_json_never_runs(pi, open_agent, model):
    model.script.append({"name": "bash", "arguments": '{"command": "touch ran"'})
    agent = await open_agent()
    await agent.prompt("go")
    assert results(agent)[0]["isError"] and not (pi.cwd / "ran").exists()
