"""Turning the `package-lock.json` that npm has written into the lines of our lock."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pi_common.modules import LINE, MAX_MODULES, PLACE, Module, imported_as, is_inner_path, seen_from
from pi_host.packages.node.manifests import KINDS, unlockable
from pi_sdk.errors import PiError

Entries = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Chosen:
    """A package's `node_modules` for every platform, as `Pin.modules` and `Pin.links` hold it."""

    modules: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    remarks: Sequence[str] = ()  # what its user should know of the choice


def read_chosen(packages: Entries, hash_of: Callable[[str, str], str]) -> Chosen:
    """Read the `packages` of npm's lock. `hash_of` gives a release's hash, where that lacks one."""
    links, entries, own_folders = _by_place(packages)
    if len(entries) > MAX_MODULES:
        raise PiError(f"it has more than the limit of {MAX_MODULES} npm dependencies")
    direct = {seen_from(place, name, entries) for place, own in own_folders.items() for name in _needs(own)}
    modules = {place: _line(place, entries, place in direct, hash_of) for place in entries}
    present = {**entries, **links}
    absent = {
        name
        for place, entry in {**entries, **own_folders}.items()
        for name in entry.get("optionalDependencies", ())
        if not seen_from(place, name, present) and name not in entry.get("bundleDependencies", ())
    }
    remark = f"npm found no release of these optional dependencies: {', '.join(sorted(absent))}"
    return Chosen(modules, links, [remark] if absent else [])


def name_of(path: str, entry: Mapping[str, Any]) -> str:
    """Return the name on the registry of an entry in npm's lock."""
    return str(entry.get("name") or imported_as(f"/{path}").lstrip("/"))


def _by_place(packages: Entries) -> tuple[dict[str, str], Entries, Entries]:
    """Split npm's entries into links, downloads and the package's own folders, each by its place.

    npm names what is installed in a workspace by that folder. Here it is named by the link that leads there.
    """
    places_of_folders, links, entries = {"": ""}, {}, {}

    def place_of(path: str) -> str | None:
        folder, _, rest = f"/{path}".partition("/node_modules/")
        link = places_of_folders.get(folder[1:])
        if link is None or not rest:
            return None
        return f"{link}/node_modules/{rest}" if link else rest

    pending = sorted((path for path in packages if packages[path].get("link")), key=len)
    while ready := [path for path in pending if place_of(path)]:
        for path in ready:
            place, folder = place_of(path) or "", packages[path].get("resolved", "")
            if not (is_inner_path(folder) and PLACE.fullmatch(place)) or "node_modules" in folder.split("/"):
                raise unlockable(imported_as(place), folder or "a folder")
            links[place] = folder
            places_of_folders.setdefault(folder, place)
            pending.remove(path)
    for path, entry in packages.items():
        is_missing = entry.get("optional") and "version" not in entry  # its registry does not have it
        if (found := place_of(path)) and not (entry.get("link") or entry.get("inBundle") or is_missing):
            entries[found] = entry
    return links, entries, {place: packages.get(folder, {}) for folder, place in places_of_folders.items()}


def _needs(entry: Mapping[str, Any]) -> list[str]:
    return [name for kind in KINDS for name in entry.get(kind, ())]


def _line(place: str, entries: Entries, is_direct: bool, hash_of: Callable[[str, str], str]) -> str:
    entry = entries[place]
    name, version = name_of(place, entry), entry.get("version", "")
    if "resolved" in entry:
        raise unlockable(name, entry["resolved"])
    flags = {"direct": is_direct, "optional": entry.get("optional"), "build": entry.get("hasInstallScript")}
    needs = [each for each in _needs(entry) if seen_from(place, each, entries)]
    lists = {key: entry.get(key) for key in ("os", "cpu", "libc")} | {"needs": sorted(set(needs))}
    notes: dict[str, list[str]] = {flag: [] for flag, is_set in flags.items() if is_set}
    notes |= {key: [value] if isinstance(value, str) else value for key, value in lists.items() if value}
    if not (PLACE.fullmatch(place) and PLACE.fullmatch(name)):
        raise PiError(f"its dependency {name} cannot be locked: it has an odd name")
    strongest = max(entry.get("integrity", "").split(), key=len, default="") or hash_of(name, version)
    line = Module(place, name, version, strongest, notes).line
    if not LINE.fullmatch(line):
        raise PiError(f"its dependency {name} cannot be locked: the registry gives an odd version or hash")
    return line
