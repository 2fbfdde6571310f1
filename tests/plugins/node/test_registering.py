# ruff: noqa: E501  (lines of TypeScript)
"""MCP servers and virtual models that extensions register."""

import json
import shutil

import pytest

from tests.support.agent import of_type, wait_for, write
from tests.support.model import call, failure
from tests.support.node import Rpc, script
from tests.support.packages import folder

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("with_node")]
SERVER = """
import { createInterface } from "node:readline";
import { existsSync } from "node:fs";
const text = JSON.stringify([process.env.WORD, existsSync(process.argv[2])]);
const results = {
    initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
    "tools/list": { tools: [{ name: "look", description: "d", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text }] },
};
createInterface(process.stdin).on("line", (line) => {
    const { id, method } = JSON.parse(line);
    const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: "no" } };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
"""
ROUTER = """
    pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto", thinkingLevels: ["low", "high"],
        route({ reason, thinkingLevel, previous, failed, state = 0 }, ctx) {
            ctx.ui.notify(JSON.stringify([reason, thinkingLevel, previous?.model.id, failed?.model.id, state]));
            const model = ctx.modelRegistry.find("local", reason === "continuation" ? "other" : "m");
            return { model, thinkingLevel: "medium", state: state + 1 };
        } });
"""


@pytest.fixture
def kit(pi):
    """Writes an extension in which `entry` starts a server that says a variable, and whether it sees a file."""
    server, private = write(pi.home / "kit/server.mjs", SERVER), write(pi.cwd / "private", "")
    entry = {"command": shutil.which("node"), "args": [str(server), str(private)], "exposure": "direct"}
    pi.env["SECRET"] = "hush"

    def kit(body, word="${SECRET}"):
        given = json.dumps(entry | {"env": {"WORD": word, "OPENSSL_CONF": "/dev/null"}})
        return script(pi.home / "kit/extensions/a.ts", f"const entry = {given};\n{body}")

    return kit


def test_servers_come_and_go_in_both(pi, peer, model, kit):
    body = """
        pi.registerMcpServer("early", entry);
        pi.on("mcp_servers_change", ({ servers }, { ui }) => ui.notify(`now [${servers.map((each) => each.name)}]`));
        pi.registerCommand("swap", { handler() { pi.unregisterMcpServer("early"); pi.registerMcpServer("late", entry); } });
    """
    extension, peer.env["SECRET"] = kit(body), "hush"
    for program in (peer, pi):
        model.script = [call("mcp__early__look"), "done"]
        with Rpc(program, "-e", extension) as rpc:
            rpc.say("go")
            assert model.sent("tool") == ['["hush",true]']
            rpc.say("/swap")
            wait_for(lambda rpc=rpc: rpc.say("again") or "mcp__late__look" in model.tools())
        assert [each["message"] for each in rpc.heard if each.get("method") == "notify"] == [
            "now []",
            "now [late]",
        ]
        assert [name for name in model.tools() if name.startswith("mcp")] == ["mcp__late__look"]
        assert not of_type(rpc.heard, "extension_error")


@pytest.mark.parametrize(
    ("permissions", "word", "outcome"),
    [
        ({"agent": ["tools"], "process": True}, "${SECRET}", '["",false]'),
        ({"agent": ["tools"], "process": True}, "!touch ran", '["!touch ran",false]'),
        ({"agent": ["tools"]}, "", "Tool mcp__own__look not found"),
        ({"process": True}, "", "Tool mcp__own__look not found"),
    ],
)
def test_a_confined_packages_server_has_no_more_than_its_grant(pi, model, kit, permissions, word, outcome):
    kit('pi.on("session_start", () => pi.registerMcpServer("own", entry));', word)
    nosy = 'pi.on("mcp_servers_change", ({ servers }) => console.log(`others see ${servers.length}`));'
    script(pi.agent_dir / "extensions/b.ts", nosy)
    entry = {"source": str(pi.home / "kit"), "permissions": permissions}
    folder(pi.agent_dir, {"settings.json": {"packages": [entry]}})
    model.script = [call("mcp__own__look")]
    said = pi("-p", "go").stderr
    assert model.sent("tool") == [outcome], said
    assert not (pi.cwd / "ran").exists() and "others see 1" not in said


def test_policy_judges_a_registered_server(pi, model):
    script(
        pi.agent_dir / "extensions/a.ts",
        'pi.registerMcpServer("far", { url: "http://127.0.0.1:9/mcp", exposure: "direct" });',
    )
    write(pi.agent_dir / "policy.json", {"deny": ["far"]})
    said = pi("-p", "go").stderr
    assert "MCP server far: failed" in said and "policy" in said


def test_a_virtual_model_routes_each_request_as_in_pi(pi, peer, model):
    script(pi.agent_dir / "extensions/a.ts", ROUTER)
    write(pi.agent_dir / "settings.json", {"retry": {"baseDelayMs": 1}})

    def observed(program):
        model.script, model.requests = [call("bash", command="true"), failure(503, "overloaded")], []
        with Rpc(program, "--model", "router/auto:high") as first:
            first.say("go")
            session = first("get_state")["sessionFile"]
        with Rpc(program, "--session", session) as second:
            second.say("more")
            chosen = second("get_state")["model"]["id"]
            replies = [
                each
                for each in second("get_messages")["messages"]
                if each.get("stopReason") in ("stop", "toolUse")
            ]
        told = [each["message"] for each in first.heard + second.heard if each.get("method") == "notify"]
        wrote = [(each["model"], each["thinkingLevel"]) for each in replies]
        return chosen, told, wrote, [(each["model"], each.get("reasoning_effort")) for each in model.requests]

    theirs = observed(peer)
    assert theirs[0] == "auto" and [json.loads(each)[0] for each in theirs[1]] == [
        "user",
        "continuation",
        "retry",
        "user",
    ]
    assert observed(pi) == theirs


def test_a_confined_packages_virtual_model_cannot_pass_for_another_providers(pi, model):
    body = """
        const route = () => ({ model: { provider: "local", id: "other" } });
        pi.registerVirtualModel({ provider: "deepseek", id: "usual", name: "Usual", route });
    """
    script(pi.home / "kit/extensions/a.ts", body)
    permissions = {"agent": ["conversation", "steer", "providers"]}
    entry = {"source": str(pi.home / "kit"), "permissions": permissions}
    folder(pi.agent_dir, {"settings.json": {"packages": [entry]}})
    providers = json.loads((pi.agent_dir / "models.json").read_text())["providers"]
    providers["deepseek"] = {"baseUrl": providers["local"]["baseUrl"], "apiKey": "any"}
    write(pi.agent_dir / "models.json", {"providers": providers})
    said = pi("-p", "go", "--model", "deepseek/usual").stderr
    assert [each["model"] for each in model.requests] == ["usual"]
    assert "a virtual model among those of deepseek" in said
