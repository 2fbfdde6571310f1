"""Faults that users of hosted and local models meet."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from pi_host.agent.models.retry import Retry
from pi_host.config import settings
from pi_sdk import PiError, text_of
from pi_sdk.messages import now
from pi_sdk.providers.failures import is_overflow, will_pass
from pi_sdk.testing.providers import HELLO, WIRES, Answer, calls_in, prompt, result
from tests.support.agent import Screen


def refusal(status, message, **more):
    return Answer(json.dumps({"error": {"message": message, **more}}).encode(), status)


def events(*each):
    return Answer(b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in each))


@pytest.mark.parametrize("api", sorted(WIRES))
async def test_filler_between_events_is_passed_over(bench, api):
    bench.describe(api)
    body = WIRES[api].encode(HELLO).replace(b"\n\n", b"\n\ndata: null\n\ndata: {}\n\ndata: ping\n\n")
    bench.server.answers = [Answer(body)]
    message = await bench.reply()
    assert (message["stopReason"], text_of(message["content"])) == ("stop", "Hello")


@pytest.mark.parametrize("ping", [b": ping", b'data: {"type":"ping"}', b'data: {"choices":[{"delta":{}}]}'])
async def test_a_stream_of_nothing_but_pings_times_out(bench, ping):
    async def serve(reader, writer):
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while not writer.is_closing():
            writer.write(ping + b"\n\n")
            await asyncio.sleep(0.005)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        bench.describe(baseUrl=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        error = (await bench.reply(bench.models(settings={"httpIdleTimeoutMs": 300})))["errorMessage"]
    assert error.startswith("Timed out") and will_pass(error)


async def test_a_calls_thought_signature_goes_back_with_it_and_only_to_its_model(bench):
    bench.describe(models=[{"id": "m"}, {"id": "other"}])
    extra = {"google": {"thought_signature": "c2ln"}}
    call = {"index": 0, "id": 7, "function": {"name": "read", "arguments": "{}"}, "extra_content": extra}
    bench.server.answers = [events({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]})]
    reply = await bench.reply()
    messages = [prompt("Hi"), reply, result(calls_in(reply)[0], "ok")]
    await bench.reply(messages=messages)
    [sent] = bench.sent.json["messages"][1]["tool_calls"]
    assert (sent["id"], sent["extra_content"]) == ("7", extra)
    await bench.reply(pattern="other", messages=messages)
    assert b"c2ln" not in bench.sent.body


async def test_geminis_wait_is_read_from_the_body(bench):
    bench.describe("google-generative-ai")
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "41.5s"}]
    bench.server.answers = [refusal(429, "You exceeded your current quota", details=details)]
    assert Retry(settings.RetrySettings()).delay_ms(await bench.reply(), 1) == 41_500


@pytest.mark.parametrize(
    "event", [{"error": "Something broke"}, {"choices": [{"error": {"message": "Odd"}}]}]
)
async def test_an_error_in_mid_stream_with_no_code_is_retried(bench, event):
    bench.describe()
    bench.server.answers = [events(event)]
    assert Retry(settings.RetrySettings()).delay_ms(await bench.reply(), 1)


async def test_a_reply_limit_over_a_minutes_allowance_is_lowered_and_a_prompt_over_it_is_compacted(bench):
    bench.describe(name="groq")
    too_large = "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested {}"
    bench.server.answers.insert(0, refusal(413, too_large.format(16_384 + 2000), code="rate_limit_exceeded"))
    assert (await bench.reply())["stopReason"] == "stop"
    assert bench.sent.json["max_completion_tokens"] == 3000
    bench.server.answers = [refusal(413, too_large.format(16_384 + 9000))]
    assert is_overflow(await bench.reply(), {})


async def test_a_reply_limit_that_the_credit_does_not_cover_is_lowered(bench):
    bench.describe(name="openrouter")
    said = "This request requires more credits, or fewer max_tokens. You requested up to 16384 tokens, "
    bench.server.answers.insert(0, refusal(402, said + "but can only afford 9000."))
    assert (await bench.reply())["stopReason"] == "stop"
    assert bench.sent.json["max_completion_tokens"] == 4500


async def test_a_model_that_turns_out_to_need_thinking_is_asked_again_with_a_little(bench):
    bench.describe(name="openrouter", model={"reasoning": True})
    bench.server.answers.insert(
        0, refusal(400, "Reasoning is mandatory for this endpoint and cannot be disabled.")
    )
    assert (await bench.reply(thinking="off"))["stopReason"] == "stop"
    assert [each.json["reasoning"]["effort"] for each in bench.server.requests] == ["none", "low"]


async def test_a_sign_in_that_cannot_be_used_is_named_and_never_sent(bench, monkeypatch):
    sign_in = {"type": "oauth", "access": "sk-ant-oat-token", "expires": now() + 10**7}
    bench.write(
        "auth.json", {"anthropic": sign_in, "openai-codex": sign_in, "groq": {**sign_in, "expires": 1}}
    )
    bench.describe("anthropic-messages", name="anthropic", apiKey=None, models=None)
    with pytest.raises(
        PiError, match=r"(?s)anthropic.*only API keys.*openai-codex.*no provider.*groq.*expired"
    ):
        await bench.models().select(None)
    with pytest.raises(PiError, match="only API keys"):
        await bench.models().select("anthropic/claude-opus-5-5")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-key")
    await bench.reply(pattern=None)
    assert bench.sent.headers["x-api-key"] == "the-key" and "oat" not in str(bench.sent.headers)


@pytest.mark.parametrize("listed", [None, [{"id": "qwen3"}]], ids=["found", "written in models.json"])
async def test_ollama_is_asked_for_the_window_that_it_really_serves(bench, listed):
    shown = {"capabilities": ["completion", "vision"], "model_info": {"qwen3.context_length": 131_072}}
    served, running = (
        {"data": [{"id": "qwen3:latest"}]},
        {"models": [{"name": "qwen3:latest", "context_length": 8192}]},
    )
    bench.describe(name="ollama", baseUrl=f"{bench.server.url}/v1", models=listed)
    answers = [*([] if listed else [served, shown]), served, shown, {}, running]
    bench.server.answers = [Answer(json.dumps(each).encode()) for each in answers]
    models = bench.models()
    model, _ = await models.select("ollama/qwen3")
    assert listed or (model["contextWindow"], model["input"]) == (4096, ["text", "image"])
    assert await models.served_window(model) == 8192
    assert [each.target for each in bench.server.requests[-2:]] == ["/api/generate", "/api/ps"]


async def test_a_cost_limit_says_once_that_it_cannot_hold_a_model_of_unknown_price(pi, model, open_agent):
    for cost, warnings in ((None, 1), ({"input": 0, "output": 0}, 0)):
        model.configure(pi.agent_dir, **({"cost": cost} if cost else {}))
        agent = await open_agent(settings={"budget": {"cost": 1}})
        agent.workspace.view = agent.conversation.harness.view = screen = Screen()
        await agent.prompt("One")
        await agent.prompt("Two")
        assert str(screen.shown).count("price of local/m is unknown") == warnings


async def test_the_prompt_points_to_a_manual_that_is_there(pi, model, open_agent):
    await (await open_agent()).prompt("Write me an extension")
    docs, examples = re.search(r"manual in (\S+) .* examples in (\S+)\.", model.sent("system")[0]).groups()
    assert Path(docs, "authors.md").is_file() and Path(examples, "word-count/README.md").is_file()
