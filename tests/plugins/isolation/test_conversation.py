"""A worker is sent only the messages that it lacks, and its hooks still hear and change the whole."""

import json

import pytest

from pi_host.plugins.python.conversation import Conversation
from pi_host.plugins.workers.channel import Channel
from pi_host.plugins.workers.conversation import Sent, whole_answer
from pi_host.plugins.workers.runner import WorkerRunner
from pi_host.security import sandbox
from pi_sdk import PiError
from tests.support.agent import package, write
from tests.support.node import fetched_libraries, script, with_node  # noqa: F401

pytestmark = pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can enforce permissions")
# Each adds a message with all the texts that it heard, spoils its copies, and drops what says "drop".
PYTHON = """
    @hookimpl
    def pi_context(event):
        messages = event["messages"]
        heard = "+".join(each["content"][0]["text"] for each in messages)
        messages[0]["content"][0]["text"] += "!"
        kept = [each for each in messages if each["content"][0]["text"] != "drop"]
        messages.clear()
        return {"messages": [*kept, {"role": "user", "content": [{"type": "text", "text": heard}]}]}
"""
NODE = """
    pi.on("context", ({ messages }) => {
        const heard = messages.map((each) => each.content[0].text).join("+");
        messages[0].content[0].text += "!";
        const kept = messages.filter((each) => each.content[0].text !== "drop");
        messages.splice(0, Infinity, ...kept, { role: "user", content: [{ type: "text", text: heard }] });
    });
"""


def said(*texts):
    return [{"role": "user", "content": [{"type": "text", "text": text}]} for text in texts]


@pytest.fixture(params=["python", "node"])
async def listener(request, open_agent, tmp_path, monkeypatch):
    """Passes messages through a confined listener, checks the outcome, and gives the places sent."""
    kit = tmp_path / "kit"
    if request.param == "node":
        request.getfixturevalue("with_node")
        script(kit / "extensions/main.ts", NODE)
    else:
        package(kit, PYTHON)
    write(kit / "pi.toml", 'api = 1\n[permissions]\nagent = ["conversation", "steer"]\n')
    agent, sent, send = await open_agent(extensions=[kit]), [], Channel.send

    def spy(channel, op, **fields):
        if fields.get("name", "").startswith("context#"):
            sent[:] = [place for place, _ in fields["payload"]["event"]["changes"]["at"]]
        send(channel, op, **fields)

    async def listener(*texts):
        messages = said(*texts)
        event = await agent.workspace.plugins.dispatch({"type": "context", "messages": messages})
        rest = [text for text in texts[1:] if text != "drop"]
        assert event["messages"] == said(f"{texts[0]}!", *rest, "+".join(texts))
        assert messages == said(*texts)
        return list(sent)

    monkeypatch.setattr(Channel, "send", spy)
    listener.agent = agent
    return listener


async def test_only_what_differs_is_sent_however_the_conversation_changes(listener):
    assert await listener("a", "b") == [0, 1]
    assert await listener("a", "b") == []  # a retry
    assert await listener("a", "b", "drop", "c") == [2, 3]
    assert await listener("a", "changed", "drop", "c", "d") == [1, 4]  # as by an earlier hook
    assert await listener("a", "changed") == []  # back to an earlier point
    assert await listener("a", "changed", "branch") == [2]
    assert await listener("summary", "branch") == [0, 1]


async def test_a_new_worker_is_sent_everything(listener, monkeypatch):
    runners, call = [], WorkerRunner.call
    monkeypatch.setattr(WorkerRunner, "call", lambda *a, **k: runners.append(a[0]) or call(*a, **k))
    await listener("a", "b")
    await runners[-1].close()
    assert await listener("a", "b", "c") == [0, 1, 2]


async def test_a_conversation_that_was_too_large_to_send_is_not_taken_for_sent(listener):
    await listener("a")
    await listener.agent.workspace.plugins.dispatch(
        {"type": "context", "messages": said("b", "x" * (33 << 20))}
    )
    assert await listener("b") == [0]


async def test_the_model_is_sent_what_the_listener_made_of_each_turn(listener, model):
    for prompt in ("one", "two"):
        model.script = [f"to {prompt}"]
        await listener.agent.prompt(prompt)
    request = json.dumps(model.requests[-1])
    assert "one+to one+two" in request and "one!" in request and "one!!" not in request


@pytest.mark.parametrize("part", [1, -1, True, "0", [], {}])
def test_an_answer_can_keep_only_messages_that_were_sent(part):
    with pytest.raises(PiError, match="not sent"):
        whole_answer({"type": "context", "messages": said("a")}, {"parts": [part]})


def hearing():
    """Gives the messages that a Python worker's hook would get, for one conversation after another."""
    sent, kept = Sent(), Conversation()

    def hear(*texts):
        event = json.loads(json.dumps(sent.abridge({"type": "context", "messages": said(*texts)})))
        return kept.restore(event)[0]["messages"]

    return hear


def test_copies_that_a_hook_only_read_serve_again():
    hear = hearing()
    first = id(hear("a", "b")[0])  # which lives on while the next copies are made
    later = hear("a", "changed", "c")
    assert later == said("a", "changed", "c") and id(later[0]) == first


def test_what_a_hook_changes_now_and_then_is_never_heard_again():
    hear, texts = hearing(), []
    for turn in range(60):
        texts.append(str(turn))
        messages = hear(*texts)
        assert messages == said(*texts)
        if turn in (3, 4, 19, 20, 45):
            messages[turn // 2]["content"][0]["text"] = "spoilt"
        del messages


def test_a_part_that_a_hook_has_kept_is_its_own_for_good():
    hear = hearing()
    block = hear("a")[0]["content"][0]
    hear("a", "b")[0]["content"][0]["text"] = "spoilt"
    assert block["text"] == "a"
    later = hear("a", "b", "c")
    block["text"] = "spoilt"
    assert later == said("a", "b", "c")
