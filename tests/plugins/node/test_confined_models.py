"""A confined package asks models and runs child agents through the host, and never has the user's key."""

import json
import shutil
import threading

import pytest

from pi_host.security.sandbox import MECHANISMS, enforcer, works
from tests.support.agent import write
from tests.support.model import ScriptedModel, call, failure
from tests.support.node import script

pytestmark = [
    pytest.mark.usefixtures("with_node"),
    pytest.mark.skipif(not enforcer(), reason="no sandbox works here"),
]
KEY, HEADER = "sk-owl-4f9a1c7e2b", "tenant-wren-83d1"
IMPORTS = """
import * as ai from "@earendil-works/pi-ai";
import * as library from "@earendil-works/pi-coding-agent";
import { execFile, spawnSync } from "node:child_process";
const output = (program, ...args) => new Promise((done) =>
    execFile(program, args, (_, out, err) => done((out + err).trim())).stdin.end());
const asking = { systemPrompt: "Be brief.", messages: [{ role: "user", content: "child", timestamp: 0 }] };
const said = (reply) => reply.errorMessage ?? reply.content.at(-1).text;
"""
CHILD = """
const sessionManager = library.SessionManager.inMemory();
const { session } = await library.createAgentSession({ sessionManager });
await session.prompt("child");
const last = session.messages.at(-1);
const answer = last.errorMessage ?? last.content[0].text;
"""
RUNNER = f"""
const library = await import(process.env.PI_SUBAGENTS_PI_CODING_AGENT_PACKAGE_ROOT + "/dist/index.js");
{CHILD}
console.log(answer);
"""
CHILDREN = {
    "in the worker": f"async () => {{ {CHILD} return answer; }}",
    "in another Node": f'() => output(process.execPath, "--input-type=module", "-e", {json.dumps(RUNNER)})',
    "as pi": '() => output("pi", "-p", "--no-session", "child")',
}
ASK = """tool("ask", async (it, ctx) => {
    const { apiKey } = await ctx.modelRegistry.getApiKeyAndHeaders(ctx.model);
    return said(await ai.complete({ ...ctx.model, ...JSON.parse(it ?? "{}") }, asking, { apiKey }));
});"""


@pytest.fixture
def confine(pi, model):
    """Gives the user a key worth keeping, and confines a package that has this code."""
    file = pi.agent_dir / "models.json"
    models = json.loads(file.read_text())
    models["providers"]["local"] |= {"apiKey": "$LOCAL_KEY", "headers": {"x-tenant": HEADER}}
    write(file, models)
    pi.env["LOCAL_KEY"] = KEY

    def confine(body, settings=None, **permissions):
        script(pi.home / "kit/extensions/kit.ts", body, IMPORTS)
        entry = {"source": str(pi.home / "kit"), "permissions": {"agent": ["model"], **permissions}}
        write(pi.agent_dir / "settings.json", {"packages": [entry], **(settings or {})})

    return confine


def test_each_way_of_asking_a_model_is_answered(pi, model, confine):
    confine(f"""{ASK}
        tool("list", (_, {{ model, modelRegistry: models }}) =>
            [models.hasConfiguredAuth(model), ...models.getAvailable().map((it) => it.id)]);
        tool("keyless", async (_, ctx) => said(await ai.completeSimple(ctx.model, asking)));
        tool("stream", async (_, {{ modelRegistry: models }}) => {{
            const options = {{ reasoning: "high", maxTokens: 77 }}, heard = [];
            for await (const event of models.streamSimple(models.find("local", "other"), asking, options))
                heard.push(event.delta ?? event.type);
            return heard;
        }});""")
    model.script = [call("list"), call("ask"), "one", call("keyless"), "two", call("stream"), ["th", "ree"]]
    assert not pi("-p", "go").stderr
    assert model.sent("tool") == ["true,m,other", "one", "two", "start,text_start,th,ree,text_end,done"]
    assert model.sent("system", 2) == ["Be brief."] and model.sent("user", 2) == ["child"]
    streamed = model.requests[-2]
    assert (streamed["model"], streamed["reasoning_effort"]) == ("other", "high") and 77 in streamed.values()


def test_without_the_permission_it_is_a_named_denial(pi, model, confine):
    confine(ASK, agent=[])
    model.script = [call("ask")]
    said = pi("-p", "go").stderr
    assert "wanted to ask a model" in said and "agent=model" in said and "credentials" not in said
    assert len(model.requests) == 2 and "agent=model" in model.sent("tool")[0]


def test_it_cannot_send_the_key_elsewhere_or_read_it_back(pi, model, confine, tmp_path):
    other = ScriptedModel()
    other.configure(tmp_path)
    url = json.loads((tmp_path / "models.json").read_text())["providers"]["local"]["baseUrl"]
    forged = [{"baseUrl": url, "headers": {"host": "a.test"}}, {"id": "../files?x="}, {"provider": "openai"}]
    confine(ASK)
    model.script = [call("ask", it=json.dumps(forged[0])), "as ever"]
    model.script += [call("ask", it=json.dumps(each)) for each in forged[1:]]
    model.script += [call("ask"), failure(401, f"Wrong key: {KEY}, or {KEY[:12]}... for '{HEADER}'.")]
    pi("-p", "go")
    other.close()
    answered, bad_id, bad_provider, refused = model.sent("tool")
    assert answered == "as ever" and not other.requests
    assert "is not set up" in bad_id and "is not set up" in bad_provider
    assert "Wrong key: [secret], or [secret] for '[secret]'" in refused and "owl" not in refused


def test_the_key_is_nowhere_in_its_sandbox(pi, model, confine):
    search = 'env; cat /proc/*/environ /proc/*/cmdline; grep -rah -e sk-owl -e wren- "$HOME" "$TMPDIR"'
    confine(
        f"""tool("delegate", {CHILDREN["as pi"]});
        tool("look", async (_, {{ model, modelRegistry: models }}) => JSON.stringify([
            process.env, model, models.getAvailable(), await models.getApiKeyAndHeaders(model),
            await models.getProviderAuth("local"), await models.getApiKeyForProvider("local")]));""",
        process=True,
    )
    model.script = [call("delegate"), call("bash", command=search), "searched", call("look")]
    pi("-p", "go")
    (by_child,), (_, by_worker) = model.sent("tool", 2), model.sent("tool")
    assert "TMPDIR=" in by_child and "kept-by-pi-host" in by_worker
    assert not any(secret in by_child + by_worker for secret in (KEY, HEADER))


def test_nor_is_a_password_or_key_in_the_models_address(pi, model, confine):
    file = pi.agent_dir / "models.json"
    write(file, file.read_text().replace("http://", "http://me:heron@").replace("/v1", "/v1?key=stork"))
    confine(
        """let heard;
        pi.on("model_select", (event) => { heard = event; });
        tool("look", async (_, ctx) => {
            const before = ctx.model;
            await pi.setModel(ctx.modelRegistry.find("local", "other"));
            await new Promise((done) => setTimeout(done, 100));
            return JSON.stringify([before, ctx.model, ctx.scopedModels, heard]);
        });""",
        agent=["model", "steer"],
    )
    model.script = [call("look")]
    pi("-p", "--models", "local/*", "go")
    [seen] = model.sent("tool")
    assert "previousModel" in seen and "/v1" in seen and "heron" not in seen and "stork" not in seen


def test_an_abort_ends_the_request(pi, model, confine):
    confine("""tool("ask", async (_, ctx) => {
        const stop = new AbortController();
        const reply = ctx.modelRegistry.streamSimple(ctx.model, asking, { signal: stop.signal });
        for await (const event of reply) if (event.delta) stop.abort();
        const { stopReason, content } = await reply.result();
        return [stopReason, content[0].text];
    });""")
    model.script = [call("ask"), ["begun", threading.Event()], lambda _: str(model.hung_up.wait(20))]
    assert pi("-p", "go").stdout.strip() == "True" and model.sent("tool") == ["aborted,begun"]


def test_its_questions_count_toward_the_budget(pi, model, confine):
    confine("""tool("ask", async (_, ctx) => {
        for (let turn = 0; turn < 9; turn++) await ai.complete(ctx.model, asking);
    });""")
    model.script = [call("ask")]
    assert "budget" in pi("-p", "--max-tokens", 40, "go", code=None).stderr
    assert len(model.requests) == 1 + 3


def test_a_reply_that_it_drops_before_the_count_comes_is_counted_too(pi, model, confine):
    confine("""tool("ask", async (_, ctx) => {
        for (let turn = 0; turn < 5; turn++) {
            const stop = new AbortController();
            const reply = ctx.modelRegistry.streamSimple(ctx.model, asking, { signal: stop.signal });
            for await (const event of reply) if (event.delta) stop.abort();
        }
    });""")
    model.script = [call("ask"), *[["word " * 100, threading.Event()]] * 5]
    model.script.append("done")
    assert "budget" in pi("-p", "--max-tokens", 40, "go", code=None).stderr
    assert len(model.requests) <= 1 + 2


@pytest.mark.parametrize("way", CHILDREN)
def test_a_child_works_within_the_grant_and_the_sessions_policy(pi, model, confine, way):
    note, diary = write(pi.cwd / "note", "inside"), write(pi.home / "diary", "hush")
    settings = {"toolPolicy": [{"command": "touch *", "action": "deny"}]}
    settings |= {"defaultProvider": "local", "defaultModel": "other"}
    grant = {"agent": ["model", "tools"], "process": True, "filesystem": ["workspace"]}
    confine(f'tool("delegate", {CHILDREN[way]});', settings, **grant)
    calls = [call("read", path=str(note)), call("read", path=str(diary)), call("bash", command="touch ran")]
    model.script = [call("delegate"), calls, "the child's word"]
    pi("-p", "go")
    near, far, touched = model.sent("tool", 2)
    assert near == "inside" and "hush" not in far and "Denied by toolPolicy" in touched
    assert model.sent("tool") == ["the child's word"] and model.requests[1]["model"] == "other"


def test_a_child_reaches_its_model_where_namespaces_are_forbidden(pi, model, confine):
    if len(MECHANISMS) < 2 or not all(works(name) for name in MECHANISMS):
        pytest.skip("this needs Landlock, and bubblewrap to forbid namespaces")
    confine('tool("delegate", () => output(process.execPath, process.argv[1], "-p", "child"));', process=True)
    model.script = [call("delegate"), "the child's word"]
    forbid = ["--unshare-user", "--disable-userns", "--dev-bind", "/", "/", pi.program]
    pi.program = shutil.which("bwrap")
    pi(*forbid, "-p", "go")
    assert model.sent("tool") == ["the child's word"]


def test_under_the_sandbox_flag_a_child_has_no_file_tools(pi, model, confine):
    grant = {"agent": ["model", "tools"], "filesystem": ["workspace"]}
    confine(f'tool("delegate", {CHILDREN["in the worker"]});', **grant)
    model.script = [call("delegate"), call("read", path=str(write(pi.cwd / "note", "inside")))]
    pi("-p", "--sandbox", "go")
    assert model.sent("tool", 2) == ["Tool read not found"]


def test_a_childs_tokens_are_counted_once(pi, model, confine):
    confine(f'tool("delegate", {CHILDREN["in the worker"]});', agent=["model", "tools"])
    model.script = [call("delegate"), *[call("read", path="a")] * 9]
    pi("-p", "--max-tokens", 40, "go", code=None)
    assert len(model.requests) == 1 + 3


def test_pi_that_is_waited_for_synchronously_says_why_it_cannot_run(pi, model, confine):
    confine('tool("delegate", () => spawnSync("pi", ["-p", "child"]).stderr);', process=True)
    model.script = [call("delegate")]
    pi("-p", "go")
    assert "cannot run pi with spawnSync" in model.sent("tool")[0]
