"""Index pages a second, with 10,000 packages and 50 clients: pi-registry, pypiserver and devpi.

Each server is one process on loopback, and the clients share the machine with it. Times are seconds for
1,000 pages. Ours is private: each package belongs to one of 50 teams, and each client has its own token.
The peers check nothing. The first run installs the peers and fills all three, which takes a quarter of an
hour; that is kept in BENCH_CACHE (by default .tools/registry-benchmark).
"""

import asyncio
import io
import itertools
import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httptools
import httpx
import uvloop
from uv import find_uv_bin

from benchmarks.measure import RUNS, Sample, compare
from pi_registry.accounts import organisations, people
from pi_registry.accounts.tokens import OPERATOR, Principal
from pi_registry.packages.releases import Upload, publish
from pi_registry.settings import RegistrySettings
from pi_registry.signing.verification import UploadedSignatures
from pi_registry.storage.blobs import Folder
from pi_registry.storage.database import Database
from tests.registry.services import eventually, free_ports, running
from tests.support.packages import wheel

CACHE = Path(os.environ.get("BENCH_CACHE", ".tools/registry-benchmark")).resolve()
PEERS = ["pypiserver[cache]==2.4.3", "waitress", "devpi-server==6.22.0"]
NAMES = [f"package-{number}" for number in range(10_000)]
CLIENTS, TEAMS, SECONDS = 50, 50, 2
ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def once(step):
    if not (done := CACHE / f"{step.__name__}.done").exists():
        print(f"{step.__name__}...", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        step()
        done.touch()


def install_peers():
    subprocess.run([find_uv_bin(), "venv", "-q", "--clear", "-p", sys.executable, CACHE / "venv"], check=True)
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "-p", CACHE / "venv", *PEERS], check=True)
    subprocess.run(
        [CACHE / "venv/bin/devpi-init", "--no-root-pypi", "--serverdir", CACHE / "devpi"], check=True, **QUIET
    )


def our_database():
    return closing(Database(f"sqlite:///{CACHE}/ours/registry.db"))


def fill_ours_and_pypiserver():
    blobs, caller = Folder(CACHE / "ours/files"), Principal("bench", ["admin"])
    (CACHE / "wheels").mkdir(exist_ok=True)
    with our_database() as database:
        database.migrate()
        for filename, data in map(wheel, NAMES):
            (CACHE / "wheels" / filename).write_bytes(data)
            publish(
                database,
                blobs,
                RegistrySettings(),
                caller,
                Upload(filename, io.BytesIO(data), UploadedSignatures(), {}),
            )


def give_ours_to_teams():
    """Client N is in every second team, through a group, and asks only for those teams' packages."""
    with our_database() as database:
        database.migrate()
        with database.writing() as db:
            organisations.set_organisation(db, OPERATOR, "bench", {})
            for team in range(TEAMS):
                organisations.set_team(db, OPERATOR, f"bench/team-{team}", {"groups": [f"half-{team % 2}"]})
            for number, name in enumerate(NAMES):
                organisations.set_access(db, OPERATOR, name, f"bench/team-{number % TEAMS}", "team")


def sign_clients_in(database):
    with database.writing() as db:
        clients = [people.Person(f"user-{n}", str(n), [f"half-{n % 2}"]) for n in range(CLIENTS)]
        return [people.sign_in(db, person, "login", 3600, "") for person in clients]


def fill_devpi():
    with ExitStack() as stack:
        port = start(stack, "devpi")
        client = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60))
        login = client.post("/+login", json={"user": "root", "password": ""}).json()["result"]
        client.auth = ("root", login["password"])
        client.put("/root/bench", json={"bases": [], "volatile": True})
        for name in NAMES:
            fields = {":action": "file_upload", "name": name, "version": "1.0.0"}
            client.post("/root/bench/", data=fields, files={"content": wheel(name)}).raise_for_status()


def let_devpi_settle():
    """It works through its uploads in the background, which would slow its answers."""
    with ExitStack() as stack:
        url = f"http://127.0.0.1:{start(stack, 'devpi')}/+status"
        for _ in range(900):
            status = httpx.get(url, headers={"accept": "application/json"}, timeout=60).json()["result"]
            if status["event-serial"] == status["serial"]:
                return
            time.sleep(2)
    sys.exit("devpi did not settle in half an hour.")


def start(stack, server):
    """pypiserver gives no hashes, as opening a file to hash it would empty its cache."""
    (port,), peers = free_ports(1), CACHE / "venv/bin"
    command = {
        "pi-registry": [sys.executable, "-m", "pi_registry", "serve", "--private", "--data", CACHE / "ours"],
        "pypiserver": [
            peers / "pypi-server",
            "run",
            CACHE / "wheels",
            "--backend=cached-dir",
            "--disable-fallback",
            "--hash-algo=off",
        ],
        "devpi": [peers / "devpi-server", "--serverdir", CACHE / "devpi", "--offline-mode"],
    }[server]
    process = stack.enter_context(running([*command, "--host=127.0.0.1", f"--port={port}"], **QUIET))
    eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/none/none"), process)
    return port


class Answer:
    def __init__(self):
        self.body, self.is_whole, self.parser = b"", False, httptools.HttpResponseParser(self)

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        self.is_whole, self.keeps_alive = True, self.parser.should_keep_alive()


async def load(port, index, halves, tokens):
    """Each client asks as pip does, on one connection if it may. Every page must list its wheel."""

    async def client(names, token):
        count, writer = 0, None
        while time.monotonic() < began + SECONDS:
            if writer is None or writer.is_closing():
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
            name, answer = next(names), Answer()
            headers = f"Host: 127.0.0.1:{port}\r\nUser-Agent: pip/25.0\r\nAccept: {ACCEPT}"
            headers += f"\r\nAuthorization: Bearer {token}" if token else ""
            writer.write(f"GET {index}/{name}/ HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            while not answer.is_whole:
                data = await reader.read(1 << 16)
                assert data, "the server hung up"
                answer.parser.feed_data(data)
            assert f"{name.replace('-', '_')}-1.0.0-py3".encode() in answer.body, answer.body
            count += 1
            if not answer.keeps_alive:
                writer.close()
        writer.close()
        return count

    began = time.monotonic()
    pages = sum(await asyncio.gather(*(client(halves[n % 2], tokens[n]) for n in range(CLIENTS))))
    return Sample((time.monotonic() - began) / pages * 1000)


def main():
    for step in (install_peers, fill_ours_and_pypiserver, give_ours_to_teams, fill_devpi, let_devpi_settle):
        once(step)
    indexes = {"pi-registry": "/simple", "pypiserver": "/simple", "devpi": "/root/bench/+simple"}
    with ExitStack() as stack:
        ports = {server: start(stack, server) for server in indexes}
        database = stack.enter_context(our_database())
        tokens = sign_clients_in(database)

        def side(server, names, forget=False):
            halves = [itertools.cycle(random.Random(0).sample(h, len(h))) for h in (names[::2], names[1::2])]
            own = tokens if server == "pi-registry" else [None] * CLIENTS

            def measure():
                if forget:  # as any change to the registry does
                    with database.writing():
                        pass
                return uvloop.run(load(ports[server], indexes[server], halves, own))

            return measure

        runs = min(RUNS, 5)
        compare("any of 10,000 pages, ours never remembered", {s: side(s, NAMES, True) for s in ports}, runs)
        compare("the 500 most wanted pages", {s: side(s, NAMES[:500]) for s in ports}, runs)


if __name__ == "__main__":
    main()
