import json
import subprocess
import sys

import pytest

from pi_host.cli.agent.models import list_models
from pi_sdk import PiError
from pi_sdk.providers import Provider, Reply, clamp_thinking, thinking_levels
from pi_sdk.testing.providers import prompt

IDS = ["big-2", "big-10", "big-11-20260101", "qwen3:8b", "groq/tiny"]


@pytest.mark.parametrize(
    ("pattern", "provider", "chosen", "level"),
    [
        ("mine/big-2", None, "big-2", None),
        ("BIG-2:High", None, "big-2", "high"),
        ("big", "MINE", "big-10", None),
        ("qwen3:8b", None, "qwen3:8b", None),
        ("mine/qwen3:8b:low", "mine", "qwen3:8b", "low"),
        ("groq/tiny", None, "groq/tiny", None),
        ("mine/unlisted", None, "unlisted", None),
        (None, None, "big-2", None),
    ],
)
async def test_a_pattern_picks_a_model_and_a_level(bench, pattern, provider, chosen, level):
    bench.describe(models=[{"id": each} for each in IDS])
    model, found = await bench.models().select(pattern, provider)
    assert (model["provider"], model["id"], found) == ("mine", chosen, level)


async def test_settings_choose_the_default_and_globs_narrow_the_list(bench):
    bench.describe(models=[{"id": each} for each in IDS])
    for settings in ({"defaultProvider": "mine", "defaultModel": "qwen3:8b"}, {"enabledModels": ["qwen*"]}):
        assert (await bench.models(settings=settings).select(None))[0]["id"] == "qwen3:8b"
    narrowed = await bench.models().available(["qwen", "mine/big-1*:high", "big-10"])
    assert [model["id"] for model in narrowed] == ["qwen3:8b", "big-10", "big-11-20260101"]


@pytest.mark.parametrize(
    ("pattern", "provider", "advice"),
    [
        (None, None, r"(?s)pi auth login.*ANTHROPIC_API_KEY.*models\.json"),
        ("anthropic/claude-haiku-4-5", None, "pi auth login anthropic`, or set ANTHROPIC_API_KEY"),
        ("zzz", None, "--list-models"),
        ("x", "antropic", "There are: .*anthropic"),
    ],
)
async def test_without_a_usable_model_the_error_says_what_to_do(bench, pattern, provider, advice):
    with pytest.raises(PiError, match=advice):
        await bench.models().select(pattern, provider)
    assert await bench.models().get("anthropic", "claude-haiku-4-5") is None


async def test_catalogue_models_have_prices_and_take_overrides(bench, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    overrides = {"claude-haiku-4-5": {"cost": {"input": 0.5}}}
    bench.write(
        "models.json",
        {"providers": {"anthropic": {"baseUrl": bench.server.url, "modelOverrides": overrides}}},
    )
    model = await bench.models().get("anthropic", "claude-haiku-4-5")
    dated = await bench.models().get("anthropic", "claude-haiku-4-5-20251001")
    assert (model["cost"]["input"], model["cost"]["output"], model["baseUrl"]) == (0.5, 5, bench.server.url)
    assert (dated["cost"]["input"], dated["contextWindow"], dated["reasoning"]) == (1, 200_000, True)


async def test_the_highest_price_tier_reached_applies_to_the_whole_request(bench):
    prices = {"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0}
    tiers = [
        {**prices, "inputTokensAbove": above, "input": price} for above, price in ((11, 9), (10, 3), (5, 2))
    ]
    bench.describe(model={"cost": {**prices, "tiers": tiers}})
    assert (await bench.reply())["usage"]["cost"]["total"] == pytest.approx((11 * 3 + 7 * 2) / 1e6)


@pytest.mark.parametrize("tier", [{"input": 9}, {"inputTokensAbove": 1, "input": 9}])
def test_an_override_with_an_incomplete_tier_is_an_error_that_names_the_place(pi, model, tier):
    path = pi.agent_dir / "models.json"
    written = json.loads(path.read_text())
    [(name, provider)] = written["providers"].items()
    model_id = provider["models"][0]["id"]
    provider["modelOverrides"] = {model_id: {"cost": {"input": 7, "tiers": [tier]}}}
    path.write_text(json.dumps(written))
    said = pi("-p", "go", code=1).stderr
    assert f"{path}: `providers.{name}.modelOverrides.{model_id}.cost.tiers[0]." in said and "missing" in said


async def test_a_level_that_a_model_lacks_becomes_the_nearest_that_it_has(bench):
    bench.describe(
        model={"reasoning": True, "thinkingLevelMap": {"off": None, "minimal": None, "xhigh": "top"}}
    )
    model, _ = await bench.models().select("m")
    assert thinking_levels(model) == ["low", "medium", "high", "xhigh"]
    assert clamp_thinking(model, "off") == "low"
    await bench.reply(thinking="max")
    assert bench.sent.json["reasoning_effort"] == "top"


async def test_the_reply_asked_for_fits_in_what_is_left_of_the_window(bench):
    bench.describe(model={"contextWindow": 32_768.0})
    await bench.reply(messages=[prompt("x" * 70_000)])
    assert bench.sent.json["max_completion_tokens"] == 32_768 - 20_000 - 4096


async def test_a_provider_that_raises_gives_an_error_message_with_what_it_said(bench):
    class Fragile(Provider):
        async def stream(self, request, ctx):
            reply = Reply(request["model"])
            reply.start()
            reply.open_text(0)
            reply.add(0, "So far")
            for event in reply.take():
                yield event
            raise KeyError("oops")

    message = await bench.reply(bench.models(Fragile("f", api="f", needs_key=False, models=[{"id": "m"}])))
    assert (message["errorMessage"], message["content"][0]["text"]) == ("KeyError: 'oops'", "So far")


async def test_an_api_that_nobody_speaks_is_named(bench):
    bench.describe(model={"api": "openai-completion"})
    assert "There are: anthropic-messages" in (await bench.reply())["errorMessage"]


async def test_models_json_may_have_a_bom_crlf_comments_and_trailing_commas(bench):
    text = """{"providers": { // mine
        "a": {"baseUrl": "http://h//,}", /* any */ "api": "x", "apiKey": "k", "models": [{"id": "m"},],}}}"""
    (bench.folder / "models.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert (await bench.models().select("m"))[0]["baseUrl"] == "http://h//,}"


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        (
            {"model": {"contextWindow": "8k"}},
            r"providers\.mine\.models\[0\]\.contextWindow must be a whole number",
        ),
        ({"models": ["m"]}, r"models\[0\] must be an object"),
        ({"baseUrl": None}, r'models\[0\] has no "baseUrl"'),
        ({"apiKey": "$UNSET"}, "or set UNSET"),
    ],
)
async def test_a_mistake_in_models_json_is_named_with_its_place(bench, fields, problem):
    bench.describe(**fields)
    with pytest.raises(PiError, match=problem):
        await bench.models().select(None)


def test_declaring_providers_loads_no_http_client_or_api():
    script = "import sys, pi_host.builtin.providers as p; p.pi_providers(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"httpx", "pydantic", "pi_host.builtin.providers.completions"} & set(loaded)


async def test_a_provider_with_a_key_is_preferred_to_one_that_only_needs_none(bench, monkeypatch):
    monkeypatch.setenv("KEYED", "k")
    keyless = Provider("keyless", api="a", models=[{"id": "big-1"}], needs_key=False)
    keyed = Provider("keyed", api="a", models=[{"id": "big-1"}], key_variables=["KEYED"])
    for pattern in ("big", None):
        assert (await bench.models(keyless, keyed).select(pattern))[0]["provider"] == "keyed"


async def test_a_model_that_is_not_for_chat_replaces_none_and_is_not_listed(bench, capsys):
    chat, decides = {"id": "m", "contextWindow": 9000}, {"id": "m", "type": "classifier", "contextWindow": 5}
    draws = {"id": "painter", "type": "image", "api": "openrouter-images"}
    overrides = {"m": {"contextWindow": 7}}
    home = {"baseUrl": bench.server.url, "api": "openai-completions", "models": [draws, chat, decides]}
    providers = {
        "home": home | {"imageModelOverrides": overrides, "classifierModelOverrides": overrides},
        "anthropic": {"models": [{**decides, "id": "claude-haiku-4-5"}]},
        "judges": {"models": [decides]},
    }
    bench.write("models.json", {"providers": {k: v | {"apiKey": "k"} for k, v in providers.items()}})
    models = bench.models(Provider("packaged", api="openai-completions", needs_key=False, models=[draws]))
    windows = {f"{each['provider']}/{each['id']}": each["contextWindow"] for each in await models.available()}
    assert windows.pop("anthropic/claude-haiku-4-5") == 200_000
    assert [(name, size) for name, size in windows.items() if "claude" not in name] == [("home/m", 9000)]
    assert (await models.select(None))[0]["id"] == "m"
    await list_models(models, "")
    assert "only chat models are used: home/painter, home/m, anthropic/" in capsys.readouterr().err
