"""A guard that is not in force stops calls, and what is plainly no guard stops nothing."""

import asyncio
import json
from pathlib import Path

import pytest

from pi_host.security.sandbox import enforcer
from pi_sdk import PiError
from tests.guards.test_every_failure import files_of, kill_workers
from tests.packages.test_other_agents import MANIFEST, hooks
from tests.support.agent import outcome, package, plugin, wait_for, write
from tests.support.model import call
from tests.support.node import script
from tests.support.packages import bundle, extension, folder, overwrite, skill

GUARD = "from pi_sdk import hookimpl\n@hookimpl\ndef pi_tool_call(event): return {'block': True}\n"
HOOK = files_of("hook", "none")
BY_HTTP = [{"type": "http", "url": "http://localhost/"}, {"command": "true"}]


def kill_node_between_calls(pi):
    """Wait until the host has cleared up after it. A call that came sooner would be blocked as a crash."""
    [worker] = kill_workers(pi)
    scratch = Path(json.loads(worker.info["cmdline"][-1])["socket"]).parent
    wait_for(lambda: not scratch.exists())
    return worker


@pytest.mark.parametrize(
    "settings",
    [{"packages": ["npm:gate"]}, {"packages": ["./gone"]}, {"packages": [7]}, {"extensions": ["gone.py"]}],
)
def test_an_entry_that_was_never_read_stops_the_run_until_the_user_does_without(pi, user, model, settings):
    user.write("settings.json", settings)
    assert "error:" in pi("-p", "go", code=1).stderr and not model.requests
    pi("-p", "--no-extensions", "go")


@pytest.mark.parametrize(("code", "stops"), [(GUARD, True), (extension("hello"), False)])
async def test_a_changed_package_that_has_never_run_is_judged_by_its_locked_code(
    user, server, open_agent, code, stops
):
    server.npm("kit", "1.0.0", {"extensions/a.py": code})
    user.install("npm:kit")
    overwrite(user.loaded()["kit"].root / "extensions/a.py", "")
    if stops:
        with pytest.raises(PiError, match="The guard kit does not load"):
            await open_agent()
    else:
        assert "hello" not in (await open_agent()).toolbox.active


@pytest.mark.parametrize("policy", [{"deny": ["kit"]}, {"denny": []}, {"unmanaged": "refuse"}])
async def test_a_guard_that_policy_keeps_from_loading_is_missed(user, open_agent, policy):
    user.write("settings.json", {"packages": [str(folder(user.home / "kit", {"extensions/a.py": GUARD}))]})
    user.policy(**policy)
    with pytest.raises(PiError, match="The guard kit does not load"):
        await open_agent()


@pytest.mark.parametrize("hooks_file", [HOOK["hooks/hooks.json"], "{"])
async def test_so_is_a_hook_that_waits_for_consent_or_cannot_be_read(user, open_agent, hooks_file):
    kit = folder(user.home / "gate", HOOK | {"hooks/hooks.json": hooks_file})
    user.write("settings.json", {"packages": [str(kit)]})
    with pytest.raises(PiError, match="The guard gate does not load"):
        await open_agent()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (HOOK, HOOK | {"hooks/hooks.json": "{"}),
        (HOOK, HOOK | {"hooks/hooks.json": HOOK["hooks/hooks.json"].replace("PreToolUse", "PreTooluse")}),
        (HOOK, HOOK | {"hooks/hooks.json": json.dumps({"hooks": {"PreToolUse": [{"hooks": BY_HTTP}]}})}),
        ({"extensions/a.py": GUARD}, {"extension/a.py": GUARD, **skill("safety")}),
    ],
)
async def test_an_update_takes_a_guard_away_only_when_it_is_named(user, server, model, open_agent, old, new):
    server.npm("gate", "1.0.0", old)
    user.install("npm:gate@^1")
    await open_agent()
    server.npm("gate", "1.1.0", new)
    assert "--drop-guard gate" in user.refused("update", "--yes")
    assert (await outcome(await open_agent(), model, "bash", command="true"))[0]
    user("update", "--yes", "--drop-guard", "gate")
    assert not (await outcome(await open_agent(), model, "bash", command="true"))[0]
    assert "guard dropped" in (user.agent_dir / "audit.jsonl").read_text()


async def test_new_code_that_turns_out_to_have_no_guard_stops_every_run_until_it_is_named(
    user, server, open_agent
):
    server.npm("gate", "1.0.0", {"extensions/a.py": GUARD, "extensions/b.py": ""})
    user.install("npm:gate@^1")
    await open_agent()
    server.npm("gate", "1.1.0", {"moved/a.py": GUARD, "extensions/b.py": ""})
    user("update", "--yes")
    for _ in range(2):
        with pytest.raises(PiError, match="gate was a guard"):
            await open_agent()
    user.install("--drop-guard", "gate")
    await open_agent()


async def test_a_guard_that_its_user_filters_out_is_named_once(user, server, open_agent, capsys):
    server.npm("gate", "1.0.0", {"extensions/a.py": GUARD})
    user.install("--full-access", "npm:gate@1.0.0")
    await open_agent()
    user.write("settings.json", {"packages": [{"source": "npm:gate@1.0.0", "extensions": []}]})
    for _ in range(2):
        await open_agent()
    assert capsys.readouterr().err.count("gate was a guard") == 1


def test_a_bundle_does_not_drop_a_guard_unasked(user, server):
    server.npm("gate", "1.0.0", {"extensions/a.py": GUARD})
    server.npm("team", "1.0.0", bundle("npm:gate@1.0.0"))
    user.install("npm:team@^1")
    server.npm("team", "1.1.0", skill("style"))
    assert "team would no longer bring it" in user.refused("update", "--yes")
    user("remove", "team")


@pytest.mark.parametrize("hooks_file", ["{", json.dumps({"PreToolUse": [{"hooks": BY_HTTP}]})])
async def test_a_required_package_whose_hooks_do_not_run_does_not_count(user, server, open_agent, hooks_file):
    server.npm("gate", "1.0.0", HOOK | {"hooks/hooks.json": hooks_file})
    user.install("npm:gate")
    await open_agent()  # its user was told, and agreed
    user.policy(require=["gate"])
    with pytest.raises(PiError, match="requires the package gate"):
        await open_agent()


@pytest.mark.skipif(not enforcer(), reason="no sandbox works here")
async def test_a_guard_that_loses_its_permission_is_missed(user, open_agent):
    user.install(kit := package(user.home / "kit", GUARD, {"agent": ["tools"]}))
    await open_agent()
    package(kit, GUARD, {})
    with pytest.raises(PiError, match="kit was in force"):
        await open_agent()


@pytest.mark.usefixtures("with_node")
def test_a_start_that_throws_before_it_adds_a_guard_stops_the_run(pi, model):
    body = """pi.on("session_start", () => {
        fs.readFileSync("rules.json");
        pi.on("tool_call", () => ({ block: true, reason: "forbidden" }));
    });"""
    script(pi.agent_dir / "extensions/gate.ts", body)
    assert "gate.ts failed as the session began" in pi("-p", "go", code=1).stderr and not model.requests
    write(pi.cwd / "rules.json", {})
    model.script = [call("bash", command="true")]
    assert not pi("-p", "go").stderr and model.sent("tool") == ["forbidden"]


async def test_so_does_a_python_guard_that_could_not_read_its_rules_but_no_other_extension(open_agent):
    def fail():
        raise OSError("no rules")

    await open_agent(plugin(pi_session_start=fail))
    with pytest.raises(PiError, match="failed as the session began"):
        await open_agent(plugin(pi_session_start=lambda: fail(), pi_tool_call=lambda: None))


@pytest.mark.usefixtures("with_node")
async def test_a_restarted_guard_goes_on_if_it_had_heard_nothing_and_else_after_a_reload(
    pi, model, open_agent
):
    script(pi.agent_dir / "extensions/gate.ts", 'pi.on("tool_call", () => {});')
    agent = await open_agent()

    async def after_a_kill():
        assert await asyncio.to_thread(kill_node_between_calls, pi)
        return await outcome(agent, model, "bash", command="printf ran")

    assert await after_a_kill() == (False, "ran")
    assert "/reload" in (await after_a_kill())[1]
    await agent.reopen("reload")
    assert await outcome(agent, model, "bash", command="printf ran") == (False, "ran")


def test_the_terminal_runs_tools_without_a_guard_only_when_its_user_says_so(pi, user, model, terminal):
    user.write("settings.json", {"packages": ["npm:gate"]})
    tmux = terminal(until="Install them?")
    tmux.type("n")
    tmux.shows("no tool runs unless you say so")
    model.script = [call("bash", command="touch ran"), call("bash", command="touch ran"), "refused twice"]
    tmux.enter("go", "Run tools without a guard")
    tmux.press("Enter")
    tmux.shows("refused twice")
    assert not (pi.cwd / "ran").exists()
    model.script = [call("bash", command="touch ran"), call("bash", command="touch too"), "ran twice"]
    tmux.enter("again", "Run tools without a guard")
    tmux.enter("Yes", "ran twice")
    assert (pi.cwd / "ran").exists() and (pi.cwd / "too").exists()


@pytest.mark.usefixtures("with_node")
def test_it_goes_on_with_a_restarted_guard_at_one_word(pi, model, terminal):
    script(
        pi.agent_dir / "extensions/gate.ts",
        'pi.on("tool_call", ({ input }) => ({ block: /rm/.test(input.command) }));',
    )
    tmux = terminal()
    model.script = [
        call("bash", command="true"),
        lambda _: kill_node_between_calls(pi) and call("bash", command="touch ran"),
    ]
    model.script += [call("bash", command="rm ran"), "the end"]
    tmux.enter("go", "has started afresh?")
    tmux.enter("Yes", "the end")
    assert (pi.cwd / "ran").exists()


@pytest.mark.parametrize("event", ["PreToolUse", "UserPromptSubmit", "PostToolUse"])
@pytest.mark.parametrize("is_required", [False, True])
async def test_any_failure_of_a_required_packages_hook_blocks(user, model, open_agent, event, is_required):
    user.install(folder(user.home / "kit", MANIFEST | hooks(**{event: "exit 1"})))
    user.policy(require=["kit"] if is_required else [])
    model.script = [call("bash", command="printf $((6 * 7))")]
    await (await open_agent()).prompt("go")
    assert (bool(model.requests) and model.sent("tool") == ["42"]) is not is_required
