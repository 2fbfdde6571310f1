"""A start-up snapshot for a Node that was built without one, as those of conda and some distributions are.

Such a Node compiles its own modules at every start, which is a quarter of a confined worker's. The snapshot
is of an empty script: it holds nothing of any package, and workers can only read it.
"""

import hashlib
import os
import subprocess
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pi_host.config.cache import stamp_of
from pi_sdk.files import write_atomically

WORTH_MAKING = 4  # workers in one run of the host. Making it takes about as long as it saves them
PATIENCE_SECONDS = 20


class Snapshots:
    """Finds the snapshot for a Node and its flags, and makes it once enough workers have wanted it."""

    def __init__(self) -> None:
        self._wanted = 0
        self._tried: set[Path] = set()
        self._intact: dict[Path, str] = {}  # the stamp that each had when it was checked

    def path_for(self, cache_dir: Path, node: str, flags: Sequence[str]) -> str | None:
        """Return the path of an intact snapshot, or None if the worker is to start without one."""
        libraries = map(str, Path(node).parents[1].glob("lib/libnode*"))
        key = hashlib.sha256(repr([stamp_of(node, *sorted(libraries)), *flags]).encode()).hexdigest()
        file = cache_dir / "node-snapshots" / key[:32]
        self._wanted += 1
        with suppress(OSError):
            if not self._is_intact(file) and self._wanted >= WORTH_MAKING and file not in self._tried:
                self._tried.add(file)
                _make(file, node, flags)
            if self._is_intact(file) and file.stat().st_size:
                return os.path.realpath(file)
        return None

    def _is_intact(self, file: Path) -> bool:
        """Check a snapshot against its checksum, since Node would crash on one that is damaged."""
        stamp = stamp_of(str(file))
        with suppress(OSError):
            if self._intact.get(file) != stamp and _sum_file(file).read_bytes() == _sum_of(file):
                self._intact[file] = stamp
        return self._intact.get(file) == stamp


def _make(file: Path, node: str, flags: Sequence[str]) -> None:
    """Write the snapshot in place of any other. It is empty if this Node needs none, or cannot make one."""
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(dir=file.parent.parent) as folder:
        data = b""
        with suppress(subprocess.CalledProcessError):
            try:
                data = _build(Path(folder), [node, *flags])
            except subprocess.TimeoutExpired:
                return  # the machine is busy, and another run will try again
    for other in file.parent.iterdir():
        other.unlink(missing_ok=True)
    write_atomically(file, data, 0o600, durable=False)
    write_atomically(_sum_file(file), _sum_of(file), 0o600, durable=False)


def _build(folder: Path, command: list[str]) -> bytes:
    def has_its_modules_compiled(*more: str) -> bool:
        return run(*more, "-p", "process.features.cached_builtins").startswith(b"true")

    def run(*more: str) -> bytes:
        return subprocess.check_output(
            [*command, *more],
            cwd=folder,
            env={"OPENSSL_CONF": os.devnull},  # none of the user's variables can get into it
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=PATIENCE_SECONDS,
        )

    if has_its_modules_compiled():
        return b""
    (folder / "empty.js").touch()
    run("--snapshot-blob=blob", "--build-snapshot", "empty.js")
    return (folder / "blob").read_bytes() if has_its_modules_compiled("--snapshot-blob=blob") else b""


def _sum_file(file: Path) -> Path:
    return file.with_suffix(".sum")


def _sum_of(file: Path) -> bytes:
    checksum = 0
    with file.open("rb") as opened:
        while part := opened.read(1 << 16):  # read whole, it would stay in the host's memory
            checksum = zlib.crc32(part, checksum)
        return b"%d %d" % (opened.tell(), checksum)
