import json
import os
from pathlib import Path

import psutil
import pytest

from tests.support.agent import is_gone, wait_for, write
from tests.support.model import call
from tests.support.package_user import new_server, server  # noqa: F401
from tests.support.packages import folder

pytestmark = pytest.mark.long

PACKAGE = str(Path(__file__).parents[2] / "example_packages/microvm")


def use(pi, kernel_root):
    config = {"microvm": {"kernelRoot": str(kernel_root), "kvm": False}}
    folder(pi.agent_dir, {"settings.json": {"packages": [PACKAGE], "packageConfig": config}})


@pytest.mark.timeout(400)
@pytest.mark.skipif("PI_GUEST_KERNEL" not in os.environ, reason="PI_GUEST_KERNEL is not set")
def test_tools_run_under_their_own_kernel_reach_only_the_workspace_and_die_with_the_host(pi, model, server):  # noqa: F811
    use(pi, kernel := Path(os.environ["PI_GUEST_KERNEL"]))
    outside, server.documents["/page"] = write(pi.home / "diary", "private"), b"a page"
    get = f"busybox wget -qO- {server.url}/page; busybox wget -qO- http://localhost:1/"
    model.script = [
        call("bash", command="uname -r"),
        call("write", path="kept.txt", content="kept"),
        call("bash", command=f"cat {outside}; rm -f {outside}; echo x > .pi/settings.json; env"),
        call("bash", command=get),
        call("bash", command="touch waiting; sleep 300"),
    ]
    flags = ["--sandbox-backend", "microvm", "--allow-host", server.url.removeprefix("http://")]
    with pi.start("-p", "go", *flags, env=pi.env | {"A_KEY": "hush"}) as host:
        for _ in range(3000):
            if (pi.cwd / "waiting").exists() or host.poll() is not None:
                break
            psutil.wait_procs([psutil.Process(host.pid)], 0.1)
        assert host.poll() is None, (host.communicate(), model.sent("tool"))
        [qemu] = [each for each in psutil.Process(host.pid).children(True) if "qemu" in each.name()]
        host.kill()
        wait_for(lambda: is_gone(qemu.pid))
        assert "without KVM" in host.communicate()[1]
    release, _, tried, fetched = model.sent("tool")
    assert release.strip() == next(kernel.glob("lib/modules/*")).name != os.uname().release
    assert (pi.cwd / "kept.txt").read_text() == "kept" and outside.read_text() == "private"
    assert "private" not in tried and "hush" not in tried and not (pi.cwd / ".pi/settings.json").exists()
    assert "a page" in fetched and "403" in fetched


def test_a_kvm_that_opens_and_never_boots_does_not_count(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(f"{PACKAGE}/src")
    from pi_microvm import machine

    monkeypatch.setattr(machine, "KVM_SECONDS", 0.2)
    (qemu := write(tmp_path / "qemu", "#!/bin/sh\nexec sleep 30\n")).chmod(0o755)
    assert not machine._kvm_works(str(qemu), tmp_path)


def test_what_is_missing_is_named_and_nothing_runs_on_the_host(pi, model):
    use(pi, pi.cwd)
    done = pi("run", "--model", "local/m", "--sandbox", "gondolin", input="go", code=2)
    assert "apt install" in done.stderr and not model.requests
    assert all(json.loads(line).get("status") != "enforced" for line in done.stdout.splitlines())
