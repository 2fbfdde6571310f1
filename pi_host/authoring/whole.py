"""Packages that are packed whole, each file at its own path: scripts and servers, which use the files
around them, and other agents' plugins, whose manifests name files anywhere.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from wcmatch import glob

from pi_common.layouts.interface import Contents
from pi_common.layouts.resources import discover
from pi_common.manifest import strings
from pi_host.authoring.comparing import paths_in
from pi_host.authoring.files import NEVER, Walker, own_files
from pi_sdk.files import format_json, read_json


def serves_own_files(top: Path, facts: Contents) -> bool:
    """Say whether a server runs from the package's folder, and so may need any file in it."""
    for server in facts.servers:
        words = [word for path in paths_in(server.line) for word in (path, f"{path}.py") if path != "."]
        names_a_file = "_ROOT" in server.line or any(os.path.exists(top / word) for word in words)
        if server.entry.get("command") and (names_a_file or "cwd" in server.entry):
            return True
    return False


def excluded_by_author(top: Path) -> Callable[[Path], bool]:
    """Return a test of whether `files` in package.json leaves a file out with a `!` pattern."""
    patterns = []
    for written in (each[1:] for each in _listed(top) if each.startswith("!")):
        pattern = written.removeprefix("./").strip("/")
        if "/" not in written.rstrip("/"):  # as in a .gitignore, a bare name counts in every folder
            pattern = f"**/{pattern}"
        patterns += [pattern, f"{pattern}/**"]
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB
    return lambda file: glob.globmatch(os.path.relpath(file, top), patterns, flags=flags)


def _listed(top: Path) -> Sequence[str]:
    return strings(read_json(top / "package.json"), "files", str(top / "package.json"))


def built_files(top: Path, scripts: Sequence[str]) -> Iterator[Path]:
    """Yield what is packed even if git ignores it: the entry files' folders, and what `files` lists."""
    patterns = [each.removeprefix("./").strip("/") for each in _listed(top) if not each.startswith("!")]
    names = glob.glob(patterns, root_dir=top, flags=glob.GLOBSTAR | glob.BRACE) if patterns else []
    walker = Walker(top, NEVER, git=False)
    for name in [*names, *(Path(script).parts[0] for script in scripts)]:
        yield from walker.files(top / name)
    # The rest of `.pi` is the author's own set-up.
    for folder in {Path(*Path(script).parts[:2]) for script in scripts if script.startswith(".pi/")}:
        yield from own_files(top, top / folder, [each for each in NEVER if each != ".pi/"], git=False)


def name_extensions(home: Path, extensions: Sequence[str]) -> None:
    """List the extensions in `extensions/package.json`, if a wheel's reader would not find just those."""
    folder = home / "extensions"
    if set(discover(folder, "extensions")) == {home / each for each in extensions}:
        return
    about = read_json(folder / "package.json") or read_json(home / "package.json")
    kept = {key: about[key] for key in ("type", "dependencies", "peerDependencies") if key in about}
    names = [os.path.relpath(home / each, folder) for each in extensions]
    folder.mkdir(exist_ok=True)
    (folder / "package.json").unlink(missing_ok=True)
    (folder / "package.json").write_bytes(format_json(kept | {"pi": {"extensions": names}}))


def hide_unlisted(home: Path, wanted: Sequence[Path]) -> None:
    """Write an `.ignore` for resources in the usual folders that the manifest left out.

    A wheel would load all that is there. The files stay, for the package's code to read.
    """
    for kind in ("skills", "prompts", "themes"):
        found = [file.relative_to(home) for file in discover(home / kind, kind)]
        extra = [file.relative_to(kind) for file in found if not any(map(file.is_relative_to, wanted))]
        if extra:
            with (home / kind / ".ignore").open("a", encoding="utf-8") as rules:
                rules.writelines("\n/" + re.sub(r"[\[*?\\]", r"\\\g<0>", str(file)) for file in extra)
