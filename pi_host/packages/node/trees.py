"""A package together with its `node_modules`, as one more artefact in the store."""

import os
import platform
import shutil
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_common.layouts.interface import Contents
from pi_common.modules import Module, for_platform
from pi_host.packages.node.compiled import compiled_key
from pi_host.packages.node.running import run_npm
from pi_host.packages.node.runtime import NEVER_RUN, runtime_key, runtime_modules
from pi_host.packages.sources.interface import Unpublished, hash_like, key_of
from pi_host.packages.sources.npm.origin import NpmRegistries
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.store.artefacts import ArtefactRecord, PackageStore, scan
from pi_host.packages.store.export import Export, exported_name
from pi_host.packages.store.own_files import own_files
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

_CPUS = {"x86_64": "x64", "aarch64": "arm64"}


class NodeTrees:
    """Builds, in the store, copies of packages that have their `node_modules` in place."""

    def __init__(self, store: PackageStore, npm: NpmRegistries, export: Export | None) -> None:
        self._store, self._npm, self._export = store, npm, export

    def obtain(
        self,
        package: ArtefactRecord,
        modules: Sequence[Module],
        links: Mapping[str, str],
        built: Collection[str],
    ) -> str:
        """Build a package's tree if it is not there, and return its key.

        The install scripts of the modules in `built` are run, with full access.
        """
        modules = for_here(modules)
        places = [f"{m.place} {m.key}" for m in modules] + [
            f"{place} {links[place]}" for place in sorted(links)
        ]
        key = key_of(package.key, package.digest, *places, *sorted(built))
        if not self._store.intact(key):
            draft = self.assemble(package, modules, links)
            if built:
                self._build(draft / package.facts.root, package.facts.name, built)
            self._keep(draft, key, package.facts)
        return key

    def obtain_runtime(self) -> None:
        """Put Pi's libraries in the store, unless they are there and intact."""
        if not self._store.intact(runtime_key()):
            self._keep(self.assemble(None, runtime_modules(), {}), runtime_key(), Contents())

    @property
    def is_runtime_exported(self) -> bool:
        """Whether the export that is being installed from has all of Pi's libraries."""
        names = (exported_name(each.file, each.hash) for each in for_here(runtime_modules()))
        return self._export is not None and all(name in self._export.files for name in names)

    def assemble(
        self, package: ArtefactRecord | None, modules: Sequence[Module], links: Mapping[str, str]
    ) -> Path:
        """Lay out a package, its modules and the links to its own folders in a scratch folder.

        With no package, the modules are Pi's libraries.
        """
        from pi_common.archives import unpack

        draft, modules = self._store.scratch(), for_here(modules)
        in_parallel(self.archive, list({module.key: module for module in modules}.values()))
        if package:
            shutil.copytree(self._store.tree(package.key), draft, symlinks=True)
            for path in own_files(scan(self._store.tree(package.key), package)[0], package.files):
                (draft / path).unlink(missing_ok=True)
        top = draft / (package.facts.root if package else ".") / "node_modules"
        by_place = {module.place: module for module in modules}
        for place in sorted([*by_place, *links]):
            folder, module = top / place, by_place.get(place)
            try:
                if not folder.resolve().is_relative_to(draft.resolve()) or os.path.lexists(folder):
                    raise PiError("something else is in its place")
                folder.parent.mkdir(parents=True, exist_ok=True)
                if module:
                    archive = self._store.archive(module.key)
                    unpack(
                        archive, folder, is_wheel=False, without=() if package else NEVER_RUN, last_wins=True
                    )
                else:
                    _link(folder, top.parent / links[place], draft)
                manifest = read_json(folder / "package.json")
                if module:
                    _check_identity(module, manifest)
                _link_programs(manifest, folder, draft)
            except PiError as error:
                label = module.label if module else place
                raise PiError(f"its dependency {label}: {error.message}", error.hint) from None
        return draft

    def archive(self, module: Module) -> Path:
        """Return a module's archive, fetching it if need be. Raises unless it matches its hash."""
        kept = self._store.archive(module.key)
        if kept.is_file() and hash_like(module.hash, kept) == module.hash:
            return kept
        if self._export:
            archive = self._export.take(exported_name(module.file, module.hash), self._store.scratch())
        else:
            try:
                archive = self._npm.tarball(module, self._store.scratch())
            except Unpublished:  # whose words are for a package that the settings list
                raise PiError(
                    f"the registry does not have its dependency {module.label}",
                    "`pi update` chooses again, unless the package's own lockfile names that release.",
                ) from None
        if (found := hash_like(module.hash, archive)) != module.hash:
            raise PiError(
                f"{module.label} does not match its pinned hash\n"
                f"  expected {module.hash}\n  found    {found}",
                "Nothing was installed.",
            )
        return archive.replace(self._store.folder / "archives" / module.key)

    def _build(self, folder: Path, own_name: str | None, names: Collection[str]) -> None:
        commands = [["rebuild", *others]] if (others := sorted({*names} - {own_name or ""})) else []
        commands += [
            ["run", "--if-present", step] for step in ("install", "postinstall") if own_name in names
        ]
        for command in commands:
            try:
                run_npm(
                    [*command, "--no-ignore-scripts", "--no-workspaces"],
                    folder,
                    self._npm.config,
                    self._npm.rules,
                )
            except PiError as error:
                raise PiError(f"building {', '.join(names)} failed: {error.message}", error.hint) from None

    def _keep(self, draft: Path, key: str, facts: Contents) -> None:
        self._store.distrust(compiled_key(key))  # an install script may have written something else this time
        self._store.add_made(draft, key, facts)


def for_here(modules: Sequence[Module]) -> list[Module]:
    """Leave out the optional modules that are for other platforms."""
    machine = platform.machine()
    here = {"os": sys.platform, "cpu": _CPUS.get(machine, machine)}
    here["libc"] = "glibc" if platform.libc_ver()[0] == "glibc" else "musl"
    return for_platform(modules, here)


def _link(place: Path, target: Path, draft: Path) -> None:
    if not (target.is_dir() and target.resolve().is_relative_to(draft.resolve())):
        raise PiError("the lock links it to a folder that the package does not have")
    place.symlink_to(os.path.relpath(target.resolve(), place.parent.resolve()))


def _check_identity(module: Module, manifest: Mapping[str, Any]) -> None:
    """Raise unless a module is what the lock calls it, which policy goes by."""
    version = str(manifest.get("version")).lstrip("v=").partition("+")[0]
    if (manifest.get("name"), version) != (module.name, module.version.partition("+")[0]):
        raise PiError(f"its archive holds {manifest.get('name')} {version}")


def _link_programs(manifest: Mapping[str, Any], folder: Path, draft: Path) -> None:
    """Link a module's programs into `.bin`, as npm does."""
    programs = manifest.get("bin")
    programs = {str(manifest.get("name")): programs} if isinstance(programs, str) else programs
    links = (folder.parent.parent if folder.parent.name.startswith("@") else folder.parent) / ".bin"
    for name, file in programs.items() if isinstance(programs, dict) else ():
        with suppress(OSError, ValueError, TypeError):
            program = (folder / file).resolve(strict=True)
            if all(each.is_relative_to(draft.resolve()) for each in (program, links.resolve())):
                links.mkdir(exist_ok=True)
                program.chmod(0o555)
                (links / os.path.basename(name)).symlink_to(os.path.relpath(program, links.resolve()))
