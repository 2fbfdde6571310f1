"""Reading a package by the first layout that fits."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pi_common.frontmatter import read_fields
from pi_common.layouts import bare, pi_folder, python_project, wheel
from pi_common.layouts.hidden_skills import with_hidden_skills
from pi_common.layouts.interface import READING, Contents, Layout
from pi_common.left_out import LeftOut, Omission
from pi_common.limits import read_limited
from pi_common.runnable import LITERAL_KEY, PackagedServer
from pi_sdk.errors import PiError
from pi_sdk.mcp_entries import entries_in

FOLDER_LAYOUTS: tuple[Layout, ...] = (python_project, pi_folder)  # a folder that fits none is read as `bare`
_READ_DIFFERENTLY_SINCE = (
    "plugin.json",
    ".plugin",
    ".github/plugin",
    "agents",
    "skills",
    "SKILL.md",
    "mcp.json",
)


def read_wheel(top: Path) -> Contents:
    """Return what the wheel that is unpacked in `top` holds."""
    facts = wheel.read(top)
    if facts.root == "." and not facts.is_package:  # a library
        return facts
    return _completed(top, top / facts.root, facts)


def read_folder(top: Path) -> Contents:
    """Return what a folder holds. `top` may also be one extension's file."""
    if top.is_file():
        if top.suffix not in (".py", ".ts", ".js"):
            raise PiError(f"{top}: a package is a folder, a wheel or one extension file")
        return Contents(top.stem, root="..", resources={"extensions": [f"../{top.name}"]})
    if not top.is_dir():
        raise PiError(f"{top} does not exist")
    for layout in FOLDER_LAYOUTS:
        if found := layout.read(top):
            return _completed(top, top, found)
    return _completed(top, top, bare.read(top), is_bare=True)


def read_unpacked(top: Path) -> Contents:
    """Return what an unpacked archive holds, whether or not it was a wheel."""
    return read_wheel(top) if any(top.glob("*.dist-info")) else read_folder(top)


def read_stored(top: Path, saved: dict[str, Any]) -> Contents:
    """Return what the store `saved` of `top`, or read it again if an earlier release understood less of it.

    Consent to a kind of code does not cover more of that kind that only the new reading finds.
    """
    earlier = Contents.from_table(saved)
    if saved.get("reading") == READING or not _may_hold_more(top, earlier, is_first="left_out" not in saved):
        return earlier
    try:
        facts = self_contained(read_unpacked(top))
    except PiError:
        return earlier
    if earlier.plugin is not None and facts.plugin is None:  # past a limit that was set since
        return earlier
    if facts.unreadable and not earlier.unreadable:  # by rules that it was not held to when it was installed
        return earlier
    # Nobody was asked for a setting that only the new reading finds, so it loads without one, as it did.
    settings = {
        name: setting if name in earlier.settings else {**setting, "required": False}
        for name, setting in facts.settings.items()
    }
    facts = replace(facts, settings=settings)
    had = earlier.code
    agreed = set(had.values())
    gained = [key for key, kind in facts.code.items() if key not in had and kind in agreed]
    return replace(facts, lost_links=earlier.lost_links, gained=[*earlier.gained, *gained])


def _may_hold_more(top: Path, earlier: Contents, *, is_first: bool) -> bool:
    """Whether reading again could find more. `is_first` says that no plugin was understood at the time."""
    if earlier.plugin is not None or (is_first and earlier.is_package):
        return True
    if earlier.import_root and not earlier.is_package:  # a library
        return False
    return any((top / earlier.root / name).exists() for name in _READ_DIFFERENTLY_SINCE)


def _completed(top: Path, home: Path, found: Contents, *, is_bare: bool = False) -> Contents:
    """Add the servers of its `mcp.json`, and what it has in `home` for other agents."""
    from pi_common.layouts.plugins.adding import with_plugin
    from pi_common.layouts.plugins.choosing import is_all_or_nothing

    found = _with_servers(top, found)
    try:
        found = with_plugin(top, home, found, is_bare=is_bare)
        if home == top:
            found = with_hidden_skills(top, found)
        return found if found.plugin is not None else _with_skills_checked(top, found)
    except PiError as error:
        if not found.is_package or is_all_or_nothing(home, found):
            raise
        unreadable = LeftOut.of(Omission.UNREADABLE, error.message.replace(f"{top}/", ""))
        return replace(found, left_out=[*found.left_out, unreadable])


def _with_servers(top: Path, facts: Contents) -> Contents:
    file = os.path.join(facts.root, "mcp.json")
    try:
        entries = read_limited(top / file).get("mcpServers", {})
    except PiError as error:
        reason = error.message.replace(f"{top}/", "")
        return replace(facts, left_out=[LeftOut.of(Omission.SERVERS_UNREADABLE, reason)])
    if not isinstance(entries, dict):
        return replace(facts, left_out=[LeftOut(Omission.SERVERS_MISSHAPEN)])
    servers, left_out = [], []
    for name, entry in entries_in(entries).items():
        if not isinstance(entry, dict):
            left_out.append(LeftOut.of(Omission.SERVER_INCOMPLETE, name))
            continue
        entry.pop(LITERAL_KEY, None)  # only an entry that has been checked as such may be marked so
        servers.append(PackagedServer(name, entry, os.path.normpath(file)))
        if "permissions" in entry:
            left_out.append(LeftOut.of(Omission.SERVER_PERMISSIONS, name))
    return replace(facts, servers=servers, left_out=left_out)


def _with_skills_checked(top: Path, facts: Contents) -> Contents:
    """Name the skills that Pi's rules will refuse when they are loaded."""
    left_out = list(facts.left_out)
    for file in facts.resources.get("skills", ()):
        try:
            description = read_fields(top / file).get("description")
            if not (isinstance(description, str) and description.strip()):
                left_out.append(LeftOut.of(Omission.UNUSABLE, file, "it has no `description`"))
        except PiError as error:
            left_out.append(LeftOut.of(Omission.UNUSABLE, file, error.message.partition(": ")[2]))
    return replace(facts, left_out=left_out)


def references(top: Path) -> list[str]:
    """List the paths and globs that a folder's manifests name, which may lie outside it. Never raises."""
    return [entry for layout in FOLDER_LAYOUTS for entry in layout.references(top)]


def self_contained(facts: Contents) -> Contents:
    """Return `facts`, or raise if a resource lies outside the package, as none of a download may."""
    for file in (file for files in facts.resources.values() for file in files):
        if file.split("/")[0] == "..":
            raise PiError(f"its manifest names {file}, which is outside the package")
    return facts
