"""Laying a folder package out as a Python project, so that it can be built into a wheel."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w
from packaging.version import InvalidVersion, Version
from pathspec import GitIgnoreSpec

from pi_common.layouts.interface import ENTRY_POINT_GROUP, Contents, canonical
from pi_common.layouts.plugins.adding import plugin_manifests
from pi_common.manifest import parse_toml, strings
from pi_host.authoring.scaffold import module_name
from pi_host.authoring.whole import NEVER, built_parts, hide_unlisted, name_extensions
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.text import read_text

FIRST_VERSION = "0.1.0"
_ALWAYS = ("pi.toml", "mcp.json", ".mcp.json", "LICENSE", "LICENSE.md", "LICENSE.txt")
_NEVER = (".*", "__pycache__/", "*.pyc", "node_modules/", "/dist/", "/tests/")


def lay_out(top: Path, facts: Contents, into: Path, *, name: str | None, version: str | None) -> None:
    manifests, pyproject = plugin_manifests(top), top / "pyproject.toml"
    about = read_json(top / "package.json")
    for manifest in reversed(manifests.values()):  # beside a plugin, package.json may be only its tools'
        about = manifest | about if "pi" in about else about | manifest
    if pyproject.is_file() and isinstance(
        own := parse_toml(read_text(pyproject), str(pyproject)).get("project"), dict
    ):
        about = own | about
    project = _project(top, facts, about, name or str(about.get("name") or top.name), version)
    module = module_name(project["name"])
    home = into / "src" / module
    home.mkdir(parents=True)
    (home / "__init__.py").touch()
    taken: dict[Path, Path] = {}
    is_whole = bool(manifests or facts.scripts) or facts.plugin is not None
    for file, target in (_whole if is_whole else _chosen)(top, facts, about, project):
        path = Path(os.path.normpath(home / target))
        if not (file.resolve().is_relative_to(top) and path.is_relative_to(home)):
            raise PiError(f"{file} leads outside the package", "Copy it in.")
        if taken.setdefault(path, file) != file:
            raise PiError(f"{file} and {taken[path]} would have one name in the wheel", "Rename one.")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, path)
    if is_whole:
        hide_unlisted(home, [target for _, target in _other_places(top, facts, project)])
    if facts.scripts:
        name_extensions(home, facts.resources["extensions"])
    if readme := next((path for path in sorted(top.iterdir()) if path.name.lower() == "readme.md"), None):
        (into / "README.md").write_text(read_text(readme), "utf-8")
        project["readme"] = "README.md"
    document = {
        "build-system": {"requires": ["uv_build"], "build-backend": "uv_build"},
        "project": project | {"entry-points": {ENTRY_POINT_GROUP: {project["name"]: module}}},
        "tool": {"uv": {"build-backend": {"module-name": module}}},
    }
    (into / "pyproject.toml").write_text(tomli_w.dumps(document), "utf-8")


def _chosen(
    top: Path, facts: Contents, about: dict[str, Any], project: dict[str, Any]
) -> Iterator[tuple[Path, Path]]:
    """Each file to copy, and its place in the module."""
    extra = [(top / path, Path(path)) for path in strings(about, "files", str(top / "package.json"))]
    places = [*((top / file, Path(file)) for file in _ALWAYS), *extra, *_resource_places(top, facts, project)]
    for source, target in dict.fromkeys(places):
        yield from ((file, target / file.relative_to(source)) for file in own_files(top, source))


def _whole(
    top: Path, facts: Contents, about: dict[str, Any], project: dict[str, Any]
) -> Iterator[tuple[Path, Path]]:
    """The same, for a package that keeps its own layout. Resources elsewhere are also copied into place."""
    if (top / "__init__.py").exists():
        raise PiError(f"{top / '__init__.py'} would be run as an extension", "Move it into a folder.")
    is_plugin, about = bool(plugin_manifests(top)), read_json(top / "package.json")
    parts = [own_files(top, part, NEVER, git=False) for part in built_parts(top, facts.scripts)]
    parts += [own_files(top, top, NEVER if is_plugin else _NEVER)] * (is_plugin or "files" not in about)
    parts += [own_files(top, top / file) for file in (*_ALWAYS, "package.json", "README.md")]
    for file in sorted({file for part in parts for file in part}):
        if file.name == ".npmrc" and re.search(r"_(auth|password)\w*\s*=\s*[^\s$]", read_text(file)):
            raise PiError(
                f"{file} holds a login", "Move it to your own ~/.npmrc, or have git ignore the file."
            )
        yield file, Path(os.path.relpath(file, top))
    for source, target in _other_places(top, facts, project):
        yield from ((file, target / file.relative_to(source)) for file in own_files(top, source))


def _other_places(top: Path, facts: Contents, project: dict[str, Any]) -> list[tuple[Path, Path]]:
    """Of the resources, less the extensions if there are scripts among them, which stay where they are."""
    kinds = {
        kind: [file for file in files if file not in facts.commands]
        for kind, files in facts.resources.items()
        if kind != "extensions" or not facts.scripts
    }
    return list(dict.fromkeys(_resource_places(top, replace(facts, resources=kinds), project)))


def own_files(top: Path, path: Path, never: Sequence[str] = _NEVER, *, git: bool = True) -> Iterator[Path]:
    """The file, or the files in the folder less those that are hidden, made by tools or ignored by git."""
    if path.is_file():
        yield path
    lines = read_text(top / ".gitignore").splitlines() if git and (top / ".gitignore").is_file() else []
    ignored = GitIgnoreSpec.from_lines([*lines, *never])
    for folder, folders, files in os.walk(path):
        inside = Path(os.path.relpath(folder, top))
        folders[:] = sorted(each for each in folders if not ignored.match_file(f"{inside / each}/"))
        for link in filter(os.path.islink, (Path(folder, each) for each in folders)):
            raise PiError(f"{link} is a link to a folder, which a wheel cannot hold", "Copy it in.")
        yield from (Path(folder, each) for each in sorted(files) if not ignored.match_file(inside / each))


def _resource_places(top: Path, facts: Contents, project: dict[str, Any]) -> Iterator[tuple[Path, Path]]:
    """Each file or folder to copy, and its place in the module, where only the usual folders are read."""
    is_listed = "pi" in read_json(top / "package.json")
    for kind, files in facts.resources.items():
        for file in map(Path, files):
            whole = file.parent if file.name in ("SKILL.md", "__init__.py") else file
            if file.parts[0] != kind:
                yield top / whole, Path(kind, whole.name or project["name"])
            elif is_listed:  # its neighbours may have been left out on purpose
                yield top / whole, whole
            else:
                yield top / kind, Path(kind)


def _project(
    top: Path, facts: Contents, about: dict[str, Any], name: str, version: str | None
) -> dict[str, Any]:
    name = canonical(name.lstrip("@").replace("/", "-").replace(" ", "-"))
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise PiError(f"{name!r} cannot name a wheel", "Pass --name, or set `name` in package.json.")
    version = version or str(about.get("version", FIRST_VERSION))
    try:
        project: dict[str, Any] = {"name": name, "version": str(Version(version))}
    except InvalidVersion:
        raise PiError(
            f"{version!r} is not a version, such as 1.2.0", "Correct it, or pass --version."
        ) from None
    if isinstance(about.get("description"), str):
        project["description"] = " ".join(about["description"].split())
    if isinstance(about.get("license"), str):
        project["license"] = {"text": about["license"]}
    if isinstance(about.get("homepage"), str):
        project["urls"] = {"Homepage": about["homepage"]}
    keywords = strings(about, "keywords", str(top / "package.json"))
    return project | {"keywords": list(keywords), "dependencies": list(facts.requires)}
