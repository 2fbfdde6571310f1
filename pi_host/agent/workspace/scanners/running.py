"""Running scanners. Even one with full access has a worker, so that it can be stopped and prints nothing."""

import asyncio
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pi_common.analysis.notes import one_line
from pi_host.agent.view import View
from pi_host.agent.workspace.asking import allowance_of, questions_for
from pi_host.agent.workspace.configuration import Configuration
from pi_host.agent.workspace.runners import confining_settings
from pi_host.agent.workspace.scanners.answers import MAX_REASON_CHARS, as_name, read_answer
from pi_host.agent.workspace.scanners.values import Scanned, Target
from pi_host.config.places import Places
from pi_host.plugins.extension import Broken, Extension, SessionFacts
from pi_host.plugins.plugin import Plugin, PluginCall
from pi_host.plugins.shapes import check_declarations
from pi_host.plugins.workers.checks import PermissionChecks, WorkerChecks
from pi_host.plugins.workers.process import WorkerSettings
from pi_host.plugins.workers.runner import WorkerRunner
from pi_sdk import PiError, ScannedPackage
from pi_sdk.errors import describe

MAX_HANGS = 2  # in a row, after which a scanner is not asked about the remaining packages
_WITH_CODE = ("store", "cache", "extensions", "skills", "prompts")  # in the agent's folder


def run_scanners(
    config: Configuration,
    scanners: Sequence[Extension],
    code: Sequence[Extension],
    targets: Sequence[Target],
    seconds: float,
) -> list[Scanned]:
    """Ask each extension's scanners about each target. A confined one cannot change those in `code`."""
    results = [Scanned() for _ in targets]
    with TemporaryDirectory(prefix="pi-scan-") as spare:
        packages = [_described(each, Path(spare, str(place))) for place, each in enumerate(targets)]
        for extension in scanners:
            asyncio.run(_ScannerHost(config, extension, code, packages, seconds).fill(results))
    return results


def _described(target: Target, spare: Path) -> ScannedPackage:
    """Return what a scanner is told of a target. A single file is copied to the folder `spare`."""
    folder = target.path
    if folder.is_file():
        with suppress(OSError):
            spare.mkdir()
            shutil.copyfile(target.path, spare / target.path.name)
            folder = spare
    return {
        "name": target.name,
        "version": target.version,
        "ecosystem": target.ecosystem,
        "folder": os.path.realpath(folder),
    }


class _ScannerHost:
    """Runs one extension's scanners, and is the host that they talk to."""

    def __init__(
        self,
        config: Configuration,
        extension: Extension,
        code: Sequence[Extension],
        packages: Sequence[ScannedPackage],
        seconds: float,
    ) -> None:
        self._config, self._packages, self._seconds = config, packages, seconds
        owner = extension.owner
        self._owner = one_line(owner.name if owner.is_package else os.path.basename(owner.name), 100)
        self._grant: PermissionChecks | None = None
        view, places = View(), config.places
        settings = WorkerSettings(places, config.network, view.inform)
        if extension.permissions is not None:
            folders = [each["folder"] for each in packages if os.path.isdir(each["folder"])]
            # Any other folder is granted in the usual way, which opens no sensitive place: a stranger's
            # project can call any path a package.
            kept = [folder for folder in folders if _is_kept_by_agent(Path(folder), places)]
            others = [f"{folder}:read" for folder in folders if folder not in kept]
            filesystem = (*extension.permissions.filesystem, *others)
            extension = replace(extension, permissions=replace(extension.permissions, filesystem=filesystem))
            settings = replace(confining_settings(config, view, code), readable=kept)
            allowance = allowance_of(extension, places, questions_for(view, {}))
            self._grant = PermissionChecks(extension, places, dict, allowance=allowance, warn=view.warn)
        self._worker = WorkerRunner(extension, settings, self._grant or WorkerChecks())
        self._plugin = Plugin(extension, lambda _: self._worker, self._grant)

    async def fill(self, results: Sequence[Scanned]) -> None:
        """Add what its scanners find, and how they fail, to each package's result."""
        try:
            declared = await self._worker.request("load", None, self._seconds)
            check_declarations(declared)
        except (PiError, TimeoutError) as error:
            for result in results:
                result.failures.append(f"The scanners of {self._owner} did not load: {self._why(error)}")
        else:
            for scanner in declared.get("scanners", ()):
                await self._run(scanner["name"], results)
        finally:
            await self._worker.close()

    def facts(self) -> SessionFacts:
        """Return the plain attributes of `ctx`."""
        return {
            "cwd": str(self._config.places.cwd),
            "agent_dir": str(self._config.places.agent_dir),
            "mode": "print",
            "has_ui": False,
            "project_trusted": False,
            "settings": self._config.written,
            "flags": {},
        }

    def serve(self, call: PluginCall, method: str, params: dict[str, Any]) -> Any:
        """Refuse a request: a scanner can only add findings."""
        raise PiError(f"a scanner has no session for {method}")

    def report(self, plugin: Plugin, during: str, error: str) -> None:
        """Drop the refusal of a request that wants no answer, such as a notice."""

    async def _run(self, scanner: str, results: Sequence[Scanned]) -> None:
        hangs = 0
        for package, result in zip(self._packages, results, strict=True):
            try:
                if hangs == MAX_HANGS:
                    raise Broken(f"it was not asked, after {MAX_HANGS} packages in a row with no answer")
                answer = await self._ask(scanner, package)
            except (PiError, TimeoutError) as error:
                hangs += isinstance(error, TimeoutError)
                faults = [self._why(error)]
            else:
                hangs = 0
                suspicions, faults = read_answer(answer, scanner, self._owner, package["folder"])
                result.suspicions += suspicions
                result.scanners.append(as_name(scanner))
            result.failures += [
                f"The scanner {as_name(scanner)} of {self._owner} failed: {fault}" for fault in faults
            ]

    async def _ask(self, scanner: str, package: ScannedPackage) -> Any:
        folder = Path(package["folder"])
        if not folder.is_dir():
            raise Broken("the package's files are not there")
        if self._grant and not self._grant.may_read(folder):  # it would find nothing, and seem to have looked
            raise Broken("the package is in a place that confined code may not read")
        async with asyncio.timeout(self._seconds):
            return await PluginCall(self._plugin, self, None).call("scanners", scanner, {"package": package})

    def _why(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer within {self._seconds:g} seconds"
        return one_line(describe(error), MAX_REASON_CHARS)


def _is_kept_by_agent(folder: Path, places: Places) -> bool:
    """Say whether a folder is among the code in the agent's or the project's own, which no grant opens."""
    tops = [top.resolve() for top in (places.agent_dir, places.spare_dir) if top]
    for top in tops:
        if folder.is_relative_to(top):
            return any(top / name in folder.parents for name in _WITH_CODE)
    holds_agents = any(top.is_relative_to(folder) for top in tops)
    return places.project_dir in folder.parents and not holds_agents
