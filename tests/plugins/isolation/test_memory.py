"""`workerMemoryMb` is what confined code can really use. Past it, the code is stopped and the limit named."""

import shutil
from dataclasses import replace

import pytest

from pi_host.security import sandbox
from pi_host.security.sandbox.forking.template import TEMPLATE
from tests.plugins.isolation.conftest import PROBE
from tests.support.agent import outcome, package, until, write
from tests.support.model import call
from tests.support.node import fetched_libraries, script, with_node  # noqa: F401

pytestmark = pytest.mark.skipif(
    not sandbox.LIMITS_MEMORY or not sandbox.enforcer(), reason="nothing here can limit memory"
)
LIMIT = {"workerMemoryMb": 512}
NAMED = "passed the memory limit of 512 MiB"
NODE_TOOLS = """
    let kept: any[] = [];
    const pause = () => new Promise((done) => setTimeout(done, 60_000));
    const fill = async (it: string, mebibyte: () => any) => {
        while (kept.length < Number(it)) kept.push(mebibyte());
        if (kept.length > 512) await pause();
        return kept.length;
    };
    const objects = () => Array.from({ length: 128 }, () => new Array(1024).fill(0.5));
    tool("heap", (it) => fill(it, objects));
    tool("buffers", (it) => fill(it, () => Buffer.alloc(1 << 20, 1)));
    tool("wasm", (it) => {
        const memory = new WebAssembly.Memory({ initial: 16 * (Number(it) - kept.length) });
        let at = 0;
        return fill(it, () => new Uint8Array(memory.buffer, at++ << 20, 1 << 20).fill(1));
    });
    tool("garbage", (it) => {
        for (let n = 0; n < Number(it); n++) kept[n % 100] = n % 2 ? objects() : Buffer.alloc(1 << 20, 1);
        return it;
    });
    tool("threads", async (it) => {
        const code = "require('node:worker_threads').parentPort.postMessage(1); setInterval(() => {}, 999)";
        const start = () => new Promise((done) => new Worker(code, { eval: true }).on("message", done));
        return (await Promise.all(Array.from({ length: Number(it) }, start))).length;
    });
"""


@pytest.fixture
def node(with_node, open_agent, model, tmp_path):  # noqa: F811
    async def node(tool):
        script(
            tmp_path / "kit/extensions/main.ts", NODE_TOOLS, 'import { Worker } from "node:worker_threads";'
        )
        write(tmp_path / "kit/pi.toml", "api = 1\n[permissions]\n")
        agent = await open_agent(extensions=[tmp_path / "kit"], settings=LIMIT)
        return lambda amount: outcome(agent, model, tool, it=str(amount))

    return node


@pytest.mark.parametrize("tool", ["heap", "buffers", "wasm"])
async def test_node_can_use_most_of_the_limit_and_no_more(node, tool):
    run = await node(tool)
    assert await run(320) == (False, "320")
    failed, text = await run(540)
    assert failed and NAMED in text


@pytest.mark.parametrize(("tool", "amount"), [("garbage", 1500), ("threads", 8)])
async def test_what_node_only_reserves_or_throws_away_does_not_count(node, tool, amount):
    assert await (await node(tool))(amount) == (False, str(amount))


@pytest.mark.parametrize("is_forked", [True, False])
async def test_python_can_use_most_of_the_limit_and_no_more(probe, mechanism, monkeypatch, is_forked):
    monkeypatch.setattr(TEMPLATE, "unforkable", set() if is_forked else {mechanism})
    run = await probe(options={"settings": LIMIT})
    assert await run("len(b'x' * (450 << 20)) >> 20") == (False, "450")
    failed, text = await run("[b'x' * (520 << 20), time.sleep(60)]")
    assert failed and NAMED in text


MORE = """
    def share():
        import mmap
        shared = mmap.mmap(-1, 600 << 20)
        for _ in range(600):
            shared.write(b"x" * (1 << 20))
        time.sleep(60)

    def delegate():
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import time; kept = b'x' * (600 << 20); time.sleep(60)"])

    def abandon():
        program = "import os, time; os.fork() and os._exit(0); kept = b'x' * (600 << 20); time.sleep(60)"
        subprocess.run([sys.executable, "-c", program])
        time.sleep(60)

    def refuse():
        try:
            return b"x" * (1 << 60)
        except MemoryError as error:
            raise PiError("too large") from error

    def grow_once_told(path):
        import threading
        def grow():
            while not os.path.exists(path):
                time.sleep(0.01)
            globals()["kept"] = b"x" * (600 << 20)
        threading.Thread(target=grow).start()
"""


@pytest.mark.parametrize("code", ["share()", "delegate()"])
async def test_shared_memory_counts_and_so_does_a_program_that_it_starts(probe, code):
    failed, text = await (await probe(MORE, {"settings": LIMIT}, process=True))(code)
    assert failed and NAMED in text


def test_a_program_whose_parent_has_ended_counts_where_there_are_no_namespaces(pi, model, tmp_path):
    if not all(sandbox.works(name) for name in sandbox.MECHANISMS):
        pytest.skip("this needs Landlock, and bubblewrap to forbid namespaces")
    kit = package(tmp_path / "kit", PROBE + MORE, {"process": True})
    write(pi.agent_dir / "settings.json", LIMIT)
    model.script = [call("run", code="abandon()")]
    forbid = ["--unshare-user", "--disable-userns", "--dev-bind", "/", "/", pi.program]
    pi.program = shutil.which("bwrap")
    pi(*forbid, "-p", "go", "-e", kit)
    assert NAMED in model.sent("tool")[0]


@pytest.mark.parametrize("limit", [0, 2**50])
async def test_with_no_limit_or_a_vast_one_a_lack_of_memory_is_still_named(probe, limit):
    run = await probe(MORE, {"settings": {"workerMemoryMb": limit}})
    failed, text = await run("refuse()")
    assert failed and text.endswith("too large")  # a tool that dealt with it keeps its worker
    failed, text = await run("b'x' * (1 << 60)")
    assert failed and ("passed the memory limit" if limit else "ran out of memory") in text


async def test_the_limit_is_named_when_it_is_passed_between_calls(probe, pi):
    run = await probe(MORE, {"settings": LIMIT}, filesystem=["workspace:read"])
    said = []
    [plugin] = [each for each in run.agent.workspace.plugins.all if each.grant]
    plugin.runner._settings = replace(plugin.runner._settings, note=said.append)
    await run("grow_once_told('now')")
    write(pi.cwd / "now", "")
    await until(lambda: said)
    assert NAMED in said[0]


async def test_the_limit_is_named_when_it_is_passed_by_an_import(open_agent, tmp_path):
    kit = package(tmp_path / "kit", "kept = b'x' * (4 << 30)", {})
    agent = await open_agent(extensions=[kit], settings=LIMIT)
    assert NAMED in agent.workspace.errors[0]["error"]
