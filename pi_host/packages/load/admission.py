"""Letting a server start: the lock, policy and its grant decide whether, and with what command line."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pi_common.layouts.plugins.commands import plugin_variables
from pi_common.layouts.plugins.scripts import interpreter_of
from pi_common.permissions import Permissions
from pi_common.runnable import LITERAL_KEY
from pi_host.config.places import Places
from pi_host.packages.data_folders import data_folder
from pi_host.packages.load.package import InstalledPackage, servers_brought
from pi_host.packages.load.plugin_options import option_variables
from pi_host.packages.load.server_entries import entry_of, own_secrets, secrets_in, with_secret_options
from pi_host.packages.load.servers import server_status
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import server_identity
from pi_host.packages.scopes.programs import command_line
from pi_host.packages.scopes.servers import ServerEntry
from pi_host.packages.store.fence import fence_store
from pi_host.packages.store.leases import StoreLease
from pi_host.security.asking.allowance import Questions
from pi_host.security.asking.remedies import Grantee
from pi_host.security.gate.leeway import Leeway
from pi_host.security.gate.rules import Rules
from pi_host.security.programs import search_path
from pi_host.security.sandbox.commands import NO_BYTECODE, Oversight, PackageCommands
from pi_host.security.sandbox.compiled import compiled_dir
from pi_sdk.errors import PiError


@dataclass(frozen=True)
class Admission:
    """Turns a session's MCP servers and hooks into processes that can be started, each under its grant."""

    places: Places
    packages: Sequence[InstalledPackage]
    rules: Rules
    oversight: Oversight
    leases: list[StoreLease]
    questions: Questions
    others: Sequence[InstalledPackage] = ()  # which start nothing here, and whose code must not be changed

    def commands_of(self, package: InstalledPackage) -> PackageCommands:
        """Return what starts a package's hooks, servers and shell lines under its grant."""
        commands = self._commands(package.name, package.identity, package.enforced)
        commands = self._overseen(commands, package.name, package.scope, package.leeway, package.source)
        return replace(commands, readable=[str(package.root)])

    def package_servers(self) -> dict[str, dict[str, Any]]:
        """Return the MCP servers that packages bring, by name, each as an entry of `mcp.json`."""
        return {
            name: entry_of(package, own, self.commands_of(package))
            for name, (package, own) in self._brought.items()
        }

    def plugin_servers(self) -> dict[str, tuple[str, str]]:
        """Map the name of each server of another agent's plugin to that plugin, and its name there."""
        return {
            name: (package.parts["plugin"], own)
            for name, (package, own) in self._brought.items()
            if package.parts["plugin"]
        }

    def admit(self, name: str, file: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Put a server to the gate, and return how to start it. Raises if it may not start.

        `file` is the `mcp.json` that lists it, or empty for a package's. The secrets in its `env` have been
        filled in.
        """
        package, entry = None, ServerEntry(name, fields)
        scope = "user" if Path(file).parent == self.places.agent_dir else "project"
        if not file:
            package, own = self._brought[name]
            scope, entry = package.scope, ServerEntry(own, fields, package.id)
        files = ScopeFiles.of(self.places, scope)
        if scope == "temporary":
            files = ScopeFiles(self.places, scope, self.places.cache_dir / "none")
        status = server_status(files, entry, self.rules, package.enforced if package else None)
        if status.problem:
            raise PiError(status.problem)
        grant = status.grant
        answer: dict[str, Any] = {"asksOnChange": self.rules.asks_on_changed_tools}
        if package:
            commands = self.commands_of(package)
            answer["filled"] = secrets_in(package, entry.name, commands)
        else:
            identity = server_identity(entry.download.sources[0].id if entry.download else str(files.folder))
            commands = self._commands(f"mcp-{name}", identity, grant.enforced if grant else None)
            commands = self._overseen(commands, f"mcp:{name}", scope, status.leeway, f"mcp:{name}")
        if "url" in fields:
            commands = replace(commands, permissions=entry.permissions or commands.permissions)
            if not package:
                commands = self._overseen(commands, f"mcp:{name}", scope, status.leeway, f"mcp:{name}")
            _check_host(commands, fields["url"])
            return answer
        if commands.permissions is not None:
            from pi_host.security.sandbox.profile import secrets_for

            answer["reminder"] = commands.arbiter.reminder()
            granted = secrets_for(commands.permissions.credentials, self.places.env)
            answer["filled"] = answer.get("filled", {}) | granted
        words = entry.words
        if not (package and package.parts["servers"][entry.name].get(LITERAL_KEY)):
            words = [os.path.expanduser(word) if word.startswith("~/") else word for word in words]
        cwd = self.places.cwd / os.path.expanduser(fields.get("cwd", ""))
        if entry.download and status.installation:
            parts = [status, *status.libraries]
            keys = {item.tree or item.key or "" for part in parts if (item := part.installation)}
            self.leases.append(StoreLease(self.places, keys))
            code = [str(part.top) for part in parts]
            access = [commands.permissions, str(files.folder), words, sorted(fields.get("env", {}))]
            compiled = compiled_dir(self.places, commands.home, code=code, grant=access)
            commands = replace(commands, writable=[str(compiled)])
            words = command_line(entry.download, [part.top for part in parts], compiled)
        else:
            code = [] if package else _own_code(words, cwd)
        if status.installation or (package and package.keys):
            fence_store(self.places)
        env = plugin_variables(package.root, commands.home, self.places.cwd) if package else {}
        if package:
            env |= own_secrets(package) | option_variables(package, with_secrets=True)
            words = with_secret_options(package, [*interpreter_of(words[0], package.root), *words])
            with suppress(OSError):
                commands.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        env |= NO_BYTECODE if package and package.keys else {}
        commands = replace(commands, readable=[*commands.readable, *code])
        return answer | commands.for_others_to_start(words, env | fields.get("env", {}), cwd)

    def _commands(self, name: str, identity: str, permissions: Permissions | None) -> PackageCommands:
        roots = dict.fromkeys(package.root for package in (*self.packages, *self.others))
        guarded = [str(root) for root in roots if root != self.places.cwd]
        home = data_folder(self.places, name, identity)
        return PackageCommands(name, home, self.places, permissions, self.oversight, guarded=guarded)

    def _overseen(
        self, commands: PackageCommands, name: str, scope: str, leeway: Leeway, source: str
    ) -> PackageCommands:
        """Give confined commands their arbiter. `name` and `source` are as `pi` takes them."""
        if commands.permissions is None:
            return commands
        grantee = Grantee(name, scope, commands.permissions, leeway, source)
        return replace(commands, arbiter=self.questions.allowance_of(grantee, self.places))

    @cached_property
    def _brought(self) -> dict[str, tuple[InstalledPackage, str]]:
        return servers_brought(self.packages)


def _check_host(commands: PackageCommands, url: str) -> None:
    if commands.permissions is not None:
        from pi_host.security.sandbox.proxy import allows, host_denial

        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or {"https": 443}.get(parts.scheme, 80)
        if not allows(commands.hosts, host, port):
            remedy = commands.arbiter.remedy([host_denial(commands.name, host, port)])
            raise PiError(f"its `permissions` do not let it reach {host}", remedy)


def _own_code(words: Sequence[str], cwd: Path) -> list[str]:
    """List what an unlocked server must read: its program, its virtual environment and its script."""
    program = Path(shutil.which(words[0], path=search_path()) or cwd / words[0])
    prefix = program.parent.parent
    script = [cwd / word for word in words[1:] if word.endswith((".py", ".js", ".mjs", ".cjs", ".ts", ".sh"))]
    paths = [program, *script[:1]]
    if (prefix / "pyvenv.cfg").is_file():
        paths.append(prefix)
    return [str(path) for path in paths if os.path.exists(path)]
