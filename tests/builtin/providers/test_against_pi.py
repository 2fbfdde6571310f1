"""For the same session, we send what Pi sends; and from the same stream, we read what it reads."""

import asyncio
import json
from pathlib import Path

from pi_host.builtin.providers.content import IMAGES_FOLLOW
from pi_sdk.providers.handoff import NO_IMAGE, NO_RESULT
from pi_sdk.testing.providers import FULL, IMAGE, TOOLS, WIRES, Answer, calls_in, prompt, result

ADAPTIVE = {"compat": {"forceAdaptiveThinking": True}}
LEVELS_AND_IDS = {"thinkingConfig": "level", "requiresToolCallId": True}
CASES = [
    ("openai-completions", "mine", {}, "high"),
    ("openai-completions", "deepseek", {}, "high"),
    ("openai-completions", "openrouter", {"id": "anthropic/claude"}, "off"),
    ("openai-responses", "openai", {}, "low"),
    ("openai-responses", "openai", {}, "off"),
    ("anthropic-messages", "anthropic", {}, "medium"),
    ("anthropic-messages", "anthropic", {}, "off"),
    ("anthropic-messages", "anthropic", ADAPTIVE, "minimal"),
    ("google-generative-ai", "google", {"id": "gemini-3-flash"}, "high"),
    ("google-generative-ai", "google", {"id": "gemini-2.5-flash", "input": ["text"]}, "medium"),
    ("google-generative-ai", "google", {"id": "gemini-helium", "compat": LEVELS_AND_IDS}, "high"),
    (
        "google-generative-ai",
        "google",
        {"id": "gemini-3-flash", "compat": {"requiresToolCallId": False}},
        "medium",
    ),
]
# The differences that docs/providers.md lists, as they show in these cases.
WORDING = {
    "No result provided": NO_RESULT,
    "Attached image(s) from tool result:": IMAGES_FOLLOW,
    "(image omitted: model does not support images)": NO_IMAGE,
    "Seen.\n(tool image omitted: model does not support images)": f"Seen.\n{NO_IMAGE}",
}


def same_words(value):
    if isinstance(value, dict):
        return {key: same_words(item) for key, item in value.items() if (key, item) != ("strict", False)}
    if isinstance(value, list):
        return list(map(same_words, value))
    return WORDING.get(value, value)


def comparable(message):
    usage = {kind: message["usage"][kind] for kind in ("input", "output", "totalTokens", "cost")}
    return {**message, "usage": usage, "timestamp": 0, "durationMs": 0}


async def test_requests_events_and_messages_agree_with_pi(bench, reference):
    cases, ours = [], []
    for api, name, fields, thinking in CASES:
        cost = {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}
        bench.describe(api, name, {"reasoning": True, "input": ["text", "image"], "cost": cost, **fields})
        bench.server.answers = [answer := Answer(WIRES[api].encode(FULL))]
        models = bench.models()
        model, _ = await models.select(None)
        reply = await bench.reply(models, None)
        messages = [prompt([{"type": "text", "text": "Look"}, IMAGE]), reply]
        messages += [result(calls_in(reply)[0], "Seen.", IMAGE), prompt([{"type": "text", "text": "And?"}])]
        turn = {"system": "Be brief.", "tools": TOOLS, "messages": messages, "thinking": thinking}
        events = [event async for event in models.stream(model, **turn, session_id="s")]
        cases.append({"model": model, **turn})
        ours.append((answer, bench.sent, events))

    bench.server.answers, bench.server.requests = [answer for answer, _, _ in ours], []
    script = Path(__file__).with_name("ask_pi.mjs")
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    node = await asyncio.create_subprocess_exec(
        reference / "node/bin/node", script, reference / "node_modules", **pipes
    )
    outcomes = json.loads((await node.communicate(json.dumps(cases).encode()))[0])

    for case, (_, sent, events), theirs, outcome in zip(
        CASES, ours, bench.server.requests, outcomes, strict=True
    ):
        assert sent.target == theirs.target.removesuffix("?beta=true"), case
        assert sent.headers.get("anthropic-beta") == theirs.headers.get("anthropic-beta"), case
        assert same_words(sent.json) == same_words(theirs.json), case
        told = [[e["type"], e.get("contentIndex"), e.get("delta")] for e in events if e["type"] != "usage"]
        assert told == outcome["events"], case
        assert comparable(events[-1]["message"]) == comparable(outcome["message"]), case
