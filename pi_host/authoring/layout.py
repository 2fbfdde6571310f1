"""Laying a folder package out as a Python project, so that it can be built into a wheel."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w
from packaging.version import InvalidVersion, Version

from pi_common.layouts.hidden_skills import CURATED
from pi_common.layouts.interface import ENTRY_POINT_GROUP, Contents, canonical
from pi_common.layouts.plugins.choosing import has_manifest, is_also_for_pi, plugin_manifests
from pi_common.manifest import parse_toml, strings
from pi_host.authoring.files import NEVER, NOT_RESOURCES, own_files
from pi_host.authoring.scaffold import module_name
from pi_host.authoring.whole import (
    built_files,
    excluded_by_author,
    hide_unlisted,
    name_extensions,
    serves_own_files,
)
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.text import read_text

FIRST_VERSION = "0.1.0"
_ALWAYS = ("pi.toml", "mcp.json", ".mcp.json", "LICENSE", "LICENSE.md", "LICENSE.txt")


def lay_out(top: Path, facts: Contents, into: Path, *, name: str | None, version: str | None) -> None:
    """Copy the package in `top` into a new Python project at `into`, with a `pyproject.toml` for it."""
    manifests = plugin_manifests(top)
    about = _about(top, manifests)
    project = _project(top, facts, about, name or str(about.get("name") or top.name), version)
    module = module_name(project["name"])
    home = into / "src" / module
    home.mkdir(parents=True)
    (home / "__init__.py").touch()
    taken: dict[Path, Path] = {}
    is_whole = bool(manifests or facts.scripts) or facts.plugin is not None or serves_own_files(top, facts)
    files = _all_files(top, facts, project) if is_whole else _chosen_files(top, facts, about, project)
    is_excluded = excluded_by_author(top)
    for file, target in files:
        if is_excluded(file):
            continue
        path = Path(os.path.normpath(home / target))
        if not (file.resolve().is_relative_to(top) and path.is_relative_to(home)):
            raise PiError(f"{file} leads outside the package", "Copy it in.")
        if taken.setdefault(path, file) != file:
            raise PiError(f"{file} and {taken[path]} would have one name in the wheel", "Rename one.")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, path)
    if is_whole and (is_also_for_pi(top, facts) or not has_manifest(top)):  # Pi's rules will read it
        in_place = [Path(file) for files in facts.resources.values() for file in files]
        hide_unlisted(home, [*in_place, *(target for _, target in _other_places(top, facts, project))])
    if facts.scripts:
        name_extensions(home, facts.resources["extensions"])
    readme = next((path for path in sorted(top.iterdir()) if path.name.lower() == "readme.md"), None)
    if readme:
        (into / "README.md").write_text(read_text(readme), "utf-8")
        project["readme"] = "README.md"
    document = {
        "build-system": {"requires": ["uv_build"], "build-backend": "uv_build"},
        "project": project | {"entry-points": {ENTRY_POINT_GROUP: {project["name"]: module}}},
        "tool": {"uv": {"build-backend": {"module-name": module}}},
    }
    (into / "pyproject.toml").write_text(tomli_w.dumps(document), "utf-8")


def _about(top: Path, manifests: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Gather the name, version and description from every manifest that the package has."""
    about = read_json(top / "package.json")
    for manifest in reversed(manifests.values()):  # beside a plugin, package.json may be only its tools'
        about = manifest | about if "pi" in about else about | manifest
    pyproject = top / "pyproject.toml"
    project = parse_toml(read_text(pyproject), str(pyproject)).get("project") if pyproject.is_file() else None
    return project | about if isinstance(project, dict) else about


def _chosen_files(
    top: Path, facts: Contents, about: dict[str, Any], project: dict[str, Any]
) -> Iterator[tuple[Path, Path]]:
    """Yield each file that the package lists or that is a resource, with its place in the module."""
    extra = [(top / path, Path(path)) for path in strings(about, "files", str(top / "package.json"))]
    places = [*((top / file, Path(file)) for file in _ALWAYS), *extra, *_resource_places(top, facts, project)]
    for source, target in dict.fromkeys(places):
        yield from _moved(top, source, target)


def _moved(top: Path, source: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the file `source`, or each file in that folder, with its place if `source` were at `target`."""
    never = NEVER if source.is_relative_to(top / CURATED) else NOT_RESOURCES  # as that folder is hidden
    return ((file, target / file.relative_to(source)) for file in own_files(top, source, never))


def _all_files(top: Path, facts: Contents, project: dict[str, Any]) -> Iterator[tuple[Path, Path]]:
    """Yield every file of a package that keeps its own layout, with its place in the module.

    Resources outside the usual folders are also copied into those.
    """
    if (top / "__init__.py").exists():
        raise PiError(f"{top / '__init__.py'} would be run as an extension", "Move it into a folder.")
    parts = [built_files(top, facts.scripts)]
    if plugin_manifests(top) or (facts.plugin is not None and not facts.scripts):
        parts.append(own_files(top, top, NEVER))
    elif "files" not in read_json(top / "package.json"):
        parts.append(own_files(top, top))
    parts += [own_files(top, top / file) for file in (*_ALWAYS, "package.json", "README.md")]
    for file in sorted({file for part in parts for file in part}):
        if file.name == ".npmrc" and re.search(r"_(auth|password)\w*\s*=\s*[^\s$]", read_text(file)):
            raise PiError(
                f"{file} holds a login", "Move it to your own ~/.npmrc, or have git ignore the file."
            )
        yield file, Path(os.path.relpath(file, top))
    for source, target in _other_places(top, facts, project):
        yield from _moved(top, source, target)


def _other_places(top: Path, facts: Contents, project: dict[str, Any]) -> list[tuple[Path, Path]]:
    """List the resources' places, without commands and scripts, which stay where they are."""
    kinds = {
        kind: [file for file in files if file not in facts.commands]
        for kind, files in facts.resources.items()
        if kind != "extensions" or not facts.scripts
    }
    return list(dict.fromkeys(_resource_places(top, replace(facts, resources=kinds), project)))


def _resource_places(top: Path, facts: Contents, project: dict[str, Any]) -> Iterator[tuple[Path, Path]]:
    """Each file or folder to copy, and its place in the module, where only the usual folders are read."""
    is_listed = "pi" in read_json(top / "package.json")
    for kind, files in facts.resources.items():
        for file in map(Path, files):
            whole = file.parent if file.name in ("SKILL.md", "__init__.py") else file
            if file.parts[0] != kind or file.is_relative_to(CURATED):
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
