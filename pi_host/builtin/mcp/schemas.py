"""Mending the schemas that a server lists. One that is unsound would cost it all of its tools, twice over:
the `mcp` library refuses the whole list, and a provider the whole request.
"""

from typing import Any

import jsonschema_rs

from pi_sdk.json_schema import current_draft
from pi_sdk.wire import dumps


async def mend_listing(message: Any, call_next: Any) -> Any:
    """Middleware for the client. Output schemas go: a result is worth showing even if it breaks its own."""
    answer = await call_next(message)
    if message.method == "tools/list" and isinstance(answer.get("tools"), list):
        answer["tools"] = [mended(each) if isinstance(each, dict) else each for each in answer["tools"]]
    return answer


def mended(tool: dict[str, Any]) -> dict[str, Any]:
    """Return a tool with an input schema that can be used, and no output schema."""
    rest = {key: value for key, value in tool.items() if key != "outputSchema"}
    return rest | {"inputSchema": _usable(tool.get("inputSchema"))}


def _usable(given: Any) -> dict[str, Any]:
    """What cannot be understood is described in words and left unchecked. The server checks a call anyway."""
    schema = {"properties": {}, **current_draft(given if isinstance(given, dict) else {}), "type": "object"}
    if _is_sound(schema):
        return schema
    properties = schema["properties"] if isinstance(schema["properties"], dict) else {}
    loose = {
        name: each if _is_sound(each) else {"description": dumps(each).decode()}
        for name, each in properties.items()
    }
    return {"type": "object", "properties": loose}


def _is_sound(schema: Any) -> bool:
    try:
        jsonschema_rs.Draft202012Validator(schema, offline=True)
    except ValueError:
        return False
    return not isinstance(schema, str)
