"""The npm program of this user: how it is started, and where it keeps its own settings."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pi_host.config.places import Places
from pi_host.security.programs import find_program, search_path
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

_OTHER_MANAGERS = {"pnpm", "bun", "yarn"}


class NpmProgram:
    """`npm`, or what the user's `npmCommand` setting puts in its place. A project has no say in that."""

    def __init__(self, places: Places) -> None:
        self._settings_path, self._env = places.agent_dir / "settings.json", places.env

    @cached_property
    def command(self) -> list[str]:
        """The words that start it. Raises if it is not there."""
        words = read_json(self._settings_path).get("npmCommand") or ["npm"]
        if not isinstance(words, list) or not all(isinstance(word, str) and word for word in words):
            raise PiError(f'{self._settings_path}: `npmCommand` must be a list of words, such as ["npm"]')
        others = _OTHER_MANAGERS & set(map(os.path.basename, words))
        try:
            if others:
                return [find_program("npm")]
            program = os.path.expanduser(words[0])
            if os.sep in program:  # so that the working folder cannot supply it
                program = str(self._settings_path.parent / program)
            return [find_program(program), *words[1:]]
        except PiError as error:
            if others:
                hint = f"`npmCommand` names {min(others)}, but only npm can choose what a lock holds."
                raise PiError(error.message, hint) from None
            raise

    @cached_property
    def major_version(self) -> int:
        """The first number of its version, or 0 if it does not say."""
        major = self.ask("--version").partition(".")[0]
        return int(major) if major.isdigit() else 0

    @cached_property
    def installation(self) -> tuple[Path, Path] | None:
        """The folder of npm's code and that of Node's installation, unless a wrapper or shim hides them."""
        with suppress(PiError):
            node = shutil.which("node", path=search_path())
            script = Path(self.command[0]).resolve()
            if node and len(self.command) == 1 and script.name == "npm-cli.js":
                return script.parents[1], Path(node).resolve().parents[1]
        return None

    def ask(self, *arguments: str, env: Mapping[str, str] | None = None) -> str:
        """Run it outside any project, and return the last line that it prints, if it runs."""
        variables = {**(env or self._env), "PATH": search_path(), "npm_config_update_notifier": "false"}
        with suppress(PiError, OSError):
            command = [*self.command, *arguments]
            done = subprocess.run(
                command, cwd="/", env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            return done.stdout.strip().rpartition("\n")[2]
        return ""
