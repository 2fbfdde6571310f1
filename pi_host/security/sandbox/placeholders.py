"""Empty folders that stand in for a project's missing `.pi` or `.claude` while a sandbox may write there.

A mount can protect only a path that exists. Git does not see an empty folder, and each is removed when the
last session that needs it ends. One that a killed session left is removed by the next.
"""

import atexit
import fcntl
import os
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

# A placeholder is known by this date, which it loses as soon as anyone puts something in it.
_MARK = 946_684_800
_IDLE_SECONDS = 60
_PATIENCE_SECONDS = 0.5


@dataclass
class _Project:
    lock: int  # on its top folder, shared by every session that has placeholders there
    used: float = 0
    folders: set[Path] = field(default_factory=set)


_projects: dict[Path, _Project] = {}
_guard = threading.Lock()


def reserve(folder: Path, top: Path) -> None:
    """See that a folder below `top` exists until this process ends. Raises OSError if it cannot be made."""
    with _guard:
        project = _held(top)
        for step in _steps_down(top, folder):
            if not os.path.lexists(step):
                is_in_placeholder = _is_placeholder(step.parent)
                step.mkdir(exist_ok=True)
                os.utime(step, (_MARK, _MARK))
                if is_in_placeholder:
                    os.utime(step.parent, (_MARK, _MARK))
            if _is_placeholder(step):
                project.folders.add(step)


@atexit.register
def release_all() -> None:
    """Remove the placeholders that no other session or sandbox needs."""
    with _guard:
        for top in list(_projects):
            _release(top, _PATIENCE_SECONDS)


def _steps_down(top: Path, folder: Path) -> list[Path]:
    """List the folders on the way from `top`, which is left out, to a folder below it."""
    depth = len(top.parts)
    names = folder.parts[depth:] if folder.parts[:depth] == top.parts else ()
    return list(accumulate(names, Path.joinpath, initial=top))[1:]


def _held(top: Path) -> _Project:
    _release_idle()
    if top not in _projects:
        _projects[top] = _Project(os.open(top, os.O_RDONLY))
        deadline = time.monotonic() + 2 * _PATIENCE_SECONDS
        while not _locks(_projects[top].lock, fcntl.LOCK_SH) and time.monotonic() < deadline:
            time.sleep(0.01)  # another session is removing its placeholders
    _projects[top].used = time.monotonic()
    return _projects[top]


def _release_idle() -> None:
    """A server that works in one project after another must not hold them all for ever."""
    for top, project in list(_projects.items()):
        if time.monotonic() - project.used > _IDLE_SECONDS:
            project.used = time.monotonic()
            if not _is_mounted(project.folders):
                _release(top, 0)


def _release(top: Path, patience: float) -> None:
    project = _projects.pop(top)
    ours = [folder for folder in project.folders if _is_placeholder(folder)]
    if ours and _locks(project.lock, fcntl.LOCK_EX):
        # Removing a folder undoes the mounts on it, so a sandbox that is still dying must be gone first.
        deadline = time.monotonic() + patience
        is_needed = _is_mounted(project.folders)
        while is_needed and time.monotonic() < deadline:
            time.sleep(0.02)
            is_needed = _is_mounted(project.folders)
        for folder in [] if is_needed else sorted(ours, reverse=True):
            with suppress(OSError):
                folder.rmdir()
    os.close(project.lock)


def _locks(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # this file system has no locks, so only the mounts tell
        pass
    return True


def _is_placeholder(folder: Path) -> bool:
    try:
        return folder.lstat().st_mtime == _MARK
    except OSError:
        return False


def _is_mounted(folders: set[Path]) -> bool:
    """Say whether any process has a mount on one of these folders."""
    names = [b" %b " % re.sub(rb"[ \t\n\\]", _in_octal, os.fsencode(folder)) for folder in folders]
    seen = set()
    for process in Path("/proc").glob("[0-9]*") if names else ():
        with suppress(OSError):
            space = os.readlink(process / "ns/mnt")
            if space in seen:
                continue
            seen.add(space)
        with suppress(OSError):
            mounts = (process / "mountinfo").read_bytes()
            if any(name in mounts for name in names):
                return True
    return False


def _in_octal(match: re.Match[bytes]) -> bytes:
    return b"\\%03o" % ord(match[0])
