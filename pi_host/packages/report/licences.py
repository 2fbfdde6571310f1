"""The licences that installed packages and libraries declare, in the form that CycloneDX gives them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from packaging.licenses import canonicalize_license_expression

from pi_common.modules import Module, modules_of
from pi_host.packages.lock import Pin
from pi_host.packages.node.runtime import runtime_key, runtime_modules
from pi_host.packages.scopes.locked import Locked
from pi_host.packages.store.artefacts import PackageStore
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

_MAX_NAME_CHARS = 200
_MAX_EXPRESSION_CHARS = 1000


class InstalledLicences:
    """Looks up the licences of a scope's pins in the store. What is not installed here has none."""

    def __init__(self, locked: Locked) -> None:
        self._installed = locked.installed
        self._store = PackageStore(locked.scope.places)
        self._module_folders: dict[tuple[str, str], list[Path]] = {}  # by NAME@VERSION and hash
        for module, folder in self._modules():
            self._module_folders.setdefault((module.label, module.hash), []).append(folder)

    def of(self, pin: Pin) -> list[dict[str, Any]]:
        """Return the `licenses` of a pin's component."""
        item = self._installed.get(pin.id)
        if item and item.key and item.pin.same_content(pin):
            folders = [self._store.tree(item.key)]
        else:
            key = f"{pin.name}@{pin.version}", pin.files.get("package.tgz", "")
            folders = self._module_folders.get(key, [])
        return as_cyclonedx(next(filter(None, map(declared_in, folders)), []))

    def _modules(self) -> Iterator[tuple[Module, Path]]:
        """Yield each npm dependency and each of Pi's libraries, with the folder that it would be in."""
        trees = [(item.tree, modules_of(item.pin.modules)) for item in self._installed.values() if item.tree]
        for key, modules in [*trees, (runtime_key(), runtime_modules())]:
            for module in modules:
                yield module, self._store.tree(key) / "node_modules" / module.place


def declared_in(folder: Path) -> list[str]:
    """List the licences that the wheel or npm package in a folder declares, in its own words."""
    with suppress(PiError, OSError):
        for file in folder.glob("*.dist-info/METADATA"):
            if names := _in_metadata(file.read_text(encoding="utf-8-sig", errors="replace")):
                return names
        return _in_package_json(read_json(folder / "package.json"))
    return []


def as_cyclonedx(declared: Sequence[str]) -> list[dict[str, Any]]:
    """Give each licence as an SPDX id or expression where it is one, and otherwise by name.

    CycloneDX allows an expression only by itself, so one among several is given by name too.
    """
    licences: list[dict[str, Any]] = []
    for text in declared:
        spdx = _as_spdx(text)
        if spdx and not {" ", "+"} & {*spdx} and not spdx.startswith("LicenseRef-"):
            licence: dict[str, Any] = {"license": {"id": spdx}}
        elif spdx and len(declared) == 1:
            licence = {"expression": spdx}
        else:
            licence = {"license": {"name": text.splitlines()[0][:_MAX_NAME_CHARS]}}
        if licence not in licences:
            licences.append(licence)
    return licences


def _in_metadata(text: str) -> list[str]:
    fields = HeaderParser().parsestr(text)
    if expression := fields.get("License-Expression", "").strip():
        return [expression]
    named = fields.get("License", "").strip()
    if _as_spdx(named):
        return [named]
    classifiers = [each for each in fields.get_all("Classifier", []) if each.startswith("License ::")]
    classified = [each.rpartition("::")[2].strip() for each in classifiers]
    names = [name for name in classified if name not in ("", "OSI Approved")]
    # `License` often holds a licence's whole text, whose first line says less than a classifier does.
    if named in ("", "UNKNOWN") or ("\n" in named and names):
        return names
    return [named, *names]


def _in_package_json(about: dict[str, Any]) -> list[str]:
    """Read `license`, and the older forms: an object with a `type`, and a list in `licenses`."""
    given = about.get("license") or about.get("licenses")
    entries = given if isinstance(given, list) else [given]
    names = [each.get("type") or each.get("name") if isinstance(each, dict) else each for each in entries]
    return [name.strip() for name in names if isinstance(name, str) and name.strip()]


def _as_spdx(text: str) -> str | None:
    """Return a text as SPDX spells it, or None if it is no SPDX expression."""
    if len(text) > _MAX_EXPRESSION_CHARS:
        return None
    try:
        spdx = canonicalize_license_expression(text)
    except ValueError:
        return None
    return spdx if " " in spdx else spdx.strip("()")
