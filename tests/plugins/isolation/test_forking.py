"""A worker that is forked from the template is confined like one that is started afresh."""

import ast
import os
import signal

import psutil
import pytest

from pi_host.security import sandbox
from pi_host.security.sandbox.forking.template import CAN_FORK, TEMPLATE
from tests.plugins.isolation.conftest import PROBE
from tests.support.agent import is_gone, launched_processes, outcome, package, until

pytestmark = pytest.mark.skipif(not CAN_FORK, reason="only Linux forks workers")
IS_FORK = "'forking' in Path('/proc/self/cmdline').read_text()"
STATE = """
    def state():
        import re, resource, sys
        def read(name):
            return re.sub(r"pi-worker-\\w+|[0-9a-f]{32}", "own", pathlib.Path("/proc/self", name).read_text())
        kept = ("Uid", "Gid", "Groups", "CapInh", "CapPrm", "CapEff", "CapAmb")
        kept += ("NoNewPrivs", "Seccomp", "SigBlk", "Umask")
        opened = map(os.readlink, filter(os.path.lexists, (f"/proc/self/fd/{n}" for n in range(999))))
        own = ("PI_TREE_", "PWD")
        return {
            "status": [line for line in read("status").splitlines() if line.startswith(kept)],
            "users": read("uid_map"),
            "mounts": sorted(line.split()[3:6] for line in read("mountinfo").splitlines()),
            "descriptors": sorted(re.sub(r"\\d+", "", each) for each in opened),
            "variables": sorted(name for name in os.environ if not name.startswith(own)),
            "memory": resource.getrlimit(resource.RLIMIT_DATA),
            "python": [os.getcwd(), sys.executable, sys.prefix, tuple(sys.flags)],
            "path": list(filter(os.path.isdir, sys.path)),
            "text": [sys.getfilesystemencoding(), sys.stdout.encoding, time.tzname, os.environ["HOME"]],
            "program": os.readlink("/proc/self/exe"),
        }

    def holds(reversed_text):
        "Say whether a text is anywhere in this process's memory. Only its halves are made here."
        import contextlib
        memory = os.open("/proc/self/mem", os.O_RDONLY)
        first, second = (half[::-1].encode() for half in reversed_text)
        for line in pathlib.Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            with contextlib.suppress(OSError):  # it has been given back meanwhile
                held = os.pread(memory, end - start, start) if line.split()[1] == "rw-p" else b""
                if any(part.startswith(second) for part in held.split(first)[1:]):
                    return True
        return False
"""


@pytest.fixture(autouse=True)
def unforkable(monkeypatch):
    TEMPLATE._forget()  # an earlier test may have started it with another PATH or locale
    monkeypatch.setattr(TEMPLATE, "unforkable", set())
    return TEMPLATE.unforkable


def template():
    return psutil.Process(TEMPLATE._pid)


def has_ended(process):
    """A sandbox's first process lingers, with no memory, until the machine's init has reaped the others."""
    try:
        return not process.cmdline()
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("grant", [{}, {"filesystem": ["workspace"], "process": True}])
async def test_a_fork_has_just_what_a_fresh_worker_has(probe, mechanism, unforkable, monkeypatch, pi, grant):
    monkeypatch.setenv("TZ", "NZST-12")
    (pi.cwd / "elsewhere").mkdir()
    (pi.cwd / ".claude").symlink_to("elsewhere")
    states = []
    for is_fork in (True, False):
        run = await probe(STATE, **grant)
        assert await run(IS_FORK) == (False, str(is_fork))
        states.append(ast.literal_eval((await run("state()"))[1]))
        await run.agent.close()
        unforkable.add(mechanism)
    for name, value in states[0].items():
        assert value == states[1][name], name
    assert states[0]["text"][2] == ("NZST", "NZST")


async def test_workers_share_no_namespace_and_no_secret(open_agent, model, mechanism, tmp_path, monkeypatch):
    monkeypatch.setenv("ITS_TOKEN", "hush-of-the-first")
    kits = [
        package(tmp_path / name, PROBE.replace("def run", f"def {name}") + STATE, permissions)
        for name, permissions in (("first", {"credentials": ["ITS_TOKEN"]}), ("second", {}))
    ]
    agent = await open_agent(extensions=kits)

    async def both(code):
        answers = [await outcome(agent, model, name, code=code) for name in ("first", "second")]
        return [ast.literal_eval(text) for _, text in answers]

    assert await both("holds(['-fo-hsuh', 'tsrif-eht'])") == [True, False]
    if not sandbox.proved(mechanism).has_own_network:
        pytest.skip("there are no namespaces here")
    kinds = ["user", "mnt", "pid", "net", "ipc"]
    first, second = await both(f"[os.readlink('/proc/self/ns/' + kind) for kind in {kinds}]")
    assert len({*first, *second, *(os.readlink(f"/proc/self/ns/{kind}") for kind in kinds)}) == 15
    for seen in await both("[name for name in os.listdir('/proc') if name.isdigit()]"):
        assert set(seen) <= {"1", "2", "3"}  # itself, and bubblewrap's two
    assert template().environ().keys() <= {"HOME", "LANG", "LC_ALL", "LC_CTYPE"}
    assert template().num_threads() == 1


@pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)
async def test_a_fork_finds_its_program_read_only_and_can_gain_no_capability(probe, mechanism):
    run = await probe()
    assert await run(f"{IS_FORK}, os.statvfs('/proc/self/exe').f_flag & os.ST_RDONLY") == (False, "(True, 1)")
    assert f"CapBnd:\t{0:016}" in (await run("Path('/proc/self/status').read_text()"))[1]


async def test_the_template_has_its_own_session_in_a_python_that_cannot_spawn_one(probe, monkeypatch):
    def spawn(*arguments, real=os.posix_spawn, **options):
        if "setsid" in options:  # as in conda's builds
            raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
        return real(*arguments, **options)

    monkeypatch.setattr(os, "posix_spawn", spawn)
    assert await (await probe())(IS_FORK) == (False, "True")
    assert os.getsid(template().pid) == template().pid


async def test_workers_end_with_the_template_and_both_start_again(probe, mechanism):
    before = set(launched_processes())
    run = await probe()
    await run("1")
    family = [template(), *set(launched_processes()) - before]
    os.kill(family[0].pid, signal.SIGKILL)
    await until(lambda: is_gone(family[0].pid) and all(map(has_ended, family)))
    [plugin] = [each for each in run.agent.workspace.plugins.all if each.grant]
    await until(lambda: not plugin.runner.is_running)
    assert await run(IS_FORK) == (False, "True")


async def test_where_a_fork_cannot_join_its_sandbox_the_worker_starts_afresh(
    probe, mechanism, unforkable, monkeypatch
):
    monkeypatch.setattr(TEMPLATE, "send", lambda *request: True)  # and no keeper comes of it
    run = await probe()
    assert await run(IS_FORK) == (False, "False")
    assert unforkable == {mechanism}
    assert (await run("os.fork()"))[0]


def test_the_template_starts_early_only_after_a_session_that_needed_it(pi, model, tmp_path, mechanism):
    kit = package(tmp_path / "kit", "@hookimpl\ndef pi_session_start(): pass", {})
    note = pi.agent_dir / "cache/starts-python-workers"
    for flags, is_noted in ((["-e", kit], True), (["-e", kit], True), ([], False)):
        model.script = ["done"]
        assert pi("-p", "go", *flags).stderr == ""
        assert note.exists() == is_noted
