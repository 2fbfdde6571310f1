"""What one release changes from another: first what it may do and who vouches for it, then its files."""

import difflib
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pi_common.signatures import Signer
from pi_registry.inspection.archive_files import Member, is_package_tar, list_members, read_members
from pi_registry.inspection.permission_words import describe_permissions, describe_reach
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database

MAX_TEXT_BYTES = 1 << 20  # of one file, to be shown or compared
MAX_LINES = 20_000  # on one page
MAX_FILES = 300  # compared on one page
MAX_READ_BYTES = 16 << 20  # for one page
MAX_SECONDS = 3  # of matching lines for one page, which can take the square of their number
_WEIGHTY = (
    "Permissions",
    "Code",
    "Secrets",
    "Required settings",
    "In this bundle",
    "Members' terms",
    "Signers",
    "MCP servers",
    "Hook commands",
    "Published by",
    "Origin",
    "Install scripts",
)
_THINGS = {
    "tools": "Tools",
    "commands": "Commands",
    "hooks": "Hooks",
    "skills": "Skills",
    "prompts": "Prompt templates",
    "themes": "Themes",
    "pluginCommands": "Plugin commands",
    "agents": "Subagents",
}


class SummaryChange(NamedTuple):
    """What a release adds and removes under one heading. A weighty one bears on whether to trust it."""

    heading: str
    added: list[str]
    removed: list[str]
    is_weighty: bool


class DiffLine(NamedTuple):
    """One line of a file's diff."""

    kind: str  # same, added, removed or gap
    old: int | None  # its number in the older file
    new: int | None
    text: str


class Side(NamedTuple):
    """A file as it is in one of the two releases."""

    file: Mapping[str, Any]  # the archive
    path: str
    member: Member


@dataclass
class FileChange:
    """A file that differs between two releases. It has no `old` if it was added, and no `new` if removed."""

    old: Side | None
    new: Side | None
    lines: list[DiffLine] = field(default_factory=list)
    omission: str | None = None  # why it has no lines: binary, large or room

    @property
    def side(self) -> Side:
        """The file in the newer release or, if it was removed, in the older."""
        side = self.new or self.old
        assert side
        return side

    @property
    def kind(self) -> str:
        """`changed`, `added` or `removed`."""
        if self.old and self.new:
            return "changed"
        return "added" if self.new else "removed"


def summary(old: Mapping[str, Any] | None, new: Mapping[str, Any]) -> list[SummaryChange]:
    """List what changes in permissions, signers, tools and the like, from one release to another.

    Both are as `catalog.package` gives them, with their `members`. With no older release, all is added.
    """
    before = _traits(old) if old else {}
    changes = []
    for heading, now in _traits(new).items():
        was = before.get(heading, {})
        added = [now[key] for key in now if key not in was]
        removed = [was[key] for key in was if key not in now]
        if added or removed:
            changes.append(SummaryChange(heading, added, removed, heading in _WEIGHTY))
    return changes


def _traits(package: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Map each heading to its things: a key that is the same in both releases, with the text to show."""
    contents, files = package["contents"] or {}, package["files"]
    signers = [Signer(**signer) for file in files for signer in file["signers"]]
    unsigned = {"": "Not signed"} if not all(file["signers"] for file in files) else {}
    settings, mirror = contents.get("settings", ()), package["mirror"]
    tree = mirror["dependencies"] if mirror else ()
    plain = [each for each in settings if each["type"] != "secret"]
    texts = {
        "Permissions": describe_permissions(contents),
        "Code": _kinds_of_code(package),
        "Secrets": [_with_need(each) for each in settings if each["type"] == "secret"],
        "Required settings": [each["name"] for each in plain if each["required"]],
        "In this bundle": list(map(_with_reach, package["members"])),
        "Members' terms": contents.get("terms", ()),
        "Signers": [],
        "MCP servers": list(map(_with_command, contents.get("servers", ()))),
        "Hook commands": list(map(_with_command, contents.get("hookCommands", ()))),
        "Published by": [file["user"] for file in files],
        "Origin": [mirror["origin"], *mirror["submodules"].values()] if mirror else [],
        "Install scripts": [each["id"] for each in tree if each["hasInstallScript"]],
        "Dependencies": [*package["dependencies"], *contents.get("npmDependencies", ())],
        "Python": [file["requires_python"] for file in files if file["requires_python"]],
        "Optional settings": [each["name"] for each in plain if not each["required"]],
        **{heading: [each["name"] for each in contents.get(key, ())] for key, heading in _THINGS.items()},
        "Licence": filter(None, [package["license"]]),
    }
    found = {heading: {text: text for text in each} for heading, each in texts.items()}
    by_identity = {re.sub(r"@refs/tags/\S*", "", str(signer)): str(signer) for signer in signers}
    return found | {"Signers": by_identity | unsigned}


def _kinds_of_code(package: Mapping[str, Any]) -> list[str]:
    """Word what of a release can run. Code that asks for no permission is still code."""
    contents = package["contents"]
    if not contents:
        return ["Only a source archive, which the registry does not read"]
    behaviour = package.get("behaviour") or contents["behaviour"]
    has = {
        "Code that pi runs": contents.get("hasCode"),
        "Scripts in skills, which the model may run with your access": behaviour["scripts"],
    }
    return [words for words in has if has[words]]


def _with_need(secret: Mapping[str, Any]) -> str:
    return f"{secret['name']} ({'required' if secret['required'] else 'optional'})"


def _with_reach(member: Mapping[str, Any]) -> str:
    """Word a bundle's member with what it installs today, and what that asks for."""
    source = " → ".join([*member["through"], member["source"]])
    if "problem" in member:
        return f"{source}. {member['problem']}: what it asks for is not known"
    return f"{source} installs {member['version']}. {describe_reach(member['contents'])}"


def _with_command(entry: Mapping[str, Any]) -> str:
    return f"{entry['name']}: {entry.get('command') or entry['description']}"


def changed_files(
    database: Database, blobs: Blobs, old: Sequence[Mapping[str, Any]], new: Sequence[Mapping[str, Any]]
) -> list[FileChange]:
    """List the files that differ between two releases' archives, as yet without their lines.

    Each new archive is compared with the old one for its platform, or else with the first of its kind.
    """
    changes = []
    for file in new:
        alike = [each for each in old if each["filename"][-4:] == file["filename"][-4:]]
        peer = max(alike, key=lambda each: _tags(each) == _tags(file), default=None)
        before = _sides(peer, list_members(database, blobs, peer)) if peer else {}
        after = _sides(file, list_members(database, blobs, file))
        for key in sorted(before.keys() | after.keys(), key=lambda key: (".dist-info/" in key, key)):
            was, now = before.get(key), after.get(key)
            is_same = was and now and was.member == now.member
            if not is_same and not re.fullmatch(r"[^/]+\.dist-info/RECORD", key):
                changes.append(FileChange(was, now))
    return changes


def _tags(file: Mapping[str, Any]) -> list[str]:
    return str(file["filename"]).split("-")[2:]


def _sides(file: Mapping[str, Any], members: Mapping[str, Member]) -> dict[str, Side]:
    """Key an archive's files by their paths without the version, which names a folder in every archive."""
    versioned = (
        r"^([^/]+)-[^/-]+(?=\.(dist-info|data)/)" if file["filename"].endswith(".whl") else r"^()[^/]+/"
    )
    sides: dict[str, Side] = {}
    for path, member in members.items():
        key = path if is_package_tar(file["filename"]) else re.sub(versioned, r"\1", path)
        sides[key if key not in sides else f"/{path}"] = Side(file, path, member)
    return sides


def compare_lines(blobs: Blobs, changes: Sequence[FileChange]) -> None:
    """Fill in each change's lines or, past a limit, why it has none."""
    room = MAX_READ_BYTES
    wanted: dict[str, tuple[Any, set[str]]] = {}  # an archive's name -> it, and the paths to read in it
    for change in changes:
        sides = [side for side in (change.old, change.new) if side]
        size = sum(side.member.size for side in sides)
        if any(side.member.size > MAX_TEXT_BYTES for side in sides):
            change.omission = "large"
        elif size > room:
            change.omission = "room"
        else:
            room -= size
            for side in sides:
                wanted.setdefault(side.file["filename"], (side.file, set()))[1].add(side.path)
    read = {name: read_members(blobs, file, paths) for name, (file, paths) in wanted.items()}
    room, deadline = MAX_LINES, time.monotonic() + MAX_SECONDS
    for change in (each for each in changes if not each.omission):
        old, new = (
            text_lines(read[s.file["filename"]][s.path]) if s else [] for s in (change.old, change.new)
        )
        if old is None or new is None:
            change.omission = "binary"
            continue
        lines = list(_lines(old, new, deadline))
        if len(lines) > MAX_LINES:
            change.omission = "large"
        elif len(lines) > room:
            change.omission = "room"
        else:
            change.lines = lines
            room -= len(lines)


def text_lines(data: bytes) -> list[str] | None:
    """Split a file into lines with their endings, or return None if it is not text.

    A few stray bytes still count as text, so that they cannot hide a file's code.
    """
    text = data.decode(errors="surrogateescape")
    if len(re.findall("[\0\udc80-\udcff]", text)) > max(len(text) // 10, 4):
        return None
    return re.findall(r"[^\n]*\n|[^\n]+", text)


class _Matcher(difflib.SequenceMatcher[str]):
    """Past its deadline it finds no more in common, so the diff is longer and still true."""

    deadline = 0.0

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        if time.monotonic() > self.deadline or len(self.a) > 5 * MAX_LINES:  # type: ignore[attr-defined]
            return difflib.Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _lines(old: list[str], new: list[str], deadline: float) -> Iterator[DiffLine]:
    matcher = _Matcher(None, old, new)
    matcher.deadline = deadline
    for group in matcher.get_grouped_opcodes():
        if group[0][1] or group[0][3]:
            yield DiffLine("gap", None, None, "")
        for tag, a, a_end, b, b_end in group:
            if tag == "equal":
                yield from (DiffLine("same", a + n + 1, b + n + 1, old[a + n]) for n in range(a_end - a))
            else:
                yield from (DiffLine("removed", n + 1, None, old[n]) for n in range(a, a_end))
                yield from (DiffLine("added", None, n + 1, new[n]) for n in range(b, b_end))
