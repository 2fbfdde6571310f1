"""Giving the files that a package has written to the version that takes its place."""

import filecmp
from os.path import getmtime
from pathlib import Path

from pi_host.packages.store.artefacts import PackageStore, scan
from pi_host.packages.store.own_files import copy_files, has_room, own_files


def hand_on(store: PackageStore, old_key: str, new_key: str) -> list[str]:
    """Copy a package's own files from one version's tree to another's.

    Where both have a file, the locked one stays, or else the newer. The other is set aside under `new_key`,
    and its path is returned.
    """
    old, new = store.record(old_key), store.record(new_key)
    if old is None or new is None:
        return []
    source, target = store.tree(old_key), store.tree(new_key)
    found = scan(source, old)[0]
    own = {path: found[path] for path in own_files(found, old.files)}
    if not own:
        return []
    there = scan(target, new)[0]
    differing = {path for path in own if path not in there or not _is_same(source / path, target / path)}
    fitting = {path for path in differing & own_files(own, new.files) if has_room(path, target)}
    wanted = {
        path for path in fitting if path not in there or getmtime(source / path) > getmtime(target / path)
    }
    unwanted, overwritten = differing - wanted, wanted & there.keys()
    store.set_aside(unwanted, source, new_key)
    store.set_aside(overwritten, target, new_key)
    copy_files(wanted, source, target)
    return sorted(unwanted | overwritten)


def _is_same(one: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(one, other, shallow=False)
