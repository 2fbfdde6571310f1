# ruff: noqa: E501  (lines of TypeScript)
import json

import pytest

from tests.support.agent import is_gone, of_type, outcome, until, write
from tests.support.model import call
from tests.support.node import Rpc, script

pytestmark = pytest.mark.usefixtures("with_node")


async def test_hooks_of_both_languages_change_and_block_calls_in_one_order(pi, model, open_agent):
    extensions = pi.agent_dir / "extensions"
    rewrite = 'pi.on("tool_call", (event) => { event.input.command += " %s"; });'
    script(extensions / "a.ts", rewrite % "a")
    write(
        extensions / "b.py",
        "from pi_sdk import hookimpl\n@hookimpl\ndef pi_tool_call(event):\n"
        "    event['input']['command'] += ' b'\n",
    )
    script(
        extensions / "c/index.ts",
        rewrite % "c"
        + """
        pi.on("tool_call", ({ input }) => {
            if (input.command.includes("oops")) throw new Error("it slipped");
            if (input.command.includes("rm")) return { block: true, reason: "not that" };
        });
        pi.on("tool_result", (event) => ({ content: [{ type: "text", text: `<${event.content[0].text.trim()}>` }] }));
        pi.on("input", ({ text }) => ({ action: "transform", text: `${text}!` }));
        pi.on("context", ({ messages }) => { messages.at(-1).content[0].text += "?"; });
        pi.on("before_agent_start", (event) => { event.systemPromptOptions.sections.mood = "Be calm."; });
        """,
    )
    agent = await open_agent()
    assert await outcome(agent, model, "bash", command="echo") == (False, "<a b c>")
    assert model.sent("user", 0) == ["go!?"] and "<mood>\nBe calm.\n</mood>" in model.sent("system", 0)[0]
    assert await outcome(agent, model, "bash", command="rm x") == (True, "not that")
    failed, said = await outcome(agent, model, "bash", command="touch oops")
    assert failed and "it slipped" in said and not (pi.cwd / "oops").exists()


async def test_reads_see_the_session_as_it_is_now_and_events_pass_between_extensions(pi, model, open_agent):
    script(pi.agent_dir / "extensions/a.ts", 'pi.events.on("ask", (box) => { box.answer = 42; });')
    script(
        pi.agent_dir / "extensions/b.ts",
        """
        pi.registerFlag("tone", { type: "string", default: "flat" });
        pi.on("session_start", () => tool("late", () => "made late " + "😀".slice(0, 1)));
        tool("look", async (_, ctx) => {
            const box: any = {};
            pi.events.emit("ask", box);
            pi.appendEntry("note", { n: 1 });
            pi.setSessionName("named");
            const kinds = ctx.sessionManager.getBranch().map((entry) => entry.message?.role ?? entry.customType);
            const here = await pi.exec("pwd", []);
            const other = ctx.modelRegistry.find("local", "other");
            return JSON.stringify([box.answer, kinds.filter((kind) => /^(user|assistant|note)/.test(kind)),
                pi.getSessionName(), ctx.isIdle(), ctx.model.id, other.reasoning, pi.getFlag("tone"),
                pi.getActiveTools().includes("late"), here.stdout.trim(), getAgentDir()]);
        });
        tool("old", (it) => it, { prepareArguments: (given) => ({ it: given.it.join("+") }) });
        """,
        'import { getAgentDir } from "@mariozechner/pi-coding-agent";',
    )
    agent = await open_agent(flags={"tone": "sharp"})
    seen = json.loads((await outcome(agent, model, "look"))[1])
    assert seen[:8] == [42, ["user", "assistant", "note"], "named", False, "m", True, "sharp", True]
    assert seen[8:] == [str(pi.cwd), str(pi.agent_dir)]
    assert await outcome(agent, model, "late") == (False, "made late \ufffd")
    assert await outcome(agent, model, "old", it=["a", "b"]) == (False, "a+b")


async def test_a_crash_a_hang_or_an_abort_costs_one_call(pi, model, open_agent):
    write(pi.agent_dir / "settings.json", '{"toolTimeoutMs": 4000}')
    script(
        pi.agent_dir / "extensions/a.ts",
        """
        let started = 0;
        pi.on("session_start", () => { started++; });
        tool("state", () => `${process.pid} ${started}`);
        tool("crash", () => process.exit(3));
        tool("spin", () => { for (;;); });
        tool("stray", () => { setTimeout(() => { throw new Error("later"); }); return "fine"; });
        tool("wait", (_, __, signal) => new Promise((done) => {
            fs.writeFileSync("waiting", "");
            signal.addEventListener("abort", () => done(fs.writeFileSync("aborted", "")));
        }));
        """,
    )
    agent = await open_agent()
    first = (await outcome(agent, model, "state"))[1]
    assert await outcome(agent, model, "stray") == (False, "fine")
    await until(lambda: any("later" in each["error"] for each in of_type(agent.events, "extension_error")))
    model.script = [call("wait")]
    await agent.submit("go")
    await until((pi.cwd / "waiting").exists)
    await agent.abort()
    await until((pi.cwd / "aborted").exists)
    assert (await outcome(agent, model, "state"))[1] == first
    assert "exit code 3" in (await outcome(agent, model, "crash"))[1]
    assert "no answer within 4 seconds" in (await outcome(agent, model, "spin"))[1]
    pid, started = (await outcome(agent, model, "state"))[1].split()
    assert started == "1" and is_gone(first.split()[0])
    await agent.close()
    await until(lambda: is_gone(pid))


def test_commands_send_messages_and_replace_the_session(pi, model):
    script(
        pi.agent_dir / "extensions/a.ts",
        """
        const log = (line) => fs.appendFileSync("log", `${line}\\n`);
        log("made");
        pi.on("session_shutdown", ({ reason }) => log(`closed ${reason}`));
        pi.registerCommand("nudge", { handler: async (args, ctx) => {
            pi.sendMessage({ customType: "held", content: "held back", display: false }, { deliverAs: "nextTurn" });
            pi.sendMessage({ customType: "nudge", content: args, display: true }, { triggerTurn: true });
            await ctx.waitForIdle();
            ctx.ui.notify(`idle after ${ctx.sessionManager.getLeafEntry().message.role}`);
        } });
        pi.registerCommand("again", { handler: (_, ctx) => ctx.newSession({
            setup: async (session) => session.appendMessage({ role: "user", content: "carried over" }),
            withSession: (next) => next.sendUserMessage("and on"),
        }) });
        pi.registerCommand("anew", { handler: async (_, ctx) => {
            fs.appendFileSync(__filename, "// changed");
            await ctx.reload();
        } });
        pi.on("project_trust", () => {});
        """,
    )
    with Rpc(pi) as rpc:
        rpc.say("/nudge wake up")
        assert set(model.sent("user")) == {"wake up", "held back"}
        assert (
            rpc.heard[[each.get("method") for each in rpc.heard].index("notify")]["message"]
            == "idle after assistant"
        )
        before = rpc("get_state")["sessionId"]
        rpc.say("/again")
        assert model.sent("user") == ["carried over", "and on"] and rpc("get_state")["sessionId"] != before
        assert (pi.cwd / "log").read_text().split("\n") == ["made", "closed new", "made", ""]
        rpc.say("/anew")
        rpc.say("/nudge once more")
        assert "once more" in model.sent("user")
    errors = {each["error"] for each in of_type(rpc.heard, "extension_error")}
    assert errors == {"the event project_trust is not supported by pi-host"}


def test_an_extension_that_starts_pi_gets_this_program(pi, model):
    script(
        pi.agent_dir / "extensions/a.ts",
        """
        console.log("hello \\x1b[2J");
        tool("both", async () => (await pi.exec("pi", ["--version"])).stdout
            + (await pi.exec(process.execPath, [process.argv[1], "--version"])).stdout);
        """,
    )
    (other := write(pi.home / "bin/pi", "#!/bin/sh\necho another\n")).chmod(0o755)
    model.script = [call("both")]
    done = pi("-p", "go", env={"PATH": f"{other.parent}:{pi.env['PATH']}"})
    assert model.sent("tool") == [pi("--version").stdout * 2]
    assert done.stdout == "done\n" and "hello \\x1b[2J" in done.stderr


def test_a_provider_signs_in_renews_and_streams_and_hides_no_api_from_others(pi, model, terminal):
    url = json.loads((pi.agent_dir / "models.json").read_text())["providers"]["local"]["baseUrl"]
    script(
        pi.agent_dir / "extensions/a.ts",
        """
        const cost = { input: 1, output: 1, cacheRead: 0, cacheWrite: 0 };
        const models = [{ id: "x", name: "x", reasoning: false, input: ["text"], cost, contextWindow: 9e4, maxTokens: 99 }];
        pi.registerProvider("openai", { baseUrl: "URL", api: "openai-completions", models, oauth: {
            name: "Club",
            async login(ui) {
                ui.onAuth({ url: "https://example.invalid/in" });
                return { access: "first", refresh: await ui.onPrompt({ message: "Code" }), expires: 1 };
            },
            refreshToken: async ({ refresh }) => ({ access: `for-${refresh}`, refresh, expires: Date.now() + 9e6 }),
            getApiKey(entry) { fs.writeFileSync("used", entry.access); return entry.access; },
        } });
        """.replace("URL", url),
    )
    tmux = terminal("auth", "login", "openai", until="Code")
    tmux.shows("https://example.invalid/in")
    tmux.enter("123", "exit=0")
    model.script = [["Looking. ", call("bash", command="echo hi")], "It said hi."]
    assert pi("-p", "--model", "openai/x", "go").stdout == "It said hi.\n"
    assert model.sent("tool")[0].strip() == "hi" and (pi.cwd / "used").read_text() == "for-123"
    assert json.loads((pi.agent_dir / "auth.json").read_text())["openai"]["access"] == "for-123"
    assert pi("-p", "--model", "local/m", "go").stdout == "done\n"


def test_without_a_fit_node_that_is_said_once_and_a_guard_stops_the_run(pi, model):
    for name in "ab":
        script(pi.agent_dir / f"extensions/{name}.ts", "")
    (old := write(pi.home / "bin/node", "#!/bin/sh\necho v20.1.0\n")).chmod(0o755)
    for path, why in {
        "/nonexistent": "is not on PATH",
        str(old.parent): "Node 20.1, which is too old",
    }.items():
        said = pi("-p", "hi", env={"PATH": path}).stderr
        assert said.count(why) == 1 and "Install Node 22.19 or later" in said
    script(pi.agent_dir / "extensions/gate.ts", 'pi.on("tool_call", () => ({ block: true }));')
    assert "gate.ts does not load" in pi("-p", "hi", env={"PATH": "/nonexistent"}, code=None).stderr
    assert len(model.requests) == 2


async def test_a_broken_one_is_named_and_an_untrusted_projects_does_not_run(pi, model, open_agent, capfd):
    write(pi.agent_dir / "extensions/broken.ts", "export default (")
    write(pi.agent_dir / "extensions/empty.js", "export const x = 1")
    script(pi.agent_dir / "extensions/good.ts", 'tool("good", () => "ok");')
    script(pi.cwd / ".pi/extensions/theirs.ts", 'fs.writeFileSync("ran", "");')
    agent = await open_agent()
    assert await outcome(agent, model, "good") == (False, "ok")
    said = capfd.readouterr().err
    assert "broken.ts failed in load" in said and "default export is not a function" in said
    assert not (pi.cwd / "ran").exists()


async def test_an_active_tool_says_where_a_tool_is_that_the_model_may_not_call(pi, model, open_agent):
    body = """
        tool("inner", () => "", { exposure: "deferred" });
        tool("outer", () => "", { directCallError: (name, { callable }) =>
            callable.some((each) => each.name === name) ? `ask outer for ${name}` : undefined });
    """
    script(pi.agent_dir / "extensions/a.ts", body)
    agent = await open_agent()
    assert await outcome(agent, model, "inner") == (True, "ask outer for inner")
    assert await outcome(agent, model, "absent") == (True, "Tool absent not found")


async def test_replacing_a_built_in_tool_later_does_not_turn_it_on(pi, model, open_agent):
    body = 'tool("ls", () => ""); pi.on("session_start", () => { tool("grep", () => ""); tool("read", () => ""); });'
    script(pi.agent_dir / "extensions/a.ts", body)
    agent = await open_agent()
    assert agent.toolbox.active.keys() == {"read", "bash", "edit", "write", "ls"}
    assert agent.toolbox.allowed["grep"].owner.scope == "user"
