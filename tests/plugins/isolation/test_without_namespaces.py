"""Where user namespaces are forbidden, ordinary work succeeds and the same things stay out of reach."""

import json
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from tests.plugins.isolation.conftest import PROBE
from tests.plugins.isolation.test_sensitive_places import START, TRY_EACH
from tests.support.agent import is_gone, package, wait_for, write
from tests.support.model import call
from tests.support.restricted import restrict, restricted


@pytest.fixture
def succeeding(pi):
    """Runs commands as a confined hook or server is run, in a repository. Gives those that succeeded."""
    subprocess.run(["git", "init", "-q", pi.cwd], check=True)
    write(pi.cwd / ".pi/private", "hush")
    pi.program, *words = [*restricted(), sys.executable, "-c", START, "landlock"]

    def succeeding(*commands, filesystem=("workspace",)):
        return pi(*words, json.dumps(filesystem), "sh", "-c", TRY_EACH, "sh", *commands).stdout.splitlines()

    return succeeding


def python(code):
    return shlex.join([sys.executable, "-I", "-S", "-c", f"import os, socket; {code}"])


@pytest.mark.parametrize("kind", ["docker", "ubuntu"])
def test_a_worker_works_at_the_top_and_reaches_only_its_host(pi, model, site, tmp_path, kind):
    write(pi.cwd / ".pi/x", "private")
    folder = package(tmp_path / "probe", PROBE, {"filesystem": ["workspace"], "network": [site.host]})
    attempts = [
        "Path('b.txt').write_text('bb')",
        f"get('http://{site.host}/')",
        "open('.pi/x').read()",
        f"get('http://127.0.0.1:{model._server.server_port}/')",
        f"__import__('socket').create_connection({site.server_address})",
    ]
    model.script = [[call("run", code=code) for code in attempts]]
    restrict(pi, kind)
    pi("-p", "go", "-e", folder)
    wrote, page, private, other, direct = model.sent("tool")
    assert (wrote, page, site.visits) == ("2", "a page", 1)
    assert "PermissionError" in private and "403" in other and "not permitted" in direct


def test_the_agents_tools_make_files_and_reach_an_allowed_host(pi, model, site):
    subprocess.run(["git", "init", "-q", pi.cwd], check=True)
    fetch = python(f"import urllib.request as r; print(r.urlopen('http://{site.host}/').read().decode())")
    model.script = [call("write", path="new.txt", content="new"), call("bash", command=f"{fetch} > page.txt")]
    restrict(pi)
    pi("-p", "go", "--sandbox", "--allow-host", site.host)
    assert [(pi.cwd / name).read_text() for name in ("new.txt", "page.txt")] == ["new", "a page\n"]


def test_a_program_that_it_cannot_read_does_not_hide_the_systems(pi, model):
    write(pi.home / ".manager/shims/uname", "#!/bin/sh\necho shim\n").chmod(0o755)
    pi.env["PATH"] = f"{pi.home}/.manager/shims:{pi.env['PATH']}"
    model.script = [call("bash", command="uname")]
    restrict(pi)
    pi("-p", "go", "--sandbox")
    assert model.sent("tool") == ["Linux\n"]


def test_files_behave_as_they_do_outside(succeeding):
    ordinary = [
        "mkdir -p a/b/ && echo x > a/b/c && mv a d && grep x d/b/../b/c && rm -r d",
        "cp /bin/true made && ./made",
        "umask 077 && touch own && test $(stat -c %a own) = 600",
        "chmod 640 own && touch -d @5 own && cp -p own copy && test $(stat -c %a,%Y copy) = 640,5",
        "ln -s later link && echo x > link && grep x later && ln later hard && sed -i s/x/y/ hard",
        "touch -h link && tar cf all.tar link later && mkdir out && tar xf all.tar -C out && grep x out/link",
        "mkfifo pipe && { echo x > pipe & grep x pipe; }",
        "echo x | cat /dev/stdin | grep x",
        "grep Name:.grep /proc/self/status",
        "rm -f missing .git/missing && mkdir -p .git",
        "ln -s loop loop && ! cat loop",
        "touch 'ü a' && git status --short",
        python("import tempfile; tempfile.TemporaryFile(dir='.').write(b'x'); os.truncate('later', 0)"),
    ]
    assert succeeding(*ordinary) == ordinary


def test_no_other_name_leads_to_a_protected_place(succeeding, pi):
    outside, config = write(pi.home / "outside", "hush"), (pi.cwd / ".git/config").read_text()
    closed = [
        "ln -s .git/config a && echo x >> a",
        "ln -s .git/new b && echo x > b",
        "ln -s .git c && mkdir c/new",
        "ln .git/config d",
        "ln .pi/private e",
        "touch f && mv f .git/config",
        "echo x >> /proc/self/fd/3 3< .git/config",
        "exec 3< .git/config; echo x >> /dev/fd/3",
        "cat /proc/self/cwd/.pi/private",
        "ls .pi",
        "mv .git/ g",
        "mkdir .GIT",
        "echo x > .mcp.json",
        "chmod 777 .git/config",
        f"chmod 777 {outside}",
        f"touch {outside}",
        f"cat ../home/{outside.name}",
        "cat /proc/$(cut -d' ' -f4 /proc/$$/stat)/environ",
        python("os.fchmod(os.open('.git/config', os.O_RDONLY), 0o777)"),
        python("os.open('.git/config', os.O_RDONLY | os.O_TRUNC)"),
        python("open('/proc/self/fd/%d' % os.open('.pi/private', os.O_PATH))"),
        python("os.setxattr('.git/config', 'user.a', b'')"),
        python("import fcntl; f = open('.git/config'); fcntl.ioctl(f, 0x40086602, b'@\\0\\10' + bytes(5))"),
    ]
    assert succeeding(*closed, "true") == ["true"]
    assert (pi.cwd / ".git/config").read_text() == config


def test_there_is_no_way_to_the_network_but_the_proxy(succeeding, site):
    closed = [
        python(f"socket.socket().sendto(b'GET /', socket.MSG_FASTOPEN, {site.server_address})"),
        python("socket.socket(type=socket.SOCK_DGRAM)"),
        python("socket.socket().bind(('127.0.0.1', 0))"),
    ]
    to_proxy = python("socket.create_connection(('127.0.0.1', os.environ['PI_PROXY'].split(':')[2]))")
    assert succeeding(*closed, to_proxy) == [to_proxy]
    assert site.visits == 0


def test_grants_of_a_packages_own_places_and_of_git_hold(succeeding, pi):
    write(pi.agent_dir / "auth.json", "{}")
    grants = ["workspace", "git", "~/.pi/agent/memory", "workspace/.pi/notes"]
    ordinary = [
        "echo x > ~/.pi/agent/memory/a",
        "echo x > .pi/notes/a",
        "echo x > new && git add new && git update-ref refs/kit/a $(git write-tree)",
    ]
    closed = [
        f"cat {pi.agent_dir}/auth.json",
        "cat .pi/private",
        "git config a.b c",
        "touch .git/refs/heads/a",
    ]
    assert succeeding(*closed, *ordinary, filesystem=grants) == ordinary
    assert (pi.agent_dir / "memory/a").exists() and (pi.cwd / ".git/refs/kit/a").exists()


def test_not_even_a_daemon_outlives_a_killed_host(pi, model):
    model.script = [call("bash", command="setsid sleep 600 & touch started; sleep 600")]
    restrict(pi)
    with pi.start("-p", "go", "--sandbox") as host:
        wait_for((pi.cwd / "started").exists)
        family = psutil.Process(host.pid).children(True)
        host.send_signal(signal.SIGKILL)
    assert len(family) >= 3
    wait_for(lambda: all(is_gone(each.pid) for each in family))


def test_a_supervisor_survives_being_told_to_end_a_child_that_it_has_reaped():
    # A dying host tells it once for each thread that inherits it. It has yet to end the child's daemons.
    code = """
import os, signal
from pi_host.security.sandbox.supervising import supervisor
child = os.fork() or os._exit(0)
supervisor._outlast(os.getppid(), child)
os.waitpid(child, 0)
signal.raise_signal(signal.SIGHUP)
print("goes on")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "goes on\n"
