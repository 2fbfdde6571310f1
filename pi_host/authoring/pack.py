"""`pi pack`: a wheel whose bytes depend only on the package's files."""

import os
import stat
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from uv import find_uv_bin

from pi_common.archives import unpack
from pi_common.layouts.interface import Contents
from pi_common.layouts.plugins.choosing import plugin_manifests
from pi_common.layouts.reading import read_folder, read_wheel
from pi_host.authoring.comparing import HOW_TO_INCLUDE, Form, differences
from pi_host.authoring.layout import lay_out
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.text import first_few

_EPOCH = (1980, 1, 1, 0, 0, 0)  # the earliest time that a zip file holds


def package_facts(top: Path) -> Contents:
    """Read the package in an author's folder. Raises, with what one needs, if it is none."""
    facts = read_folder(top)
    if top.is_file() or not (facts.is_package or plugin_manifests(top)):
        raise PiError(
            f"{top} is not a package",
            "It needs a `pi_host` entry point in pyproject.toml, a folder named extensions, skills, prompts "
            "or themes, `packages` in pi.toml, or another agent's manifest. `pi new NAME` makes one.",
        )
    return facts


def build(top: Path, out: Path, *, name: str | None = None, version: str | None = None) -> Path:
    """Build a package's wheel in the folder `out`, and return its path.

    A Python project is built by its own back end. Any other folder is first laid out as one.
    """
    facts = package_facts(top)
    with tempfile.TemporaryDirectory() as scratch:
        project, built = top, Path(scratch, "built")
        if not facts.import_root:
            project = Path(scratch, "project")
            lay_out(top, facts, project, name=name, version=version)
        elif name or version:
            raise PiError(f"{top / 'pyproject.toml'} sets the name and version", "Change them there.")
        done = subprocess.run(
            [find_uv_bin(), "build", "--wheel", "--color=never", "--python", sys.executable, "-o", built],
            cwd=project,
            env=os.environ | {"SOURCE_DATE_EPOCH": "315532800"},
            input="",
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise PiError(f"{top} does not build:\n{redact(done.stderr.strip())}")
        wheel = next(built.glob("*.whl"))
        _normalise(wheel, out / wheel.name)
        return out / wheel.name


def refuse_differences(top: Path, wheel: Path) -> None:
    """Raise if the agent would not find in the wheel just what it finds in the folder."""
    with tempfile.TemporaryDirectory() as scratch:
        unpacked = Path(scratch, "wheel")
        unpack(wheel, unpacked, is_wheel=True)
        found = list(differences(Form(top, package_facts(top)), Form(unpacked, read_wheel(unpacked))))
    if found:
        raise PiError(
            "\n  ".join([f"the wheel would not work as {top} does:", *found]),
            HOW_TO_INCLUDE,
        )


def contents_in_words(wheel: Path) -> str:
    """Name the files and folders at the top of a wheel's module, so that its author can see what goes out."""
    with zipfile.ZipFile(wheel) as archive:
        paths = [name.split("/", 1)[-1] for name in archive.namelist() if ".dist-info/" not in name]
    names = sorted({"".join(path.partition("/")[:2]) for path in paths})
    return f"It holds {len(paths)} files: {first_few(names, 30)}"


def _normalise(wheel: Path, target: Path) -> None:
    """Fix the order, times and modes, with the metadata last, as the wheel format advises."""
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(target, "w") as archive:
        for member in sorted(
            source.infolist(), key=lambda each: (".dist-info/" in each.filename, each.filename)
        ):
            if not member.is_dir():
                entry = zipfile.ZipInfo(member.filename, _EPOCH)
                entry.create_system = 3
                is_program = member.external_attr >> 16 & stat.S_IXUSR
                entry.external_attr = (stat.S_IFREG | (0o755 if is_program else 0o644)) << 16
                archive.writestr(entry, source.read(member), zipfile.ZIP_DEFLATED)
