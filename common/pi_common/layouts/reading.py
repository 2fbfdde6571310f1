"""Reading a package by the first layout that fits."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pi_common.layouts import bare, pi_folder, python_project, wheel
from pi_common.layouts.interface import READING, Contents, Layout
from pi_common.layouts.limits import read_limited
from pi_common.permissions import permissions_of
from pi_sdk.errors import PiError

FOLDER_LAYOUTS: tuple[Layout, ...] = (python_project, pi_folder, bare)
UNREADABLE = "all that it has for other agents"


def read_wheel(top: Path) -> Contents:
    facts = wheel.read(top)
    return _completed(top, top / facts.root, facts) if facts.root != "." or facts.is_package else facts


def read_folder(top: Path) -> Contents:
    if top.is_file():
        if top.suffix not in (".py", ".ts", ".js"):
            raise PiError(f"{top}: a package is a folder, a wheel or one extension file")
        return Contents(top.stem, root="..", resources={"extensions": [f"../{top.name}"]})
    if not top.is_dir():
        raise PiError(f"{top} does not exist")
    layout, found = next((each, facts) for each in FOLDER_LAYOUTS if (facts := each.read(top)))
    return _completed(top, top, found, is_bare=layout is bare)


def read_stored(top: Path, saved: dict[str, Any]) -> Contents:
    """What a store recorded of `top`, or else a new reading if an earlier release understood less of it.

    Consent to a kind of code does not cover more of that kind that only the new reading finds.
    """
    earlier = replace(Contents(**saved), permissions=permissions_of(saved.get("permissions")))
    may_hold_more = earlier.plugin is not None if "left_out" in saved else earlier.is_package
    if saved.get("reading") == READING or not may_hold_more:
        return earlier
    try:
        facts = confined(read_wheel(top) if any(top.glob("*.dist-info")) else read_folder(top))
    except PiError:
        return earlier
    if earlier.plugin is not None and facts.plugin is None:  # past a limit that was set since
        return earlier
    had = earlier.code
    agreed = set(had.values())
    gained = [key for key, kind in facts.code.items() if key not in had and kind in agreed]
    return replace(facts, lost_links=earlier.lost_links, gained=[*earlier.gained, *gained])


def _completed(top: Path, home: Path, found: Contents, *, is_bare: bool = False) -> Contents:
    """With its `mcp.json`, and what it has in `home` for other agents."""
    from pi_common.layouts.plugins.adding import with_plugin

    found = _with_servers(top, found)
    try:
        return with_plugin(top, home, found, is_bare=is_bare)
    except PiError as error:
        if not found.is_package:
            raise
        return replace(found, left_out=[f"{UNREADABLE}: {error.message.replace(f'{top}/', '')}"])


def _with_servers(top: Path, facts: Contents) -> Contents:
    try:
        servers = read_limited(top / facts.root / "mcp.json").get("mcpServers", {})
    except PiError as error:
        return replace(facts, left_out=[error.message.replace(f"{top}/", "")])
    if not isinstance(servers, dict) or not all(isinstance(each, dict) for each in servers.values()):
        return replace(facts, left_out=["its mcp.json, whose `mcpServers` must be an object of objects"])
    own = [name for name, entry in servers.items() if "permissions" in entry]
    notes = [f"`permissions` of its MCP server {name}, which has the package's: use pi.toml" for name in own]
    return replace(facts, servers=servers, left_out=notes)


def references(top: Path) -> list[str]:
    return [entry for layout in FOLDER_LAYOUTS for entry in layout.references(top)]


def confined(facts: Contents) -> Contents:
    """A downloaded package may offer only its own files."""
    for file in (file for files in facts.resources.values() for file in files):
        if file.split("/")[0] == "..":
            raise PiError(f"its manifest names {file}, which is outside the package")
    return facts
