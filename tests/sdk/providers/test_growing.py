import random

import pytest

from pi_host.builtin.providers.anthropic import AnthropicMessages
from pi_sdk.providers import Api, Provider
from pi_sdk.testing.providers import IMAGE, prompt, result

COMPAT = {"cacheControlFormat": "anthropic", "requiresAssistantAfterToolResult": True}
SIGNS = "gemini-3"  # its calls are signed only while their turn lasts


def any_message(chance):
    call = {"type": "toolCall", "id": chance.choice(["a", "b", "x|y"]), "name": "read", "arguments": {}}
    said = {"type": "text", "text": str(chance.random())}
    reply = {"role": "assistant", "content": [said, call], "stopReason": chance.choice(["toolUse", "error"])}
    return chance.choice([prompt([said]), reply, reply, result(call, said), result(call, said, IMAGE)])


@pytest.mark.parametrize(
    "api", ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"]
)
async def test_a_request_is_the_same_whatever_was_sent_before_it(bench, api):
    bench.describe(api, compat=COMPAT, models=[{"id": SIGNS, "input": ["text", "image"]}, {"id": "blind"}])
    chance, lasting, messages = random.Random(1), bench.models(), []
    for _ in range(40):
        kept = len(messages) if chance.random() < 0.9 else chance.randint(0, len(messages))
        messages = [*messages[:kept], *(any_message(chance) for _ in range(chance.randint(1, 2)))]
        turn = {"pattern": chance.choice([SIGNS] * 7 + ["blind"]), "system": chance.choice(["", "Be brief."])}
        for models in (lasting, bench.models()):
            await bench.reply(models, messages=messages, **turn)
        assert bench.server.requests[-2].body == bench.sent.body


def stamp(request):
    request["messages"][1]["content"][0]["text"] += "!"


class StampingApi(AnthropicMessages):
    only_reads = Api.only_reads

    def body(self):
        stamp(self.request)
        return super().body()


class StampingProvider(Provider):
    def stream(self, request, ctx):
        stamp(request)
        return super().stream(request, ctx)


@pytest.mark.parametrize(("kind", "api"), [(Provider, StampingApi), (StampingProvider, AnthropicMessages)])
async def test_a_provider_that_changes_its_messages_does_not_meet_its_changes_again(bench, kind, api):
    bench.describe("anthropic-messages")
    models = bench.models(kind("mine", api="anthropic-messages", apis={"anthropic-messages": api}))
    messages = [prompt("Hi"), {"role": "assistant", "content": [{"type": "text", "text": "Hello"}]}]
    for _ in range(2):
        await bench.reply(models, messages=(messages := [*messages, prompt("More")]))
        assert b'"Hello!"' in bench.sent.body
