"""The compiled form of a tree in the store, which is one more artefact there.

A package's is only a short cut: without it, Pi's loader compiles the package as it loads. That of Pi's
libraries is what a worker runs.
"""

import hashlib
import os
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pi_common.layouts.interface import Contents
from pi_host.packages.node.program import require_node
from pi_host.packages.node.runtime import runtime_key
from pi_host.packages.store.artefacts import PackageStore
from pi_sdk.errors import PiError
from pi_sdk.wire import dumps

COMPILER = Path(__file__).with_name("compiler")
MAX_SECONDS = 300


@cache
def _compiler_digest() -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(COMPILER.glob("*.mjs")))).hexdigest()


def compiled_key(key: str) -> str:
    """Return the key of a tree's compiled form. Another compiler, or other libraries, give another key."""
    return hashlib.sha256(f"compiled {key} {runtime_key()} {_compiler_digest()}".encode()).hexdigest()


def compile_trees(store: PackageStore, keys: Iterable[str]) -> None:
    """Put the compiled form of each of these trees in the store, which is held, unless it is there.

    Pi's libraries must be in the store. A tree that is missing or changed is passed over.
    """
    wanted = [key for key in dict.fromkeys(keys) if not store.intact(compiled_key(key))]
    for key, draft in drafts_of(store, wanted).items():
        store.add_made(draft, compiled_key(key), Contents())


def drafts_of(store: PackageStore, keys: Iterable[str]) -> dict[str, Path]:
    """Compile trees afresh, each into a scratch folder. None of their code runs."""
    records = [record for record in map(store.intact, keys) if record]
    if not records or not store.intact(runtime_key()):
        return {}
    drafts = {record.key: store.scratch() for record in records}
    jobs = [
        {
            "tree": os.path.realpath(store.tree(record.key)),
            "entries": None if record.key == runtime_key() else record.facts.scripts,
            "output": str(drafts[record.key]),
        }
        for record in records
    ]
    libraries = os.path.realpath(store.tree(runtime_key()) / "node_modules")
    _run_compiler(dumps({"libraries": libraries, "jobs": jobs}))
    return drafts


def _run_compiler(request: bytes) -> None:
    # Variables that Node, jiti or esbuild read would change the result, which `pi verify` makes again.
    env = {
        name: text for name, text in os.environ.items() if not name.startswith(("NODE_", "JITI_", "ESBUILD_"))
    }
    command = [require_node(), "--no-warnings", str(COMPILER / "main.mjs")]
    try:
        subprocess.run(command, input=request, env=env, capture_output=True, timeout=MAX_SECONDS, check=True)
    except subprocess.TimeoutExpired:
        raise PiError(f"the compiler did not finish in {MAX_SECONDS} seconds") from None
    except subprocess.CalledProcessError as error:
        said = [line for line in error.stderr.decode(errors="replace").splitlines() if "Error" in line]
        raise PiError(
            f"the compiler failed: {said[0] if said else f'exit code {error.returncode}'}"
        ) from None
