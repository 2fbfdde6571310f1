"""Having npm choose a package's dependencies. It downloads none of them, and runs nothing."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pi_host.packages.modules import LINE, PLACE, Module, imported_as, seen_from
from pi_host.packages.node.young import LockedModules
from pi_host.packages.sources.cooldowns import Cooldown, strictest
from pi_host.packages.sources.interface import RuledOut
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.security.programs import find_program
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.network import NetworkRules
from pi_sdk.text import read_text

MAX_MODULES = 5000
NPM_SECONDS = 900
_KINDS = ("dependencies", "optionalDependencies")
_OF_A_REGISTRY = re.compile(
    r"(npm:(@[\w.~-]+/)?[\w.~-]+@?)?(?!\.)[\w .^~<>=|*+-]*(?<!\.tgz)(?<!\.tar)(?<!\.gz)"
)
# Peers are left out, as in Pi: the runtime supplies them. An MCP server gets them, as with npx.
_RESOLVE = "--package-lock-only --lockfile-version=3 --omit-lockfile-registry-resolved"
_RESOLVE += " --ignore-scripts --git=false --legacy-peer-deps --install-strategy=hoisted"
# `globalconfig` is among them because, to npm, that setting outranks its own flag.
_REPLACED = r"(before|min[-_]release[-_]age([-_]exclude)?|globalconfig)"
_NO_SUCH_VERSION = ("ETARGET", "ENOVERSIONS")
Wanted = dict[str, dict[str, str]]


class _NpmError(PiError):
    def __init__(self, said: Sequence[str]) -> None:
        super().__init__(redact("\n  ".join(["npm says:", *said[:12]])))
        self.code = next((line.removeprefix("code ") for line in said if line.startswith("code ")), None)


def wanted_by(folder: Path) -> Wanted:
    """Return the dependencies in a package's `package.json`, less those that it bundles."""
    manifest = read_json(folder / "package.json")
    tables = {kind: manifest.get(kind) or {} for kind in _KINDS}
    if not all(isinstance(table, dict) for table in tables.values()):
        raise PiError("package.json: its dependencies must be an object")
    absent = {
        kind: {name: want for name, want in table.items() if not (folder / "node_modules" / name).exists()}
        for kind, table in tables.items()
    }
    return {kind: table for kind, table in absent.items() if table}


def resolve(
    wanted: Wanted,
    scratch: Path,
    config: NpmConfig,
    rules: NetworkRules,
    policy: Sequence[Cooldown],
    *,
    peers: bool = False,
    locked: LockedModules | None = None,
) -> dict[str, str]:
    """Have npm choose dependencies, and return the lock's lines for every platform.

    `policy` holds policy's cooldowns. No cooldown takes away a release that was `locked`.
    """
    direct = {name: want for table in wanted.values() for name, want in table.items()}
    for name, want in direct.items():
        if not isinstance(want, str) or not _OF_A_REGISTRY.fullmatch(want):
            raise _unlockable(name, str(want))
    scratch.mkdir(parents=True)
    (scratch / "package.json").write_text(json.dumps(wanted))
    arguments = [word for word in _RESOLVE.split() if not (peers and word == "--legacy-peer-deps")]
    cooldowns = [*policy, *config.cooldowns]

    def npm(*command: str) -> None:
        run_npm([*command, *arguments], scratch, config, rules, cooldowns)

    try:
        if cooldowns and locked:
            _choose_keeping_young(npm, scratch, locked, cooldowns)
        else:
            npm("install")
    except PiError as error:
        message = f"its dependencies could not be resolved: {error.message}"
        if cooldowns and isinstance(error, _NpmError) and error.code in _NO_SUCH_VERSION:
            raise RuledOut(message, f"{strictest(cooldowns).rule} leaves out the newest releases.") from None
        raise PiError(message, error.hint) from None
    entries = _chosen(scratch)
    if len(entries) > MAX_MODULES:
        raise PiError(f"it has more than the limit of {MAX_MODULES} npm dependencies")
    return {place: _line(place, entries, place in direct) for place in entries}


def _choose_keeping_young(
    npm: Callable[..., None], folder: Path, locked: LockedModules, cooldowns: Sequence[Cooldown]
) -> None:
    """Choose afresh or, if that loses a locked release only for its age, start from what was locked.

    npm applies no cooldown to what its own lock holds.
    """
    try:
        npm("install")
    except _NpmError as error:
        young = locked.too_young(cooldowns, ()) if error.code in _NO_SUCH_VERSION else []
        if not young:
            raise
    else:
        labels = {f"{_name(place, each)}@{each.get('version')}" for place, each in _chosen(folder).items()}
        young = locked.too_young(cooldowns, labels)
        if not young:
            return
    (folder / "package-lock.json").write_text(
        json.dumps(locked.as_npms_lock(read_json(folder / "package.json")))
    )
    npm("install")
    try:
        if movable := locked.movable(young):
            npm("update", *movable)
    except _NpmError as error:
        if error.code not in _NO_SUCH_VERSION:  # which a young peer causes: then the rest stay too
            raise


def _chosen(folder: Path) -> dict[str, Any]:
    """The entries of npm's lock by their places, less those that come inside another."""
    found = read_json(folder / "package-lock.json").get("packages", {})
    own = {path: each for path, each in found.items() if path and not each.get("inBundle")}
    return {path.removeprefix("node_modules/"): each for path, each in own.items()}


def _name(place: str, entry: Mapping[str, Any]) -> str:
    return str(entry.get("name") or imported_as(place))


def run_npm(
    arguments: list[str],
    folder: Path,
    config: NpmConfig,
    rules: NetworkRules,
    cooldowns: Sequence[Cooldown] | None = None,
) -> None:
    """Run npm in a folder. If `cooldowns` is given, they take the place of any in npm's own settings."""
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error", "--no-workspaces"]
    command = [find_program("npm"), *arguments, *quiet, f"--prefix={folder}"]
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
        raise _NpmError(said)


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


def _line(place: str, entries: Mapping[str, Any], is_direct: bool) -> str:
    entry = entries[place]
    name = _name(place, entry)
    if "resolved" in entry or entry.get("link"):
        raise _unlockable(name, entry.get("resolved", "a folder"))
    flags = {"direct": is_direct, "optional": entry.get("optional"), "build": entry.get("hasInstallScript")}
    needs = [each for kind in _KINDS for each in entry.get(kind, ()) if seen_from(place, each, entries)]
    lists = {key: entry.get(key) for key in ("os", "cpu", "libc")} | {"needs": sorted(set(needs))}
    notes: dict[str, list[str]] = {flag: [] for flag, is_set in flags.items() if is_set}
    notes |= {key: [value] if isinstance(value, str) else value for key, value in lists.items() if value}
    strongest = min(entry.get("integrity", "").split() or [""], key=lambda each: -len(each))
    line = Module(place, name, entry.get("version", ""), strongest, notes).line
    if not (PLACE.fullmatch(place) and LINE.fullmatch(line)):
        raise PiError(f"its dependency {name} cannot be locked: the registry gives no hash, or an odd name")
    return line


def _unlockable(name: str, where: str) -> PiError:
    return PiError(
        f"its dependency {name} comes from {redact(where)}, and only a registry's can be locked",
        "Its author can publish or bundle that. Or clone it, run `npm install`, and install the folder.",
    )
