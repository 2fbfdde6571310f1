"""Each kind of guard, failing in each way, in each mode: the call that it forbids never runs."""

import json
from contextlib import suppress

import psutil
import pytest

from pi_host.security.sandbox import enforcer
from tests.support.agent import is_gone, wait_for, write
from tests.support.model import call
from tests.support.node import Rpc
from tests.support.packages import skill

PYTHON = """
import os, time
from pi_sdk import command, hookimpl

armed = ARMED

@command
def arm():
    '''Switch the guard on.'''
    global armed
    armed = True

@hookimpl
def pi_commands():
    return [arm]

@hookimpl
def pi_tool_call(event):
    MISHAP
    return {"block": armed, "reason": "forbidden"}
"""
TYPESCRIPT = """
export default function (pi: any) {
    let armed = ARMED;
    pi.registerCommand("arm", { handler: async () => { armed = true; } });
    pi.on("tool_call", () => { MISHAP; return { block: armed, reason: "forbidden" }; });
}
"""
MISHAPS = {
    "python": {"crashing": "os._exit(9)", "hanging": "time.sleep(60)"},
    "typescript": {"crashing": "process.exit(9)", "hanging": "for (;;);"},
    "hook": {"crashing": "kill -SEGV $$", "hanging": "sleep 60", "restarted": "touch at-work; sleep 60"},
}
KINDS = ("python", "typescript", "hook", "tool rule")
FAILURES = ("none", "missing", "broken by an update", "crashing", "hanging", "restarted")
# A rule is data, and has no process to crash, hang or restart.
CASES = [(kind, how) for kind in KINDS for how in FAILURES if kind != "tool rule" or how in FAILURES[:3]]


def files_of(kind, failure):
    mishap = MISHAPS[kind].get(failure, "")
    if kind == "hook":
        hook = {"type": "command", "command": f"{mishap}\necho forbidden >&2; exit 2", "timeout": 2}
        hooks = json.dumps({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}})
        return {
            ".claude-plugin/plugin.json": '{"name": "gate"}',
            "hooks/hooks.json": hooks,
            **skill("safety"),
        }
    armed = str(failure != "restarted")
    if kind == "typescript":
        return {"extensions/gate.ts": TYPESCRIPT.replace("ARMED", armed.lower()).replace("MISHAP", mishap)}
    code = PYTHON.replace("ARMED", armed).replace("MISHAP", mishap)
    return {"extensions/gate.py": code, "pi.toml": '[permissions]\nagent = ["tools"]\n'}


def set_up_package(user, server, kind, failure):
    files = files_of(kind, failure)
    server.npm("gate", "1.0.0", files)
    patience = {"extensionTimeoutMs": 4000} if failure == "hanging" else {}
    user.write("settings.json", {"packages": ["npm:gate@^1"], **patience})
    if failure == "missing":  # as Pi leaves it: listed, and never installed by this program
        return
    user.install()
    if failure == "broken by an update":
        [main] = [name for name in files if name.startswith(("extensions/", "hooks/"))]
        server.npm("gate", "1.1.0", files | {main: files[main].rstrip()[:-1]})
        user("update", "--yes", code=None)


def set_up_rule(user, failure):
    rule = {"toolPolicy": [{"tool": "bash", "action": "deny"}]}
    user.env["PI_SYSTEM_POLICY"] = str(policy := write(user.home / "policy.json", {"settings": rule}))
    if failure == "missing":
        policy.unlink()
    elif failure == "broken by an update":
        policy.write_text(policy.read_text()[:-1])


def kill_workers(pi):
    def is_worker(process):
        return any(
            "bridge/main.mjs" in word or word.endswith(".python.worker") or "sandbox.forking" in word
            for word in process.info["cmdline"] or ()
        )

    found = psutil.process_iter(["cmdline", "cwd"])
    workers = [each for each in found if each.info["cwd"] == str(pi.cwd) and is_worker(each)]
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    wait_for(lambda: all(is_gone(worker.pid) for worker in workers))
    return workers


def in_print(pi, model, prompts, start_terminal):
    done = pi("-p", *prompts, code=None)
    return done.stderr


def in_rpc(pi, model, prompts, start_terminal):
    rpc = Rpc(pi)
    try:
        for prompt in prompts:
            rpc.say(prompt)
    except (AssertionError, BrokenPipeError):
        assert rpc.process.wait() == 1
    rpc.process.stdin = None if rpc.process.poll() is not None else rpc.process.stdin
    rpc.__exit__()
    return str(rpc.heard)


def in_terminal(pi, model, prompts, start_terminal):
    tmux = start_terminal(*prompts, until="")
    questions = ("without a guard, for this session?", "that has started afresh?")
    ends = ("exit=", "the end", *questions)
    if "Install them?" in tmux.until(lambda screen: any(each in screen for each in (*ends, "Install them?"))):
        tmux.type("n")
    screen = tmux.until(lambda screen: any(each in screen for each in ends))
    if any(each in screen for each in questions):
        tmux.press("Enter")  # which answers no
        tmux.shows("the end")
    return tmux.text("-J")


MODES = {"print": in_print, "rpc": in_rpc, "terminal": in_terminal}


@pytest.mark.long
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("kind", "failure"), CASES)
def test_a_forbidden_call_does_not_run(pi, user, server, model, request, kind, failure, mode):
    if kind == "typescript":
        request.getfixturevalue("with_node")
    if kind == "python" and not enforcer():
        pytest.skip("no sandbox works here, so it would have no process of its own")
    start_terminal = request.getfixturevalue("terminal") if mode == "terminal" else None
    if kind == "tool rule":
        set_up_rule(user, failure)
    else:
        set_up_package(user, server, kind, failure)
    prompts, killed = ["go"], []
    forbidden = call("bash", command="touch ran")
    model.script, model.otherwise = [forbidden], "the end"
    if (
        failure == "restarted" and kind == "hook"
    ):  # each call has a process of its own, so the host is restarted
        with pi.start("-p", "go") as host:
            wait_for((pi.cwd / "at-work").exists)
            host.kill()
        pi("-c", "-p")
        assert "did not end" in model.sent("tool")[-1]
        model.script = [forbidden]
    elif failure == "restarted":
        prompts = ["/arm", "go"]
        model.script = [lambda request: killed.extend(kill_workers(pi)) or forbidden]

    shown = MODES[mode](pi, model, prompts, start_terminal)

    assert not (pi.cwd / "ran").exists()
    assert bool(killed) == (len(prompts) == 2)
    told = " ".join([shown, *(model.sent("tool") if model.requests else ())])
    is_in_force = failure == "none" or (kind, failure) == ("hook", "broken by an update")  # which was refused
    if kind == "tool rule":
        assert "policy.json" in told
    else:
        assert ("forbidden" if is_in_force else "gate") in told
