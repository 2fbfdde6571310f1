"""What the price list does not say of a model, told from its family: thinking, images, longest reply.

Later rows add to earlier ones. A model that no row knows gets the cautious defaults of models.json.
"""

import re
from typing import Any

_SEES = {"input": ["text", "image"]}
_THINKS = {"reasoning": True}
_NOT_CHAT = re.compile(
    r"embed|tts|audio|realtime|transcribe|whisper|image|ocr|moderation|guard|live|voxtral|orpheus|"
    r"decision|deep-research|search-preview|computer-use|turbo-instruct|davinci|babbage|curie|^ada|^ft:"
)


def _levels(**levels: str | None) -> dict[str, Any]:
    return {"reasoning": True, "thinkingLevelMap": levels}


_ADAPTIVE = {"compat": {"forceAdaptiveThinking": True}, "maxTokens": 128_000}
_FAMILIES: list[tuple[str, dict[str, Any]]] = [
    (r"claude-", {**_SEES, "maxTokens": 4096}),
    (r"claude-3[-.]5", {"maxTokens": 8192}),
    (r"claude-(3[-.]7|[a-z]+-[4-9])", {**_THINKS, "maxTokens": 64_000}),
    (r"claude-opus-4([-.][01]|-2025|$)", {"maxTokens": 32_000}),
    (r"claude-[a-z]+-4[-.]6", {**_ADAPTIVE, **_levels(max="max")}),
    (r"claude-[a-z]+-(4[-.][7-9]|[5-9])", {**_ADAPTIVE, **_levels(xhigh="xhigh", max="max")}),
    (r"claude-(fable|mythos|(opus|sonnet)-5[-.]5)", _levels(off=None, xhigh="xhigh", max="max")),
    (r"gpt-(3\.5|4(-|$))", {"maxTokens": 4096}),
    (r"gpt-4(o|\.|-turbo)", _SEES),
    (r"(^|/)o[134]\b", {**_SEES, **_levels(off=None, minimal=None), "maxTokens": 100_000}),
    (r"(^|/)o[13]-mini", {"input": ["text"], "maxTokens": 65_536}),
    (r"gpt-[5-9]", {**_SEES, **_levels(off=None), "maxTokens": 128_000}),
    (r"gpt-5\.1", _levels(off="none", minimal=None)),
    (r"gpt-5\.[2-9]", _levels(off="none", minimal=None, xhigh="xhigh")),
    (r"gpt-[6-9]", _levels(off=None, minimal=None, xhigh="xhigh", max="max")),
    (r"gpt-5.*-pro", _levels(off=None, minimal=None, low=None)),
    (r"gpt-5-pro", _levels(off=None, minimal=None, low=None, medium=None)),
    (r"gpt-oss", {**_levels(off=None, minimal=None), "maxTokens": 32_768}),
    (r"gemini-", {**_SEES, "maxTokens": 8192}),
    (r"gemini-2\.5", {**_THINKS, "maxTokens": 65_536}),
    (r"gemini-2\.5-pro", _levels(off=None)),
    (r"gemini-([3-9]|\w+(-lite)?-latest)", {**_levels(off=None, minimal=None), "maxTokens": 32_768}),
    (
        r"deepseek-(v[4-9]|flash|reasoner)",
        {**_levels(minimal=None, low=None, medium=None), "maxTokens": 65_536},
    ),
    (r"grok-[4-9]|pixtral|mistral-(medium|small|large)|llama-4|kimi-k(2\.[5-9]|[3-9])", _SEES),
    (r"grok-4\.[3-9]|kimi-k(2\.[5-9]|[3-9])|glm-[5-9]", _THINKS),
]


def is_chat_model(model_id: str) -> bool:
    return not _NOT_CHAT.search(model_id)


def abilities(model_id: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for pattern, fields in _FAMILIES:
        if re.search(pattern, model_id):
            found |= fields
    return found
