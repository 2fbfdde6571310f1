"""A `Models` with the built-in providers, in a folder and an environment of its own."""

import json
import os

import pytest

from pi_host.agent.models.registry import Models
from pi_host.builtin.providers import pi_providers
from pi_host.config.places import Places
from pi_host.config.settings import Settings
from pi_sdk import Context
from pi_sdk.parsing import parse
from pi_sdk.testing.providers import HELLO, WIRES, Answer, ProviderServer, prompt


class Bench:
    def __init__(self, folder, shared_dir, server):
        self.folder, self.server, self.made = folder, server, []
        self.ctx = Context(_link=self, cwd=folder, agent_dir=shared_dir, data_dir=folder)
        self.hook = None

    async def ask(self, method, event):
        return self.hook(event) or event

    def write(self, name, value):
        (self.folder / name).write_text(json.dumps(value))

    def describe(self, api="openai-completions", name="mine", model=None, **fields):
        """Put one provider, at the bench's server, in models.json."""
        self.server.answers = [Answer(WIRES[api].encode(HELLO))]
        models = [{"id": "m", **(model or {})}]
        provider = {"baseUrl": self.server.url, "api": api, "apiKey": "file-key", "models": models, **fields}
        self.write("models.json", {"providers": {name: {k: v for k, v in provider.items() if v is not None}}})

    def models(self, *extra, settings=None, api_key=None):
        providers = {provider.name: provider for provider in (*pi_providers(), *extra)}

        def call(name, method, params):
            return providers[name].call(method, params, self.ctx)

        declared = [provider.declaration() for provider in providers.values()]
        self.made.append(
            Models(
                Places(self.folder, self.folder),
                lambda: parse(Settings, settings or {}, "settings.json"),
                declared,
                call,
                api_key=api_key,
            )
        )
        return self.made[-1]

    async def reply(self, models=None, pattern="m", **options):
        models = models or self.models()
        model, _ = await models.select(pattern)
        turn = {"system": "", "messages": [prompt("Hi")], "tools": [], "thinking": "off", "session_id": "s"}
        return [event async for event in models.stream(model, **turn | options)][-1]["message"]

    @property
    def sent(self):
        return self.server.requests[-1]


@pytest.fixture
async def bench(tmp_path, tmp_path_factory, monkeypatch):
    for name in os.environ.keys() - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    async with ProviderServer(Answer(WIRES["openai-completions"].encode(HELLO))) as server:
        bench = Bench(tmp_path, tmp_path_factory.getbasetemp(), server)
        yield bench
        for models in bench.made:
            await models.aclose()
