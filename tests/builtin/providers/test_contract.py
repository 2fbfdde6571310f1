"""Each built-in API keeps the contract, and sends only what its vendor's SDK could."""

from itertools import permutations

import pytest

from pi_host.builtin.providers import pi_providers
from pi_sdk.testing.providers import FULL, HELLO, IMAGE, ProviderContract, calls_in, result
from tests.support.vendor_requests import CHECKS

PROVIDERS = {provider.name: provider for provider in pi_providers()}


class Checked(ProviderContract):
    def check_request(self, request):
        CHECKS[self.model("")["api"]](request.json)


class TestAnthropic(Checked):
    provider = PROVIDERS["anthropic"]


class TestResponses(Checked):
    provider = PROVIDERS["openai"]


class TestAzure(Checked):
    provider = PROVIDERS["azure"]


class TestCompletions(Checked):
    provider, speaker = PROVIDERS["groq"], PROVIDERS["openai"]


class TestGemini(Checked):
    provider = PROVIDERS["google"]
    model_fields = {"id": "gemini-3-flash-preview"}  # noqa: RUF012


@pytest.mark.parametrize(
    ("first", "second"),
    list(permutations([TestAnthropic, TestResponses, TestAzure, TestCompletions, TestGemini], 2)),
)
async def test_what_one_api_really_wrote_is_accepted_by_another(first, second):
    reply, _ = await first().exchange(FULL)
    message, request = await second().exchange(HELLO, reply, result(calls_in(reply)[0], "Seen.", IMAGE))
    assert message["stopReason"] == "stop"
    assert b"Seen." in request.body
    assert FULL.signature.encode() not in request.body
