"""What an entry read from a file must look like for the host to rely on it. Unknown types and fields pass."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}
MAYBE_TEXT: Schema = {"type": ["string", "null"]}
NUMBER: Schema = {"type": "number"}


def _object(required: str = "", /, **fields: Schema) -> Schema:
    """A required field is text unless `fields` says otherwise."""
    names = required.split()
    return {"type": "object", "required": names, "properties": dict.fromkeys(names, TEXT) | fields}


def _by(key: str, common: Schema, /, **cases: Schema) -> Schema:
    """Add the case that the field `key` names. They are tried in order, so the commonest goes first."""
    choice: Schema = {}
    for name, case in reversed(cases.items()):
        choice = {"if": {"properties": {key: {"const": name}}}, "then": case, "else": choice}
    return common | choice


def _list(items: Schema, *others: str) -> Schema:
    return {"type": ["array", *others], "items": items}


_BLOCK = _by(
    "type",
    _object("type", textSignature=MAYBE_TEXT, thinkingSignature=MAYBE_TEXT),
    text=_object("text"),
    thinking=_object("thinking"),
    image=_object("data mimeType"),
    toolCall=_object("id name arguments", arguments=_object()),
)
_CONTENT = _list(_BLOCK, "string", "null")
_COUNTS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite", "totalTokens"), NUMBER)
_USAGE = _object(**_COUNTS, cost=_object(total=NUMBER)) | {"type": ["object", "null"]}
_MESSAGE = _by(
    "role",
    _object(
        "role", content=_CONTENT, usage=_USAGE, errorMessage=MAYBE_TEXT, stopReason=TEXT, timestamp=NUMBER
    ),
    assistant=_object(content=_list({}, "null")),
    toolResult=_object("toolCallId", content=_list({}, "null"), toolName=TEXT),
    bashExecution=_object("command output"),
    system=_object(
        sections=_object() | {"additionalProperties": MAYBE_TEXT},
        toolsAdded=_list(_object("name")),
        toolsRemoved=_list(_object("name")),
    ),
)
_QUEUE = _list(
    _object("role content timestamp", role={"const": "user"}, content=_list(_BLOCK), timestamp=NUMBER)
)
_OURS = {
    "pi-host.started": _object("data", data=_object("call")),
    "pi-host.finished": _object("data", data=_object("call", result=_object("content", content=_CONTENT))),
    "pi-host.queued": _object("data", data=_object("steering followUp", steering=_QUEUE, followUp=_QUEUE)),
}
ENTRY = _by(
    "type",
    _object("type id", parentId=MAYBE_TEXT),
    message=_object("message", message=_MESSAGE),
    custom_message=_object(content=_CONTENT, customType=TEXT),
    compaction=_object("summary", systemMessage=_MESSAGE, usage=_USAGE),
    branch_summary=_object(summary=MAYBE_TEXT, usage=_USAGE),
    context_edit=_object(targetId=TEXT, replacement=_object(content=_CONTENT) | {"type": ["object", "null"]}),
    usage=_object(usage=_USAGE),
    label=_object(targetId=TEXT, label=MAYBE_TEXT),
    session_info=_object(name=MAYBE_TEXT),
    custom=_by("customType", _object("customType"), **_OURS),
)


@cache
def checker() -> Callable[[Any], bool]:
    import jsonschema_rs

    is_valid = jsonschema_rs.validator_for(ENTRY).is_valid

    def is_sound(entry: Any) -> bool:
        try:
            return is_valid(entry)
        except UnicodeEncodeError:  # half a surrogate pair, which JavaScript's strings may hold
            return is_valid(json.loads(json.dumps(entry, ensure_ascii=False).encode(errors="replace")))

    return is_sound


def mend(entry: Any) -> Any:
    """Some servers number their calls. Such an id is text from here on, as all others are."""
    match entry:
        case {"message": {"toolCallId": int() | float() as number} as message}:
            message["toolCallId"] = str(number)
        case {"message": {"content": list(blocks)}}:
            for block in blocks:
                if isinstance(block, dict) and isinstance(block.get("id"), int | float):
                    block["id"] = str(block["id"])
    return entry
