"""What a failed reply means: too long a conversation, a fault that will pass, or one that will not."""

import re

from pi_sdk.messages import AssistantMessage, Model

_STATUS = r"([1-5]\d\d)\b"
_REFUSED = "The provider stopped the reply: refusal"  # what follows is prose, and may hold any words
_NO_FUNDS = (
    r"insufficient[_ ](quota|balance|credits|funds)|credit balance|out of (budget|credits)|"
    r"(monthly|daily) (usage |spending )?limit|billing_(error|hard_limit|not_active)|PerDay|limit: 0\b"
)
_THROTTLED = r"rate.?limit|too many requests|throttl|tokens per min|quota|RESOURCE_EXHAUSTED"
_TOO_LONG = "|".join(
    (
        r"(prompt|input) (is )?too long",  # Anthropic, Bedrock, Ollama
        r"request_too_large",  # Anthropic
        r"context[_ ](length|window|size)[_ ]exceed",  # OpenAI, Groq, Cerebras, LiteLLM
        r"exceed\w*[_ ](\w+'?s? ){0,3}context[_ ](window|size|length|limit)",  # OpenAI, llama.cpp
        r"maximum (context|prompt|model) length",  # OpenRouter, DeepSeek, vLLM, Mistral, xAI
        r"input token count.{0,40}exceeds|request payload size exceeds",  # Gemini
        r"reduce the length of the messages",  # Groq, Cerebras
        r"(longer|greater) than the (model's )?context length",  # Together, LM Studio
        r"exceeded model token limit|range of input length",  # Kimi, DashScope
        r"(prompt|input)[\w ,'()]{0,40} exceeds? (the )?(\w+ ){0,4}(length|limit|max)",  # Z.ai, Poolside
        r"context window exceeds|configured context size|token limit exceeded",  # MiniMax and others
        r"too many (input )?tokens(?!, please wait)|body exceeds \d+ bytes",
    )
)
_PASSING = (
    r"overloaded|server.?(error|busy)|internal.?(server|error)|api_error|unavailable|capacity|high demand|"
    r"connection (error|reset|closed)|network.?error|timed out|timeout|ended without|try again|upstream|"
    r"provider returned|stopped the reply: (error|MALFORMED_|schema_enforcement_failed)|"
    r"\"code\": ?\"?(429|5\d\d)|" + _THROTTLED
)
_LASTING = (
    r"invalid|authenticat|unauthori[sz]ed|permission|forbidden|not.found|unsupported|bad.?request|"
    r"content.?(filter|policy)|moderat|safety|policy|\"(code|status)\": ?\"?4\d\d"
)


def _says(pattern: str, error: str) -> bool:
    return re.search(pattern, error, re.IGNORECASE) is not None


def _status(error: str) -> int | None:
    match = re.match(_STATUS, error)
    return int(match[1]) if match else None


def is_overflow(message: AssistantMessage, model: Model) -> bool:
    """Whether the conversation no longer fits. Some servers say so, and some only cut it short."""
    if message["stopReason"] == "error":
        error = message.get("errorMessage", "")
        if error.startswith(_REFUSED):
            return False
        if _status(error) == 413:  # also where the prompt alone is more than a minute's allowance
            return True
        if _status(error) in (402, 429) or _says(_THROTTLED, error) or _says(_NO_FUNDS, error):
            return False
        wordless = message["provider"] == "cerebras" and error == "400: (no body)"
        return wordless or _says(_TOO_LONG, error)
    usage = message["usage"]
    prompt = usage["input"] + usage["cacheRead"] + usage["cacheWrite"]
    if message["stopReason"] == "length":
        return usage["output"] == 0 and prompt >= 0.99 * model["contextWindow"]
    return message["stopReason"] == "stop" and prompt > model["contextWindow"]


def will_pass(error: str) -> bool:
    """Whether the same request may succeed later."""
    if error.startswith(_REFUSED):
        return False
    if _says(_NO_FUNDS, error) or (_says(_TOO_LONG, error) and not _says(_THROTTLED, error)):
        return False
    if status := _status(error):
        return status in (408, 409, 429) or (status >= 500 and status != 501)
    is_mid_stream = error.startswith("{")  # the request had been accepted, so it is likely sound
    return _says(_PASSING, error) or (is_mid_stream and not _says(_LASTING, error))
