import pytest

from pi_sdk.providers import Reply
from pi_sdk.providers.failures import is_overflow, will_pass
from pi_sdk.providers.types import new_model

MODEL = new_model({"id": "m", "provider": "p", "api": "a", "baseUrl": "", "contextWindow": 1000})
KINDS = {
    "overflow": [
        "400: input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
        '413: {"type":"request_too_large"}',
        "400: This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "400: Please reduce the length of the messages or completion.",
        "400: This endpoint's maximum context length is 8192 tokens. However, you requested about 9500",
        "400: Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        "400: request (5002 tokens) exceeds the available context size (2048 tokens)",
        "500: prompt too long; exceeded max context length by 429 tokens",
        "400: The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        '{"code":"context_length_exceeded"}',
        "413: Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000",
        "400: Input length 70100 exceeds the maximum allowed input length of 65000 tokens.",
        "400: Prompt exceeds max length",
        "400: prompt token count of 140000 exceeds the limit of 128000",
        "400: invalid params, context window exceeds limit",
        "400: Request payload size exceeds the limit: 20971520 bytes. INVALID_ARGUMENT",
    ],
    "passing": [
        "The provider stopped the reply: schema_enforcement_failed",
        "429: Rate limit reached. Please reduce the length of the messages.",
        "429: You exceeded your current quota, check your plan and billing details. RESOURCE_EXHAUSTED",
        '529: {"type":"overloaded_error"}',
        '{"type":"overloaded_error","message":"Overloaded"}',
        "throttlingException: Too many tokens, please wait before trying again.",
        "Connection error with localhost:1: ConnectError",
        '{"message":"Provider returned error"}',
        '{"message":"Something odd happened"}',
    ],
    "final": [
        "The provider stopped the reply: refusal. This is unavailable here. Try again with another model.",
        "The provider stopped the reply: refusal. The prompt is too long a list of exploits.",
        '429: {"code":"insufficient_quota","message":"You exceeded your current quota"}',
        '{"type":"insufficient_quota"}',
        "400: Your credit balance is too low to access the Anthropic API.",
        "402: Insufficient Balance",
        '{"type":"invalid_request_error","message":"No."}',
        '{"code":403,"message":"Flagged"}',
        "400: messages.0.content.0.image: image exceeds 5 MB maximum",
        "401: Invalid key. Try again with another.",
        "400: timeout must be at most 500",
    ],
}


@pytest.mark.parametrize(("kind", "error"), [(kind, error) for kind in KINDS for error in KINDS[kind]])
def test_overflow_passing_faults_and_empty_quotas_are_never_confused(kind, error):
    reply = Reply(MODEL)
    reply.fail(error)
    assert (is_overflow(reply.message, MODEL), will_pass(error)) == (kind == "overflow", kind == "passing")


@pytest.mark.parametrize(
    ("reason", "prompt", "output", "overflow"),
    [("stop", 1001, 5, True), ("stop", 900, 5, False), ("length", 995, 0, True), ("length", 500, 400, False)],
)
def test_overflow_that_a_server_keeps_quiet_about_shows_in_the_usage(reason, prompt, output, overflow):
    reply = Reply(MODEL)
    reply.count(prompt, output)
    reply.stop(reason)
    assert is_overflow(reply.message, MODEL) == overflow
