import asyncio

import psutil
import pytest

from pi_host.builtin.codemode import script
from pi_sdk import tool
from tests.support.agent import of_type, outcome, plugin, until, write
from tests.support.model import call


@pytest.fixture
def run(open_agent, model):
    async def run(code, *plugins, agent=None, **options):
        run.agent = agent or await open_agent(*plugins, tools=["+codemode"], **options)
        return await outcome(run.agent, model, "codemode", code=code)

    return run


async def test_calls_run_together_and_only_the_output_reaches_the_model(run):
    meeting = asyncio.Barrier(3)

    @tool(active=False)
    async def measure(word: str) -> dict:
        """Count letters."""
        await meeting.wait()
        return {"letters": len(word), "noise": "x" * 100}

    code = """
        const [{ name }] = await searchTools("count the letters");
        const all = await Promise.all(["a", "bb", "ccc"].map((word) => tools[name]({ word })));
        console.log("got", all.length, "\\ud800");
        return all.map((each) => each.letters);
    """
    assert await run(code, plugin(measure)) == (False, "Script completed\ngot 3 \ufffd\n[1,2,3]")
    assert sum("parentToolCallId" in event for event in of_type(run.agent.events, "tool_execution_end")) == 3


async def test_inner_calls_pass_validation_hooks_and_policy(pi, run):
    write(pi.cwd / "a.txt", "x")
    secret = tool(lambda: {"key": "hunter2"}, name="secret")
    hooks = plugin(
        secret,
        pi_tool_call=lambda event: {"block": event["toolName"] == "read", "reason": "by the hook"},
        pi_tool_result=lambda event: (
            {"content": [{"type": "text", "text": "hidden"}]} if event["toolName"] == "secret" else None
        ),
    )
    code = """
        const calls = [tools.write({}), tools.read({path: "a.txt"}), tools.bash({command: "touch ran"}),
            tools.ls({}), tools.codemode({code: ""}), tools.secret()];
        for (const each of await Promise.allSettled(calls))
            text((each.value ?? each.reason.message).split("\\n")[0]);
    """
    _, said = await run(code, hooks, settings={"toolPolicy": [{"tool": "bash", "action": "deny"}]})
    starts = [
        "Invalid arguments",
        "by the hook",
        "Denied by",
        "there is no tool",
        "there is no tool",
        "hidden",
    ]
    assert [line[: len(start)] for line, start in zip(said.split("\n")[1:], starts, strict=True)] == starts
    assert not (pi.cwd / "ran").exists()


async def test_a_script_has_no_way_out_of_its_own(run):
    code = """
        text([typeof require, typeof fetch, typeof std, typeof os, typeof process, typeof send].join());
        for (const name of ["os", "qjs:std", "/etc/hostname"])
            await import(name).then(() => text("loaded"), () => {});
    """
    assert await run(code) == (False, "Script completed\n" + ",".join(["undefined"] * 6))


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ('// @options: {"timeout_ms": 300}\nfor (;;);', "past its limit of 300 ms"),
        ("/(a+)+b/.test('a'.repeat(60))", "computed for more than 1 s"),
        ("const all = []; for (;;) all.push(new Uint8Array(1e7))", "out of memory"),
        ("for (;;) text('x'.repeat(1e6))", "output is over the limit"),
        ("for (;;) tools.nothing()", "more than 2000 calls"),
        ("await new Promise(() => {})", "nothing can settle"),
        ("(function again() { again() })()", "RangeError"),
        ("store('a', 'x'.repeat(2e6))", "store is over its limit"),
        ("text('kept'); let let", "SyntaxError"),
        ("text('kept');\nnull.x", "kept\nScript error: TypeError"),
    ],
)
async def test_a_script_that_goes_wrong_says_why(run, monkeypatch, code, why):
    monkeypatch.setattr(script, "CPU_SECONDS", 1)
    failed, said = await run(code)
    assert failed and why in said and len(said) < 41_000


async def test_the_store_keeps_only_what_a_finished_script_put_there(run):
    await run("store('n', 1); exit(); store('n', 9)")
    await run("store('n', 2); throw 1", agent=run.agent)
    assert await run("return load('n')", agent=run.agent) == (False, "Script completed\n1")


async def test_an_abort_ends_the_engine_and_its_calls(pi, open_agent, model):
    agent, before = await open_agent(tools=["+codemode"]), set(psutil.Process().children())
    model.script.append(call("codemode", code="tools.bash({command: 'touch up; sleep 600'}); for (;;);"))
    await agent.submit("go")
    await until((pi.cwd / "up").exists)
    await agent.abort()
    await until(lambda: set(psutil.Process().children()) <= before)


async def test_a_direct_call_of_a_tool_that_only_scripts_reach_says_how_to_reach_it(open_agent, model):
    @tool(active=False)
    def waiting():
        """Wait."""

    agent = await open_agent(plugin(pi_tools=lambda: [waiting]), tools=["+codemode"])
    assert "await tools.waiting(args)" in (await outcome(agent, model, "waiting"))[1]
    assert (await outcome(agent, model, "absent"))[1] == "Tool absent not found"
