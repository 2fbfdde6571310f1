"""The commands of a package or server (its hooks, its shell lines, the server itself), held to its grant."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.security import sandbox
from pi_host.security.programs import behind_shim, search_path
from pi_host.security.sandbox.denials import NO_ARBITER, Arbiter, Denials
from pi_host.security.sandbox.interface import Access, Program
from pi_sdk.errors import PiError
from pi_sdk.network import NetworkRules
from pi_sdk.system import PYTHON

if TYPE_CHECKING:  # commands with full access need none of these
    import asyncio

    from pi_host.security.sandbox.launcher import Launch, Stdio
    from pi_host.security.sandbox.relay import Relay

NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}  # beside a package's code, it would count as a change


class Oversight:
    """What all the confined commands of one workspace share: the way out, and who hears of denials."""

    def __init__(self, places: Places, network: NetworkRules, warn: Callable[[str], None]) -> None:
        self.network = network
        self._places, self._warn = places, warn
        self._denials: dict[str, Denials] = {}
        self._relay: Relay | None = None

    def denials_of(self, name: str, arbiter: Arbiter) -> Denials:
        """Return the one `Denials` of a package or server, so that each denial is named once."""
        if name not in self._denials or self._denials[name].arbiter is not arbiter:
            self._denials[name] = Denials(name, self._places, arbiter, self._warn)
        return self._denials[name]

    def relay(self) -> Relay:
        """Return the relay, which starts to listen when it is first needed."""
        from pi_host.security.sandbox.relay import Relay

        self._relay = self._relay or Relay(self._places)
        return self._relay

    async def close(self) -> None:
        """End the confined servers that still run."""
        relay, self._relay = self._relay, None
        if relay:
            await relay.close()


class CommandLine(NamedTuple):
    """A command line whose program has been found, with all its variables and its folder."""

    words: list[str]
    env: dict[str, str]
    cwd: Path


@dataclass(frozen=True)
class PackageCommands:
    """Starts the commands of one package or server."""

    name: str
    home: Path  # its data folder
    places: Places
    permissions: Permissions | None  # None is full access
    oversight: Oversight
    readable: Sequence[str] = ()  # its own code
    guarded: Sequence[str] = ()  # other packages' code
    writable: Sequence[str] = ()  # besides its home
    arbiter: Arbiter = NO_ARBITER  # decides its denials, if it is confined

    @property
    def variables(self) -> dict[str, str]:
        """Those of the user's environment variables that its commands may see."""
        if self.permissions is None:
            return dict(self.places.env)
        from pi_host.security.sandbox.profile import clean_environment, secrets_for

        secrets = secrets_for(self.permissions.credentials, self.places.env)
        return secrets | clean_environment(self.places.env, self.home)

    @property
    def hosts(self) -> list[str]:
        """The hosts that its commands may reach when they are confined."""
        from pi_host.security.sandbox.proxy import hosts_for

        return hosts_for((self.permissions or Permissions()).network, {}, self.places.env)

    def resolve(self, words: Sequence[str], env: Mapping[str, str], cwd: Path) -> CommandLine:
        """Find a command's program, and add the variables that it may see. Raises if it could not start."""
        env = self.variables | dict(env)
        folders = os.pathsep.join(filter(os.path.isabs, env.get("PATH", "").split(os.pathsep)))
        program = words[0] if os.sep in words[0] else shutil.which(words[0], path=folders)
        if not program:
            raise PiError(f"there is no program {words[0]}")
        if self.permissions is None:
            return CommandLine([program, *words[1:]], env, cwd)
        if not sandbox.enforcer():
            raise PiError(f"{self.name} must run isolated, and that is not enforced here")
        return CommandLine([str(cwd / program), *words[1:]], env, cwd)

    def for_others_to_start(self, words: Sequence[str], env: Mapping[str, str], cwd: Path) -> dict[str, Any]:
        """Return the `command`, `env` and `cwd` of a process that runs a command, confined if it must be."""
        command = self.resolve(words, env, cwd)
        if self.permissions is None:
            return {"command": command.words, "env": command.env, "cwd": str(cwd)}
        from pi_host.security.sandbox.forking.template import TEMPLATE

        TEMPLATE.preload("pi_host.security.sandbox.entry")  # while the stand-in starts
        stand_in, ticket = self.oversight.relay().offer(partial(self.start_confined, command))
        return {"command": stand_in, "env": ticket, "cwd": str(self.places.cwd)}

    async def start_confined(
        self,
        command: CommandLine,
        launch: Launch,
        protocol: asyncio.SubprocessProtocol,
        streams: Stdio | None = None,
    ) -> asyncio.SubprocessTransport:
        """Start a command in its sandbox. Its variables take effect only once it is confined."""
        from pi_host.security.sandbox import entry
        from pi_host.security.sandbox.launcher import Confinement

        assert self.permissions is not None
        self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        env, code = command.env | {"NODE_USE_ENV_PROXY": "1"}, list(self.readable)
        words = list(command.words)
        for found, real, needed in _interpreters(words):
            words[0] = str(real) if words[0] == found else words[0]
            code += map(str, needed)
            env["PATH"] = os.pathsep.join([str(real.parent), env["PATH"]])
        env["PATH"] = launch.search_path(self.permissions, env["PATH"])
        own: dict[str, Access] = dict.fromkeys([str(self.home), *self.writable], "write")
        confinement = Confinement(
            mechanism=sandbox.enforcer(),
            permissions=replace(self.permissions, network=tuple(self.hosts)),
            own=own,
            guarded=self.guarded,
            env={},
            network=self.oversight.network,
            denials=self.oversight.denials_of(self.name, self.arbiter),
            home=self.home,
        )
        setup: dict[str, object] = {
            "command": words,
            "realProgram": os.path.realpath(words[0]),
            "env": env,
            "cwd": str(command.cwd),
        }
        return await launch.start(
            protocol, Program(["-m", entry.__name__], code, setup), confinement, streams
        )


def _interpreters(words: Sequence[str]) -> Iterator[tuple[str, Path, list[Path]]]:
    """Find the interpreters that a confined command may start, which are often in the user's home.

    For each, yield its path as PATH has it, its real program, and what that must be able to read.
    """
    found = shutil.which("python3", path=search_path())
    if found and any("python" in word or ".py" in word for word in words):
        # A locked server runs on our own Python, as does what it starts. To ask a shim can take 100 ms.
        real = Path(os.path.realpath(PYTHON) if words[0] == PYTHON else behind_shim(found))
        if str(real) != os.path.realpath(found):
            yield found, real, [real.parent, real.parents[1] / "lib"]
    if found := shutil.which("node", path=search_path()):
        real = Path(behind_shim(found))
        shared = [each.parent for each in real.parents[1].glob("lib/libnode*")]
        yield found, real, [real, *shared, *real.parents[1].glob("ssl/openssl.cnf")]  # it starts with no less
