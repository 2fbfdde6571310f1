"""Deciding what may become of one copy: a skill's folder, or a single file."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pi_host.packages.other_agents.changes import Changes, CopyChange, Difference, Kind
from pi_host.packages.other_agents.placing import check_can_place
from pi_host.packages.other_agents.skill_files import BY_PRODUCTS, hash_of
from pi_host.packages.other_agents.wanted import WantedCopy
from pi_host.packages.store.artefacts import file_hash
from pi_host.security.copies.record import WHOLE_FILE, WrittenCopy


def plan_copy(
    changes: Changes, path: Path, wanted: WantedCopy | None, written: Sequence[WrittenCopy]
) -> None:
    """Add to a plan what makes a copy as it is wanted, unless it is the user's or they have edited it."""
    package = wanted.package if wanted else written[0].package
    files = wanted.files if wanted else {}
    hashes = {name: content.hash for name, content in files.items()}

    def differs(kind: Kind, name: str = WHOLE_FILE) -> None:
        changes.differences.append(Difference(kind, package, path / name, is_wanted=wanted is not None))

    ours: dict[str, set[str]] = {}
    for version in (hashes, *(each.files for each in written)):
        for name, hash_ in version.items():
            ours.setdefault(name, set()).add(hash_.removesuffix("+x"))
    found = dict(files_in(path, ours))
    if found and not written:
        if found != hashes:
            differs("taken")
        return
    edited = [name for name in found if _is_edited(name, found[name], ours)]
    if edited:
        for name in edited:
            differs("edited", name)
        changes.after.copies.extend(written if wanted else ())
        return
    carried = [name for name in found if name not in ours]
    added = [name for name in carried if BY_PRODUCTS.isdisjoint(name.split("/"))]
    for name in added if wanted else ():
        differs("added", name)
    present = {name: hash_ for name, hash_ in found.items() if name in ours}
    if present != hashes:
        differs("unwanted" if not wanted else "outdated" if present else "missing")
        change = CopyChange(path, files, carried if wanted or added else ())
        check_can_place(change)
        changes.copies.append(change)
    if wanted:
        changes.after.copies.append(WrittenCopy(path, package, hashes))


def _is_edited(name: str, hash_: str, ours: Mapping[str, set[str]]) -> bool:
    """Whether a file is not as it was written, or lies where a folder of ours goes, or the reverse."""
    if name in ours:
        return hash_.removesuffix("+x") not in ours[name]
    if WHOLE_FILE in (name, *ours):
        return True
    return any(own.startswith(f"{name}/") or name.startswith(f"{own}/") for own in ours)


def files_in(copy: Path, ours: Mapping[str, set[str]]) -> Iterator[tuple[str, str]]:
    """List a copy's files with their hashes. Only those in `ours` are read, and no link is followed."""
    pending = [WHOLE_FILE]
    while pending:
        name = pending.pop()
        path = f"{copy}/{name}" if name else str(copy)
        try:
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISDIR(mode):
            pending += [f"{name}/{child}" if name else child for child in os.listdir(path)]
        elif stat.S_ISREG(mode) and name in ours:
            yield name, _hash_but_for_line_ends(path, ours[name]) + ("+x" if mode & stat.S_IXUSR else "")
        else:
            yield name, "unread"


def _hash_but_for_line_ends(path: str, known: set[str]) -> str:
    """git may have changed the line ends of a committed copy, which is no edit."""
    hash_ = file_hash(path)
    if hash_ in known:
        return hash_
    with_lf = Path(path).read_bytes().replace(b"\r\n", b"\n")
    others = map(hash_of, (with_lf, with_lf.replace(b"\n", b"\r\n")))
    return next((each for each in others if each in known), hash_)
