"""The ways in to the analysis: a package's folder, a server's entry, or loose files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pi_common.analysis.behaviour import Behaviour
from pi_common.layouts.interface import Contents


def analyse(top: Path, facts: Contents) -> Behaviour:
    """Read the package, library or server in `top`, with the npm dependencies in its `node_modules`.

    `top` may also be one extension's file. What cannot be read is reported as unseen, so this never raises.
    """
    raise NotImplementedError


def analyse_server(entry: Mapping[str, Any], file: str, cwd: Path) -> Behaviour:
    """Read an entry of `mcp.json` that no lock holds, and the script that it starts, if that is here."""
    raise NotImplementedError


def analyse_loose(top: Path, files: Sequence[Path]) -> Behaviour:
    """Read skills, prompts and extensions that are in no package. Places count from `top`."""
    raise NotImplementedError
