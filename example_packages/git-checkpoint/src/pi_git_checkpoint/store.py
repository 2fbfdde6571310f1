"""Snapshots of a folder, as trees in a git repository that is not the user's."""

import fcntl
import hashlib
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from pi_sdk import PiError

EXACT_BYTES = "* -text -filter -ident -working-tree-encoding\n"  # outranks the project's .gitattributes


class Store:
    def __init__(self, folder: Path, data_dir: Path) -> None:
        self._folder = folder
        self.path = data_dir / hashlib.sha256(bytes(folder)).hexdigest()[:16]
        self._log = self.path / "replaced"

    def snapshot(self) -> str:
        with self._held():
            return self._snapshot()

    def changes(self, tree: str) -> list[str]:
        """The files that restoring a snapshot would change."""
        with self._held():
            return self._paths("diff-tree", "-r", "--name-only", self._snapshot(), tree)

    def restore(self, tree: str) -> None:
        """Make the files those of a snapshot, having saved the ones that are there."""
        with self._held():
            now = self._snapshot()
            self._check_room(now, tree)
            with self._log.open("a") as log:
                log.write(f"{now[:12]} {time.strftime('%Y-%m-%d %H:%M:%S')}\n")
            self._git("read-tree", "-m", "-u", now, tree)

    def replaced(self) -> list[str]:
        """The id and time of what each restore replaced, the latest last."""
        return self._log.read_text().splitlines() if self._log.exists() else []

    def _snapshot(self) -> str:
        # Exit code 1 is for what could not be added, which `_check_room` then protects.
        self._git("add", "--all", "--ignore-errors", fine=(0, 1))
        return self._git("write-tree").strip()

    def _check_room(self, now: str, tree: str) -> None:
        """Git would write over ignored files and nested repositories, which no snapshot holds."""
        changed = self._paths("diff-tree", "-r", "--name-only", "--diff-filter=AT", now, tree)
        coming = set(map(PurePath, changed))
        folders = {parent for path in coming for parent in path.parents}
        staged = self._paths("ls-files", "--stage")
        nested = [entry.partition("\t")[2] for entry in staged if entry.startswith("160000")]
        for path in map(PurePath, self._paths("ls-files", "--others") + nested):
            if path in folders or not coming.isdisjoint((path, *path.parents)):
                raise PiError(f"Nothing was restored: {path} is in the way, and no checkpoint holds it.")

    @contextmanager
    def _held(self) -> Iterator[None]:
        (self.path / "info").mkdir(parents=True, exist_ok=True)
        with open(self.path / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (self.path / "index.lock").unlink(missing_ok=True)  # left by a git that was killed
            if not (self.path / "info/exclude").exists():
                self._git("init", "--quiet", "--template=")
                (self.path / "info/attributes").write_text(EXACT_BYTES)
                (self.path / "info/exclude").write_text("/.pi\n")
            yield

    def _paths(self, command: str, *args: str) -> list[str]:
        return self._git(command, "-z", *args).split("\0")[:-1]

    def _git(self, *args: str, fine: tuple[int, ...] = (0,)) -> str:
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        env |= {"GIT_DIR": str(self.path), "GIT_WORK_TREE": str(self._folder)}
        excludes = self._folder / ".git/info/exclude"
        command = ["git", "-c", f"core.excludesFile={excludes}", "-c", "core.fsync=loose-object", *args]
        done = subprocess.run(command, cwd=self._folder, env=env, input=b"", capture_output=True)
        if done.returncode not in fine:
            raise PiError(f"git {args[0]}: {done.stderr.decode(errors='replace').strip()}")
        return os.fsdecode(done.stdout)
