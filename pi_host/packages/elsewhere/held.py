"""Setting aside the files that are copies of what a scope's lock holds."""

import os
from collections.abc import Sequence
from itertools import islice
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
        if is_a_file and _is_held(item, locked):
            continue
        item.is_claimed = is_a_file and _real(item.path) in claimed
        left.append(item)
    return left


def _is_held(item: Item, locked: set[Path]) -> bool:
    if _real(item.path) not in locked:
        return False
    if item.kind != "skill":
        return True
    folder = _real(item.path.parent)
    return all(folder / name in locked for name in islice(files_in(str(folder)), len(locked) + 1))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
