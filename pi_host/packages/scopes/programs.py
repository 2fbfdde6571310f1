"""The command line that starts a locked server from the store, as `npx` or `uvx` would have."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from pi_common.layouts.interface import canonical
from pi_host.packages.scopes.servers import Download
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.system import PYTHON

# With -I -S it sees the standard library and its own wheels, and nothing of the host's.
# Imports make no garbage worth the time that looking for it takes.
_BOOT = """
import gc, site, sys
from importlib import import_module
from functools import reduce
_, folders, target, *sys.argv = sys.argv
site.setquit()
for folder in folders.split("\\n"):
    site.addsitedir(folder)
module, _, name = target.partition(":")
gc.disable()
main = reduce(getattr, name.split("."), import_module(module))
gc.freeze()
gc.enable()
sys.exit(main())
"""


def command_line(download: Download, trees: Sequence[Path], bytecode: Path) -> list[str]:
    """Return the words that start a locked server. `trees` are its folders in the store, its own first."""
    if download.sources[0].kind == "npm":
        return [*_node_program(download, trees[0]), *download.arguments]
    name, target = _entry_point(download, trees)
    python = [PYTHON, "-I", "-S", "-X", f"pycache_prefix={bytecode}", "-c", _BOOT]
    return [*python, "\n".join(map(str, trees)), target, name, *download.arguments]


def _node_program(download: Download, tree: Path) -> list[str]:
    usual, programs = download.sources[0].name.rpartition("/")[2], read_json(tree / "package.json").get("bin")
    if not isinstance(programs, dict):  # a lone path is the program of the package's own name
        programs = {usual: programs} if programs else {}
    if not download.program and len({*map(str, programs.values())}) == 1:
        usual = next(iter(programs))
    file = Path(os.path.realpath(tree / str(programs.get(download.program or usual, ""))))
    if not file.is_file() or not file.is_relative_to(tree.resolve()):
        raise _no_program(download, download.program or usual, list(programs))
    with open(file, "rb") as program:
        first = program.readline(200)
    if line := re.match(rb"#!\s*(?:\S*/env\s+(?:-S\s+)?)?(.+)", first):
        return [*os.fsdecode(line[1]).split(), str(file)]
    return ["node", str(file)] if file.suffix in (".js", ".mjs", ".cjs") else [str(file)]


def _entry_point(download: Download, trees: Sequence[Path]) -> tuple[str, str]:
    from configparser import ConfigParser, Error

    wanted, offered = download.program or download.sources[0].name, []
    for file in (file for tree in trees for file in tree.glob("*.dist-info/entry_points.txt")):
        try:
            (points := ConfigParser(delimiters="=", interpolation=None, strict=False)).read(file, "utf-8")
        except (Error, ValueError):
            continue
        for name, target in points.items("console_scripts") if "console_scripts" in points else ():
            if canonical(name) == canonical(wanted):
                return name, re.sub(r"\s|\[.*", "", target)
            offered.append(name)
    raise _no_program(download, wanted, offered)


def _no_program(download: Download, name: str, offered: Sequence[str]) -> PiError:
    return PiError(f"{download.sources[0].spec} has no program {name}; it has {', '.join(offered) or 'none'}")
