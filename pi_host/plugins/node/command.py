"""Finding Node and Pi's libraries, and making the command line of a worker for TypeScript extensions."""

import json
import os
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from pi_host.config.places import Places
from pi_host.packages.libraries import Compiled, compiled_package, node_libraries, unchecked_libraries
from pi_host.packages.node.program import require_node, version_of
from pi_host.packages.store.fence import fence_store
from pi_host.plugins.extension import Extension, NoRuntime
from pi_host.plugins.node.memory import RESERVED_MB, heap_flags
from pi_host.plugins.node.snapshot import Snapshots
from pi_host.plugins.runtime import Start
from pi_host.security.sandbox import entry
from pi_host.security.sandbox.home import project_files, project_twin
from pi_host.security.sandbox.interface import Program
from pi_sdk import PiError
from pi_sdk.files import write_atomically
from pi_sdk.system import PYTHON

BRIDGE = Path(__file__).with_name("bridge")
# The channel moves to descriptors 3 and 4, out of the way of extensions and of what they start.
_ASIDE = ["/bin/sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]


class _SharedCheck:
    """Checks Pi's libraries, once for all the workers that are waiting for that."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self._latest: tuple[Places, float, Compiled] | None = None

    def libraries(self, start: Start) -> Compiled:
        """Return them, as found by a check that ended after the worker was asked for."""
        with self.turn, _as_no_runtime():
            if not self._latest or self._latest[0] is not start.places or self._latest[1] < start.asked:
                libraries = node_libraries(start.places, start.note)
                fence_store(start.places)
                self._latest = start.places, time.monotonic(), libraries
            return self._latest[2]


_CHECK = _SharedCheck()
_SNAPSHOTS = Snapshots()


@contextmanager
def _as_no_runtime() -> Iterator[None]:
    try:
        yield
    except PiError as error:
        raise NoRuntime(f"TypeScript extensions do not run: {error.message}", error.hint) from None


def bridge_command(extension: Extension, start: Start) -> Program:
    """Return the bridge's command line. Pi's libraries are fetched first, if they are not in the store."""
    places, is_confined = start.places, extension.permissions is not None
    check = partial(_CHECK.libraries, start)
    with _CHECK.turn, _as_no_runtime():
        node = require_node(is_confined=is_confined)
    # They can be checked while Node starts, unless a sandbox would go on showing a copy that was replaced.
    unchecked = None if is_confined else unchecked_libraries(places)
    runtime = unchecked or check()
    libraries = Path(runtime.tree, "node_modules")
    own = _private(start.compiled if is_confined else places.cache_dir / "node", start.scratch)
    # pi-subagents looks for Pi's library around `process.argv[1]`, which here leads to the bridge.
    library = libraries / "@earendil-works/pi-coding-agent"
    env = {"PI_CODING_AGENT": "true", "PI_SUBAGENTS_PI_CODING_AGENT_PACKAGE_ROOT": str(library)}
    path, grant = [], None
    if extension.permissions is None:
        env |= {"PI_HOST_PYTHON": PYTHON, "PI_CODING_AGENT_DIR": str(places.agent_dir)}
        path.append(_folder_with_pi(start.scratch, [PYTHON, "-P", "-m", "pi_host"]))
    else:
        env["PI_HYPERLINKS"] = "0"  # or Pi's library runs tmux to ask, and the package is blamed for it
        permissions = extension.permissions
        grant = {"mayAsk": "model" in permissions.agent, "credentials": list(permissions.credentials)}
        if permissions.process:
            path.append(_folder_with_pi(start.scratch, [node, str(BRIDGE / "pi.mjs")]))
            os.mkfifo(start.scratch / "socket", 0o600)  # the bell of `letters.mjs`
    setup = {
        "libraries": str(libraries),
        "compiled": runtime.folder,
        "cache": str(own.resolve()),
        "waits": bool(unchecked),
        "cwd": str(places.cwd),
        "confined": is_confined,
        "grant": grant,
        "root": os.path.realpath(extension.root) if extension.root and extension.key else None,
        "projectFiles": _project_files(extension, places),
        "socket": str(start.scratch / "socket"),
        "path": path,
        "env": env,
    }
    flags = ["--no-warnings", *heap_flags(start.memory_mb, version_of(node))]
    script = [str(BRIDGE / "main.mjs"), json.dumps(setup)]
    if not is_confined:
        return Program([*_ASIDE, node, *flags, *script], [], None, check=check if unchecked else None)
    prefix = Path(node).parents[1]  # a Node from conda has its libraries and certificates there
    shared = [prefix / "lib", prefix / "ssl"] if any(prefix.glob("lib/libnode*")) else []
    readable = [node, str(libraries), runtime.folder, *map(str, shared)]
    if extension.key and (compiled := compiled_package(places, extension.key)):
        readable.append(compiled.folder)
    with _CHECK.turn:
        snapshot = _SNAPSHOTS.path_for(places.cache_dir, node, flags)
    if snapshot:
        flags.append(f"--snapshot-blob={snapshot}")
        readable.append(snapshot)
    command = [*_ASIDE, node, *flags, *script]
    # Node stops if OpenSSL's configuration is there and forbidden, as Landlock leaves it.
    variables = ["/usr/bin/env", "OPENSSL_CONF=/dev/null"]
    return Program(["-m", entry.__name__, *variables, *command], readable, {}, RESERVED_MB)


def _project_files(extension: Extension, places: Places) -> dict[str, object] | None:
    names = project_files(extension.permissions.filesystem) if extension.permissions else []
    return {"names": names, "folder": str(project_twin(places))} if names else None


def _private(folder: Path, otherwise: Path) -> Path:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.touch()
        return folder
    return otherwise


def _folder_with_pi(scratch: Path, command: list[str]) -> str:
    """Make a folder for PATH, so that an extension which starts `pi` runs this command."""
    script = f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'
    write_atomically(scratch / "bin/pi", script.encode(), 0o700, durable=False)
    return str(scratch / "bin")
