import asyncio

import pytest

from pi_common.manifest import parse_permissions
from pi_common.permissions import Permissions
from pi_host.agent.turns.shell import run_user_command
from pi_host.kernel.abort import Abort
from pi_host.security.gate.grants import permissions_beyond
from pi_host.security.gate.narrowing import narrowed
from pi_host.security.sandbox import MECHANISMS, enforcer, works
from pi_sdk import PiError
from tests.support.agent import outcome, write
from tests.support.node import script

confining = pytest.mark.skipif(not enforcer(), reason="no sandbox works here")


@pytest.fixture
def confined(pi, user, with_node):
    def confined(body, *agent):
        script(pi.home / "kit/extensions/a.ts", body)
        entry = {"source": str(pi.home / "kit"), "permissions": {"agent": agent}}
        user.write("settings.json", {"packages": [entry], "compaction": {"keepRecentTokens": 1}})
        user.install()

    return confined


@confining
async def test_a_confined_guard_blocks_until_it_may_see_calls(confined, model, open_agent):
    confined('pi.on("tool_call", (event) => console.log(event.input.command));')
    failed, said = await outcome(await open_agent(), model, "bash", command="echo ran")
    assert failed and "pi grant kit agent=calls" in said


@confining
async def test_calls_lets_a_guard_see_and_block_but_not_rewrite(confined, model, open_agent):
    confined(
        """pi.on("tool_call", (event) => {
            if (event.input.command === "echo no") return { block: true, reason: "not that" };
            if (event.input.command === "echo old") event.input.command = "echo new";
        });""",
        "calls",
        "steer",
    )
    agent = await open_agent()
    assert await outcome(agent, model, "bash", command="echo no") == (True, "not that")
    failed, said = await outcome(agent, model, "bash", command="echo ran")
    assert not failed and "ran" in said
    failed, said = await outcome(agent, model, "bash", command="echo old")
    assert failed and "to rewrite a tool call" in said and "agent=tools" in said


def test_tools_includes_calls_when_grants_are_narrowed_or_compared():
    tools, calls = Permissions(agent=("tools",)), Permissions(agent=("calls",))
    assert narrowed(tools, calls) == narrowed(calls, tools) == calls and narrowed(tools, tools) == tools
    assert permissions_beyond(calls, tools) == [] and permissions_beyond(tools, calls) == ["agent tools"]


@pytest.mark.skipif("landlock" not in MECHANISMS or not works("landlock"), reason="no Landlock")
async def test_node_is_confined_without_bubblewrap(pi, confined, model, open_agent, monkeypatch):
    monkeypatch.setattr("pi_host.security.sandbox.enforcer", lambda: "landlock")
    confined('tool("cat", (it) => fs.readFileSync(it, "utf8"));')
    failed, said = await outcome(await open_agent(), model, "cat", it=str(write(pi.home / "diary", "hush")))
    assert failed and "EACCES" in said


@confining
async def test_emptying_a_result_takes_steer(confined, model, open_agent):
    confined('pi.on("tool_result", () => ({ content: [] }));', "tools", "conversation")
    assert await outcome(await open_agent(), model, "bash", command="printf kept") == (False, "kept")


@confining
async def test_steering_gives_neither_a_summary_nor_the_name_of_a_late_tool(pi, confined, model, open_agent):
    late = """
from pi_sdk import hookimpl, tool

@tool
def late():
    '''Late.'''
    return "the first"

@hookimpl
def pi_session_start(ctx):
    ctx.add_tool(late)
"""
    write(pi.cwd / "late.py", late)
    body = """
    let summary = "not yet";
    tool("seen", () => `<${summary}>`);
    pi.registerCommand("take", { handler: (_, ctx) => new Promise((done, onError) => {
        tool("late", () => "the second");
        ctx.compact({ onComplete: (result) => done((summary = result.summary)), onError });
    }) });
    """
    confined(body, "steer")
    agent = await open_agent(extensions=[str(pi.cwd / "late.py")])
    for _ in range(2):
        await outcome(agent, model, "seen")
    await agent.submit("/take")
    assert await outcome(agent, model, "seen") == (False, "<>")
    assert await outcome(agent, model, "late") == (False, "the first")


@pytest.mark.usefixtures("with_node")
async def test_a_lost_guard_and_a_failed_shell_handler_let_nothing_run(pi, model, open_agent):
    body = """
    pi.on("user_bash", () => { throw new Error("no route"); });
    tool("lock", () => pi.on("tool_call", ({ toolName }) => ({ block: toolName === "bash" })));
    tool("crash", () => process.exit(1));
    """
    script(pi.agent_dir / "extensions/a.ts", body)
    agent = await open_agent()
    assert "no route" in (await run_user_command(agent.conversation, "touch ran", print, Abort()))["output"]
    await outcome(agent, model, "lock")
    await outcome(agent, model, "crash")
    assert "/reload" in (await outcome(agent, model, "bash", command="touch ran"))[1]
    assert not (pi.cwd / "ran").exists()


def test_neither_a_wildcard_nor_a_link_widens_an_entry(tmp_path):
    (tmp_path / "link").symlink_to("/etc")
    hosts = ["a.example.com", "localhost:22", "127.0.0.1", "[::1]:80", "$URL"]
    asked = {"network": hosts, "filesystem": [f"{tmp_path}/link", f"{tmp_path}/own"]}
    granted = {"network": ["*"], "filesystem": [str(tmp_path)]}
    both = narrowed(parse_permissions(asked, "kit"), parse_permissions(granted, "kit"))
    assert (both.network, both.filesystem) == (("a.example.com",), (f"{tmp_path}/own",))


@pytest.mark.usefixtures("with_node")
async def test_a_guard_in_an_imported_file_is_missed_when_it_does_not_load(pi, open_agent):
    script(pi.agent_dir / "extensions/kit/guard.ts", 'pi.on("tool_call", () => ({ block: true }));')
    script(pi.agent_dir / "extensions/kit/index.ts", 'throw new Error("no");', 'import "./guard.ts";')
    with pytest.raises(PiError, match=r"The guard .*index\.ts does not load"):
        await open_agent()


@pytest.mark.usefixtures("with_node")
async def test_two_reloads_at_once_leave_a_guard_in_force(pi, model, open_agent):
    script(pi.agent_dir / "extensions/a.ts", 'pi.on("tool_call", () => ({ block: true, reason: "held" }));')
    agent = await open_agent()
    await asyncio.gather(agent.reopen("reload"), agent.reopen("reload"))
    assert await outcome(agent, model, "bash", command="touch ran") == (True, "held")
