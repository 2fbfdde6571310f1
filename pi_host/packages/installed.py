"""The packages that the agent may load. This is the start-up path."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pi_host.config.places import Places
from pi_host.packages.contents import Kind


@dataclass(frozen=True)
class InstalledPackage:
    name: str
    version: str | None
    source: str
    scope: Literal["user", "project", "temporary"]
    root: Path
    digest: str
    modules: tuple[str, ...]
    import_paths: tuple[Path, ...]
    resources: Mapping[Kind, tuple[str, ...]]
    permissions: Mapping[str, Any] | None
    run: Literal["in-process", "isolated"]


def installed_packages(places: Places, *, project_trusted: bool) -> tuple[list[InstalledPackage], list[str]]:
    return [], []


def temporary_packages(places: Places, source: str) -> list[InstalledPackage]:
    raise NotImplementedError
