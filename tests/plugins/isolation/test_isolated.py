"""A worker's life: it starts on first use, its faults cost one call, and it never outlives the host."""

import os
import py_compile
import signal
import subprocess

import psutil
import pytest

from pi_host.security import sandbox
from tests.plugins.isolation.conftest import PROBE
from tests.support.agent import is_gone, launched_processes, of_type, package, until, wait_for
from tests.support.model import call

# A worker's own channel, found as its code could find it.
SEND = "[os.write(4, {}), time.sleep(5)]"


async def test_the_host_never_imports_it_and_starts_it_on_first_use(probe):
    before = set(launched_processes())

    def workers():
        return set(launched_processes()) - before

    run = await probe("\n    os.environ['PROBE_WAS_HERE'] = '1'")
    await run.agent.prompt("no tool is called")
    await until(lambda: not workers())  # the one that said what it declares
    assert await run("os.environ['PROBE_WAS_HERE']") == (False, "1")
    assert workers() and "PROBE_WAS_HERE" not in os.environ
    started = workers()
    await run.agent.close()
    await until(lambda: all(is_gone(each.pid) for each in started))


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("os._exit(9)", "crashed with exit code 9"),
        ("__import__('ctypes').string_at(0)", "crashed"),
        ("time.sleep(600)", "no answer within"),
        ("len(bytearray(600 << 20))", "memory limit of 300 MiB"),
        (SEND.format("b'not json\\n'"), "sending what it may not"),
        ("[os.set_blocking(4, True), " + SEND.format("b'x' * (40 << 20)") + "]", "over the limit of 32 MiB"),
    ],
)
async def test_a_fault_costs_one_call_is_named_and_the_worker_restarts(probe, fault, said):
    added = """
    @hookimpl
    def pi_session_start(ctx):
        globals()["started"] = True
    """
    run = await probe(added, {"settings": {"workerMemoryMb": 300}})
    plugins = run.agent.workspace.plugins
    usual, plugins._tool_seconds = plugins._tool_seconds, 0.3 if fault.startswith("time") else 60
    failed, text = await run(fault)
    assert failed and text.startswith("probe failed") and said in text
    assert [error["package"] for error in of_type(run.agent.events, "extension_error")] == ["probe"]
    plugins._tool_seconds = usual
    assert await run("started") == (False, "True")


async def test_an_answer_past_the_channels_limit_is_an_error(probe):
    failed, text = await (await probe())("'x' * (33 << 20)")
    assert failed and "over the limit of 32 MiB" in text


@pytest.mark.parametrize("backend", sandbox.MECHANISMS)
def test_no_worker_or_child_of_one_outlives_a_killed_host(pi, model, backend):
    if not sandbox.works(backend):
        pytest.skip(f"{backend} does not work here")
    model.script = [call("bash", command="setsid sleep 600 & touch started; sleep 600")]
    with pi.start("-p", "go", "--sandbox-backend", backend) as host:
        wait_for((pi.cwd / "started").exists)
        family = psutil.Process(host.pid).children(True)
        host.send_signal(signal.SIGKILL)
    assert len(family) >= 3
    wait_for(lambda: all(is_gone(each.pid) for each in family))


async def test_its_code_is_compiled_once_and_never_into_its_package(probe, pi, tmp_path):
    run = await probe()
    assert await run("1") == (False, "1")
    assert list(pi.agent_dir.rglob("main.*.pyc"))
    assert not list(tmp_path.glob("probe/**/*.pyc"))


@pytest.mark.parametrize("change", [{"process": True}, {"more": "\n    updated = True"}])
async def test_bytecode_that_a_worker_left_is_not_run_with_another_grant_or_version(
    probe, pi, tmp_path, change
):
    run = await probe()
    await run("1")
    await run.agent.close()
    (kept,) = pi.agent_dir.rglob("main.*.pyc")
    (source := tmp_path / "other.py").write_text("raise SystemExit('planted')")
    py_compile.compile(source, kept, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    assert await (await probe(**change))("1") == (False, "1")


async def test_compiled_code_that_nothing_has_used_for_a_week_is_removed(probe, pi):
    for version in (1, 2):
        await (await probe(f"\n    version = {version}"))("1")
    old, recent = pi.agent_dir.glob("cache/compiled/probe/*")
    (removed := pi.agent_dir / "cache/compiled/gone/key").mkdir(parents=True)
    for each in (old, removed):
        os.utime(each, (0, 0))
    await (await probe("\n    version = 3"))("1")
    assert recent.exists() and not old.exists() and not removed.exists()


async def test_folders_too_deep_to_remove_stop_no_other_package(probe, pi):
    (left := pi.agent_dir / "cache/compiled/gone/key").mkdir(parents=True)
    subprocess.run(["mkdir", "-p", "d/" * 1100], cwd=left, check=True)
    os.utime(left, (0, 0))
    try:
        assert await (await probe())("1") == (False, "1")
    finally:
        subprocess.run(["rm", "-rf", left], check=True)


async def test_what_a_worker_prints_never_reaches_the_terminal(probe, capfd):
    assert await (await probe())("print('\\x1b]0;title\\x07', flush=True)") == (False, "None")
    assert "\x1b" not in "".join(capfd.readouterr())


async def test_where_nothing_enforces_it_an_isolated_package_does_not_start(
    open_agent, tmp_path, monkeypatch, model
):
    if not sandbox.enforcer():
        pytest.skip("nothing here can enforce permissions")
    agent = await open_agent(extensions=[package(tmp_path / "probe", PROBE, {})])
    monkeypatch.setattr(sandbox, "enforcer", lambda: None)
    [plugin] = [each for each in agent.workspace.plugins.all if each.grant]
    del plugin.runner
    model.script = [call("run", code="1")]
    await agent.prompt("go")
    assert "not enforced here" in model.sent("tool")[0]


async def test_a_result_that_is_too_large_names_the_limit(probe):
    run = await probe()
    for code in ("'x' * (100 << 20)", "ctx.update('x' * (100 << 20))"):
        assert await run(code) == (True, "a message to or from a worker is over the limit of 32 MiB")
