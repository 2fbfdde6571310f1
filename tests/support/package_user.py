"""A user of the package commands, who runs them in this process, and the servers that they use."""

import contextlib
import dataclasses
import io
import json
import os
import shutil
import socket
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from pi_host.cli.main import main
from pi_host.config.places import Places
from pi_host.packages.load.installed import installed_packages
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.trust.decisions import Trust
from pi_sdk import PiError
from tests.support.package_server import PackageServer
from tests.support.packages import folder


@dataclasses.dataclass
class User:
    home: Path
    cwd: Path
    env: dict

    @property
    def agent_dir(self):
        return self.home / ".pi/agent"

    @property
    def places(self):
        return Places(self.cwd, self.agent_dir)

    @contextlib.contextmanager
    def acting(self):
        with mock.patch.dict(os.environ, self.env, clear=True), contextlib.chdir(self.cwd):
            yield

    def __call__(self, *args, code=0):
        out, err, status = io.StringIO(), io.StringIO(), 0
        argv = ["pi", *map(str, args)]
        with self.acting(), mock.patch.multiple(sys, argv=argv, stdin=io.StringIO(), stdout=out, stderr=err):
            try:
                main()
            except SystemExit as stop:
                status = int(stop.code or 0)
        assert code in (None, status), f"exit {status}\n{out.getvalue()}{err.getvalue()}"
        return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue(), returncode=status)

    def install(self, *args):
        return self("install", "--yes", *args)

    def refused(self, *args):
        """What a command says as it fails, which must leave the settings, locks and what loads alone."""
        before = self.snapshot()
        said = self(*args, code=1).stderr
        assert self.snapshot() == before
        return said

    def snapshot(self):
        files = [self.scope(local) / name for local in (0, 1) for name in ("settings.json", "pi.lock")]
        return [file.exists() and file.read_bytes() for file in files], self.loading()

    def json(self, *args, code=0):
        return json.loads(self(*args, "--json", code=code).stdout)

    def loading(self):
        """What the agent would load in a trusted project, and its warnings."""
        with self.acting():
            try:
                rules = Rulebook(self.places).for_agent(Trust(True))
            except PiError as error:  # with which the agent does not start
                return [], [str(error)]
            return installed_packages(self.places, rules)[:2]

    def loaded(self, warning=None):
        packages, warnings = self.loading()
        assert warning in "\n".join(warnings) if warning else not warnings
        return {package.name: package for package in packages}

    def versions(self, warning=None):
        return {name: package.version for name, package in self.loaded(warning).items()}

    def not_loaded(self):
        """The warnings, when nothing loads."""
        packages, warnings = self.loading()
        assert not packages
        return "\n".join(warnings)

    def scope(self, local=False):
        return self.cwd / ".pi" if local else self.agent_dir

    def settings(self, local=False):
        return json.loads((self.scope(local) / "settings.json").read_text())

    def lock_text(self, local=False):
        return (self.scope(local) / "pi.lock").read_text()

    def lock(self, local=False):
        return {pin["name"]: pin for pin in tomllib.loads(self.lock_text(local)).get("package", ())}

    def write(self, name, value, local=False):
        return folder(self.scope(local), {name: value}) / name

    def policy(self, local=False, **rules):
        return self.write("policy.json", rules, local)

    def key(self, name="acme"):
        """A new private key. Its public half is beside it, in NAME.pub."""
        self("keygen", self.home / name)
        return self.home / name

    def sign(self, data, key):
        (self.home / "signed").write_bytes(data)
        self("sign", self.home / "signed", "--key", key)
        return json.loads((self.home / "signed.sigstore.json").read_text())

    def colleague(self, name="colleague"):
        """Another user on another machine, with a copy of this project."""
        top = self.home.parent / name
        (top / "home/.pi/agent").mkdir(parents=True)
        shutil.copytree(self.cwd, top / "project")
        return User(top / "home", top / "project", self.env | {"HOME": str(top / "home")})


@pytest.fixture
def new_server(tmp_path):
    with contextlib.ExitStack() as servers:
        yield lambda name: servers.enter_context(contextlib.closing(PackageServer(tmp_path / name)))


@pytest.fixture
def server(new_server):
    return new_server("server")


@pytest.fixture
def user(pi, server, monkeypatch):
    """The same user as `pi`, whose only index and npm registry is `server`. No other host can be reached."""
    look_up = socket.getaddrinfo

    def loopback_only(host, *args, **options):
        if host not in ("127.0.0.1", "localhost"):
            pytest.fail(f"{host} was about to be contacted")
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    pi.env |= {
        "UV_DEFAULT_INDEX": server.index,
        "UV_CONFIG_FILE": os.devnull,
        "PIP_CONFIG_FILE": os.devnull,
        "npm_config_registry": f"{server.url}/npm",
    }
    return User(pi.home, pi.cwd, pi.env)
