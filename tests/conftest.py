import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

import pi_host
from pi_host.agent.models.file import ModelsFile
from pi_sdk.files import read_json
from pi_sdk.parsing import check
from tests.support.model import ScriptedModel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"
KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "PI_PROOF_DIR")
NO_PUBLIC_SEARCH = {"PI_SEARCH_IN": "registry marketplace", "PI_MCP_REGISTRY": "off"}

if "PI_PROOF_DIR" not in os.environ:  # every test has a new home, and would prove the sandbox again
    os.environ["PI_PROOF_DIR"] = tempfile.mkdtemp(prefix="pi-proofs-")
    atexit.register(shutil.rmtree, os.environ["PI_PROOF_DIR"], ignore_errors=True)


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since a third of the tests' time is spent waiting for servers."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if "reference" in item.fixturenames:
            item.add_marker("differential")


@dataclass
class Pi:
    """A user with an empty home and an empty project, who runs the real program."""

    home: Path
    cwd: Path
    env: dict
    program = str(Path(sys.executable).with_name("pi"))

    @property
    def agent_dir(self):
        return self.home / ".pi" / "agent"

    def __call__(self, *args, code=0, input="", cwd=None, env=None):
        done = subprocess.run(
            [self.program, *map(str, args)],
            input=input,
            cwd=cwd or self.cwd,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def start(self, *args, **options):
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE) | {"stdin": subprocess.DEVNULL}
        options = {"cwd": self.cwd, "env": self.env, "text": True} | pipes | options
        return subprocess.Popen([self.program, *map(str, args)], **options)


@pytest.fixture
def pi(tmp_path):
    home, cwd = tmp_path / "home", tmp_path / "project"
    (home / ".pi" / "agent").mkdir(parents=True)
    cwd.mkdir()
    env = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
    return Pi(home, cwd, env | NO_PUBLIC_SEARCH | {"HOME": str(home)})


@pytest.fixture
def shared():
    """Outside test files, which sit beside the checkout and may be absent."""
    if not SHARED.is_dir():
        pytest.skip("no shared folder beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def reference():
    """Pi itself: `PI_REFERENCE` names a folder that holds its `node_modules` and `node/bin/node`."""
    if not os.environ.get("PI_REFERENCE"):
        pytest.skip("PI_REFERENCE is not set")
    return Path(os.environ["PI_REFERENCE"])


@pytest.fixture(scope="session")
def built_in_declarations(tmp_path_factory):
    """What a first start caches of the built-ins."""
    home = tmp_path_factory.mktemp("first-start")
    pi = Pi(home, home, {"PATH": os.environ["PATH"], "HOME": str(home)})
    pi.agent_dir.mkdir(parents=True)
    with closing(ScriptedModel()) as model:
        model.configure(pi.agent_dir)
        pi("-p", "hello")
    return (pi.agent_dir / "cache/declarations.json").read_bytes()


@pytest.fixture
def model(pi, built_in_declarations):
    """A scripted model on a real server, which is the only one in the user's models.json.

    The user has started the agent before, since a first start takes twice as long.
    """
    model = ScriptedModel()
    model.configure(pi.agent_dir)
    cache = pi.agent_dir / "cache"
    check(ModelsFile, read_json(pi.agent_dir / "models.json"), "models.json", cache)
    if not (cache / "declarations.json").exists():
        (cache / "declarations.json").write_bytes(built_in_declarations)
    yield model
    model.close()


@pytest.fixture
async def open_agent(pi, model, monkeypatch):
    """Opens sessions in this process, for the same user. `agent.events` has what each has emitted."""
    monkeypatch.setenv("HOME", str(pi.home))
    opened = []

    async def open_agent(*plugins, **options):
        options = {"cwd": pi.cwd, "agent_dir": pi.agent_dir, "plugins": plugins} | options
        agent = await pi_host.create_agent_session(**options)
        agent.events = []
        agent.subscribe(agent.events.append)
        opened.append(agent)
        return agent

    yield open_agent
    for agent in opened:
        await agent.close()


@pytest.fixture
def peer(pi, reference):
    """Pi, run by the same user in the same project."""
    peer = Pi(pi.home, pi.cwd, pi.env | {"PATH": f"{reference}/node/bin:{pi.env['PATH']}", "PI_OFFLINE": "1"})
    peer.program = str(reference / "node_modules/.bin/pi")
    return peer


@pytest.fixture
def node(pi, reference):
    """Runs JavaScript with `input` and Pi's `dist` folder defined, and gives the JSON that it prints."""
    dist = reference / "node_modules/@earendil-works/pi-coding-agent/dist"

    def node(script, input=None):
        given = 'const input = JSON.parse((await import("node:fs")).readFileSync(0, "utf8"));'
        script = f"const dist = {json.dumps(str(dist))}; {given}\n{script}"
        command = [reference / "node/bin/node", "--input-type=module", "-e", script]
        done = subprocess.run(
            command, input=json.dumps(input), env=pi.env, cwd=pi.cwd, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return node
