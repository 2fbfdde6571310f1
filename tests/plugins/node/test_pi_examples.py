"""Pi's own example extensions, in Pi and here."""

import json
import re
import shutil
import subprocess

import pytest

from tests.support.agent import of_type
from tests.support.model import call
from tests.support.node import Rpc

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("with_node")]
KINDS = ("tools", "commands", "flags", "shortcuts")
IN_PI = """
const pi = await import(`${dist}/bundle/index.js`);
const found = await pi.discoverAndLoadExtensions([input], "/nonexistent", "/nonexistent");
const names = (each) => Object.fromEntries(%s.map((kind) => [kind, [...each[kind].keys()]]));
console.log(JSON.stringify(Object.fromEntries(found.extensions.map((each) => [each.path, names(each)]))));
process.exit(0);
"""
UNLIKE = ("id", "timeout", "widgetPlacement")
LACKING = {
    "project-trust.ts": "the event project_trust is not supported by pi-host",
}
# The examples to load together, what the user says, what the model does, and the answers to dialogs.
SCENARIOS = {
    "tools": (
        "hello todo structured-output truncated-tool dynamic-tools tic-tac-toe question questionnaire",
        ["one", "/add-echo-tool shout", "two", "three"],
        [
            [
                call("hello", name="you"),
                call("todo", action="add", text="a"),
                call("echo_session", message="m"),
            ],
            [call("todo", action="toggle", id=1), call("question", question="?", options=[{"label": "a"}])],
            [call("todo", action="list"), call("tic_tac_toe_see_board")],
            "done",
            call("shout", message="hi"),
            "done",
            call("structured_output", headline="h", summary="s", actionItems=["a"]),
        ],
        [],
    ),
    "guards": (
        "permission-gate protected-paths confirm-destructive dirty-repo-guard timed-confirm tool-override",
        ["go", "/timed", "/timed-select", {"type": "new_session"}],
        [
            call("bash", command="rm -rf nothing; echo first"),
            call("bash", command="rm -rf nothing; echo second"),
            call("write", path=".env", content="x"),
            call("read", path="secrets.json"),
            call("read", path="a.txt"),
        ],
        ["No", "Yes", True, "Option A", False],
    ),
    "input": (
        "input-transform inline-bash pirate prompt-customizer claude-rules send-user-message",
        ["ping", "?quick why", "it is !{echo now}", "/pirate", "/ask what", "/askwith more"],
        [],
        [],
    ),
    "session": (
        "session-name bookmark message-renderer entry-renderer event-bus status-line model-status commands"
        " dynamic-resources widget-placement reload-runtime git-checkpoint",
        [
            "/session-name Work",
            "/session-name",
            "hello",
            "/bookmark here",
            "/unbookmark",
            "/status warn low",
            "/emit news",
            {"type": "set_model", "provider": "local", "modelId": "other"},
            "/reload-runtime",
            "/session-name",
        ],
        [],
        [],
    ),
    "modes": (
        "plan-mode bash-spawn-hook",
        ["/plan", "plan it", "/todos"],
        [
            call("bash", command="touch x"),
            call("bash", command="echo look"),
            "Plan:\n1. Read the file\n2. Fix the fault",
        ],
        ["Stay in plan mode"],
    ),
    "dialogs": ("rpc-demo", ["/rpc-input", "/rpc-editor", "/rpc-prefill", "hi"], [], ["typed", "a\nb"]),
}


@pytest.fixture
def examples(pi, reference):
    source = reference / "node_modules/@earendil-works/pi-coding-agent/examples/extensions"
    return shutil.copytree(source, pi.home / "examples")


async def test_all_that_load_in_pi_load_here_and_offer_the_same(pi, node, examples, open_agent):
    theirs = node(IN_PI % json.dumps(KINDS), str(examples))
    assert len(theirs) > 70
    agent = await open_agent(extensions=list(theirs))
    plugins = agent.workspace.plugins
    ours = {each.extension.target: each.declared for each in plugins.all if each.extension.runtime == "node"}
    for path, declared in ours.items():
        ours[path] = {kind: [each["name"] for each in declared[kind]] for kind in KINDS}
    ours[str(examples / "dynamic-tools.ts")]["tools"].remove("echo_session")  # added as the session starts
    assert ours == theirs
    errors = {each["package"].rpartition("/")[2]: each["error"] for each in agent.workspace.errors}
    assert errors == LACKING


@pytest.mark.parametrize("name", SCENARIOS)
def test_they_do_the_same_work_in_both(pi, peer, model, examples, name):
    names, steps, script, answers = SCENARIOS[name]
    files = [next(examples.glob(f"{each}.ts"), examples / each / "index.ts") for each in names.split()]
    (pi.cwd / "a.txt").write_text("text\n")
    (pi.home / ".profile").write_text("echo sourced\n")  # without one, an error on stderr races with stdout
    subprocess.run(["git", "init", "-q"], cwd=pi.cwd, check=True)

    def observed(program):
        model.script, model.requests = list(script), []
        with Rpc(program, *(part for file in files for part in ("-e", file)), answers=answers) as rpc:
            for step in steps:
                rpc.say(step) if isinstance(step, str) else rpc(step["type"], **step)
            commands = rpc("get_commands")["commands"]
        shown = [
            {key: value for key, value in each.items() if key not in UNLIKE and value != "info"}
            for each in of_type(rpc.heard, "extension_ui_request")
        ]
        return {
            "errors": of_type(rpc.heard, "extension_error"),
            "shown": {re.sub(r"\\u001b\[[\d;]*m", "", json.dumps(each, sort_keys=True)) for each in shown},
            "commands": sorted(each["name"] for each in commands if "examples" in each["sourceInfo"]["path"]),
            "sent": [
                (sorted(model.tools(n)), model.sent("user", n), list(map(str.strip, model.sent("tool", n))))
                for n in range(len(model.requests))
            ],
        }

    theirs, ours = observed(peer), observed(pi)
    assert theirs["sent"]
    for key in theirs:
        assert ours[key] == theirs[key], key
