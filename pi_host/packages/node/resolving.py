"""Having npm choose a package's dependencies. It installs none of them, and runs nothing."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pi_common.modules import modules_of
from pi_host.packages.node.chosen import Chosen, read_chosen
from pi_host.packages.node.manifests import Manifests, without_addresses
from pi_host.packages.node.running import NpmError, run_npm
from pi_host.packages.node.young import LockedModules
from pi_host.packages.sources.cooldowns import Cooldown, strictest
from pi_host.packages.sources.interface import RuledOut
from pi_host.packages.sources.npm.origin import NpmRegistries
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

_RESOLVE = "--package-lock-only --package-lock --lockfile-version=3 --omit-lockfile-registry-resolved"
_RESOLVE += " --ignore-scripts --git=false --install-strategy=hoisted --no-install-links"
_NO_SUCH_VERSION = ("ETARGET", "ENOVERSIONS")
_FIRST_WITHOUT_SHRINKWRAP = 12  # the version of npm that stopped reading npm-shrinkwrap.json


def resolve(
    manifests: Manifests,
    scratch: Path,
    registries: NpmRegistries,
    policy: Sequence[Cooldown] = (),
    *,
    peers: bool = False,
    locked: LockedModules | None = None,
    as_in_pi: Mapping[str, Any] | None = None,
) -> Chosen:
    """Have npm choose dependencies, for every platform.

    Peers are left out unless `peers` is set, as in Pi, whose libraries supply them. `policy` holds policy's
    cooldowns, none of which takes away a release that was `locked`. npm starts from the entries `as_in_pi`,
    or else from the package's own lockfile.
    """
    manifests.write(scratch)
    npm = _Npm(scratch, registries, [*policy, *registries.config.cooldowns], peers)
    try:
        start = _own_lockfile(manifests, registries)
        if as_in_pi:
            start = {"lockfileVersion": 3, "requires": True, "packages": {**as_in_pi, "": manifests.root}}
        if not start:
            return npm.choose(locked)
        try:
            chosen = npm.choose_from(without_addresses(start))
        except (AttributeError, TypeError, RecursionError):  # npm passes on what it does not look at
            raise PiError("its lockfile is not in the form that npm writes") from None
        young = _too_young(chosen, npm, locked)
        if not young:
            return chosen
        chosen = npm.choose(locked)
    except PiError as error:
        message = f"its dependencies could not be resolved: {error.message}"
        if npm.cooldowns and isinstance(error, NpmError) and error.code in _NO_SUCH_VERSION:
            hint = f"{strictest(npm.cooldowns).rule} leaves out the newest releases."
            raise RuledOut(message, hint) from None
        raise PiError(message, error.hint) from None
    remark = f"its dependencies were chosen afresh, as {strictest(npm.cooldowns).rule} leaves out {young}"
    return replace(chosen, remarks=[*chosen.remarks, remark])


@dataclass(frozen=True)
class _Npm:
    """npm at work on one package's manifests, in a scratch folder."""

    folder: Path
    registries: NpmRegistries
    cooldowns: Sequence[Cooldown]
    peers: bool

    def choose_from(self, lock: Mapping[str, Any]) -> Chosen:
        """Keep what a lock of npm's holds, and choose the rest. npm applies no cooldown to what it keeps."""
        (self.folder / "package-lock.json").write_text(json.dumps(lock))
        return self._run("install")

    def choose(self, locked: LockedModules | None) -> Chosen:
        """Choose afresh or, if that loses a locked release only for its age, start from what was locked."""
        (self.folder / "package-lock.json").unlink(missing_ok=True)
        if not (self.cooldowns and locked):
            return self._run("install")
        try:
            chosen = self._run("install")
        except NpmError as error:
            young = locked.too_young(self.cooldowns, ()) if error.code in _NO_SUCH_VERSION else []
            if not young:
                raise
        else:
            young = locked.too_young(self.cooldowns, {each.label for each in modules_of(chosen.modules)})
            if not young:
                return chosen
        chosen = self.choose_from(locked.as_npms_lock(read_json(self.folder / "package.json")))
        try:
            movable = locked.movable(young)
            return self._run("update", *movable) if movable else chosen
        except NpmError as error:
            if error.code not in _NO_SUCH_VERSION:  # which a young peer causes: then the rest stay too
                raise
            return chosen

    def _run(self, *command: str) -> Chosen:
        arguments = [*command, *_RESOLVE.split(), *([] if self.peers else ["--legacy-peer-deps"])]
        run_npm(arguments, self.folder, self.registries.config, self.registries.rules, self.cooldowns)
        packages = read_json(self.folder / "package-lock.json").get("packages", {})
        return read_chosen(packages, self.registries.hash_of)


def _own_lockfile(manifests: Manifests, registries: NpmRegistries) -> dict[str, Any]:
    """Read the package's lockfile that this user's npm would go by, if it has one."""
    for name, path in manifests.lockfiles.items():
        if name == "package-lock.json" or registries.config.program.major_version < _FIRST_WITHOUT_SHRINKWRAP:
            try:
                return read_json(path)
            except PiError as error:
                raise PiError(error.message.replace(f"{path.parent}/", "")) from None
    return {}


def _too_young(chosen: Chosen, npm: _Npm, locked: LockedModules | None) -> str:
    """Name the chosen releases that a cooldown leaves out, unless they were locked already."""
    if not npm.cooldowns:
        return ""
    had = {each.label for each in modules_of(locked.lines)} if locked else set()
    young = LockedModules(chosen.modules, npm.registries).too_young(npm.cooldowns, had)
    return ", ".join(sorted({each.label for each in young}))
