"""Running npm under the user's settings, with this host's network rules and cooldowns."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from pi_host.packages.sources.cooldowns import Cooldown, strictest
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.network import NetworkRules
from pi_sdk.text import read_text

NPM_SECONDS = 900
# `globalconfig` is among them because, to npm, that setting outranks its own flag.
_REPLACED = r"(before|min[-_]release[-_]age([-_]exclude)?|globalconfig)"


class NpmError(PiError):
    """npm has failed. `code` is its own name for the cause, such as `ETARGET`."""

    def __init__(self, said: Sequence[str]) -> None:
        super().__init__(redact("\n  ".join(["npm says:", *said[:12]])))
        self.code = next((line.removeprefix("code ") for line in said if line.startswith("code ")), None)


def run_npm(
    arguments: list[str],
    folder: Path,
    config: NpmConfig,
    rules: NetworkRules,
    cooldowns: Sequence[Cooldown] | None = None,
) -> None:
    """Run npm in a folder. If `cooldowns` is given, they take the place of any in npm's own settings."""
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    command = [*config.program.command, *arguments, *quiet, f"--prefix={folder}"]
    env = config.environment()
    if "SSL_CERT_FILE" in env:  # which the host trusts for its own downloads, and Node does not read
        env = {"NODE_EXTRA_CA_CERTS": env["SSL_CERT_FILE"], **env}
    with rules.for_programs() as more, ExitStack() as stack:
        copies = {}
        variables = [name for name in env if re.fullmatch(f"npm_config_{_REPLACED}", name, re.I)]
        if cooldowns is not None and (cooldowns or variables):  # a variable may be there to lift a rule
            env = {name: value for name, value in env.items() if name not in variables}
            copies = _files_without_cooldown(config, stack)
            command += [f"--{option}=/dev/fd/{number}" for option, number in copies.items()]
        elif "globalconfig" in config.files:  # which npm would otherwise look for under `--prefix`
            command.append(f"--globalconfig={config.files['globalconfig']}")
        if cooldowns:
            command.append(f"--before={strictest(cooldowns).cutoff.isoformat()}")
            if exempt := set.intersection(*(set(each.exempt) for each in cooldowns)):
                env["npm_config_min_release_age_exclude"] = ",".join(sorted(exempt))
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env=env | more,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=NPM_SECONDS,
                pass_fds=list(copies.values()),
            )
        except subprocess.TimeoutExpired:
            raise PiError(f"npm did not finish in {NPM_SECONDS} seconds") from None
    if done.returncode:
        lines = [line.removeprefix("npm error").strip() for line in done.stderr.splitlines()]
        said = [line for line in lines if line and not line.startswith(("A complete log", "npm warn"))]
        raise NpmError(said)


def _files_without_cooldown(config: NpmConfig, stack: ExitStack) -> dict[str, int]:
    """Open a copy of each of npm's files, less the lines that set a cooldown. The keys are npm's options.

    Some releases of npm refuse `--before` beside `min-release-age`, and others would let the user's
    exemptions lift policy's rule. A copy may hold tokens, so it has no name on disk.
    """
    copies = {}
    for option, path in config.files.items():
        text = read_text(path) if path.is_file() else ""
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.write(re.sub(rf"(?m)^[ \t]*{_REPLACED}(\[\])?[ \t]*=.*", "", text).encode())
        copy.seek(0)
        copies[option] = copy.fileno()
    return copies
