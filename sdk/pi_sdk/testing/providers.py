"""The contract that every provider keeps, as tests for pytest.

    class TestAcme(ProviderContract):
        provider = Acme("acme", api="acme-chat", apis={"acme-chat": AcmeChat})
        wire = Wire(encode=..., overflow=Answer(..., 400), rate_limit=Answer(..., 429))

They need no key and no network: each runs the provider against a scripted server on loopback.
"""

import asyncio
import copy
import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

import pytest

from pi_sdk.context import Context
from pi_sdk.messages import blocks_of, text_of
from pi_sdk.providers import Model, Provider, StreamEvent
from pi_sdk.providers.failures import is_overflow, will_pass
from pi_sdk.providers.handoff import NO_RESULT
from pi_sdk.providers.types import new_model
from pi_sdk.testing.provider_server import Answer, ProviderServer, Received
from pi_sdk.testing.provider_wires import WIRES, Said, Wire

__all__ = ["WIRES", "Answer", "ProviderContract", "ProviderServer", "Said", "Wire"]

KEY = "contract-test-key"
SIGNATURE = "c2lnbmVkK2J5L3RoZSBtb2RlbA=="
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"name": "read", "description": "Read a file.", "parameters": SCHEMA}]
HELLO = Said(text=["Hello"])
FULL = Said(
    thinking="Two files, then.",
    signature=SIGNATURE,
    text=["Reading ", "h\u00e9llo \u2028 \U0001f30d"],
    calls=[("call_a", "read", '{"path":"\u65e5\u672c.txt"}'), ("call_b", "read", '{"path":"b.txt"}')],
)
# The call ids that each API makes, at their least portable.
FOREIGN_IDS = {
    "anthropic-messages": "toolu_01A09q90qw90lq917835lq9",
    "openai-responses": "call_1|fc_" + "aB3+/" * 90 + "=",
    "openai-completions": "functions.read:0",
    "google-generative-ai": "read_1733234401000_1",
    "bedrock-converse-stream": "tooluse_kZJMlvQmRJ6eAyJE5GIl7Q",
}


def prompt(content: Any) -> dict[str, Any]:
    return {"role": "user", "content": content, "timestamp": 0}


def result(call: Mapping[str, Any], *content: Any, error: bool = False) -> dict[str, Any]:
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
    names = {"toolCallId": call["id"], "toolName": call["name"]}
    return {"role": "toolResult", **names, "content": blocks, "isError": error, "timestamp": 0}


def calls_in(message: Mapping[str, Any]) -> list[Any]:
    return blocks_of(message["content"], "toolCall")


def _in_loop(test: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    @functools.wraps(test)
    def run(*args: Any, **kwargs: Any) -> None:
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 60))

    return run


class ProviderContract:
    provider: Provider
    speaker: Provider | None = None  # the one that implements its API, if it does not itself
    model_fields: Mapping[str, Any] = MappingProxyType({"id": "contract-model"})

    @property
    def wire(self) -> Wire:
        """Set it, unless the API is a built-in one."""
        return WIRES[self.model("")["api"]]

    def check_request(self, request: Received) -> None:
        """Override it to assert what the real server would demand. Every request is shown to it."""

    def model(self, url: str) -> Model:
        fields = {"provider": self.provider.name, "api": self.provider.api, "baseUrl": url}
        return new_model({**fields, "reasoning": True, "input": ["text", "image"], **self.model_fields})

    async def events(self, url: str, messages: Sequence[Any], **changes: Any) -> AsyncGenerator[StreamEvent]:
        ctx = Context(_link=cast(Any, None), cwd=Path(), agent_dir=Path(), data_dir=Path())
        speaker = self.speaker or self.provider
        access: Any = {"baseUrl": url, "apiKey": KEY, "headers": {}, "env": {}, **changes}
        request = {
            "model": self.model(url),
            "access": await self.provider.authorize(access, ctx),
            "system": "Be brief.",
            "messages": messages,
            "tools": TOOLS,
            "thinking": "medium",
            "maxTokens": 16_384,
            "sessionId": "contract-session",
        }
        try:
            async with aclosing(speaker.call("stream", request, ctx)) as events:
                async for event in events:
                    yield event
        finally:
            await speaker.transport(access).aclose()

    async def exchange(self, answer: Answer | Said, *history: Any, **changes: Any) -> tuple[Any, Received]:
        """The final message and the request, both checked. `changes` are to the request's `access`."""
        messages = [prompt("Hi"), *history]
        before = copy.deepcopy(messages)
        answer = Answer(self.wire.encode(answer)) if isinstance(answer, Said) else answer
        async with ProviderServer(answer) as server:
            events = [event async for event in self.events(server.url, messages, **changes)]
        assert messages == before, "the session's messages were changed"
        _check_events(events)
        (request,) = server.requests
        self.check_request(request)
        return events[-1]["message"], request

    @_in_loop
    async def test_thinking_text_parallel_calls_and_usage_are_read(self) -> None:
        message, _ = await self.exchange(FULL)
        _check_full(message)
        assert (message["usage"]["input"], message["usage"]["output"]) == (11, 7)

    @_in_loop
    async def test_a_stream_split_at_every_byte_reads_the_same(self) -> None:
        message, _ = await self.exchange(Answer(self.wire.encode(FULL), chunk_bytes=1))
        _check_full(message)

    @_in_loop
    async def test_an_empty_reply_is_a_plain_stop_that_can_be_sent_back(self) -> None:
        message, _ = await self.exchange(Said())
        assert (message["stopReason"], message["content"]) == ("stop", [])
        assert (await self.exchange(HELLO, message, prompt("Well?")))[0]["stopReason"] == "stop"

    @_in_loop
    async def test_its_own_thinking_goes_back_with_its_signature(self) -> None:
        reply, _ = await self.exchange(FULL)
        _, request = await self.exchange(HELLO, reply, *(result(call, "ok") for call in calls_in(reply)))
        assert SIGNATURE.encode() in request.body
        assert FULL.thinking.encode() in request.body

    @_in_loop
    async def test_abort_closes_the_connection(self) -> None:
        body, spoke = self.wire.encode(Said(text=["word "] * 20)), asyncio.Event()

        async def listen(url: str) -> None:
            async for event in self.events(url, [prompt("Hi")]):
                if event["type"] == "text_delta":
                    spoke.set()

        async with ProviderServer(Answer(body[: len(body) // 2], then="stall")) as server:
            task = asyncio.create_task(listen(server.url))
            await spoke.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await server.hung_up.wait()

    @pytest.mark.parametrize("then", ["end", "drop", "stall"])
    @_in_loop
    async def test_a_stream_that_stops_early_is_an_error_that_keeps_its_text(self, then: Any) -> None:
        body = self.wire.encode(Said(text=["word "] * 20))
        answer = Answer(body[: len(body) // 2], then=then)
        message, _ = await self.exchange(answer, timeoutMs=400 if then == "stall" else 0)
        assert message["stopReason"] == "error"
        assert text_of(message["content"]).startswith("word word")
        assert will_pass(message["errorMessage"])

    @_in_loop
    async def test_wherever_a_stream_ends_no_part_of_a_reply_passes_for_the_whole(self) -> None:
        body = self.wire.encode(FULL)
        for end in range(0, len(body), len(body) // 24):
            message, _ = await self.exchange(Answer(body[:end]))
            if message["stopReason"] != "error":
                _check_full(message)

    @pytest.mark.parametrize("at_limit", [True, False])
    @_in_loop
    async def test_a_call_with_cut_off_arguments_is_marked_so_that_it_never_runs(
        self, at_limit: bool
    ) -> None:
        if not self.wire.streams_arguments:
            pytest.skip("this API sends each call whole")
        message, _ = await self.exchange(Said(calls=[("call_a", "read", '{"path":"/ho')], at_limit=at_limit))
        assert message["stopReason"] == ("length" if at_limit else "toolUse")
        assert [(call["arguments"], "argumentsError" in call) for call in calls_in(message)] == [({}, True)]

    @_in_loop
    async def test_overflow_is_told_from_a_rate_limit(self) -> None:
        overflow, _ = await self.exchange(self.wire.overflow)
        limited, _ = await self.exchange(replace(self.wire.rate_limit, headers={"retry-after": "7"}))
        assert (is_overflow(overflow, self.model("")), will_pass(overflow["errorMessage"])) == (True, False)
        assert (is_overflow(limited, self.model("")), will_pass(limited["errorMessage"])) == (False, True)
        assert limited["retryAfterMs"] == 7000

    @_in_loop
    async def test_a_key_that_the_server_quotes_stays_out_of_the_error(self) -> None:
        message, _ = await self.exchange(Answer(f"Incorrect key: {KEY}".encode(), 401))
        assert "Incorrect key" in message["errorMessage"]
        assert KEY not in message["errorMessage"]

    @_in_loop
    async def test_lone_surrogates_are_not_sent(self) -> None:
        reply, _ = await self.exchange(FULL)
        first, second = calls_in(reply)
        first["arguments"] = {"path": "a\ud83db"}
        history = (
            reply,
            result(first, "cut \ud83d"),
            result(second, "ok"),
            prompt("half \ude00 whole \U0001f600"),
        )
        _, request = await self.exchange(HELLO, *history)
        assert "whole \U0001f600" in repr(request.json)
        assert "\\ud83d" not in repr(request.json) and "\\ude00" not in repr(request.json)

    @_in_loop
    async def test_a_character_split_between_two_deltas_is_joined(self) -> None:
        message, _ = await self.exchange(Said(text=["\ud83c", "\udf0d"]))
        assert text_of(message["content"]) == "\U0001f30d"

    @_in_loop
    async def test_a_call_without_a_result_is_given_one(self) -> None:
        reply, _ = await self.exchange(FULL)
        _, request = await self.exchange(HELLO, reply, result(calls_in(reply)[1], "ok"), prompt("Go on"))
        assert request.body.count(NO_RESULT.encode()) == 1

    @_in_loop
    async def test_images_in_prompts_and_results_reach_the_model(self) -> None:
        reply, _ = await self.exchange(FULL)
        first, second = calls_in(reply)
        history = reply, result(first, IMAGE), result(second, "bad", IMAGE, error=True), prompt([IMAGE])
        _, request = await self.exchange(HELLO, *history)
        assert request.body.count(PNG.encode()) == 3

    @pytest.mark.parametrize("api", FOREIGN_IDS)
    @_in_loop
    async def test_a_session_is_taken_over_from_another_provider(self, api: str) -> None:
        call = {"type": "toolCall", "id": FOREIGN_IDS[api], "name": "read", "arguments": {"path": "a.txt"}}
        content = [
            {"type": "thinking", "thinking": "Hm.", "thinkingSignature": "FOREIGN"},
            {"type": "thinking", "thinking": "", "thinkingSignature": "FOREIGN", "redacted": True},
            {"type": "text", "text": "Let me look.", "textSignature": "FOREIGN"},
            {**call, "thoughtSignature": "FOREIGN"},
        ]
        reply = {"role": "assistant", "content": content, "api": api, "provider": "other", "model": "other"}
        failed = {**reply, "content": [{"type": "text", "text": "FAILED"}, call], "stopReason": "aborted"}
        history = (
            reply,
            result(call, "First."),
            failed,
            result(call, "FAILED"),
            reply,
            result(call, "Second.", IMAGE),
        )
        _, request = await self.exchange(HELLO, *history)
        assert all(kept in request.body for kept in (b"Let me look.", b"a.txt", b"First.", b"Second."))
        assert not any(gone in request.body for gone in (b"FOREIGN", b"FAILED", b"|fc_", b"read:0"))


def _check_events(events: list[StreamEvent]) -> None:
    *earlier, last = events
    message = last["message"]
    assert last["type"] == ("error" if message["stopReason"] == "error" else "done")
    assert not earlier or earlier[0]["type"] == "start"
    for index, block in enumerate(message["content"] if last["type"] == "done" else ()):
        kind = block["type"].lower()
        first, *deltas, end = [event["type"] for event in earlier if event.get("contentIndex") == index]
        assert (first, end) == (f"{kind}_start", f"{kind}_end")
        assert set(deltas) <= {f"{kind}_delta"}


def _check_full(message: Any) -> None:
    assert message["stopReason"] == "toolUse", message.get("errorMessage")
    assert [block["type"] for block in message["content"]] == ["thinking", "text", "toolCall", "toolCall"]
    assert message["content"][0]["thinking"] == FULL.thinking
    assert text_of(message["content"]) == "".join(FULL.text)
    assert [call["arguments"]["path"] for call in calls_in(message)] == ["\u65e5\u672c.txt", "b.txt"]
