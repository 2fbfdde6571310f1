"""The user's store: each artefact once, named by its hash, whose files are never changed in place.

KEY in `trees/` is the content, in `archives/` what it was unpacked from, and in `records/` what is
known of it. The record is written last, so an artefact without one does not exist. KEY in `aside/` holds
files that had to make way for the locked ones, until the user deletes them.
"""

import fcntl
import hashlib
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from pi_common.digests import tree_digest
from pi_common.layouts.interface import Contents
from pi_common.layouts.reading import read_folder, read_stored, read_wheel, self_contained
from pi_host.config.places import STORE, Places
from pi_host.packages.store.marks import marks, marks_in
from pi_host.packages.store.own_files import copy_files, has_room, own_files
from pi_sdk.errors import PiError
from pi_sdk.files import write_atomically

if TYPE_CHECKING:
    from pi_host.security.signatures.verification import Verified

UNREAD = "sha256:unread"
_BYTECODE = re.compile(r"(^|/)__pycache__/[^/]+\.pyc$")


@dataclass(frozen=True)
class ArtefactRecord:
    """What the store knows of one artefact: its files' hashes, what they hold, and its signatures."""

    key: str
    files: Mapping[str, str]  # path -> hash
    facts: Contents
    evidence: Sequence[Mapping[str, Any]]
    archive: str  # its hash
    paths: Sequence[str] = ()  # every file and folder, and their marks when last seen to be right
    marks: Sequence[int] = ()

    @property
    def digest(self) -> str:
        """One hash of all its files' paths and contents."""
        return tree_digest(self.files)


class PackageStore:
    """The downloaded packages of one user, which all their scopes share. Each is filed under a key."""

    def __init__(self, places: Places) -> None:
        self.folder = (places.spare_dir or places.agent_dir) / STORE
        self._own = places.agent_dir / STORE
        self.cache_dir = places.cache_dir
        self.added: set[str] = set()

    def tree(self, key: str) -> Path:
        """Return the folder of an artefact's unpacked files."""
        return self._place("trees", key)

    def archive(self, key: str) -> Path:
        """Return the file that an artefact was unpacked from."""
        return self._place("archives", key)

    def aside(self, key: str) -> Path:
        """Return the folder that keeps whatever differed when an artefact was restored."""
        return self.folder / "aside" / key

    def _place(self, kind: str, key: str) -> Path:
        is_spare = self.folder != self._own and (self.folder / kind / key).exists()
        return (self.folder if is_spare else self._own) / kind / key

    @property
    def is_writable(self) -> bool:
        """Whether this user can add to the store."""
        return os.access(next(filter(os.path.exists, (self._own, *self._own.parents))), os.W_OK)

    def scratch(self) -> Path:
        """Return a new path for work in progress. It lasts while the store is held."""
        return self.folder / "tmp" / os.urandom(8).hex()

    @contextmanager
    def held(self, note: Callable[[str], None]) -> Iterator[None]:
        """Keep other commands out. The system lets go when the process ends, however it ends."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / "lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                note("Waiting for another pi command to finish with the packages...")
                fcntl.flock(lock, fcntl.LOCK_EX)
            for name in ("trees", "archives", "records", "aside", "tmp"):
                (self.folder / name).mkdir(exist_ok=True)
            try:
                yield
            finally:
                shutil.rmtree(self.folder / "tmp", ignore_errors=True)

    def record(self, key: str) -> ArtefactRecord | None:
        """Read an artefact's record, or return None if it is missing or damaged."""
        try:
            saved = orjson.loads(self._place("records", key).read_bytes())
            return ArtefactRecord(**saved | {"facts": read_stored(self.tree(key), saved["facts"])})
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def intact(self, key: str) -> ArtefactRecord | None:
        """Return an artefact's record if its files still match it, apart from the package's own.

        Files are hashed only when their marks have moved.
        """
        record, top = self.record(key), str(self.tree(key))
        if record is None or (record.paths and marks_in(top, "." + "\0.".join(record.paths)) == record.marks):
            return record
        files, paths, seen = scan(self.tree(key), record)
        own = own_files(files, record.files)
        if changes := faults_in(files, record.files):
            return self.intact(key) if self._drop_bytecode(record, changes) else None
        watched = [(path, mark) for path, mark in zip(paths, seen, strict=True) if path[1:] not in own]
        record = replace(record, paths=[path for path, _ in watched], marks=[mark for _, mark in watched])
        with suppress(OSError):  # the store may be read-only
            self.save(record)
        return record

    def _drop_bytecode(self, record: ArtefactRecord, changes: Sequence[tuple[str, str]]) -> bool:
        """Delete what Python left when it ran a package's script, if nothing else differs. True if it did."""
        is_only_bytecode = all(kind == "added" and _BYTECODE.search(path) for kind, path in changes)
        if record.facts.import_root or not is_only_bytecode:  # the host itself keeps a wheel's elsewhere
            return False
        try:
            for _, path in changes:
                (self.tree(record.key) / path).unlink(missing_ok=True)
        except OSError:
            return False
        return True

    def unpack(self, verified: "Verified", key: str, *, is_wheel: bool) -> tuple[Path, ArtefactRecord]:
        """Unpack beside the store, for the caller to inspect and then `add`."""
        from pi_common.archives import unpack

        draft = self.scratch()
        lost_links = unpack(verified.archive, draft, is_wheel=is_wheel)
        try:
            facts = self_contained(read_wheel(draft) if is_wheel else read_folder(draft))
        except PiError as error:
            raise PiError(error.message.replace(f"{draft}/", ""), error.hint) from None
        files, paths, _ = scan(draft)
        facts = replace(facts, lost_links=lost_links)
        return draft, ArtefactRecord(key, files, facts, verified.evidence, file_hash(verified.archive), paths)

    def add(self, draft: Path, record: ArtefactRecord, archive: Path | None) -> ArtefactRecord:
        """Move an unpacked draft and its archive into the store, in place of any tree with the same key."""
        tree, kept = (self.folder / kind / record.key for kind in ("trees", "archives"))
        if archive and archive.is_relative_to(self.folder):
            archive.replace(kept)
        elif archive:
            shutil.copyfile(archive, kept)
        has_own = self._rescue(tree, draft, record)
        if os.path.lexists(tree):
            tree.rename(self.scratch())
        draft.rename(tree)
        self.added.add(record.key)
        if has_own:
            self._waiting(record.key).rename(self.scratch())
            return self.save(replace(record, paths=(), marks=()))
        return self.save(replace(record, marks=marks(f"{tree}{path}" for path in record.paths)))

    def add_made(self, draft: Path, key: str, facts: Contents) -> None:
        """Move into the store a draft that was made here, and so has no archive or signature."""
        files, paths, _ = scan(draft)
        self.add(draft, ArtefactRecord(key, files, facts, (), "", paths), None)

    def _rescue(self, tree: Path, draft: Path, record: ArtefactRecord) -> bool:
        """Put a package's own files in the draft that replaces its tree, and set aside all else that differs.

        They wait outside both until the draft is in place, so that a kill loses none. True if there are any.
        """
        found, waiting = scan(tree)[0], self._waiting(record.key)
        own = {path for path in own_files(found, record.files) if has_room(path, draft)}
        strays = [path for path, hash_ in found.items() if hash_ not in (record.files.get(path), "special")]
        self.set_aside(
            [path for path in strays if path not in own and not _BYTECODE.search(path)], tree, record.key
        )
        copy_files(own, tree, waiting)
        copy_files(own_files(scan(waiting)[0], record.files), waiting, draft)
        return waiting.exists()

    def _waiting(self, key: str) -> Path:
        return self.aside(f"{key}.own")

    def set_aside(self, paths: Collection[str], tree: Path, key: str) -> None:
        """Copy files of a tree to `aside`: each time to a new folder, so that none is overwritten."""
        copy_files(paths, tree, self.aside(key) / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}")

    def save(self, record: ArtefactRecord) -> ArtefactRecord:
        """Write an artefact's record."""
        try:
            data = orjson.dumps(vars(record) | {"facts": record.facts.table()})
        except orjson.JSONEncodeError:
            raise PiError("it has a file name that is not UTF-8, or a signature nested too deeply") from None
        write_atomically(self.folder / "records" / record.key, data, durable=False)
        return record

    def recheck(self, record: ArtefactRecord) -> None:
        """Have the tree hashed again before it is next used, whatever its marks say."""
        self.save(replace(record, paths=(), marks=()))
        with suppress(OSError):
            os.utime(self.tree(record.key))

    def distrust(self, key: str) -> None:
        """Forget an artefact, so that it does not load and the next install fetches it again."""
        (self.folder / "records" / key).unlink(missing_ok=True)
        with suppress(OSError):
            os.utime(self.tree(key))

    def prune(self, keep: Collection[str], *, dry_run: bool) -> tuple[int, int]:
        """Delete all else. Returns how many artefacts and bytes that is."""
        folders = [self.folder / name for name in ("records", "trees", "archives")]
        unused = [path for folder in folders for path in folder.iterdir() if path.name not in keep]
        size = sum(file.lstat().st_size for path in unused for file in (path, *path.rglob("*")))
        for path in [] if dry_run else unused:
            path.rename(self.scratch())
        return len({path.name for path in unused}), size


def scan(top: Path, known: ArtefactRecord | None = None) -> tuple[dict[str, str], list[str], list[int]]:
    """Return a tree's hashes, its paths and their marks. Each mark is taken before its file is read.

    With `known`, a file is read only if it is among those and its mark has moved. Any other gets `UNREAD`.
    """
    vouched = dict(zip(known.paths, known.marks, strict=False)) if known else {}
    files, paths, seen = dict[str, str](), list[str](), list[int]()
    pending = [""] if os.path.isdir(top) else []
    while pending:
        name = pending.pop()
        path, file = f"{top}{name}", name[1:]
        with suppress(FileNotFoundError):  # a running package's own files come and go
            [mark] = marks([path])
            mode = os.lstat(path).st_mode if name else stat.S_IFDIR
            if stat.S_ISLNK(mode):
                files[file] = f"link:{os.readlink(path)}"
                continue
            flag = "+x" if mode & stat.S_IXUSR else ""
            if stat.S_ISDIR(mode):
                pending += [f"{name}/{child}" for child in sorted(os.listdir(path))]
            elif not stat.S_ISREG(mode):
                files[file] = "special"
            elif known and file not in known.files:
                files[file] = UNREAD + flag
            elif known and vouched.get(name) == mark:
                files[file] = known.files[file]
            else:
                files[file] = file_hash(path) + flag
            paths.append(name)
            seen.append(mark)
    return files, paths, seen


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[tuple[str, str]]:
    """List each file in which two trees differ, as `added`, `missing` or `changed`, and its path."""
    found = []
    for path in sorted(old.keys() | new.keys()):
        if path not in old:
            found.append(("added", path))
        elif path not in new:
            found.append(("missing", path))
        elif old[path] != new[path]:
            found.append(("changed", path))
    return found


def faults_in(found: Mapping[str, str], locked: Mapping[str, str]) -> list[tuple[str, str]]:
    """List the differences of a tree from its locked files, apart from those that the package has written."""
    own = own_files(found, locked)
    return [(kind, path) for kind, path in differences(locked, found) if path not in own]


def file_hash(path: str | Path) -> str:
    """Return a file's hash, as `sha256:HEX`."""
    with open(path, "rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
