"""`pi.lock`: what a scope's settings resolved to."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, fields, replace
from pathlib import Path
from typing import Any, Self

from pi_common.manifest import check_keys, parse_permissions, parse_toml, strings
from pi_common.modules import LINE, PLACE, is_inner_path
from pi_common.permissions import Permissions, table_of
from pi_common.signatures import Signer
from pi_sdk.errors import PiError
from pi_sdk.records import record
from pi_sdk.text import MAX_FILE_BYTES

VERSION = 3  # a lock is written in the lowest format that holds it: see `Pin.format`
_HEADER = "# Written by `pi install`. Commit it; after a merge conflict, run `pi install`.\n"
_CONFLICT = re.compile(r"^<{7}.*\n((?:.*\n)*?)(?:\|{7}.*\n(?:.*\n)*?)?={7}\n((?:.*\n)*?)>{7}.*\n?", re.M)
_SHAPES = {
    "id": r"pypi:[a-z0-9][a-z0-9-]*|(npm|git|path|example):.+",
    "version": r"\w[\w.+!-]*",
    "commit": r"[0-9a-f]{40}",
    "digest": r"sha256:[0-9a-f]{64}",
    "follows": r"tag|branch|commit",
    "runtime": r"node",
}
_HASH = re.compile(r"sha256:[0-9a-f]{64}|sha(1|256|384|512)-[\w+/=]+")
_SUBMODULE = re.compile(r"git:.+@[0-9a-f]{40}")
_NEEDED = {"pypi": ("version", "files"), "npm": ("version", "files"), "git": ("commit", "follows", "digest")}


@record
class Pin:
    """One exact release of a package or library, as the lock records it."""

    name: str
    id: str
    version: str | None = None
    requested: str | None = None  # its entry in the settings; none for what another package brings
    library: bool = False  # a Python dependency that is not itself a package
    index: str | None = None
    marker: str | None = None  # only where platforms need different versions
    url: str | None = None
    ref: str | None = None
    follows: str | None = None
    commit: str | None = None
    digest: str | None = None  # of the unpacked content
    runtime: str | None = None  # set if it has TypeScript, and `modules` is all that this needs
    dependencies: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)  # archive name -> hash, for every platform
    signer: Signer | None = None
    permissions: Permissions | None = None
    modules: Mapping[str, str] = field(default_factory=dict)  # its npm dependencies, for every platform
    links: Mapping[str, str] = field(default_factory=dict)  # a place in `node_modules` -> a folder of its own
    submodules: Mapping[str, str] = field(default_factory=dict)  # a path in its repository -> `ID@COMMIT`
    siblings: tuple[str, ...] = ()  # the folders of its repository's other npm workspaces that it needs
    server: str | None = None  # the MCP server that it is there for: NAME, or PACKAGE'S ID/NAME

    @property
    def kind(self) -> str:
        """The kind of its source: `index`, `wheel`, `npm`, `git` or `folder`."""
        prefix = self.id.partition(":")[0]
        if prefix == "pypi":
            return "index" if self.index else "wheel"
        return "folder" if prefix in ("path", "example") else prefix

    @property
    def format(self) -> int:
        """The lowest version of the lock that can hold it."""
        has_node = self.runtime or self.server
        if (
            self.links
            or self.submodules
            or self.siblings
            or self.id.startswith("example:")
            or (self.modules and not has_node)
        ):
            return 3
        return 2 if has_node else 1

    @property
    def has_tree(self) -> bool:
        """Whether npm has chosen its dependencies, even if it turned out to have none."""
        return bool(self.runtime or self.server or self.modules or self.links)

    @property
    def slot(self) -> str:
        """Its key within a scope.

        Each server has its own version of a thing, so an id alone is not enough.
        """
        return f"mcp:{self.server} {self.id}" if self.server else self.id

    @property
    def release(self) -> str:
        """Its version or commit, in a word or two for the user."""
        if self.commit:
            return (
                self.commit[:10] if self.follows == "commit" else f"{self.ref or 'HEAD'} ({self.commit[:10]})"
            )
        return self.version or "local"

    @property
    def is_remote(self) -> bool:
        """Whether the lock says enough to fetch it from anywhere."""
        return bool(self.index or self.url or self.kind == "npm")

    @property
    def releases(self) -> list[str]:
        """The names, in the record of recalls, of itself and then of its npm dependencies."""
        modules = (f"npm:{line.partition(' ')[0]}" for line in self.modules.values())
        return [f"{self.id}@{self.commit or self.version}", *modules]

    def same_release(self, other: "Pin") -> bool:
        """Say whether two pins name one release, even if its server now offers other bytes for it."""
        return (self.kind, self.version, self.commit) == (other.kind, other.version, other.commit)

    def same_content(self, other: "Pin") -> bool:
        """Say whether two pins name one release with the same files."""
        is_same = (self.version, self.commit, self.files) == (other.version, other.commit, other.files)
        return is_same and (self.submodules, self.siblings) == (other.submodules, other.siblings)

    def same_tree(self, other: "Pin") -> bool:
        """Say whether two pins have the same `node_modules`."""
        return (self.modules, self.links) == (other.modules, other.links)

    def table(self) -> dict[str, Any]:
        """Return the pin as the lock holds it, without the keys that are empty."""
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        values["dependencies"], values["siblings"] = list(self.dependencies), list(self.siblings)
        for key in ("files", "modules", "links", "submodules"):
            values[key] = dict(sorted(values[key].items()))
        values["permissions"] = table_of(self.permissions)
        if self.signer:
            name, issuer = self.signer.name, self.signer.issuer
            values["signer"] = {"identity": name, "issuer": issuer} if issuer else {"key": name}
        return {key: value for key, value in values.items() if value}

    @classmethod
    def from_table(cls, table: Any, where: str) -> Self:
        """Check and read one `[[package]]` table. `where` names the file in errors."""
        if not isinstance(table, dict) or not isinstance(table.get("id"), str):
            raise PiError(f"{where}: a package has no `id`")
        where = f"{where}: {table['id']}"
        check_keys(table, _FIELDS, where)
        for key in ("name", *_NEEDED.get(table["id"].partition(":")[0], ())):
            if not table.get(key):
                raise PiError(f"{where}: `{key}` is missing")
        for key, value in table.items():
            if not _is_valid(key, value):
                raise PiError(f"{where}: `{key}` is not valid")
        signer, permissions = table.get("signer"), table.get("permissions")
        parsed: dict[str, Any] = {
            "dependencies": strings(table, "dependencies", where),
            "siblings": tuple(table.get("siblings", ())),
            "signer": signer and Signer(signer.get("key") or signer["identity"], signer.get("issuer")),
            "permissions": None if permissions is None else parse_permissions(permissions, where),
        }
        return cls(**table | parsed)


_FIELDS = [f.name for f in fields(Pin)]


def _is_valid(key: str, value: Any) -> bool:
    if key == "files":
        return isinstance(value, dict) and all(
            re.fullmatch(r"\w[\w.+!-]*", name) and _HASH.fullmatch(str(sum_)) for name, sum_ in value.items()
        )
    if key == "modules":
        return isinstance(value, dict) and all(
            PLACE.fullmatch(place) and LINE.fullmatch(str(line)) for place, line in value.items()
        )
    if key == "links":
        return isinstance(value, dict) and all(
            PLACE.fullmatch(place) and is_inner_path(folder) for place, folder in value.items()
        )
    if key == "submodules":
        return isinstance(value, dict) and all(
            is_inner_path(path) and _SUBMODULE.fullmatch(str(pinned)) for path, pinned in value.items()
        )
    if key == "siblings":
        return isinstance(value, list) and all(map(is_inner_path, value))
    if key == "signer":
        shaped = isinstance(value, dict) and set(value) in ({"key"}, {"identity", "issuer"})
        return shaped and all(part and isinstance(part, str) for part in value.values())
    if key in ("library", "dependencies", "permissions"):
        return key != "library" or isinstance(value, bool)
    return isinstance(value, str) and re.fullmatch(_SHAPES.get(key, ".+"), value) is not None


def format_lock(pins: Iterable[Pin]) -> str:
    """Write the text of a lock. The same pins give the same text, in any order."""
    import tomli_w

    tables, pins = [], sorted(pins, key=lambda pin: (pin.server or "", pin.id, pin.version or ""))
    for pin in pins:
        body = re.sub(r"^\[(?=\w+\]$)", "[package.", tomli_w.dumps(pin.table()), flags=re.M)
        tables.append("\n[[package]]\n" + body.replace("\n\n", "\n"))
    version = max((pin.format for pin in pins), default=1)
    return f"{_HEADER}version = {version}\n{''.join(tables)}"


def parse_lock(text: str, path: Path) -> list[Pin]:
    """Check and read the text of a lock. `path` names it in errors."""
    if has_conflict(text):
        raise PiError(f"{path} has git conflict markers", "Run `pi install` to repair it.")
    try:
        document = parse_toml(text, str(path), MAX_FILE_BYTES)
        version = document.get("version", None if document else VERSION)
        packages = document.get("package", [])
        if type(version) is not int or not isinstance(packages, list):
            raise PiError(f"{path}: not a pi lock")
        pins = [Pin.from_table(table, str(path)) for table in packages] if version <= VERSION else []
    except PiError as error:
        raise PiError(error.message, "Restore the lock, or delete it and run `pi install`.") from None
    if version > VERSION:
        raise PiError(f"{path} has format {version}, newer than this pi-host reads", "Upgrade pi-host.")
    return pins


def has_conflict(text: str) -> bool:
    """Say whether the text holds git's conflict markers."""
    return "<<<<<<<" in text and _CONFLICT.search(text) is not None


def parse_both_sides(text: str, path: Path) -> list[Pin]:
    """Read every pin of a lock, even one with merge conflicts. Our side's come before theirs."""
    if not has_conflict(text):
        return parse_lock(text, path)
    ours, theirs = (parse_lock(_CONFLICT.sub(side, text), path) for side in (r"\1", r"\2"))
    return ours + [pin for pin in theirs if pin not in ours]


def pins_for(pins: Iterable[Pin], server: str | None = None) -> list[Pin]:
    """Pick out the pins of one MCP server or, with no server named, those of the packages."""
    return [pin for pin in pins if pin.server == server]


def reachable(pins: Sequence[Pin], roots: Iterable[str]) -> set[str]:
    """Return the ids of the roots and of all that they depend on."""
    edges: dict[str, list[str]] = {}
    for pin in pins:
        edges.setdefault(pin.id, []).extend(pin.dependencies)
    found, pending = set(), list(roots)
    while pending:
        if (id_ := pending.pop()) not in found:
            found.add(id_)
            pending += edges.get(id_, ())
    return found


def without(pins: Sequence[Pin], ids: set[str]) -> list[Pin]:
    """Return the lock as it is once these ids are no longer asked for. What only they needed goes too."""
    own = [replace(pin, requested=None) if pin.id in ids else pin for pin in pins_for(pins)]
    needed = reachable(own, (pin.id for pin in own if pin.requested))
    served = [pin for pin in pins if pin.server and pin.server.rpartition("/")[0] in {"", *needed}]
    return [pin for pin in own if pin.id in needed] + served
