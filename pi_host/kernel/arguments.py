"""Checking a call's arguments against its tool's schema."""

from contextlib import suppress
from itertools import islice
from typing import Any

from pi_host.kernel.harness import BoundTool
from pi_sdk import PiError
from pi_sdk.wire import loads


def validate(tool: BoundTool, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments to run with. Two slips that models make are mended: a quoted value, and null for none."""
    import jsonschema_rs

    validator = jsonschema_rs.validator_for(tool.parameters, offline=True)
    if validator.is_valid(arguments):
        return arguments
    mended = dict(arguments)
    for error in validator.iter_errors(arguments):
        name = str(error.instance_path[0]) if len(error.instance_path) == 1 else ""
        if arguments.get(name, ...) is None:
            mended.pop(name, None)
        elif isinstance(arguments.get(name), str):
            with suppress(ValueError):
                mended[name] = loads(arguments[name])
    if validator.is_valid(mended):
        return mended
    problems = [
        f"- {'.'.join(map(str, error.instance_path)) or 'arguments'}: {error.message[:300]}"
        for error in islice(validator.iter_errors(arguments), 10)
    ]
    raise PiError("\n".join([f"Invalid arguments for {tool.name}:", *problems]))
