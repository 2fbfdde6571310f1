"""Where a workspace's extensions and resources come from: flags, packages, and the two scopes' folders."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pi_common.layouts.patterns import is_glob, is_override
from pi_common.layouts.resources import Kind, configured, discover
from pi_host.agent.view import View
from pi_host.agent.workspace.configuration import Configuration
from pi_host.config.cache import Cache
from pi_host.config.owners import Owner
from pi_host.config.places import Scope
from pi_host.config.settings import merged
from pi_host.packages.data_folders import data_folder, left_behind
from pi_host.packages.load.package import HeldBack, InstalledPackage
from pi_host.packages.store.leases import StoreLease
from pi_host.plugins import discovery
from pi_host.plugins.extension import Extension
from pi_host.resources.library import Found
from pi_sdk.errors import PiError, with_hint

ESSENTIAL = ("builtin:tools", "builtin:providers", "builtin:themes")  # --no-extensions leaves these on
_OPTION = {"extensions": "extensions", "skills": "skills", "prompts": "prompt_templates", "themes": "themes"}


class Sources:
    def __init__(self, config: Configuration, view: View) -> None:
        self._config, self._note = config, view.inform
        self._places, self._scopes, self._warnings = config.places, config.scopes, config.warnings
        self._options: Mapping[str, Any] = config.options
        self._asked = [str(each) for each in config.options.get("extensions", ())]
        found = config.packages(view)
        self.packages, self.held_back = found.packages, found.held_back
        self._warnings += found.warnings
        bundles = ((package.name, package.members) for package in self.packages)
        self.required = config.rules.required_with(bundles)
        self._files: list[str] = []
        for source in self._asked:
            self._try_once(source)
        self._warnings += self._misspelt_names()
        self.packages = [each for package in self.packages if (each := self._configured(package))]
        if (config.places.agent_dir / "data").exists():
            local = [
                (each.name, each.identity) for each in self.packages if each.identity.startswith("path:")
            ]
            self._warnings += left_behind(config.places, local)
        self.lease = StoreLease(config.places, {key for package in self.packages for key in package.keys})

    def extensions(self, cache: Cache) -> list[Extension]:
        found = [each for each in discovery.from_entry_points(cache) if self._is_on(each.owner.name)]
        for package in self.packages_for("extensions"):
            found += discovery.from_package(package)
        for scope, paths in self._own("extensions"):
            found += discovery.from_files(map(str, paths), scope)
        found += discovery.from_files(self._files, "temporary")
        for path in self._missing_extensions():
            self._warnings.append(f"The `extensions` setting names {path}, which is not there.")
            self.held_back.append(HeldBack(path, path, may_guard=True, is_read=False))
        found = [each for each in found if each.root or each.owner.scope == "builtin" or self._may_run(each)]
        found += discovery.from_objects(self._options.get("plugins", ()))
        return list({(each.root, each.target): each for each in found}.values())

    def resources(self, kind: Kind) -> Iterator[Found]:
        for package in self.packages_for(kind):
            owner = Owner(package.name, package.scope, True)
            for file in package.resources.get(kind, ()):
                more = self._of_plugin(package, kind, file)
                yield Found(file, owner, package.digest, more, is_stored=bool(package.keys))
        for scope, paths in self._own(kind):
            yield from (Found(str(path), Owner(str(path), scope)) for path in paths)
        for asked in self._options.get(_OPTION[kind], ()):
            for path in discover(self._existing(asked), kind):
                yield Found(str(path), Owner(str(path), "temporary"))

    def _of_plugin(self, package: InstalledPackage, kind: Kind, path: str) -> dict[str, Any] | None:
        if not (name := package.parts.get("commands", {}).get(path)):
            return {"plugin": plugin} if (plugin := package.parts.get("plugin")) else None
        from pi_common.layouts.plugins.commands import plugin_variables, skill_variables
        from pi_host.packages.load.plugin_options import option_placeholders

        data = data_folder(self._places, package.name, package.identity)
        variables = plugin_variables(package.root, data, self._places.cwd) | option_placeholders(package)
        if kind == "skills":
            variables |= skill_variables(Path(path))
            return {"plugin": package.parts["plugin"], "variables": variables}
        return {"name": f"{package.parts['plugin']}:{name}", "short": name, "variables": variables}

    def skip(self, error: PiError) -> None:
        self._warnings.append(f"{error.message} (skipped)")

    def wants(self, kind: Kind) -> bool:
        return not self._options.get(f"no_{_OPTION[kind]}")

    def packages_for(self, kind: Kind) -> list[InstalledPackage]:
        return [
            package
            for package in self.packages
            if self.wants(kind) or package.scope == "temporary" or package.name in self.required
        ]

    def _misspelt_names(self) -> Iterator[str]:
        names = {package.name for package in self.packages}
        if strays := self._config.written.get("packageConfig", {}).keys() - names:
            from pi_common.layouts.interface import canonical

            spellings = {canonical(name): name for name in names}
            for stray in sorted(strays):
                if meant := spellings.get(canonical(stray)):
                    yield f"`packageConfig.{stray}` is ignored: write the name as `{meant}`."

    def _configured(self, package: InstalledPackage) -> InstalledPackage | None:
        written = self._config.written.get("packageConfig", {}).get(package.name) or {}
        if not (package.settings or package.config or written):
            return package
        from pi_host.packages.load.configured import check_accepted, configured, with_values

        users = merged(self._scopes["user"], self._options.get("settings", {}))
        own = (users.get("packageConfig") or {}).get(package.name) or {}
        if package.settings and (unknown := ", ".join(sorted(written.keys() - package.settings.keys()))):
            self._warnings.append(f"`packageConfig.{package.name}`: it declares no setting {unknown}")
        try:
            return configured(package, written, self._places, own)
        except PiError as error:
            if package.scope == "temporary":  # it is being tried or checked, so it loads all the same
                check_accepted(package, written, own, self._places)
                self._note(f"{package.name}: {error.message}")
                return with_values(package, written, self._places)
            self._warnings.append(f"{package.source} was not loaded: {with_hint(error)}")
            self.held_back.append(HeldBack(package.name, package.entry, package.may_guard()))
            return None

    def _may_run(self, loose: Extension) -> bool:
        """Put an extension that is in no package to the gate. One that `-e` names is an error if refused."""
        if self._config.rules.are_empty:
            return True
        from pi_host.packages.scopes.candidates import loose_candidate
        from pi_host.security.gate.decide import decide

        name = loose.owner.name
        refusal = decide(
            loose_candidate(name, is_typescript=loose.runtime == "node"), self._config.rules
        ).refusal
        if refusal is None:
            return True
        if loose.owner.scope == "temporary":
            raise refusal
        from pi_host.packages.guarding import mentions_guard

        self._warnings.append(refusal.message)
        self.held_back.append(HeldBack(name, name, mentions_guard([Path(loose.target)])))
        return False

    def _missing_extensions(self) -> Iterator[str]:
        """List the paths that the settings name outright, and that do not exist or cannot be reached."""
        for scope, settings in self._scopes.items() if self.wants("extensions") else ():
            for entry in settings.get("extensions", ()):
                if is_override(entry) or is_glob(entry) or "builtin:" in entry or "\0" in entry:
                    continue
                path = os.path.normpath(self._places.scope_dir(scope) / os.path.expanduser(entry.strip()))
                if not os.path.exists(path):
                    yield path

    def _own(self, kind: Kind) -> Iterator[tuple[Scope, list[Path]]]:
        for scope, settings in self._scopes.items() if self.wants(kind) else ():
            paths = configured(self._places.scope_dir(scope), kind, settings.get(kind, ()), self.skip)
            for folder in self._shared_skill_folders(scope) if kind == "skills" else ():
                paths += [path for path in discover(folder, kind, self.skip) if path.parent != folder]
            yield scope, self._without_copies(paths) if paths and kind in ("skills", "prompts") else paths

    def _without_copies(self, files: list[Path]) -> list[Path]:
        """Leave out the copies that were written for other agents. Their packages load through the gate."""
        from pi_host.security.copies.record import copies_around, is_among

        copies = copies_around(self._places)
        return [file for file in files if not is_among(file, copies)]

    def _shared_skill_folders(self, scope: Scope) -> Iterator[Path]:
        """`.agents/skills`, which other agents read too: the user's, or from here up to the repository."""
        if scope == "user":
            yield Path.home() / ".agents/skills"
            return
        for folder in (self._places.cwd, *self._places.cwd.parents):
            if folder != Path.home():
                yield folder / ".agents/skills"
            if (folder / ".git").exists():
                break

    def _is_on(self, name: str) -> bool:
        on = self.wants("extensions") or name in ESSENTIAL
        for settings in self._config.layers:
            for entry in settings.get("extensions", ()):
                if entry in (f"-{name}", f"!{name}", f"+{name}"):
                    on = entry[0] == "+" and (self.wants("extensions") or name in ESSENTIAL)
        return on or name in self._asked

    def _try_once(self, source: str) -> None:
        if source.startswith("builtin:"):
            return
        file = self._loose_file(source)
        if file and not self._is_confined(file):
            self._files.append(str(file))
            return
        from pi_host.packages.temporary import temporary_packages

        tried = temporary_packages(self._places, self._config.rules, source, note=self._note)
        names = {package.name for package in tried}
        if taken := sorted(names & self.required.keys()):
            raise PiError(f"{self.required[taken[0]]} requires {taken[0]}, so -e cannot replace it")
        self.packages = [package for package in self.packages if package.name not in names] + tried

    def _loose_file(self, source: str) -> Path | None:
        """Return the file that `-e` names, unless it names a package."""
        path = self._places.cwd / os.path.expanduser(source)
        if source.endswith((".py", ".ts", ".js", ".mts", ".mjs", ".cjs")) and ":" not in source:
            return self._existing(source)
        if (path / "__init__.py").is_file() and not (path / "pi.toml").exists():
            return Path(os.path.normpath(path / "__init__.py"))
        return None

    def _is_confined(self, file: Path) -> bool:
        """Say whether a file is, or lies inside, a package that an entry or a bundle confines."""
        if not (self.packages or self.held_back or (self._places.agent_dir / "installed").exists()):
            return False
        from pi_host.packages.scopes.standing_limits import limit_on, standing_limits

        origin = f"path:{file.resolve()}"
        limits = standing_limits(self._places, self._config.rules.project_loads)
        return limit_on(limits, origin, origin) is not None

    def _existing(self, name: str | Path) -> Path:
        path = Path(os.path.normpath(self._places.cwd / os.path.expanduser(name)))
        if not path.exists():
            raise PiError(f"{name}: no such file or folder")
        return path
