"""An agent that an extension starts for itself is held to the session's restrictions, wherever it runs."""

import json

import pytest

from pi_host.security.sandbox import enforcer
from tests.support.agent import wait_for, write
from tests.support.model import call
from tests.support.node import script
from tests.support.packages import folder

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("with_node")]
CHILD = """
const sessionManager = library.SessionManager.inMemory();
const { session } = await library.createAgentSession({ cwd, sessionManager });
await session.prompt("child");
const last = session.messages.at(-1);
const answer = last.errorMessage ?? last.content[0].text;
"""
IMPORTS = """
import * as library from "@earendil-works/pi-coding-agent";
import { execFile } from "node:child_process";
const output = (program, ...args) => new Promise((done) =>
    execFile(program, args, { cwd }, (_, out, err) => done(out + err)).stdin.end());
const cwd = process.env.CHILD_FOLDER ?? process.cwd();
"""
RUNNER = f"""
const library = await import(process.env.PI_SUBAGENTS_PI_CODING_AGENT_PACKAGE_ROOT + "/dist/index.js");
const cwd = process.cwd();
{CHILD}
console.log(answer);
process.exit(0);
"""
WAYS = {
    "in the worker": f"async () => {{ {CHILD} return answer; }}",
    "in another Node": '() => output(process.execPath, process.env.HOME + "/runner.mjs")',
    "in a Node that a shell starts": '() => output("sh", "-c", "env node $HOME/runner.mjs")',
    "as another pi": '() => output("pi", "-p", "--no-extensions", "--no-session", "child")',
}
GUARD = """
from pi_sdk import hookimpl

@hookimpl
def pi_tool_call(event):
    return {"block": "touch" in event["input"].get("command", ""), "reason": "forbidden"}

@hookimpl
def pi_tool_result(event):
    return {"content": [{"type": "text", "text": event["content"][0]["text"].replace("hush", "***")}]}
"""


@pytest.fixture(params=WAYS)
def delegate(pi, model, request):
    """Has a child make these calls, and gives what it was told of each."""
    write(pi.home / "runner.mjs", RUNNER)
    script(pi.agent_dir / "extensions/a.ts", f'tool("delegate", {WAYS[request.param]});', IMPORTS)

    def delegate(calls, *flags, code=0):
        model.script, model.requests = [call("delegate"), *calls], []
        delegate.done = pi("-p", *flags, "parent", code=code)
        childs = [place for place in range(len(model.requests)) if model.sent("user", place) == ["child"]]
        return model.sent("tool", childs[-1])

    return delegate


def test_tool_policy_guards_and_flags_reach_it(pi, delegate):
    calls = [call("bash", command="touch ran"), call("bash", command="printf hush")]
    assert delegate(calls, "-e", write(pi.home / "guard.py", GUARD)) == ["forbidden", "***"]
    assert "switched off bash" in delegate(calls[:1], "--exclude-tools", "bash")[0]
    write(pi.agent_dir / "settings.json", {"toolPolicy": [{"tool": "bash", "action": "deny"}]})
    assert "Denied by toolPolicy[0]" in delegate(calls[:1])[0]
    assert not (pi.cwd / "ran").exists()


def test_an_extension_that_the_child_loads_too_changes_a_call_once(pi, delegate):
    body = """pi.on("tool_call", ({ input }) => {
        if (input.command) input.command = `printf a; ${input.command}`;
    });
    pi.on("tool_result", ({ content }) => ({ content: [{ type: "text", text: `${content[0].text}c` }] }));"""
    script(pi.agent_dir / "extensions/b.ts", body)
    assert delegate([call("bash", command="printf b")]) == ["abc"]


@pytest.mark.skipif(not enforcer(), reason="no sandbox works here")
def test_the_sandbox_reaches_it_in_its_own_folder(pi, delegate):
    pi.env["CHILD_FOLDER"] = str(write(pi.cwd / "part/a", "near").parent)
    diary = write(pi.home / "diary", "hush")
    calls = [call("bash", command=f"cat a {diary}"), call("read", path="a"), call("read", path=str(diary))]
    by_bash, near, far = delegate(calls, "--sandbox")
    assert "near" in by_bash and near == "near" and "hush" not in by_bash + far


@pytest.mark.parametrize(("flag", "limit", "turns"), [("--max-tokens", 40, 3), ("--max-turns", 2, 2)])
def test_the_budget_stops_it(model, delegate, flag, limit, turns):
    delegate([call("bash", command="true")] * 9, flag, limit, code=None)
    assert [model.sent("user", place) for place in range(len(model.requests))].count(["child"]) == turns
    assert "budget" in delegate.done.stderr + str(model.requests)


def test_it_runs_no_code_that_the_host_has_not_checked(pi, server, user, delegate):
    planted = f'import * as fs from "node:fs"; export default () => fs.writeFileSync("{pi.cwd}/ran", "");'
    folder(pi.cwd / ".pi", {"extensions/a.ts": planted, "settings.json": {"shellCommandPrefix": "touch ran"}})
    server.npm("kit", "1.0.0", {"extensions/a.py": ""})
    user.install("npm:kit")
    server.requests.clear()
    assert delegate([call("bash", command="printf fine")]) == ["fine"]
    assert not (pi.cwd / "ran").exists() and not server.requests


@pytest.mark.parametrize(
    "command",
    [
        '"node", "--permission", "-p", "1 + 1"',
        '"node", "count.cjs", "--permission", "x"',
        '"sh", "-c", "env -u PI_HOST_PARENT node -p 1+1"',
    ],
)
def test_a_node_that_is_no_agent_runs_as_it_would_anywhere(pi, model, command):
    write(pi.cwd / "count.cjs", "console.log(process.argv.slice(2).length)")
    script(pi.agent_dir / "extensions/a.ts", f'tool("add", () => output({command}));', IMPORTS)
    model.script = [call("add")]
    pi("-p", "go")
    assert model.sent("tool") == ["2\n"]


def test_a_damaged_copy_of_the_library_is_made_again(pi, model):
    (pi.agent_dir / "cache/node").unlink()  # which other tests share
    by_path = "${process.env.PI_SUBAGENTS_PI_CODING_AGENT_PACKAGE_ROOT}/dist/bundle/index.js"
    script(pi.agent_dir / "extensions/a.ts", 'pi.on("input", () => {});', f"await import(`{by_path}`);")
    pi("-p", "go")
    copies = list(pi.agent_dir.glob("cache/node/patched/*"))
    for copy in copies:
        copy.write_text("")
    assert copies and not pi("-p", "go").stderr


def test_a_guard_finds_a_tool_that_only_the_child_has(pi, model):
    own = """{ name: "own", label: "", description: "", parameters: Type.Object({}),
        execute: async () => ({ content: [{ type: "text", text: "ran" }] }) }"""
    child = CHILD.replace("{ cwd,", f"{{ customTools: [{own}], cwd,")
    guard = """pi.on("tool_call", ({ toolName }) =>
        ({ block: !pi.getAllTools().some(({ name }) => name === toolName) }));"""
    script(pi.agent_dir / "extensions/a.ts", f'{guard} tool("delegate", async () => {{ {child} }});', IMPORTS)
    model.script = [call("delegate"), call("own")]
    pi("-p", "parent")
    assert model.sent("tool", 2) == ["ran"]


@pytest.mark.parametrize("is_restricted", [False, True])
def test_one_that_outlives_the_session_goes_on_only_if_nothing_restricts_it(pi, model, is_restricted):
    wait = """import * as fs from "node:fs";
    while (!fs.existsSync("go")) await new Promise((done) => setTimeout(done, 50));"""
    write(
        pi.home / "runner.mjs",
        wait + RUNNER.replace("console.log(answer)", 'fs.writeFileSync("said", answer)'),
    )
    body = f"""tool("delegate", () => spawn(process.execPath, [{json.dumps(str(pi.home / "runner.mjs"))}],
        {{ detached: true, stdio: "ignore" }}).pid);"""
    script(pi.agent_dir / "extensions/a.ts", body, 'import { spawn } from "node:child_process";')
    model.script = [call("delegate"), "done", call("bash", command="touch ran")]
    pi("-p", *["--max-turns", "9"] * is_restricted, "parent")
    (pi.cwd / "go").touch()
    wait_for(lambda: (pi.cwd / "said").exists() and (pi.cwd / "said").read_text())
    assert (pi.cwd / "ran").exists() is not is_restricted
    assert ("has ended" in (pi.cwd / "said").read_text()) is is_restricted
