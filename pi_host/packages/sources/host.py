"""The libraries that the host itself runs on. Packages share them: they are checked, never replaced."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING

from pi_common.layouts.interface import canonical
from pi_host.web.urls import redact
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from packaging.requirements import Requirement

HOST = "pi-host"
PYTHON = f"{sys.implementation.cache_tag}-{sys.platform}-{os.uname().machine}"


def parse_requirement(text: str, owner: str) -> "Requirement":
    """Read a Python requirement, and refuse one that no index may supply. `owner` is named in errors."""
    from packaging.requirements import Requirement

    try:
        requirement = Requirement(text)
    except ValueError:
        raise PiError(f"{owner} has a dependency that is not valid: {redact(text)}") from None
    if requirement.url and applies(requirement):
        raise PiError(f"{owner} depends on a URL, {redact(text)}", "Dependencies must come from an index.")
    if canonical(requirement.name) in ("pi", "pi-sdk") and applies(requirement):
        raise PiError(
            f"{owner} depends on `{requirement.name}`, which is somebody else's project",
            f"`pi_sdk` comes with {HOST}: the author should remove that dependency.",
        )
    return requirement


def applies(requirement: "Requirement", extras: frozenset[str] = frozenset()) -> bool:
    """Say whether a requirement's marker holds on this machine, with these extras."""
    marker = requirement.marker
    return marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))


def host_version(name: str) -> str | None:
    """Return the version of a library that the host provides, or None if it does not."""
    version = environment().get(name)
    return version if version and (name == HOST or name in host_libraries()) else None


def check_peer(requirement: "Requirement", owner: str) -> bool:
    """Say whether the host provides a requirement. Raises if it has a version that will not do."""
    version = host_version(canonical(requirement.name))
    if version and not requirement.specifier.contains(version, prereleases=True):
        raise PiError(
            f"{owner} needs {requirement.name}{requirement.specifier}, and {HOST} runs on {version}",
            f"Use a version of the package that accepts it, or upgrade {HOST}.",
        )
    return version is not None


def check_python(wanted: str, owner: str) -> None:
    """Raise unless the running Python meets a `requires-python`."""
    if wanted:
        from packaging.specifiers import SpecifierSet

        running = ".".join(map(str, sys.version_info[:3]))
        try:
            fits = SpecifierSet(wanted).contains(running)
        except ValueError:
            raise PiError(f"{owner} has a `requires-python` that is not valid: {wanted}") from None
        if not fits:
            raise PiError(f"{owner} needs Python {wanted}, and {HOST} runs on {running}")


def site_folders() -> list[str]:
    """List the folders that the host's own libraries are installed in."""
    return [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]


@cache
def environment() -> dict[str, str]:
    """Map every distribution that is installed beside the host to its version."""
    names = [
        name for folder in reversed(site_folders()) if os.path.isdir(folder) for name in os.listdir(folder)
    ]
    stems = [name.removesuffix(".dist-info").partition("-") for name in names if name.endswith(".dist-info")]
    return {canonical(name): version for name, _, version in stems}


@cache
def host_libraries() -> frozenset[str]:
    """Return the names of the host and of all that it depends on."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    found: set[tuple[str, frozenset[str]]] = set()
    pending = [(HOST, frozenset[str]())]
    while pending:
        name, extras = item = pending.pop()
        if item not in found and name in environment():
            found.add(item)
            needs = [Requirement(text) for text in requires(name) or () if extras or "extra ==" not in text]
            pending += [(canonical(n.name), frozenset(n.extras)) for n in needs if applies(n, extras)]
    return frozenset(name for name, _ in found)
