"""What the APIs have in common when they write messages."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from pi_sdk.providers import Api, Request
from pi_sdk.providers.api import encode

IMAGES_FOLLOW = "These images are from the tool results above."
CACHE_KEY_CHARS = 64
# Google's stand-in for the signature that Gemini 3 demands on a call that another model made.
UNSIGNED = "skip_thought_signature_validator"
# From GPT-5.6, a cache's lifetime goes in `prompt_cache_options`.
_TAKES_CACHE_OPTIONS = r"gpt-(5\.[6-9]|[6-9]|daybreak)"


def blocks_of(message: Any) -> list[Any]:
    """A user's or a tool's content as blocks, without the blank ones that APIs refuse."""
    content = message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in blocks if block["type"] != "text" or not is_blank(block["text"])]


def with_batched_results(
    api: Api, write: Callable[[Any], Any], write_results: Callable[[list[Any]], Iterable[Any]]
) -> list[Any]:
    """The messages for an API that takes a batch's results as one. Later turns reuse them: change none."""

    def add(so_far: tuple[list[Any], list[Any]], message: Any) -> None:
        written, results = so_far
        if message["role"] == "toolResult":
            results.append(message)
        else:
            written += [*(write_results(results) if results else ()), write(message)]
            results.clear()

    written, results = api.written((list[Any](), list[Any]()), add)
    return [*written, *(write_results(results) if results else ())]


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def split_result(result: Any) -> tuple[str, list[Any]]:
    """A tool result's text, which is never blank, and its images."""
    content = result["content"]
    text = "\n".join([block["text"] for block in content if block["type"] == "text"])
    images = [block for block in content if block["type"] == "image"]
    if is_blank(text):
        text = "(an image)" if images else "(nothing)"
    return text, images


def described(tool: Any) -> dict[str, Any]:
    return {key: tool[key] for key in ("name", "description", "parameters")}


def json_text(value: Any) -> str:
    return encode(value).decode()


def data_url(image: Any) -> str:
    return f"data:{image['mimeType']};base64,{image['data']}"


def cache_control(request: Request, compat: dict[str, Any]) -> dict[str, str]:
    """Anthropic's mark for the end of a prefix that is to be cached."""
    long = request.get("longCache") and compat.get("supportsLongCacheRetention", True)
    return {"type": "ephemeral", "ttl": "1h"} if long else {"type": "ephemeral"}


def openai_options(request: Request, compat: dict[str, Any], *, keyed: bool) -> dict[str, Any]:
    """The caching and sampling fields of both OpenAI APIs."""
    options: dict[str, Any] = {}
    long = request.get("longCache") and compat.get("supportsLongCacheRetention", True)
    mode = compat.get("promptCacheKeyMode", "auto")
    if request["sessionId"] and (mode == "enabled" or (mode == "auto" and (keyed or long))):
        options["prompt_cache_key"] = request["sessionId"][:CACHE_KEY_CHARS]
    model = request["model"]
    if long and compat.get("supportsExplicitPromptCacheMode", re.match(_TAKES_CACHE_OPTIONS, model["id"])):
        options["prompt_cache_options"] = {"ttl": "30m"}
    elif long:
        options["prompt_cache_retention"] = "24h"
    by_level = model.get("samplingParamsByThinkingLevel", {})
    return options | model.get("samplingParams", {}) | by_level.get(request["thinking"], {})


def affinity_headers(session_id: str, style: str, openai_name: str) -> dict[str, str]:
    """Headers that send a session's requests to the replica that has its prompt cached."""
    if style == "openrouter":
        return {"x-session-id": session_id}
    return {"x-client-request-id": session_id, **({openai_name: session_id} if style == "openai" else {})}
