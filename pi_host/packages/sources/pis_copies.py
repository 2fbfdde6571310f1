"""The copies of packages that Pi has installed for a scope. A first lock starts from their versions."""

import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.layouts.interface import as_word
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.security.programs import find_program
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.records import record


class PisCopy(NamedTuple):
    """One package as Pi has it."""

    folder: Path
    release: str  # its version on npm, or its commit

    @property
    def label(self) -> str:
        """Its release, short enough to show."""
        return self.release[:10] if len(self.release) == 40 else self.release


@record
class PisCopies:
    """Looks where Pi keeps one scope's packages. It changes nothing there."""

    folder: Path  # the scope's
    npm: NpmConfig | None  # for the user's scope, where Pi also uses what npm has installed globally

    def of(self, source: Source) -> PisCopy | None:
        """Return Pi's copy of a package, if it has one."""
        with suppress(PiError):  # one that cannot be read is none
            if source.kind == "npm":
                return self._from_npm(source.name)
            if source.kind == "git" and not source.is_beyond_pi:
                return self._clone(source)
        return None

    def npm_lock(self, source: Source, copy: PisCopy) -> dict[str, Any]:
        """Return the entries of npm's lock from which Pi's copy of a package got its dependencies."""
        with suppress(PiError):
            if source.kind == "git":
                return _entries(copy.folder / "package-lock.json")
            shared = _entries(self.folder / "npm/package-lock.json")
            own = f"node_modules/{source.name}/"
            nested = {path.removeprefix(own): shared[path] for path in shared if path.startswith(own)}
            return {path: each for path, each in shared.items() if not f"{path}/".startswith(own)} | nested
        return {}

    def _from_npm(self, name: str) -> PisCopy | None:
        folder = self.folder / "npm/node_modules" / name
        if not folder.exists() and self.npm and self.npm.prefix:
            folder = self.npm.prefix / "lib/node_modules" / name
        version = as_word(read_json(folder / "package.json").get("version"))
        return PisCopy(folder, version) if version else None

    def _clone(self, source: Source) -> PisCopy | None:
        host, _, path = source.id.removeprefix("git:").partition("/")
        folder = self.folder / "git" / host.partition(":")[0] / path
        if not (folder / ".git").is_dir():
            return None
        command = [find_program("git"), f"--git-dir={folder / '.git'}", "rev-parse", "--verify", "HEAD"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return None if done.returncode else PisCopy(folder, done.stdout.strip())


def _entries(lockfile: Path) -> dict[str, Any]:
    entries = read_json(lockfile).get("packages")
    return entries if isinstance(entries, dict) else {}
