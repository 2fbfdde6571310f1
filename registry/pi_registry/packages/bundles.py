"""What installing a bundle would give today: its members, theirs in turn, and one version of each."""

import functools
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pi_common.ranges import parse_index_source
from pi_registry.packages import versions
from pi_registry.packages.listing import WITHHELD
from pi_registry.refusal import Refusal

Package = Mapping[str, Any]  # as `catalog.package` gives it
Reader = Callable[[str, str | None], Package]  # of a name and a version, as one caller may see them
Member = dict[str, Any]
Ranges = dict[str, set[str]]  # a package's name -> every range that is asked of it
MAX_MEMBERS = 500
_MAX_ROUNDS = 10
_ABSENT = "Not found in this registry, so it must come from another index"


def members(bundle: Package, read: Reader) -> list[Member]:
    """List a bundle's members, each followed by its own. A hidden one seems absent.

    Each has its `source`, the bundles that it comes `through`, and a `version` or a `problem`. An install
    holds one version of a name, so that version satisfies every bundle and member that asks for the name.
    """
    read = functools.cache(read)
    ranges: Ranges = {}
    for _ in range(_MAX_ROUNDS):  # another version of a member may ask for other things
        walk = _Walk(bundle["name"], read, ranges)
        walk.visit(bundle, ())
        if walk.asked == ranges:
            break
        ranges = walk.asked
    return walk.found


class _Walk:
    """One pass over a bundle. It chooses by the last pass's ranges, and gathers those that it meets."""

    def __init__(self, top: str, read: Reader, ranges: Ranges) -> None:
        self._read = read
        self._ranges = ranges
        self._visited = {top}
        self.asked: Ranges = {}
        self.found: list[Member] = []

    def visit(self, package: Package, through: tuple[str, ...]) -> None:
        for dependency in package["dependencies"]:
            if ";" not in dependency:  # one with a marker may not apply
                self._note(dependency)
        for source in (package["contents"] or {}).get("packages", ()):
            member: Member = {"source": source, "through": through}
            if len(self.found) >= MAX_MEMBERS:
                if len(self.found) == MAX_MEMBERS:
                    problem = f"It and the rest are not followed: the limit is {MAX_MEMBERS} members"
                    self.found.append(member | {"problem": problem})
                return
            self.found.append(member)
            chosen = self._resolve(member)
            if chosen and chosen["name"] not in self._visited:
                self._visited.add(chosen["name"])
                self.visit(chosen, (*through, chosen["name"]))

    def _note(self, source: str) -> tuple[str, str] | None:
        """Remember the range that a source asks for. Return its name and range, if it is from an index."""
        parsed = parse_index_source(source)
        if not parsed:
            return None
        name, _, want = parsed
        self.asked.setdefault(name, set()).add(want)
        return name, want

    def _resolve(self, member: Member) -> Package | None:
        """Fill in what a member installs and return that release, or else fill in its problem."""
        asked = self._note(member["source"])
        if not asked:
            return self._resolve_mirrored(member)
        name, want = asked
        try:
            listed = self._read(name, None)["versions"]
        except Refusal:
            return self._resolve_mirrored(member)
        member["name"] = name
        offered = {each["version"]: each["yanked"] for each in listed if each["review"] not in WITHHELD}
        wants = sorted({want, *self._ranges.get(name, ())} - {""})
        version = versions.choose(offered, *wants)
        if not version:
            member["problem"] = f"No release here satisfies {' and '.join(wants) or 'this'}"
            return None
        return _fill(member, self._read(name, version))

    def _resolve_mirrored(self, member: Member) -> Package | None:
        """The same for a member from elsewhere, which the registry knows only if it has mirrored it."""
        with suppress(Refusal):
            chosen = self._read(*_id_and_range(member["source"]))
            if not chosen["review"] or chosen["review"]["state"] not in WITHHELD:
                return _fill(member, chosen)
        member["problem"] = _ABSENT if parse_index_source(member["source"]) else "From outside this registry"
        return None


def _fill(member: Member, chosen: Package) -> Package:
    member |= {key: chosen[key] for key in ("name", "version", "summary", "yanked", "deprecated", "contents")}
    [own] = [each for each in chosen["versions"] if each["version"] == chosen["version"]]
    member["advisories"] = [record for record in chosen["advisories"] if record["id"] in own["advisories"]]
    return chosen


def _id_and_range(source: str) -> tuple[str, str | None]:
    """Read the usual spellings of a source. Any other gives an id that no package has."""
    if parsed := parse_index_source(source):
        return f"pypi:{parsed[0]}", parsed[2]
    if npm := re.fullmatch(r"(npm:@?[^@]+)(?:@(.+))?", source):
        return npm[1], npm[2]
    git = re.fullmatch(r"(?:git:)?(?:https?://)?([^@#]+?)(?:\.git)?(?:@([^#]+))?(#.+)?", source)
    return (f"git:{git[1]}{(git[3] or '').replace('subdirectory=', '')}", git[2]) if git else (source, None)
