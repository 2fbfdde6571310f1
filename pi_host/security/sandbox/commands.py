"""How to start a command, an MCP server or a hook, so that it is held to a grant."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.security import sandbox
from pi_host.security.programs import search_path
from pi_host.security.sandbox.interface import Access
from pi_sdk.errors import PiError
from pi_sdk.system import PYTHON

NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}  # beside a package's code, it would count as a change


@dataclass(frozen=True)
class Commands:
    """Those of one package or server."""

    name: str
    home: Path  # its data folder
    places: Places
    permissions: Permissions | None  # None is full access
    readable: Sequence[str] = ()  # its own code
    guarded: Sequence[str] = ()  # other packages' code
    http_proxy: str | None = None
    writable: Sequence[str] = ()  # besides its home

    @property
    def variables(self) -> dict[str, str]:
        """The user's that it may see."""
        if self.permissions is None:
            return dict(self.places.env)
        from pi_host.security.sandbox.profile import clean_environment, secrets_for

        secrets = secrets_for(self.permissions.credentials, self.places.env)
        return secrets | clean_environment(self.places.env, self.home)

    @property
    def hosts(self) -> list[str]:
        from pi_host.security.sandbox.proxy import hosts_for

        return hosts_for((self.permissions or Permissions()).network, {}, self.places.env)

    def start(self, words: Sequence[str], env: Mapping[str, str], cwd: Path) -> dict[str, Any]:
        """The `command`, `env` and `cwd` of the process to start."""
        env = self.variables | dict(env)
        folders = os.pathsep.join(filter(os.path.isabs, env.get("PATH", "").split(os.pathsep)))
        if not (program := words[0] if os.sep in words[0] else shutil.which(words[0], path=folders)):
            raise PiError(f"there is no program {words[0]}")
        if self.permissions is None:
            return {"command": [program, *words[1:]], "env": env, "cwd": str(cwd)}
        return self._confined([str(cwd / program), *words[1:]], env, cwd, self.permissions)

    def _confined(
        self, words: list[str], env: dict[str, str], cwd: Path, permissions: Permissions
    ) -> dict[str, Any]:
        from pi_host.security.sandbox import supervisor
        from pi_host.security.sandbox.profile import profile_for

        if not (mechanism := sandbox.enforcer()):
            raise PiError(f"{self.name} must run isolated, and that is not enforced here")
        self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        code = [path for path in self.readable if path != str(self.places.cwd)]
        if node := shutil.which("node", path=search_path()):  # which is often in the user's home
            code.append(node := os.path.realpath(node))
            code += [str(each.parent) for each in Path(node).parents[1].glob("lib/libnode*")]
            env["PATH"] = os.pathsep.join([os.path.dirname(node), env["PATH"]])
        own: dict[str, Access] = dict.fromkeys(code, "read")
        own |= dict.fromkeys([str(self.home), *self.writable], "write")
        wanted = replace(permissions, network=tuple(self.hosts))
        profile = profile_for(wanted, self.places, own=own, guarded=self.guarded, memory_mb=0)
        if profile.access(words[0]) == "none":  # a link to it would not be there
            words[0] = os.path.realpath(words[0])
        job = {"name": self.name, "mechanism": mechanism, "profile": profile._replace(may_exec=True)}
        job |= {"command": words, "env": env | {"NODE_USE_ENV_PROXY": "1"}, "cwd": str(cwd)}  # type: ignore[dict-item]
        more = {"agentDir": str(self.places.agent_dir), "httpProxy": self.http_proxy}
        return {
            "command": [PYTHON, "-I", "-m", supervisor.__name__],
            "env": {**self.places.env, supervisor.VARIABLE: json.dumps(job | more)},
            "cwd": str(self.places.cwd),
        }
