"""One of another agent's things as `pi list --json` and a bill of materials show it, with no secret."""

from collections.abc import Sequence
from typing import Any

from pi_host.packages.elsewhere.items import Item
from pi_host.packages.elsewhere.secrets import fit_to_show
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.report.rows import row_of
from pi_sdk.text import first_few

_MAX_NAMES = 5  # in a line


def source_of(item: Item) -> str:
    """Say where a thing comes from: what a server fetches or reaches, a plugin's source, or its place."""
    return fit_to_show(item).spec if item.kind == "server" else item.source or item.place


def row_of_item(item: Item) -> dict[str, Any]:
    """Describe a thing with all the keys of a package's row. Nothing here keeps it from loading."""
    status = PackageStatus(item.name, source_of(item), item.site.scope.name, item.place)
    status.notes.append(f"{item.described} for other agents, in no lock")
    path = item.path.parent if item.kind == "skill" else item.path
    return row_of(status) | {"kind": "unmanaged", "part": item.kind, "agents": item.agents, "path": str(path)}


def in_brief(items: Sequence[Item]) -> list[list[str]]:
    """Sum things up in a row for each folder or file: how many of which kind, the place, and some names."""
    groups: dict[tuple[str, str], list[str]] = {}
    for item in items:
        groups.setdefault((item.label, item.site.shown(item.found_in or item.path)), []).append(item.name)
    rows = []
    for (label, place), names in groups.items():
        distinct = [name[:60] for name in dict.fromkeys(names)]
        counted = f"{len(names)} {label}s" if names[1:] else f"1 {label}"
        rows.append([counted, place, first_few(distinct, _MAX_NAMES)])
    return rows
