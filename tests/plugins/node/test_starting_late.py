"""A Node process starts only when it is needed, and what is remembered of it stays right."""

import shutil
import time

import pytest

from tests.support.agent import write
from tests.support.model import call
from tests.support.node import Rpc, script

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("with_node")]


@pytest.fixture
def starts(pi, model, reference):
    """Runs a prompt, and gives how many times the bridge was started for it."""
    log, real = pi.home / "starts", reference / "node/bin/node"
    shim = write(pi.home / "bin/node", f'#!/bin/sh\necho "$*" >> {log}\nexec {real} "$@"\n')
    shim.chmod(0o755)
    pi.env["PATH"] = f"{shim.parent}:{pi.env['PATH']}"

    def starts(*flags, **options):
        log.write_text("")
        assert pi(*flags, "-p", "go", **options).stderr == ""
        return log.read_text().count("bridge/main.mjs")

    return starts


def extension(pi, body, name="kit", imports=""):
    return script(pi.agent_dir / f"extensions/{name}.ts", body, imports)


def test_extensions_with_only_tools_start_when_one_is_called_and_all_in_their_order(pi, model, starts):
    extension(pi, 'pi.events.on("ask", (answer) => answer("heard"));', "a")
    extension(pi, 'tool("ask", () => new Promise((answer) => pi.events.emit("ask", answer)));', "b")
    assert [starts(), starts()] == [1, 0] and "ask" in model.tools()
    model.script = [call("ask"), call("ask")]
    assert starts() == 1 and model.sent("tool") == ["heard", "heard"]
    assert starts() == 0


def test_one_that_no_longer_has_a_hook_comes_to_start_late_again(pi, starts):
    extension(pi, 'if (process.env.KIT_HOOK) pi.on("session_start", () => {});')
    assert [starts(env={"KIT_HOOK": "1"}) for _ in range(2)] == [1, 1]
    assert [starts(), starts(), starts(), starts()][::3] == [1, 0]
    assert starts(env={"KIT_HOOK": "1"}) == 1


def test_a_command_starts_it_too_and_so_after_a_change_of_session(pi, starts):
    extension(pi, 'pi.registerCommand("hello", { handler: (_, ctx) => ctx.ui.notify("hello there") });')
    assert [starts(), starts()] == [1, 0]
    with Rpc(pi) as rpc:
        for _ in range(2):
            rpc("new_session")
            rpc.say("/hello")
    assert [event["message"] for event in rpc.heard if event.get("method") == "notify"] == ["hello there"] * 2


def test_a_change_to_what_it_looked_at_is_seen_at_the_next_start(pi, model, starts):
    config, folder = pi.home / "config", pi.home / "folder"
    folder.mkdir()
    neighbour = write(pi.home / "name.ts", 'export const name = "one";')
    native = write(pi.home / "native.mjs", 'export const other = "a";')
    body = f"""tool(name + other, () => "");
        if (process.env.KIT_KEY) tool("keyed", () => "");
        if (fs.existsSync("{config}")) tool(fs.readFileSync("{config}", "utf8"), () => "");
        for (const each of fs.readdirSync("{folder}")) tool(each, () => "");
        if (process.cwd().endsWith("other")) pi.on("tool_call", () => ({{ block: true }}));"""
    extension(pi, body, imports=f'import {{ name }} from "{neighbour}"; import {{ other }} from "{native}";')
    assert [starts(), starts(env={"UNREAD": "1"})] == [1, 0]
    for change, tool in [
        (lambda: pi.env.update(KIT_KEY="hush-hush"), "keyed"),
        (lambda: config.write_text("first"), "first"),
        (lambda: config.write_text("later"), "later"),
        (lambda: (folder / "listed").touch(), "listed"),
        (lambda: neighbour.write_text('export const name = "two";'), "twoa"),
        (lambda: native.write_text('export const other = "b";'), "twob"),
    ]:
        change()
        assert starts() == 1 and tool in model.tools()
        assert starts() == 0 and tool in model.tools()
    assert "hush-hush" not in (pi.agent_dir / "cache/declarations.json").read_text()
    model.script = [call("bash", command="touch mark")]
    (other := pi.home / "other").mkdir()
    assert starts(cwd=other) == 1 and not (other / "mark").exists()


@pytest.mark.parametrize(
    ("look", "file"),
    [
        ('createRequire(import.meta.url)("../../../rules/guard")', "rules/guard.json"),
        ('createRequire(import.meta.url).resolve("optional")', "node_modules/optional/index.js"),
        ('fs.realpathSync.native(process.env.HOME + "/rules/guard.json")', "rules/guard.json"),
    ],
)
def test_a_guard_that_waits_for_a_missing_file_is_there_once_that_is(pi, model, starts, look, file):
    body = f'try {{ {look}; pi.on("tool_call", () => ({{ block: true }})); }} catch {{}}'
    extension(pi, body, imports='import { createRequire } from "node:module";')
    assert [starts(), starts()] == [1, 0]
    write(pi.home / file, "{}")
    model.script = [call("bash", command="touch mark")]
    assert starts() == 1 and not (pi.cwd / "mark").exists()


@pytest.mark.parametrize(
    "more",
    [
        'pi.on("tool_call", () => {});',
        'pi.registerFlag("f", { type: "boolean" }); pi.getFlag("f");',
        "new Date().getDay();",
        "setTimeout(() => {}, 9999).unref();",
        'fs.writeFileSync(process.env.HOME + "/mark", "");',
        'fs.promises.stat("/").then(() => {});',
        'require("node:child_process").execSync("true");',
        'require("node:os").hostname();',
        'process.env.ADDED = "1";',
        "({ ...process.env });",
        "new Promise(() => {});",
        'pi.registerMcpServer("far", { command: "true", enabled: false });',
    ],
)
def test_one_that_does_more_than_look_is_loaded_at_every_start(pi, starts, more):
    extension(pi, f'tool("kit", () => ""); {more}')
    assert [starts(), starts()] == [1, 1]


def test_if_it_declares_something_else_after_all_that_counts_and_it_is_loaded_next_time(pi, model, starts):
    extension(pi, 'tool("kit", () => "ran"); tool("at" + process.pid, () => "");')
    assert [starts(), starts()] == [1, 0]
    model.script = [call("kit")]
    starts()
    assert model.sent("tool") == ["ran"] and set(model.tools(-2)) != set(model.tools())
    assert starts() == 1


def test_a_confined_package_has_no_process_until_it_is_called(pi, user, server, model, tmp_path):
    body = 'tool("age", () => Date.now() - process.uptime() * 1000);'
    server.npm("kit", "1.0.0", {"extensions/kit.ts": script(tmp_path / "x.ts", body).read_text()})
    user.install("--confine", "npm:kit")
    asked = []
    for _ in range(2):  # the first start learns what it declares, and ends that process
        model.script = [lambda request: asked.append(time.time()) or call("age")]
        pi("-p", "go")
        assert float(model.sent("tool")[0]) / 1000 > asked[-1]


def test_node_that_was_started_ahead_for_nothing_is_ended_and_not_started_again(pi, starts):
    path = extension(pi, 'pi.on("input", () => {});')
    assert [starts(), starts(), starts("--no-extensions")] == [1, 1, 0]
    path.unlink()
    assert [starts(), starts()] == [1, 0]


def test_pis_libraries_are_not_fetched_for_an_extension_that_is_gone(pi, starts):
    path = extension(pi, 'pi.on("input", () => {});')
    assert starts() == 1
    path.unlink()
    shutil.rmtree(pi.agent_dir / "store")
    assert starts() == 0 and not list(pi.agent_dir.glob("store/*/trees/*"))


def test_the_editor_takes_keys_while_an_extension_loads(pi, model, terminal):
    go = pi.home / "go"
    waits = f'while (!fs.existsSync("{go}")) await new Promise((done) => setTimeout(done, 20));'
    extension(
        pi,
        'pi.registerCommand("hello", { handler: (_, ctx) => ctx.ui.notify("hello there") });',
        imports=waits,
    )
    left = terminal(until="Loading extensions")
    left.press("C-d")
    left.until(lambda screen: "exit=0" in screen and "icanon" in screen)
    assert "-icanon" not in left.text()

    tmux = terminal(until="Loading extensions")
    tmux.enter("/hello", then="Queued: /hello")
    tmux.enter("first", then="Queued: first")
    tmux.type("a drafx")
    tmux.press("BSpace", "t")
    tmux.shows("a draft")
    go.touch()
    tmux.shows("hello there")
    tmux.until(lambda screen: model.requests and "Loading extensions" not in screen)
    tmux.enter(" goes on")
    tmux.until(lambda screen: model.sent("user") == ["first", "a draft goes on"])


def test_only_what_the_early_editor_showed_reaches_the_session(pi, model, terminal):
    go = pi.home / "go"
    waits = f'while (!fs.existsSync("{go}")) await new Promise((done) => setTimeout(done, 20));'
    extension(pi, "", imports=f'{waits} throw new Error("it broke");')
    tmux = terminal(until="Loading extensions")
    for word in ("one", "two"):  # in the session, ctrl+c twice in a row would quit
        tmux.type(word)
        tmux.shows(word)
        tmux.press("C-c")
        tmux.hides(word)
    tmux.press("C-l")  # which would choose a model
    tmux.paste("line\n" * 20)
    tmux.shows("[paste #1: 20 lines]")
    go.touch()
    tmux.until(lambda screen: all(each in screen for each in ("it broke", "$0.000", "[paste #1")))
    tmux.enter("end")
    tmux.until(lambda screen: model.requests and model.sent("user") == ["line\n" * 20 + "end"])
