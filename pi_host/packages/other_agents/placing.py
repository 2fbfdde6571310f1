"""Putting planned changes in place for other agents.

All is first written to draft folders, where no agent looks, and then renamed. So a full disk changes nothing,
and after a kill each skill and file is whole, old or new. Meanwhile the record lists both, so that the next
command can finish.
"""

import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from pi_host.packages.other_agents.changes import Changes, CopyChange, FileChange
from pi_host.packages.other_agents.skill_files import Content
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.security.copies.record import (
    WHOLE_FILE,
    Kept,
    Record,
    format_record,
    own_path,
    shared_path,
)
from pi_sdk.errors import PiError
from pi_sdk.files import write_atomically
from pi_sdk.system import exchange, sync

DRAFTS = ".pi-host-drafts"


def place(scope: ScopeFiles, changes: Changes) -> None:
    """Make the changes, and record them. Call it with the store held."""
    files = list(changes.files)
    if shared := shared_path(scope):
        old, new = _read(shared), format_record(changes.after.as_shared(), scope)
        if _lines(old) != _lines(new):
            files.append(FileChange(shared, old, new))
    both = changes.after.joined(changes.before)
    folders = {_drafts_for_copy(each.path) for each in both.copies}
    folders |= {each.path.parent / DRAFTS for each in both.entries} | {scope.folder / DRAFTS}
    _remove_all(folders)  # those of a command that was killed
    if changes.copies or files:
        _save(scope, both._replace(told=changes.before.told))
        try:
            _draft_and_rename(changes.copies, files, is_private=scope.name == "user")
        finally:
            _remove_all(folders)
    gone = {path for path in both.paths if not os.path.lexists(path)}
    _remove_empty_parents(gone, changes.after.kept)
    _save(scope, _without_spent(changes.after))


def check_can_place(change: CopyChange | FileChange) -> None:
    """Raise if a change is sure to fail, so that a plan can go ahead without it."""
    folders = [change.path.parent]
    if isinstance(change, CopyChange):
        folders.append(_drafts_for_copy(change.path).parent)
        folders += [Path(inner) for inner, _, _ in os.walk(change.path)]
    elif change.old is not None and not os.access(change.path, os.W_OK):
        raise PiError(f"{change.path}: it is read-only")
    for folder in folders:
        existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        if not os.path.isdir(existing):
            raise PiError(f"{existing}: it is not a folder")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise PiError(f"{existing}: it is read-only")


def _draft_and_rename(
    copies: Collection[CopyChange], files: Collection[FileChange], *, is_private: bool
) -> None:
    drafts = {each.path: _draft_copy(each) for each in copies}
    drafts |= {each.path: _draft_file(each, is_private) for each in files}
    for each in files:
        if _read(each.path) != each.old:
            raise PiError(f"{each.path} was changed meanwhile by another program", "Run `pi install` again.")
    for path, draft in drafts.items():
        _rename(draft, path)


def _drafts_for_copy(path: Path) -> Path:
    """Not among the skills themselves, where an agent might find a draft."""
    return path.parent.parent / DRAFTS


def _draft_copy(change: CopyChange) -> Path:
    draft = _drafts_for_copy(change.path) / change.path.parent.name / change.path.name
    draft.parent.mkdir(parents=True, exist_ok=True)
    for folder in {os.path.dirname(name) for name in (*change.files, *change.carried) if name != WHOLE_FILE}:
        os.makedirs(draft / folder, exist_ok=True)
    for name, content in change.files.items():
        _write(draft / name, content)
    for name in change.carried:
        shutil.copy2(change.path / name, draft / name, follow_symlinks=False)
    return draft


def _write(path: Path, content: Content) -> None:
    mode = 0o777 if content.hash.endswith("+x") else 0o666
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        if isinstance(content.source, bytes):
            file.write(content.source)
        else:
            with open(content.source, "rb") as source:
                shutil.copyfileobj(source, file)


def _draft_file(change: FileChange, is_private: bool) -> Path:
    """A user's settings may hold keys, or come to, so their drafts are never open to others."""
    draft = change.path.parent / DRAFTS / change.path.name
    draft.parent.mkdir(parents=True, exist_ok=True)
    if change.new is None:
        return draft
    mode = 0o600 if is_private or change.old is not None else 0o666
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(change.new)
        file.flush()
        sync(file.fileno())
    if change.old is not None:
        shutil.copymode(change.path, draft)
    return draft


def _rename(draft: Path, path: Path) -> None:
    """Put a draft in place. If there is none, what is there is moved among the drafts, to go with them."""
    if not os.path.lexists(draft):
        shutil.move(path, draft)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        if exchange(draft, path):
            return
        shutil.move(path, draft.with_name(f"{draft.name}.old"))
    shutil.move(draft, path)


def _remove_all(folders: Iterable[Path]) -> None:
    for folder in folders:
        if folder.is_symlink():  # which a repository could hold, to have drafts written elsewhere
            folder.unlink()
        shutil.rmtree(folder, ignore_errors=True)


def _remove_empty_parents(paths: Iterable[Path], kept: Collection[Kept]) -> None:
    for parent in {path.parent for path in paths}:
        with suppress(OSError):  # at the first that holds something
            for folder in (parent, *parent.parents):
                if Kept(folder) in kept:
                    break
                with suppress(FileNotFoundError):
                    folder.rmdir()


def _without_spent(record: Record) -> Record:
    """Forget that a place is to be kept, once nothing of ours is left in it."""
    paths = record.paths
    in_use = paths | {parent for path in {path.parent for path in paths} for parent in (path, *path.parents)}
    return record._replace(kept=[each for each in record.kept if each.path in in_use])


def _save(scope: ScopeFiles, record: Record) -> None:
    path, data = own_path(scope), format_record(record, scope)
    if data is None:
        path.unlink(missing_ok=True)
    elif data != _read(path):
        write_atomically(path, data, 0o600)


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if os.path.lexists(path) else None


def _lines(data: bytes | None) -> list[str] | None:
    return None if data is None else [line for line in data.decode("utf-8-sig").splitlines() if line]
