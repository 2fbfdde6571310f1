"""The user's store: each artefact once, named by its hash, and never changed in place.

KEY in `trees/` is the content, in `archives/` what it was unpacked from, and in `records/` what is
known of it. The record is written last, so an artefact without one does not exist.
"""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from pi_common.layouts.interface import Contents
from pi_common.layouts.reading import confined, read_folder, read_stored, read_wheel
from pi_host.config.places import Places
from pi_host.packages.store.leases import keys_in_use
from pi_host.packages.store.marks import marks
from pi_sdk.errors import PiError
from pi_sdk.files import write_atomically

if TYPE_CHECKING:
    from pi_host.security.verification import Verified


@dataclass(frozen=True)
class Record:
    key: str
    files: Mapping[str, str]  # path -> hash
    facts: Contents
    evidence: Sequence[Mapping[str, Any]]
    archive: str  # its hash
    paths: Sequence[str] = ()  # every file and folder, and their marks when last seen to be right
    marks: Sequence[int] = ()

    @property
    def digest(self) -> str:
        return f"sha256:{hashlib.sha256(json.dumps(sorted(self.files.items())).encode()).hexdigest()}"


class Store:
    def __init__(self, places: Places) -> None:
        self.folder = (places.spare_dir or places.agent_dir) / "store" / "v1"
        self._own = places.agent_dir / "store" / "v1"
        self.cache_dir = places.cache_dir
        self.added: set[str] = set()

    def tree(self, key: str) -> Path:
        return self._place("trees", key)

    def archive(self, key: str) -> Path:
        return self._place("archives", key)

    def _place(self, kind: str, key: str) -> Path:
        is_spare = self.folder != self._own and (self.folder / kind / key).exists()
        return (self.folder if is_spare else self._own) / kind / key

    @property
    def is_writable(self) -> bool:
        return os.access(next(filter(os.path.exists, (self._own, *self._own.parents))), os.W_OK)

    def scratch(self) -> Path:
        """A new path for work in progress. It lasts while the store is held."""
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
            for name in ("trees", "archives", "records", "tmp"):
                (self.folder / name).mkdir(exist_ok=True)
            try:
                yield
            finally:
                shutil.rmtree(self.folder / "tmp", ignore_errors=True)

    def record(self, key: str) -> Record | None:
        try:
            saved = orjson.loads(self._place("records", key).read_bytes())
            return Record(**saved | {"facts": read_stored(self.tree(key), saved["facts"])})
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def intact(self, key: str) -> Record | None:
        """The record, if the tree still matches it. Files are hashed only when their marks have moved."""
        record, top = self.record(key), str(self.tree(key))
        if record is None or (record.paths and marks(top + path for path in record.paths) == record.marks):
            return record
        files, paths, seen = scan(self.tree(key))
        if files != record.files:
            return None
        record = replace(record, paths=paths, marks=seen)
        with suppress(OSError):  # the store may be read-only
            self.save(record)
        return record

    def unpack(self, verified: "Verified", key: str, *, is_wheel: bool) -> tuple[Path, Record]:
        """Unpack beside the store, for the caller to inspect and then `add`."""
        from pi_common.archives import unpack

        draft = self.scratch()
        lost_links = unpack(verified.archive, draft, is_wheel=is_wheel)
        try:
            facts = confined(read_wheel(draft) if is_wheel else read_folder(draft))
        except PiError as error:
            raise PiError(error.message.replace(f"{draft}/", ""), error.hint) from None
        files, paths, _ = scan(draft)
        facts = replace(facts, lost_links=lost_links)
        return draft, Record(key, files, facts, verified.evidence, file_hash(verified.archive), paths)

    def add(self, draft: Path, record: Record, archive: Path | None) -> Record:
        tree, kept = (self.folder / kind / record.key for kind in ("trees", "archives"))
        if archive and archive.is_relative_to(self.folder):
            archive.replace(kept)
        elif archive:
            shutil.copyfile(archive, kept)
        if os.path.lexists(tree):
            tree.rename(self.scratch())
        draft.rename(tree)
        self.added.add(record.key)
        return self.save(replace(record, marks=marks(f"{tree}{path}" for path in record.paths)))

    def save(self, record: Record) -> Record:
        try:
            data = orjson.dumps(record)
        except orjson.JSONEncodeError:
            raise PiError("it has a file name that is not UTF-8, or a signature nested too deeply") from None
        write_atomically(self.folder / "records" / record.key, data, durable=False)
        return record

    def recheck(self, record: Record) -> None:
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
        """Delete all else that no session is using. Returns how many artefacts and bytes that is."""
        keep = {*keep, *keys_in_use(self._own)}
        folders = [self.folder / name for name in ("records", "trees", "archives")]
        unused = [path for folder in folders for path in folder.iterdir() if path.name not in keep]
        size = sum(file.lstat().st_size for path in unused for file in (path, *path.rglob("*")))
        for path in [] if dry_run else unused:
            path.rename(self.scratch())
        return len({path.name for path in unused}), size


def scan(top: Path) -> tuple[dict[str, str], list[str], list[int]]:
    """A tree's hashes, its paths and their marks. Each mark is taken before what it vouches for is read."""
    files, paths, seen = dict[str, str](), list[str](), list[int]()
    pending = [""] if os.path.isdir(top) else []
    while pending:
        name = pending.pop()
        path = f"{top}{name}"
        if name and os.path.islink(path):
            files[name[1:]] = f"link:{os.readlink(path)}"
            continue
        paths.append(name)
        seen += marks([path])
        if os.path.isdir(path):
            pending += [f"{name}/{child}" for child in sorted(os.listdir(path))]
        elif os.path.isfile(path):
            files[name[1:]] = file_hash(path) + ("+x" if os.stat(path).st_mode & 0o100 else "")
        else:
            files[name[1:]] = "special"
    return files, paths, seen


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[tuple[str, str]]:
    """(`added`, `missing` or `changed`, path) for each file in which two trees differ."""
    return [
        ("added" if path not in old else "missing" if path not in new else "changed", path)
        for path in sorted(old.keys() | new.keys())
        if old.get(path) != new.get(path)
    ]


def file_hash(path: str | Path) -> str:
    with open(path, "rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
