"""Setting aside the files that are copies of what a scope's lock holds."""

import os
from collections.abc import Sequence
from pathlib import Path

from pi_common.analysis.file_kinds import files_in
from pi_host.packages.elsewhere.items import Item, Site
from pi_host.packages.other_agents.copies import claimed_copies, locked_copies
from pi_host.security.gate.rules import Rules


def not_held(items: Sequence[Item], site: Site, rules: Rules) -> list[Item]:
    """Leave out a site's items whose files are all locked copies, and mark those that only claim to be."""
    if all(item.entry is not None for item in items):
        return list(items)
    locked, claimed = locked_copies(site.scope, rules), claimed_copies(site.scope)
    left = []
    for item in items:
        is_a_file = item.entry is None and item.source is None
        if is_a_file and _real(item.path) in locked:
            item.stray = _stray_in(item, locked)
            if not item.stray:
                continue
        item.is_claimed = is_a_file and _real(item.path) in claimed
        left.append(item)
    return left


def _stray_in(item: Item, locked: set[Path]) -> str:
    """Name the first file in a skill's folder that no lock holds, if there is one."""
    folder = _real(item.path.parent)
    for name in files_in(str(folder)) if item.kind == "skill" else ():
        if folder / name not in locked and os.path.basename(name) != ".DS_Store":
            return name
    return ""


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
