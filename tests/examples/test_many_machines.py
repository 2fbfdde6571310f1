"""Sessions in a real PostgreSQL, and runs on a real Temporal."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from pi_sdk.testing.sessions import SessionStoreContract
from tests.conftest import Pi
from tests.registry import services
from tests.support.agent import session_file, wait_for
from tests.support.model import call
from tests.support.packages import folder, program

pytestmark = pytest.mark.long

EXAMPLES = Path(__file__).parents[2] / "example_packages"
STORE, RUNNER = str(EXAMPLES / "postgres-sessions"), str(EXAMPLES / "remote-runs")
RUNS = int(os.environ.get("PI_TEST_RUNS", 6))


@pytest.fixture(scope="module")
def database():
    with services.postgres() as url:
        yield url


@pytest.fixture
def tenant(database, pi):
    """Makes a role that is no superuser, and gives its URL."""

    def tenant():
        with psycopg.connect(database, autocommit=True) as admin:
            admin.execute((Path(STORE) / "src/pi_postgres_sessions/schema.sql").read_text())
            admin.execute(f"create role {(name := f't{os.urandom(4).hex()}')} login")
        return database.replace("//pi@", f"//{name}@")

    return tenant


def use(pi, url, *more):
    folder(pi.agent_dir, {"settings.json": {"sessionStore": url, "packages": [STORE, *more]}})
    pi("install", "--yes")


class TestFiles(SessionStoreContract):
    @pytest.fixture
    def store(self):
        return None, []


class TestPostgres(SessionStoreContract):
    @pytest.fixture
    def store(self, database):
        return database, [STORE]


def test_a_file_goes_in_and_out_whole_and_no_other_tenant_sees_it(pi, model, tenant):
    pi("-p", "a secret")
    file, ours, theirs = session_file(pi), tenant(), tenant()
    use(pi, ours)
    for _ in range(2):
        pi("postgres-sessions", "import", file)
    pi("postgres-sessions", "export", "out")
    assert (pi.cwd / "out" / file.parent.name / file.name).read_bytes() == file.read_bytes()
    file.unlink()
    pi("-c", "-p", "more")
    assert model.sent("user") == ["a secret", "more"] and not list(pi.home.rglob("*.jsonl*"))[1:]
    with psycopg.connect(theirs, autocommit=True) as other:
        for table in ("pi_sessions", "pi_session_parts"):
            assert other.execute(f"select * from {table}").fetchall() == []
        assert other.execute("delete from pi_sessions").rowcount == 0
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            other.execute("insert into pi_sessions (tenant, key) values ('another', 'k')")
    assert [pi("postgres-sessions", "prune", "--days", days).stdout for days in (1, 0)] == [
        "Deleted 0.\n",
        "Deleted 1.\n",
    ]


def test_a_fork_in_a_store_names_its_parent_by_key(pi, model, tenant):
    use(pi, tenant())
    pi("-p", "--session-id", "first", "go")
    header = json.loads(pi("--mode", "json", "--fork", "first", "go").stdout.splitlines()[0])
    assert re.fullmatch(r"--[^/]+--/[^/]+_first\.jsonl", header["parentSession"])


def test_with_no_database_or_no_turn_nothing_more_happens(pi, model, tenant, database):
    use(pi, f"postgresql://pi:hush@127.0.0.1:{services.free_ports(1)[0]}/x")
    said = pi("-p", "hi", code=1).stderr
    assert "the session database" in said and "hush" not in said and not model.requests
    for password in ("hush[", "hush/x"):
        url = f"postgresql://127.0.0.1:{password}@127.0.0.1:{services.free_ports(1)[0]}/x"
        folder(pi.agent_dir, {"settings.json": {"sessionStore": url, "packages": [STORE]}})
        assert "hush" not in pi("-p", "hi", code=1).stderr
    assert "must be a number" in pi("-p", "hi", code=1, env={"PI_SESSION_LEASE_SECONDS": "30s"}).stderr
    pi("-p", "--no-session", "hi")  # which needs no database
    model.requests.clear()
    use(pi, url := tenant())

    def cut_off(request):
        with psycopg.connect(database, autocommit=True) as admin:
            admin.execute(
                "select pg_terminate_backend(pid, 9000) from pg_stat_activity where usename like 't%'"
            )
        return call("bash", command="touch effect")

    model.script = [cut_off]
    assert "cannot save the session" in pi("-p", "go", code=1).stderr

    model.script = [[held := threading.Event(), call("bash", command="touch effect")]]
    with pi.start(
        "--session-id", "s", "-p", "go", env=pi.env | {"PI_SESSION_LEASE_SECONDS": "0.4"}
    ) as paused:
        wait_for(lambda: len(model.requests) == 2)
        paused.send_signal(signal.SIGSTOP)
        try:  # it is refused until the lease has run out
            wait_for(lambda: pi("--session-id", "s", "-p", "mine now", code=None).returncode == 0)
        finally:
            held.set()
            paused.send_signal(signal.SIGCONT)
        assert "another machine has taken over" in paused.communicate()[1]
    assert not (pi.cwd / "effect").exists()
    folder(pi.agent_dir, {"settings.json": {"sessionStore": url}})
    assert "serves the sessionStore" in pi("-p", "hi", code=1).stderr


def test_a_machine_that_stalls_before_its_first_entry_makes_no_second_session_of_that_id(pi, model, tenant):
    use(pi, tenant())
    brief = pi.env | {"PI_SESSION_LEASE_SECONDS": "0.4"}
    with pi.start("--session-id", "s", "--mode", "rpc", env=brief, stdin=subprocess.PIPE) as stalled:
        print(json.dumps({"type": "get_state"}), file=stalled.stdin, flush=True)
        assert json.loads(stalled.stdout.readline())["success"]
        stalled.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: pi("--session-id", "s", "-p", "mine now", code=None).returncode == 0)
        finally:
            stalled.send_signal(signal.SIGCONT)
        print(json.dumps({"type": "prompt", "message": "too late"}), file=stalled.stdin, flush=True)
        answer = next(line for line in stalled.stdout if "taken over" in line or "agent_end" in line)
        stalled.communicate()
    assert "taken over" in answer and len(model.requests) == 1
    pi("postgres-sessions", "export", "out")
    [file] = pi.cwd.glob("out/*/*")
    pi("postgres-sessions", "import", file)
    pi("--session-id", "s", "-p", "more")
    assert model.sent("user") == ["mine now", "more"]
    assert len(pi("postgres-sessions", "list").stdout.splitlines()) == 1


@pytest.fixture
def temporal():
    [port] = services.free_ports(1)
    command = [program("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port]
    with services.running(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        services.eventually(lambda: socket.create_connection(("127.0.0.1", port)).close(), server)
        yield f"127.0.0.1:{port}"


def reply(request):
    """Three calls that each leave a mark, then the user's last words. "slow" goes on until steered."""
    said = [each["content"] for each in request["messages"] if each["role"] == "user"]
    said = [each if isinstance(each, str) else each[0]["text"] for each in said]
    done = sum(each["role"] == "tool" for each in request["messages"])
    if said == ["slow"]:
        return call("bash", command="touch slow; sleep 0.5")
    if done < 3 and said[0] != "slow":
        return call("bash", command=f"echo {said[0]}-{done} >> marks; sleep 0.7")
    return said[-1]


@pytest.mark.timeout(900)
def test_every_run_finishes_once_while_workers_are_killed_and_paused(pi, model, tenant, temporal):
    url, model.otherwise = tenant(), reply
    pi.env |= {"TEMPORAL_ADDRESS": temporal, "PI_SESSION_LEASE_SECONDS": "3"}
    homes = [Pi(home := pi.home.parent / f"w{n}", pi.cwd, pi.env | {"HOME": str(home)}) for n in range(3)]
    for each in (pi, *homes):
        use(each, url, RUNNER)
        model.configure(each.agent_dir)

    def submit(*args):
        return pi("runs", "submit", "--silence", 4, *args).stdout.strip()

    def marks():
        return (pi.cwd / "marks").read_text().split() if (pi.cwd / "marks").exists() else []

    with ExitStack() as started:

        def worker(home):
            quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            started.callback((process := started.enter_context(home.start("runs", "worker", **quiet))).kill)
            return process

        runs = {f"run{n}": submit(f"run{n}") for n in range(RUNS)}
        workers, chance = list(map(worker, homes)), random.Random(1)
        wait_for(lambda: len(marks()) > 3)
        workers[0].send_signal(signal.SIGSTOP)
        for _ in range(max(2, RUNS // 8)):
            workers[n := chance.choice([1, 2])].kill()
            workers[n] = worker(homes[n])
            time.sleep(4)
        workers[0].send_signal(signal.SIGCONT)
        for prompt, run in runs.items():
            assert pi("runs", "follow", run).stdout == f"{prompt}\n"

        slow = submit("slow")
        wait_for((pi.cwd / "slow").exists)
        pi("runs", "steer", slow, "enough")
        assert pi("runs", "follow", slow).stdout == "enough\n"
        assert "turns" in pi("runs", "follow", submit("slow", "--max-turns", 2), code=1).stderr
        pi("runs", "cancel", slow := submit("slow"))
        assert "cancel" in pi("runs", "follow", slow, code=1).stderr.lower()

    assert set(Counter(marks()).values()) == {1}
    pi("postgres-sessions", "export", "out")
    for prompt, run in runs.items():
        [file] = pi.cwd.glob(f"out/*/*{run}.jsonl")
        entries = [json.loads(line) for line in file.read_text().splitlines()[1:]]
        assert [each["parentId"] for each in entries] == [None, *(each["id"] for each in entries[:-1])]
        results = [each["message"] for each in entries if each.get("message", {}).get("role") == "toolResult"]
        assert len(results) == 3
        assert all(each["isError"] or f"{prompt}-{n}" in marks() for n, each in enumerate(results))
