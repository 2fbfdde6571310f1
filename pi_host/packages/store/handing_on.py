"""Giving the files that a package has written to the version that takes its place."""

import filecmp
import os
import stat
from os.path import getmtime
from pathlib import Path

from pi_host.packages.store.artefacts import PackageStore, file_hash, scan
from pi_host.packages.store.own_files import copy_files, has_room, own_files

_NPMS_FILES = ("package-lock.json", ".npmignore", ".gitignore")  # which npm itself writes or renames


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


def take_over(store: PackageStore, copy: Path, key: str) -> tuple[list[str], list[str]]:
    """Copy what a package has written beside its code in Pi's copy of it, such as its settings.

    Return the paths that were copied, and those of locked files that were edited there, which are not.
    """
    record, target = store.record(key), store.tree(key)
    if record is None:
        return [], []
    found = {}
    for folder, folders, files in os.walk(copy):
        folders[:] = [name for name in folders if name not in (".git", "node_modules")]
        for file in (Path(folder, name) for name in files if name not in _NPMS_FILES):
            if file.is_file() and not file.is_symlink():
                flag = "+x" if file.stat().st_mode & stat.S_IXUSR else ""
                found[str(file.relative_to(copy))] = file_hash(file) + flag
    own = [path for path in own_files(found, record.files) if has_room(path, target)]
    copied = sorted(path for path in own if not (target / path).exists())
    copy_files(copied, copy, target)
    edited = [
        path
        for path in sorted(found.keys() & record.files.keys())
        if found[path].removesuffix("+x") != record.files[path].removesuffix("+x")
    ]
    return copied, edited
