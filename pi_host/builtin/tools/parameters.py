"""The tools' parameters: their schemas, written out so that a first start needs no pydantic, and paths."""

import os
from pathlib import Path
from typing import Any

from pi_sdk import Context


def schema(*required: str, **properties: tuple[str, str] | dict[str, Any]) -> dict[str, Any]:
    """An object schema. A property is a (type, description) pair or a schema of its own."""
    described = {
        name: value if isinstance(value, dict) else {"type": value[0], "description": value[1]}
        for name, value in properties.items()
    }
    return {"type": "object", "properties": described} | ({"required": list(required)} if required else {})


def locate(path: str, ctx: Context) -> Path:
    """Models often repeat the `@` with which a user mentioned a file."""
    found = ctx.cwd / os.path.expanduser(path)
    if path.startswith("@") and not found.exists() and (ctx.cwd / path[1:]).exists():
        return ctx.cwd / path[1:]
    return found
