"""The `packages` list of a settings file: reading it, finding an entry and adding one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pi_common.layouts.interface import canonical
from pi_common.layouts.resources import HOST_ONLY, KINDS
from pi_common.manifest import parse_permissions, permissions_in
from pi_common.permissions import Permissions
from pi_host.packages.lock import Pin, reachable
from pi_host.packages.scopes.files import Entry, ScopeFiles, spec_of, with_spec
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parsing import may_mean_folder, parse_source
from pi_host.security.gate.narrowing import narrowed
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.parsing import check_case
from pi_sdk.records import record

MEMBERS = "memberPermissions"
_SET_BY_COMMANDS = ("permissions", MEMBERS, "override")


@record
class Listed:
    """One entry of `packages`, with its source understood or the reason why it is not."""

    entry: Entry
    source: Source | None  # none if it cannot be understood
    problem: PiError | None = None
    is_delta: bool = False  # it only switches resources of a package that the user's scope holds

    @property
    def spec(self) -> str:
        """Its source as written, less any credentials."""
        return redact(spec_of(self.entry))

    @property
    def table(self) -> dict[str, Any]:
        """The entry as an object, even if it was written as a string."""
        return self.entry if isinstance(self.entry, dict) else {"source": self.entry}

    @property
    def permissions(self) -> Permissions | None:
        """The permissions that the entry confines its package to, with all that it brings."""
        return permissions_in(self.table, f"the settings of {self.spec}")

    @property
    def member_permissions(self) -> dict[str, Permissions]:
        """The permissions that the entry gives to single members of its bundle, by their ids."""
        members, where = self.table.get(MEMBERS, {}), f"the settings of {self.spec}: `{MEMBERS}`"
        if not isinstance(members, dict):
            raise PiError(f"{where} must map each member's id to its permissions")
        return {id_: parse_permissions(table, where) for id_, table in members.items()}

    @property
    def overrides(self) -> bool:
        """Whether it stands in for what bundles ask of the same package."""
        return self.table.get("override") is True

    def with_keys(self, **keys: Any) -> "Listed":
        """Return the entry with these keys set."""
        return replace(self, entry=self.table | keys)

    def hidden_from_pi(self) -> "Listed":
        """Return the entry with the prefix that makes Pi pass over it."""
        return replace(self, entry=with_spec(self.entry, HOST_ONLY + spec_of(self.entry)))

    def rolled_back(self, written: "Listed", earlier: "Listed") -> "Listed":
        """Return the entry with its earlier source, and without what commands have set on it since.

        `written` is the entry as the last command left it. What the user has changed by hand since then
        stays.
        """
        own, new, old = self.table, written.table, earlier.table
        undone = [key for key in _SET_BY_COMMANDS if own.get(key) == new.get(key) != old.get(key)]
        kept = {k: v for k, v in own.items() if k not in undone} | {k: old[k] for k in undone if k in old}
        entry = self.entry
        if undone:
            entry = kept if len(kept) > 1 else old["source"]
        return replace(earlier, entry=with_spec(entry, old["source"]))

    def confined_to(self, permissions: Permissions) -> "Listed":
        """Return the entry with these permissions."""
        return self.with_keys(permissions=permissions.as_written())

    def with_members(self, members: Mapping[str, Permissions]) -> "Listed":
        """Return the entry with these permissions for the members of its bundle."""
        return self.with_keys(**{MEMBERS: {id_: members[id_].as_written() for id_ in sorted(members)}})

    def with_full_access(self) -> "Listed":
        """Return the entry without the permissions that confine its package and that one's members."""
        kept = {key: value for key, value in self.table.items() if key not in ("permissions", MEMBERS)}
        if kept == self.table:
            return self
        return replace(self, entry=kept if len(kept) > 1 else kept["source"])


def read_entries(entries: Sequence[Entry], scope: ScopeFiles) -> list[Listed]:
    """Understand each entry of a scope.

    One that cannot be understood gets a `problem`, and stops no other.
    """
    listed = []
    for entry in entries:
        is_delta = scope.name == "project" and isinstance(entry, dict) and entry.get("autoload") is False
        try:
            item = Listed(entry, parse_source(spec_of(entry), scope.folder), is_delta=is_delta)
            check_case(item.table, (*KINDS, "autoload", MEMBERS), item.spec)
            if (item.member_permissions or item.permissions is not None) and is_delta:
                raise PiError(
                    f"{item.spec} only filters a package of the user's, so it takes no `permissions`"
                )
            if not isinstance(item.table.get("override", False), bool):
                raise PiError(f"{item.spec}: `override` must be true or false")
            listed.append(item)
        except PiError as error:
            listed.append(Listed(entry, None, PiError(f"{scope.settings_path}: {error.message}", error.hint)))
    return listed


def confinements(
    listed: Sequence[Listed],
    pins: Sequence[Pin],
    terms: Mapping[str, Sequence[Mapping[str, Any]]],
    standing: Mapping[str, Permissions] | None = None,
) -> dict[str, Permissions]:
    """Map the id of each confined package to its permissions. What several entries bring is held to each.

    A bundle's `terms` and `memberPermissions` count as a member's entry does, unless that has permissions.
    Each of `memberPermissions` is for that one package, and not for what it brings.
    `standing` holds more limits, by id, which apply in any case.
    """
    own = [
        (item.source.id, item.permissions) for item in listed if item.source and item.permissions is not None
    ]
    of_bundles = [
        (id_, Permissions.from_table(each["permissions"]))
        for id_ in terms.keys() - dict(own).keys()
        for each in terms[id_]
        if "permissions" in each
    ]
    roots = [*own, *of_bundles, *(standing or {}).items()]
    limits = [(id_, wanted) for root, wanted in roots for id_ in reachable(pins, [root])]
    of_members = [each for item in listed if item.source for each in item.member_permissions.items()]
    limits += [(id_, wanted) for id_, wanted in of_members if id_ not in dict(own)]
    confined: dict[str, Permissions] = {}
    for id_, wanted in limits:
        confined[id_] = narrowed(confined[id_], wanted) if id_ in confined else wanted
    return confined


def entry_key(item: Listed) -> str:
    """Return a key that is the same for every version of an entry: usually its package's id."""
    key = item.source.id if item.source else item.spec
    return f"filter of {key}" if item.is_delta else key


def typed_source(text: str, scope: ScopeFiles) -> Source:
    """Read a source from the command line, with a path made to count from the settings file."""
    cwd = scope.places.cwd
    source = parse_source(text.removeprefix(HOST_ONLY), cwd)
    if may_mean_folder(source, cwd):
        raise PiError(f"{text} is both a folder here and a package's name", f"Write ./{text} or pypi:{text}")
    if not source.origin.startswith("path:"):
        return source
    is_in_project = scope.name == "project" and Path(source.location).is_relative_to(cwd)
    if not is_in_project and (os.path.isabs(source.spec) or source.spec.startswith("~")):
        return source
    path = os.path.relpath(source.location, os.path.realpath(scope.folder))
    if os.path.normpath(scope.folder / path) != source.location:  # the scope's folder is a link
        return parse_source(source.location, scope.folder)
    return parse_source(path if path.startswith(".") else f"./{path}", scope.folder)


def with_source(listed: Sequence[Listed], source: Source) -> list[Listed]:
    """Return the list with this source in it once, keeping an earlier version's place and filters."""
    same = [item for item in listed if item.source and item.source.is_same_package(source)]
    if not same:
        return [*listed, Listed(source.spec, source)]
    entry = same[0].entry
    if isinstance(entry, dict) and same[0].is_delta:
        entry = {key: value for key, value in entry.items() if key != "autoload"}
    if same[0].source and same[0].source.spec == source.spec and source.location == redact(source.location):
        new = replace(same[0], entry=entry, is_delta=False)  # as the user wrote it, with any credentials
    else:
        new = Listed(with_spec(entry, source.spec), source)
    return [new if item is same[0] else item for item in listed if item is same[0] or item not in same]


def find_entries(listed: Sequence[Listed], pins: Sequence[Pin], target: str, cwd: Path) -> list[Listed]:
    """Return the entries that a name or a source means."""
    target = target.removeprefix(HOST_ONLY)
    if exact := [item for item in listed if target in (spec_of(item.entry), item.spec)]:
        return exact
    ids = pinned_ids(pins, target, cwd)
    typed = _parsed(target, cwd)
    found = [
        item
        for item in listed
        if item.source
        and (
            item.source.id in ids
            or item.source.name == target
            or (typed and item.source.is_same_package(typed))
        )
    ]
    if len({item.source.id for item in found if item.source}) > 1:
        raise PiError(f"{target} could mean {' or '.join(item.spec for item in found)}", "Give its source.")
    return found


def matching_ids(listed: Sequence[Listed], pins: Sequence[Pin], target: str, cwd: Path) -> set[str]:
    """Return the ids, in the settings or only in the lock, that a name or a source means."""
    entries = find_entries(listed, pins, target, cwd)
    return {item.source.id for item in entries if item.source} or pinned_ids(pins, target, cwd)


def pinned_ids(pins: Sequence[Pin], target: str, cwd: Path) -> set[str]:
    """Return the ids of the pins that a name or a source means."""
    typed = _parsed(target, cwd)
    return {
        pin.id
        for pin in pins
        if canonical(target) == canonical(pin.name)
        or target in (pin.id, pin.requested)
        or (typed and typed.id == pin.id)
    }


def _parsed(target: str, cwd: Path) -> Source | None:
    try:
        return parse_source(target, cwd)
    except PiError:
        return None
