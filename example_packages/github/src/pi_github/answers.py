"""GitHub's answers, cut down to what a model can use."""

import json
from typing import Any

from pi_sdk import PiError
from pi_sdk.output import MAX_BYTES

# With the links goes `download_url`, which holds a token as `temp_clone_token` does.
NOISE = ("url", "node_id", "_links", "temp_clone_token", "verification", "performed_via_github_app")
LINKS = ("html_url", "clone_url")
LONG_TEXTS = ("body", "patch", "message", "diff_hunk")


def brief(value: Any, room: int = MAX_BYTES, nested: bool = False) -> Any:
    """No links to the API, and only the name of a user or a repository that is merely mentioned."""
    if isinstance(value, list):
        return [brief(each, room, nested) for each in value]
    if not isinstance(value, dict):
        return value
    if nested and (name := value.get("login") or value.get("full_name")):
        return name
    return {
        key: _cut(each, room)
        if key in LONG_TEXTS and isinstance(each, str)
        else brief(each, room, key != "items")
        for key, each in value.items()
        if each is not None and key not in NOISE and (key in LINKS or not key.endswith("_url"))
    }


def as_json(value: Any) -> str:
    """Long texts are shortened until it fits. No item is dropped, so the next page follows on."""
    for room in (MAX_BYTES, 20_000, 4000, 1000, 200):
        text = json.dumps(brief(value, room), ensure_ascii=False, separators=(",", ":"))
        if len(text) <= MAX_BYTES:
            break
    if len(text) > 4 * MAX_BYTES:
        raise PiError("The answer is too large.", "Ask for fewer with per_page.")
    return text


def part_of(text: str, offset: int) -> str:
    end = offset + MAX_BYTES
    rest = f"\n[{len(text) - end} more characters. Call again with offset={end}.]" if len(text) > end else ""
    return text[offset:end] + rest


def _cut(text: str, room: int) -> str:
    return f"{text[:room]} [{len(text) - room} more characters]" if len(text) > room else text
