"""`pi new`: a package of one kind that passes its test and `pi check` as it stands."""

import re
from pathlib import Path

from pi_common.layouts.interface import canonical
from pi_host.packages.node.runtime import pi_version
from pi_host.packages.sources.host import HOST
from pi_sdk.errors import PiError

KINDS = ("extension", "typescript", "skill", "prompt", "theme", "provider", "bundle")
_TEMPLATES = Path(__file__).with_name("templates")
_MAX_NAME = 50
# How the release workflow tests the package.
_PYTEST_STEPS = """\
- run: pip install pytest
      - run: pytest"""
_NODE_STEPS = """\
- uses: actions/setup-node@v6
        with:
          node-version: "24"
      - run: npm install --ignore-scripts
      - run: npm run typecheck
      - run: npm test"""


def module_name(name: str) -> str:
    """Return the module for a package's name. Its prefix keeps it from shadowing a library."""
    return f"pi_{canonical(name).removeprefix('pi-').replace('-', '_')}"


def scaffold(folder: Path, kind: str) -> list[Path]:
    """Write a new package of one kind into an empty folder, which names it. Return the files written."""
    name = canonical(folder.name)
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > _MAX_NAME:
        raise PiError(
            f"{folder.name!r} cannot name a package",
            f"Use up to {_MAX_NAME} letters, digits and hyphens, starting with a letter.",
        )
    if name == "pi" or module_name(name) in (module_name(HOST), "pi_sdk", "pi_registry"):
        raise PiError(f"{name} would clash with {HOST} itself", "Choose another name.")
    if folder.exists() and any(path.name != ".git" for path in folder.iterdir()):
        raise PiError(f"{folder} already exists and is not empty", "Choose another name.")
    words = {"NAME": name, "MODULE": module_name(name), "KIND": kind, "PI_VERSION": pi_version()}
    words["TEST_STEPS"] = _NODE_STEPS if kind == "typescript" else _PYTEST_STEPS

    def fill(text: str) -> str:
        return re.sub(r"__(NAME|MODULE|KIND|PI_VERSION|TEST_STEPS)__", lambda match: words[match[1]], text)

    written = []  # a later layer's file takes the place of an earlier one's
    for layer in ("common", "python" if kind in ("extension", "provider") else "folder", kind):
        for template in (_TEMPLATES / layer).rglob("*.in"):
            relative = str(template.relative_to(_TEMPLATES / layer).with_suffix(""))
            path = folder / fill(re.sub(r"^dot-", ".", relative))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(fill(template.read_text("utf-8")), "utf-8")
            written.append(path)
    return sorted(set(written))
