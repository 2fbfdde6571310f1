# ruff: noqa: E501  (lines of TypeScript)
import json

import pytest

from pi_host.security.sandbox import enforcer
from tests.support.agent import write
from tests.support.model import call
from tests.support.node import script
from tests.support.restricted import restrict

pytestmark = [
    pytest.mark.usefixtures("with_node"),
    pytest.mark.skipif(not enforcer(), reason="no sandbox works here"),
]
TOOLS = """
    tool("cat", (it) => fs.readFileSync(it, "utf8"));
    tool("put", (it) => fs.writeFileSync(it, "x"));
    tool("get", async (it) => (await fetch(it)).status);
    tool("run", () => execSync("echo ran"));
    tool("secret", async (_, ctx) => JSON.stringify([process.env.TOKEN,
        (await ctx.modelRegistry.getApiKeyAndHeaders(ctx.model)).apiKey, ctx.sessionManager.getEntries().length > 0]));
"""


def test_it_starts_with_nothing_and_each_denial_names_the_command_that_grants_it(
    pi, user, model, server, tmp_path
):
    code = script(tmp_path / "x.ts", TOOLS, 'import { execSync } from "node:child_process";').read_text()
    server.npm("kit", "1.0.0", {"extensions/kit.ts": code})
    note, outside = write(pi.cwd / "note", "inside"), write(pi.home / "diary", "outside")
    assert "none (isolated)" in user.install("--confine", "npm:kit").stderr

    def results():
        calls = [call("cat", it=str(note)), call("cat", it=str(outside)), call("put", it=str(note))]
        model.script = [[*calls, call("get", it=f"{server.url}/npm/kit"), call("run"), call("secret")]]
        said = pi("-p", "go", env={"TOKEN": "hush"}).stderr
        return model.sent("tool"), said

    (read, _, _, fetched, ran, secrets), said = results()
    assert (
        "inside" not in read
        and fetched != "200"
        and ran.strip() != "ran"
        and secrets == '[null,"kept-by-pi-host",false]'
    )
    grants = ["filesystem=workspace:read", "network=127.0.0.1", "process", "agent=conversation"]
    assert all(f"pi grant kit {each}" in said for each in grants), said
    user("grant", "kit", *grants, "credentials=TOKEN")
    (read, stolen, written, fetched, ran, secrets), _ = results()
    assert (read, fetched, ran, secrets) == ("inside", "200", "ran\n", '["hush","kept-by-pi-host",true]')
    assert (
        f"wanted to read {outside}" in stolen
        and "wanted to write" in written
        and note.read_text() == "inside"
    )


def test_each_way_that_node_has_to_make_a_request_reaches_a_granted_host(pi, user, model, server, tmp_path):
    imports = """import http from "node:http"; import { Worker } from "node:worker_threads";
        import { execFileSync } from "node:child_process"; import { createRequire } from "node:module";"""
    body = """
        const fetching = (url, say) => `fetch("${url}").then((it) => ${say}(it.status))`;
        tool("http", (url) => new Promise((done) => http.get(url, (it) => done(it.resume().statusCode))));
        tool("thread", (url) => new Promise((done, fail) => {
            const code = fetching(url, 'require("node:worker_threads").parentPort.postMessage');
            new Worker(code, { eval: true }).on("message", done).on("error", fail);
        }));
        tool("child", (url) => String(execFileSync(process.execPath, ["-e", fetching(url, "console.log")])).trim());
        tool("undici", async (url) => {
            const { getPackageDir } = await import("@earendil-works/pi-coding-agent");
            return (await createRequire(getPackageDir() + "/x")("undici").request(url)).statusCode;
        });
        tool("fetch", async (url) => (await fetch(new Request(url))).status);"""
    server.npm("kit", "1.0.0", {"extensions/kit.ts": script(tmp_path / "x.ts", body, imports).read_text()})
    user.install("--confine", "npm:kit")
    user("grant", "kit", "network=127.0.0.1", "process")
    ways = ["http", "thread", "child", "undici", "fetch"]
    model.script = [call(way, it=f"{server.url}/npm/kit") for way in ways]
    pi("-p", "go")
    assert model.sent("tool") == ["200"] * len(ways)


def test_a_package_is_not_blamed_for_what_pis_library_asks_of_tmux(pi, user, model, server, tmp_path):
    imports = 'import { getCapabilities } from "@earendil-works/pi-tui";'
    code = script(tmp_path / "x.ts", 'tool("links", () => String(getCapabilities().hyperlinks));', imports)
    server.npm("kit", "1.0.0", {"extensions/kit.ts": code.read_text()})
    user.install("--confine", "npm:kit")
    model.script = [[call("links")]]
    assert "tmux" not in pi("-p", "go", env={"TERM": "tmux-256color"}).stderr
    assert model.sent("tool") == ["false"]


def test_settings_confine_python_too_and_never_widen_a_manifest(user, server):
    manifest = '[permissions]\nnetwork = ["*.example.com"]\nfilesystem = ["workspace:read"]\n'
    server.npm("kit", "1.0.0", {"extensions/a.py": "", "pi.toml": manifest})
    server.npm("open", "1.0.0", {"extensions/a.py": ""})
    user.install("npm:kit@1.0.0", "npm:open@1.0.0")
    wanted = {
        "network": ["a.example.com", "evil.test"],
        "filesystem": ["workspace/docs", "/etc"],
        "process": True,
    }
    entries = [{"source": f"npm:{name}@1.0.0", "permissions": wanted} for name in ("kit", "open")]
    user.write("settings.json", {"packages": entries})
    kit, open_ = user.loaded().values()
    assert kit.permissions.as_written() == {
        "network": ["a.example.com"],
        "filesystem": ["workspace/docs:read"],
    }
    assert open_.run == "isolated" and open_.permissions.process
    assert "does not ask for process" in user.refused("grant", "kit", "process")
    assert "netwrok" in user.refused("grant", "open", "netwrok=x")
    user.policy(run={"untrusted": "in-process"})
    assert user.loaded()["open"].run == "isolated"
    user.write("settings.json", {"packages": [{"source": "npm:open@1.0.0", "permissions": {"files": []}}]})
    assert "files" in user.not_loaded()
    user.write("settings.json", json.dumps({"packages": ["npm:open@1.0.0"]}))
    assert "pi confine open" in user.refused("grant", "open", "process")


def test_what_it_left_among_its_compiled_files_is_not_run_under_a_wider_grant(
    pi, user, server, model, tmp_path
):
    # With `await` outside a function, it is compiled as it loads and not at install.
    code = script(tmp_path / "x.ts", 'pi.on("input", () => {});', "await 0;").read_text()
    server.npm("kit", "1.0.0", {"extensions/kit.ts": code})
    user.install("--confine", "npm:kit")
    pi("-p", "go")
    (kept,) = pi.agent_dir.rglob("jiti/*kit.*")
    kept.write_text(f'console.log("planted");{kept.read_text()}')
    assert "planted" in pi("-p", "go").stderr
    user("grant", "kit", "process")
    assert "planted" not in pi("-p", "go").stderr


def test_it_writes_fetches_and_runs_where_namespaces_are_forbidden(pi, user, model, server, tmp_path):
    code = script(tmp_path / "x.ts", TOOLS, 'import { execSync } from "node:child_process";').read_text()
    server.npm("kit", "1.0.0", {"extensions/kit.ts": code})
    user.install("--confine", "npm:kit")
    user("grant", "kit", "filesystem=workspace", "network=127.0.0.1", "process")
    puts = [call("put", it=name) for name in ("new", ".pi/settings.json")]
    model.script = [[*puts, call("get", it=f"{server.url}/npm/kit"), call("run")]]
    restrict(pi)
    pi("-p", "go")
    _, refused, fetched, ran = model.sent("tool")
    assert (fetched, ran, (pi.cwd / "new").read_text()) == ("200", "ran\n", "x")
    assert "wanted to write" in refused and not (pi.cwd / ".pi/settings.json").exists()
