"""Telling the entries that only start our own wrappers, whose servers and hooks a scope's lock holds.

An entry counts only if nothing else in it could run code or choose what runs.
"""

import re
from collections.abc import Mapping
from typing import Any

from pi_common.other_agents.known import WRITTEN_FOR
from pi_common.other_agents.writing import PROGRAM, GatedServer

_WORD = r"[\w@][\w@./:+-]*"
_HOOK_LINE = re.compile(
    rf"{PROGRAM} hook run \w+ \w+ (?:{_WORD}|'\w[\w @./:+-]*')(?: -l)?(?: \|\| exit 2)?", re.ASCII
)


def is_gated_server(written: Mapping[str, Any]) -> bool:
    """Say whether an entry is just what we would write for some agent, apart from switches and timeouts."""
    words = written.get("args", written.get("command"))
    name = words[-1] if isinstance(words, list) and words else None
    rest = written.keys() - {"command", "args", "tools"}
    variables = [each for key in rest for each in _names_in(written[key])]
    if not isinstance(name, str) or not re.fullmatch(_WORD, name, re.ASCII):
        return False
    if not all(re.fullmatch(r"\w+", variable, re.ASCII) for variable in variables):
        return False
    server = GatedServer(name, variables)
    return any(_texts_of(writer.server(server)) == _texts_of(written) for _, writer in WRITTEN_FOR.values())


def is_gated_hook(written: Mapping[str, Any]) -> bool:
    """Say whether a hook has nothing but a line that is our wrapper's, and switches and timeouts."""
    lines = [value for key, value in _texts_of(written).items() if (key, value) != ("type", "command")]
    return len(lines) == 1 and isinstance(lines[0], str) and _HOOK_LINE.fullmatch(lines[0]) is not None


def _texts_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return an entry without its numbers and truth values, which can name nothing to run."""
    return {key: value for key, value in entry.items() if not isinstance(value, int | float)}


def _names_in(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list | dict) else []
