"""Follow a release of Pi: `python scripts/follow_pi.py VERSION [PYTEST ARGUMENTS]`.

This pins that release in runtime.json, from which everything else takes the version, installs it in
PI_REFERENCE, prints its changelog since the last pin, and runs the tests that compare the two programs.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from pi_host.config.places import Places
from pi_host.packages.manager import ManagerOptions, managing
from pi_host.packages.node.manifests import Manifests
from pi_host.packages.node.resolving import resolve
from pi_host.packages.node.runtime import LIBRARY, PINS, pi_version
from pi_sdk import PiError
from pi_sdk.errors import describe

ROOT = Path(__file__).parents[1]
MANUAL = ROOT / "docs/differences.md"
COMPILER = {"esbuild": "0.28.2", "es-module-lexer": "3.0.6"}  # pinned with Pi's libraries


def pin(version: str) -> None:
    """Write the release, the compiler, and all that they need, to runtime.json, and name it in the manual."""
    with (
        tempfile.TemporaryDirectory() as folder,
        managing(Places.find(folder, folder), ManagerOptions()) as manager,
    ):
        wanted = Manifests({"dependencies": {LIBRARY: version, **COMPILER}})
        lines = resolve(wanted, Path(folder, "npm"), manager.fetcher(manager.user).npm).modules
    PINS.write_text(json.dumps(lines, indent=0, sort_keys=True) + "\n")
    MANUAL.write_text(re.sub(r"follows Pi \d[\w.-]*\w", f"follows Pi {version}", MANUAL.read_text()))


def changes_since(version: str, reference: Path) -> str:
    """Return the part of Pi's changelog that is newer than a version."""
    changelog = (reference / "node_modules" / LIBRARY / "CHANGELOG.md").read_text()
    newer, heading, _ = changelog.partition(f"## [{version}]")
    return newer if heading else f"This release is older than {version}."


def main(version: str, pytest_arguments: list[str]) -> int:
    reference = Path(os.environ.get("PI_REFERENCE") or Path(tempfile.gettempdir(), "pi-host-ci/reference"))
    os.environ["PI_REFERENCE"] = str(reference)
    os.environ["PATH"] = f"{reference}/node/bin{os.pathsep}{os.environ['PATH']}"
    before = pi_version()
    subprocess.run([ROOT / ".ci/reference", reference], check=True)  # pinning needs its npm
    if version != before:
        pin(version)
        subprocess.run([ROOT / ".ci/reference", reference], check=True)
        print(changes_since(before, reference), flush=True)
    bridge = subprocess.call([ROOT / ".ci/check-bridge"])
    tests = subprocess.call([ROOT / "scripts/test", "-m", "differential", *pytest_arguments])
    return bridge or tests


if __name__ == "__main__":
    if len(sys.argv) < 2 or not re.fullmatch(r"\d+\.\d+\.\d+(-[\w.]+)?", sys.argv[1]):
        sys.exit("usage: python scripts/follow_pi.py VERSION [PYTEST ARGUMENTS], with a version like 1.2.3")
    try:
        sys.exit(main(sys.argv[1], sys.argv[2:]))
    except (PiError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {describe(error)}")
