"""What each API and preset does beyond the contract."""

import json

import pytest

from pi_sdk import PiError
from pi_sdk.testing.providers import FULL, HELLO, TOOLS, WIRES, Answer, calls_in, prompt, result


def events(*each):
    return Answer(b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in each))


def deltas(*each, reason="stop"):
    return events(
        *({"choices": [{"delta": delta}]} for delta in each), {"choices": [{"finish_reason": reason}]}
    )


async def session_from(bench, api):
    bench.describe(api, name="earlier")
    bench.server.answers = [Answer(WIRES[api].encode(FULL))]
    reply = await bench.reply()
    return [prompt("Hi"), reply, *(result(call, "ok") for call in calls_in(reply))]


@pytest.mark.parametrize(
    ("compat", "level", "fields"),
    [
        ({}, "high", {"reasoning_effort": "high"}),
        ({"supportsReasoningEffort": False}, "high", {"reasoning_effort": None}),
        ({"thinkingFormat": "openrouter"}, "off", {"reasoning": {"effort": "none"}}),
        ({"thinkingFormat": "deepseek"}, "off", {"thinking": {"type": "disabled"}}),
        ({"thinkingFormat": "qwen"}, "low", {"enable_thinking": True}),
        ({"thinkingTokenBudgetField": "thinking_budget"}, "low", {"thinking_budget": 2048}),
        (
            {
                "thinkingFormat": "chat-template",
                "chatTemplateKwargs": {"on": {"$var": "thinking.enabled"}, "n": 1},
            },
            "off",
            {"chat_template_kwargs": {"on": False, "n": 1}},
        ),
        (
            {"maxTokensField": "max_tokens", "supportsStore": False},
            "off",
            {"max_tokens": 16384, "store": None},
        ),
        ({"openRouterRouting": {"only": ["groq"]}}, "off", {"provider": {"only": ["groq"]}}),
    ],
)
async def test_compat_options_shape_the_request(bench, compat, level, fields):
    bench.describe(compat=compat, model={"reasoning": True})
    await bench.reply(thinking=level)
    assert {name: bench.sent.json.get(name) for name in fields} == fields


@pytest.mark.parametrize(
    ("name", "variable"),
    [("llama.cpp", "LLAMA_BASE_URL"), ("vllm", "VLLM_BASE_URL")],
)
async def test_a_local_server_lists_its_own_models_and_needs_no_key(bench, monkeypatch, name, variable):
    monkeypatch.setenv(variable, bench.server.url.removeprefix("http://"))
    bench.server.answers.insert(0, Answer(b'{"data":[{"id":"qwen3:8b","max_model_len":4096}]}'))
    message = await bench.reply(pattern=None)
    assert (message["provider"], message["model"], message["stopReason"]) == (name, "qwen3:8b", "stop")
    assert [request.target for request in bench.server.requests] == ["/v1/models", "/v1/chat/completions"]
    assert "authorization" not in bench.sent.headers


async def test_a_local_server_that_does_not_answer_is_named_with_what_to_do(bench, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", bench.server.url)
    bench.server.answers = [Answer(status=502)]
    with pytest.raises(PiError, match=r"(?s)ollama did not list its models.*OLLAMA_HOST"):
        await bench.models().select("ollama/qwen3")


async def test_azure_uses_the_users_address_deployment_and_key_header(bench, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    monkeypatch.setenv("AZURE_OPENAI_BASE_URL", f"{bench.server.url}/openai/v1/")
    monkeypatch.setenv("AZURE_OPENAI_DEPLOYMENT_NAME_MAP", "o3=other, gpt-5 = prod")
    bench.server.answers = [Answer(WIRES["openai-responses"].encode(HELLO))]
    await bench.reply(pattern="azure/gpt-5")
    assert bench.sent.target == "/openai/v1/responses?api-version=v1"
    assert (bench.sent.json["model"], bench.sent.headers["api-key"]) == ("prod", "azure-key")


async def test_mistral_gets_nine_character_ids_and_no_user_message_straight_after_a_result(bench):
    session = await session_from(bench, "anthropic-messages")
    bench.describe(name="mistral")
    await bench.reply(messages=[*session, prompt("Go on")])
    sent = bench.sent.json["messages"]
    assert [message["role"] for message in sent] == ["user", "assistant", "tool", "tool", "assistant", "user"]
    assert [message["tool_call_id"] for message in sent[2:4]] == ["c00000000", "c00000001"]


async def test_gemini_3_is_told_that_another_models_calls_have_no_signature(bench):
    session = await session_from(bench, "anthropic-messages")
    bench.describe("google-generative-ai", model={"id": "gemini-3-m"})
    await bench.reply(messages=session, pattern="gemini-3-m")
    signatures = [part.get("thoughtSignature") for part in bench.sent.json["contents"][1]["parts"]]
    assert signatures == [None, "skip_thought_signature_validator", None]


async def test_redacted_thinking_goes_back_exactly_and_the_prompt_is_marked_for_caching(bench, monkeypatch):
    monkeypatch.setenv("PI_CACHE_RETENTION", "long")
    bench.describe(
        "anthropic-messages", model={"cost": {"input": 1, "output": 5, "cacheRead": 0.1, "cacheWrite": 1.25}}
    )
    redacted = {"type": "redacted_thinking", "data": "EmwK+/=="}
    usage = {
        "cache_creation_input_tokens": 3_000_000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1_000_000},
    }
    bench.server.answers = [
        events(
            {"type": "content_block_start", "index": 0, "content_block": redacted},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        )
    ]
    reply = await bench.reply()
    assert reply["usage"]["cost"]["total"] == pytest.approx(2 * 1.25 + 2)
    await bench.reply(messages=[prompt("Hi"), reply, prompt("More")], system="Rules", tools=TOOLS)
    body = bench.sent.json
    assert body["messages"][1]["content"] == [redacted]
    for block in (body["system"][-1], body["tools"][-1], body["messages"][-1]["content"][-1]):
        assert block["cache_control"] == {"type": "ephemeral", "ttl": "1h"}


async def test_calls_that_share_an_index_or_have_none_stay_apart(bench):
    bench.describe()
    calls = [{"id": name, "function": {"name": name, "arguments": '{"n":'}} for name in "ab"]
    rest = {"function": {"arguments": "1}"}}
    for index in ({}, {"index": 0}):
        parts = ({"tool_calls": [{**call, **index}]} for call in (calls[0], rest, calls[1], rest))
        bench.server.answers = [deltas(*parts)]
        message = await bench.reply()
        assert [(call["id"], call["arguments"]) for call in calls_in(message)] == [
            ("a", {"n": 1}),
            ("b", {"n": 1}),
        ]


async def test_a_filtered_reply_is_an_error_that_keeps_its_text(bench):
    bench.describe()
    bench.server.answers = [deltas({"content": "So"}, reason="content_filter")]
    message = await bench.reply()
    assert (message["stopReason"], message["content"][0]["text"]) == ("error", "So")
    assert "content_filter" in message["errorMessage"]


async def test_a_model_that_reads_only_text_is_sent_no_image(bench):
    bench.describe()
    await bench.reply(messages=[prompt([{"type": "image", "data": "AAAA", "mimeType": "image/png"}])])
    assert b"AAAA" not in bench.sent.body
    assert b"An image was here" in bench.sent.body


async def test_openrouters_own_bill_is_the_total(bench):
    bench.describe(name="openrouter")
    bench.server.answers = [events({"choices": [{"finish_reason": "stop"}], "usage": {"cost": 0.25}})]
    cost = (await bench.reply())["usage"]["cost"]
    assert (cost["total"], cost["totalFromProvider"]) == (0.25, True)


async def test_responses_items_that_have_no_index_are_told_apart_by_id(bench):
    bench.describe("openai-responses")
    items = [{"type": "reasoning", "id": "rs_1"}, {"type": "message", "id": "msg_1"}]
    bench.server.answers = [
        events(
            *({"type": "response.output_item.added", "item": item} for item in items),
            {"type": "response.reasoning_text.delta", "item_id": "rs_1", "delta": "Hm"},
            {"type": "response.output_text.delta", "item_id": "msg_1", "delta": "Yes"},
            *({"type": "response.output_item.done", "item": item} for item in items),
            {"type": "response.completed", "response": {}},
        )
    ]
    thinking, text = (await bench.reply())["content"]
    assert (thinking["thinking"], text["text"]) == ("Hm", "Yes")


@pytest.mark.parametrize(
    ("model", "field"),
    [
        ({"id": "gpt-6.3-astra"}, {"prompt_cache_options": {"ttl": "30m"}}),
        ({"id": "gpt-5.6-sol"}, {"prompt_cache_options": {"ttl": "30m"}}),
        ({"compat": {"supportsExplicitPromptCacheMode": True}}, {"prompt_cache_options": {"ttl": "30m"}}),
        ({"id": "gpt-5.5"}, {"prompt_cache_retention": "24h"}),
        ({"id": "gpt-6-sol", "compat": {"supportsLongCacheRetention": False}}, {}),
    ],
)
async def test_a_long_cache_is_asked_for_in_the_field_that_the_model_takes(bench, monkeypatch, model, field):
    monkeypatch.setenv("PI_CACHE_RETENTION", "long")
    bench.describe("openai-responses", model=model)
    await bench.reply(pattern=None)
    names = bench.sent.json.keys() & {"prompt_cache_options", "prompt_cache_retention"}
    assert {name: bench.sent.json[name] for name in names} == field


@pytest.mark.parametrize(
    ("details", "ending"),
    [({"type": "refusal", "explanation": "It asks for malware."}, ". It asks for malware."), (None, "")],
)
async def test_anthropics_explanation_of_a_refusal_is_in_the_error(bench, details, ending):
    bench.describe("anthropic-messages")
    stopped = {"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": details}}
    bench.server.answers = [events(stopped, {"type": "message_stop"})]
    assert (await bench.reply())["errorMessage"] == f"The provider stopped the reply: refusal{ending}"


async def test_a_gemini_that_is_said_to_take_a_budget_gets_one_whatever_its_id(bench):
    model = {"id": "gemini-3-flash", "reasoning": True, "compat": {"thinkingConfig": "budget"}}
    bench.describe("google-generative-ai", model=model)
    await bench.reply(pattern=None, thinking="low")
    assert bench.sent.json["generationConfig"]["thinkingConfig"]["thinkingBudget"] == 2048
