"""The result of a proof, kept in the cache under a name made of all that could change it.

Only a pass is kept, and it only chooses among the mechanisms. So a wrong record can make a launch fail, but
cannot take a sandbox away.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pi_host.config.places import Places
from pi_host.security.programs import search_path
from pi_sdk.errors import PiError
from pi_sdk.files import write_atomically
from pi_sdk.system import PYTHON

FOLDER_VARIABLE = "PI_PROOF_DIR"
_TRIAL = "pi_host.security.sandbox.proof.trial"
_PATIENCE_SECONDS = 60
_OF_THE_PROCESS = ("Seccomp", "NoNewPrivs", "CapEff", "CapBnd")
_SWITCHES = (
    "/proc/self/attr/current",
    "/proc/self/uid_map",
    "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    "/proc/sys/kernel/unprivileged_userns_clone",
    "/proc/sys/kernel/yama/ptrace_scope",
    "/proc/sys/user/max_user_namespaces",
)


class Proof(NamedTuple):
    """What came of trying some mechanisms in turn."""

    mechanism: str | None  # the first that passed
    has_own_network: bool  # whether a process could listen in it, as it can only with namespaces
    failures: dict[str, str]  # why each before it did not pass


def proof_of(mechanisms: Sequence[str], *, afresh: bool = False) -> Proof:
    """Return the proof of the first of these mechanisms that passes, and make it if none is kept."""
    path = _path(mechanisms)
    with suppress(OSError, ValueError, TypeError):
        kept = Proof(**json.loads(path.read_bytes()))
        if kept.mechanism in mechanisms and not afresh:
            return kept
    proof = _prove(mechanisms)
    with suppress(OSError, PiError):  # in a read-only home, each run makes its own
        if proof.mechanism:
            write_atomically(path, json.dumps(proof._asdict()).encode(), durable=False)
        else:
            path.unlink()
    return proof


def forget(mechanisms: Sequence[str]) -> None:
    """Have the next run make the proof again."""
    with suppress(OSError):
        _path(mechanisms).unlink()


def _prove(mechanisms: Sequence[str]) -> Proof:
    failures: dict[str, str] = {}
    for name in mechanisms:
        outcome = _try(name)
        if isinstance(outcome, bool):
            return Proof(name, outcome, failures)
        failures[name] = outcome
    return Proof(None, False, failures)


def _try(name: str) -> bool | str:
    """Run the trial with a home of its own. Return why it failed, or else `has_own_network`."""
    import subprocess
    import tempfile

    from pi_host.security.sandbox import mechanism

    if obstacle := mechanism(name).obstacle():
        return obstacle
    try:
        with tempfile.TemporaryDirectory(prefix="pi-proof-", ignore_cleanup_errors=True) as folder:
            done = subprocess.run(
                [PYTHON, "-I", "-m", _TRIAL, name],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=folder,
                env={"PATH": search_path(), "HOME": f"{folder}/home", "TMPDIR": tempfile.gettempdir()},
                timeout=_PATIENCE_SECONDS,
            )
    except subprocess.TimeoutExpired:
        return f"a worker gave no answer in {_PATIENCE_SECONDS} seconds"
    except OSError as error:
        return f"its trial could not start: {error}"
    if done.returncode:
        return done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "its trial was killed"
    outcome: bool | str = json.loads(done.stdout)
    return outcome


def _path(mechanisms: Sequence[str]) -> Path:
    folder = os.environ.get(FOLDER_VARIABLE) or Places.find("/").cache_dir / "proofs"
    key = hashlib.sha256(ascii([*mechanisms, *_circumstances()]).encode()).hexdigest()
    return Path(folder, f"{key[:32]}.json")


def _circumstances() -> list[object]:
    """List what a proof depends on. The sandbox's own files stand for the host's version."""
    system, code = os.uname(), Path(__file__).parent
    modules = sorted(map(str, [*code.glob("*.py"), *code.glob("*/*.py")]))
    files = [PYTHON, shutil.which("bwrap", path=search_path()) or "", *modules]
    status = [line for line in _text("/proc/self/status").splitlines() if line.startswith(_OF_THE_PROCESS)]
    switches = [_text(path) for path in _SWITCHES]
    return [system.release, system.version, os.geteuid(), status, switches, *map(_identity, files)]


def _identity(path: str) -> tuple[object, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return path, status.st_size, status.st_mtime_ns, status.st_mode


def _text(path: str) -> str:
    try:
        return Path(path).read_bytes().decode(errors="replace")
    except OSError:
        return ""
