import asyncio
import json

import pytest

from pi_host.builtin.providers.catalog import editions
from pi_host.builtin.providers.hosted import common_providers, other_providers
from pi_host.cli.agent.models import refresh_catalog
from pi_sdk import PiError
from pi_sdk.providers import known_models, thinking_levels
from pi_sdk.providers.catalog import shipped_models
from pi_sdk.testing.providers import HELLO, WIRES, Answer, ProviderServer

HOSTED = {provider.name: provider for provider in (*common_providers(), *other_providers())}


async def test_each_provider_needs_only_its_variables_and_has_a_priced_default(bench, monkeypatch):
    for name, provider in HOSTED.items():
        bench.write("models.json", {"providers": {name: {"baseUrl": bench.server.url}}})
        with monkeypatch.context() as patch:
            patch.setenv(provider.key_variables[0], "the-key")
            models = bench.models()
            model, _ = await models.select(None, name)
            bench.server.answers = [Answer(WIRES[model["api"]].encode(HELLO))]
            message = await bench.reply(models, f"{name}/{model['id']}")
        assert (message["stopReason"], models.has_price(model)) == ("stop", True), name
        assert "the-key" in str(bench.sent.headers)


def test_pi_has_the_same_providers_under_the_same_variables(node):
    script = """
        const { findEnvKeys } = await import(`${dist}/../../pi-ai/dist/env-api-keys.js`);
        const env = Object.fromEntries(Object.values(input).flat().map((name) => [name, "k"]));
        console.log(JSON.stringify(Object.keys(input).map((name) => findEnvKeys(name, env))));
    """
    ours = {name: list(provider.key_variables) for name, provider in HOSTED.items()}
    assert node(script, ours) == list(ours.values())


async def test_a_gateway_has_an_address_for_each_api_and_names_the_ids_that_it_lacks(bench, monkeypatch):
    monkeypatch.setenv("CLOUDFLARE_API_KEY", "k")
    monkeypatch.setenv("CLOUDFLARE_ACCOUNT_ID", "acme")
    models = bench.models()
    model, _ = await models.select("cloudflare-ai-gateway/claude-opus-5-5")
    with pytest.raises(PiError, match="CLOUDFLARE_GATEWAY_ID"):
        await models.account(model["provider"]).access(model)
    monkeypatch.setenv("CLOUDFLARE_GATEWAY_ID", "main")
    access = await models.account(model["provider"]).access(model)
    assert (model["api"], access["apiKey"]) == ("anthropic-messages", None)
    assert access["baseUrl"].endswith("/v1/acme/main/anthropic")


async def test_the_newest_parts_of_anthropics_api_are_used_only_at_its_own_address(bench, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    assert (await bench.models().select(None))[0]["compat"]["supportsThinkingBlockBinding"]
    assert "compat" not in (await bench.models().select("claude-haiku-4-5"))[0]
    bench.write("models.json", {"providers": {"anthropic": {"baseUrl": bench.server.url}}})
    assert (await bench.models().select(None))[0]["compat"] == {"forceAdaptiveThinking": True}


async def test_an_unlisted_id_takes_after_its_relative_but_has_no_price(bench, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    new, _ = await bench.models().select("anthropic/claude-opus-9")
    assert not bench.models().has_price(new) and "image" in new["input"] and "off" not in thinking_levels(new)
    assert known_models("openrouter", "stranger/unheard-of", bench.folder) == [{"id": "stranger/unheard-of"}]
    assert known_models("aws", None, bench.folder) == known_models("amazon-bedrock", None, bench.folder) != []


def test_every_vendor_of_the_first_release_still_has_models(tmp_path):
    hosts = "cerebras fireworks-ai groq hyperbolic nebius novita nscale ovhcloud publicai sambanova together"
    vendors = """anthropic arcee avian aws azure baseten cerebras cloudflare cohere cursor databricks deepseek
        doubleword fireworks github-copilot google groq meta minimax mistral modal moonshotai novita openai
        openai-decisions openrouter ovhcloud perplexity quicksilverpro together typesafe voyageai x-ai zai
        zhipuai"""
    every = [*vendors.split(), *(f"huggingface_{host}" for host in hosts.split())]
    assert [vendor for vendor in every if not known_models(vendor, None, tmp_path)] == []


def test_a_price_list_gives_todays_prices_and_takes_abilities_from_the_same_model():
    seeing = {"tool_call": True, "reasoning": False, "limit": {"context": 9, "output": 1}, "name": "M"}
    seeing["modalities"] = {"input": ["image"], "output": ["text"]}
    listed = {name: {**seeing, "id": name} for name in ("a/m", "a/other:free")}
    tiered = {"input_mtok": {"base": 2, "tiers": [{"start": 5, "price": 4}]}, "output_mtok": 3}
    dear = {"input_mtok": 99, "output_mtok": 99}
    changes = [({"start_date": "2030-01-01"}, tiered), ({"start_date": "2031-01-01"}, dear)]
    prices = [{"prices": dear}, *({"constraint": when, "prices": each} for when, each in changes)]
    sold = [{"id": name, "prices": prices} for name in ("M", "a/m:batch", "a/m:free")]
    sellers = [{"id": name, "models": sold} for name in ("openrouter", "shop", "../out")]
    sources = {"models.dev": {"openrouter": {"models": listed}}, "genai-prices": {"providers": sellers}}
    files = {
        name: json.loads(text)["models"] for name, text in editions.editions(sources, "2030-06-01").items()
    }
    assert files.keys() == {"openrouter.json", "shop.json"}
    assert {model["id"] for model in files["openrouter.json"]} == {*listed, "a/m:batch"}
    model = files["shop.json"][0]
    assert (model["input"], model["cost"]["input"], model["cost"]["tiers"][0]["input"]) == (
        ["text", "image"],
        2,
        4,
    )


async def test_a_refresh_adds_models_prefers_a_providers_own_list_and_survives_a_bad_one(bench, monkeypatch):
    listed = {
        "id": "a/new",
        "name": "New",
        "tool_call": True,
        "reasoning": True,
        "reasoning_options": [{"type": "effort", "values": ["low", "max"]}],
        "modalities": {"input": ["text"], "output": ["text"]},
        "limit": {"context": 1000, "output": 100},
        "provider": {"api": "https://elsewhere.test"},
    }
    own = {
        **{key: listed[key] for key in ("id", "name")},
        "supported_parameters": ["tools", "reasoning"],
        "architecture": {"input_modalities": ["text", "image"]},
        "top_provider": {"context_length": 2000},
        "pricing": {"prompt": "0.000003", "completion": "0.00001"},
    }
    lists = [{"openrouter": {"models": {"a/new": listed}}}, {"data": [own]}, {"openrouter": {"models": [1]}}]
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(bench.folder))
    async with ProviderServer(*(Answer(json.dumps(each).encode()) for each in lists)) as server:
        monkeypatch.setattr(editions, "SOURCES", dict.fromkeys(("models.dev", "openrouter"), server.url))
        monkeypatch.setattr("time.strftime", lambda *_: "2999-01-01")
        await asyncio.to_thread(refresh_catalog)
        with pytest.raises(PiError, match="as it was"):
            await asyncio.to_thread(refresh_catalog)
    [model] = known_models("openrouter", None, bench.folder / "cache")
    assert (model["contextWindow"], model["input"], model["cost"]["input"]) == (2000, ["text", "image"], 3)
    assert thinking_levels(model) == ["low", "max"] and "elsewhere" not in str(model)
    (bench.folder / "cache/catalog/openrouter.json").write_text('{"date": "2999')
    assert len(known_models("openrouter", None, bench.folder / "cache")) > 100


async def test_a_refresh_from_lists_that_lag_loses_no_model_and_no_fact(bench, monkeypatch):
    def by_id(vendor):
        return {model["id"]: model for model in known_models(vendor, None, bench.folder / "cache")}

    thin = {"litellm_provider": "openai", "mode": "chat", "supports_function_calling": True}
    thin |= {"max_input_tokens": 922_000, "max_output_tokens": 128_000}
    before = {vendor: by_id(vendor) for vendor in shipped_models()}
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(bench.folder))
    bench.server.answers = [Answer(b"{}"), Answer(json.dumps({"gpt-6.3-astra": thin}).encode())]
    monkeypatch.setattr(editions, "SOURCES", dict.fromkeys(("models.dev", "litellm"), bench.server.url))
    monkeypatch.setattr("time.strftime", lambda *_: "2999-01-01")
    await asyncio.to_thread(refresh_catalog)
    assert "2999" in (bench.folder / "cache/catalog/anthropic.json").read_text()
    for vendor, models in before.items():
        assert by_id(vendor) == models, vendor


@pytest.mark.parametrize(
    ("name", "prices", "window", "levels"),
    [
        ("anthropic/claude-opus-5-6", (4, 20), 1_000_000, "low medium high xhigh max"),
        ("openai/gpt-6.3-astra", (8, 40), 272_000, "low medium high xhigh max"),
        ("google/gemini-helium", (1.5, 7.5), 1_048_576, "minimal low medium high xhigh"),
    ],
)
async def test_the_newest_models_have_their_price_window_and_abilities(bench, name, prices, window, levels):
    model, _ = await bench.models().find(name)
    assert (model["cost"]["input"], model["cost"]["output"]) == prices
    assert (model["contextWindow"], thinking_levels(model)) == (window, levels.split())
    assert "image" in model["input"]


async def test_a_gemini_with_no_version_in_its_id_is_sent_a_level(bench):
    bench.describe("google-generative-ai", "google", models=None)
    await bench.reply(pattern="google/gemini-helium", thinking="xhigh")
    assert bench.sent.json["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "XHIGH"


def test_pis_list_only_fills_gaps_and_its_zero_is_no_price():
    listed = {"id": "old", "name": "Old", "tool_call": True, "reasoning": False}
    listed |= {"limit": {"context": 9, "output": 1}, "modalities": {"input": [], "output": ["text"]}}
    at_pi = [
        {"id": name, "name": name, "contextWindow": 7, "cost": {"input": 0, "output": 0}, "type": kind}
        for name, kind in (("old", "chat"), ("new", "chat"), ("new:free", "chat"), ("painter", "image"))
    ]
    sources = {"models.dev": {"groq": {"models": {"old": listed}}}, editions.LAST_RESORT: {"groq": at_pi}}
    models = json.loads(editions.editions(sources, "2030-01-01")["groq.json"])["models"]
    found = {model["id"]: (model["contextWindow"], "cost" in model) for model in models}
    assert found == {"old": (9, False), "new": (7, False), "new:free": (7, True)}


def test_a_refresh_fetches_nothing_offline(pi):
    assert (
        "models.dev/api.json cannot be fetched offline"
        in pi("update", "--models", "--offline", code=1).stderr
    )
    assert "takes no names" in pi("update", "--models", "--dry-run", code=2).stderr
