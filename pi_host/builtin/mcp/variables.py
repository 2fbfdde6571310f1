"""Filling in `${NAME}` and `${NAME:-default}` in an entry of `mcp.json`, as other agents do in theirs."""

import re
from collections.abc import Mapping
from typing import Any

from pi_host.builtin.mcp.command_lines import is_script
from pi_sdk.mcp_entries import VARIABLE


def with_variables(fields: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    """Fill in the command line, the folder and the address. A variable with no value or default stays.

    In `env` and `headers` only defaults are settled, since those are filled in as the server starts.
    """

    def filled(text: str) -> str:
        return VARIABLE.sub(lambda use: env.get(use[1]) or (use[0] if use[2] is None else use[2]), text)

    def settled(use: re.Match[str]) -> str:
        if use[2] is None or use.string[: use.start()].endswith("$"):
            return use[0]
        return f"${{{use[1]}}}" if env.get(use[1]) else re.sub(r"^!|\$", r"$\g<0>", use[2])

    result = dict(fields)
    line = [fields.get("command") or "", *(fields.get("args") or ())]
    # A shell fills in its own script, where a value must not become code.
    line = [word if is_script(line, place) else filled(word) for place, word in enumerate(line)]
    result |= {key: value for key, value in [("command", line[0]), ("args", line[1:])] if fields.get(key)}
    result |= {key: filled(fields[key]) for key in ("cwd", "url") if fields.get(key)}
    for key in ("env", "headers"):
        if fields.get(key):
            result[key] = {
                name: value if value.startswith("!") else VARIABLE.sub(settled, value)
                for name, value in fields[key].items()
            }
    return result
