from hypothesis import given
from hypothesis import strategies as st

from pi_sdk.providers import hand_off
from pi_sdk.providers.types import new_model
from pi_sdk.testing.providers import calls_in, prompt, result

MODEL = new_model({"id": "m", "provider": "p", "api": "a", "baseUrl": ""})
CALLS = st.sampled_from(["a", "b", "x|y", "", "c00000001"]).map(
    lambda call_id: {"type": "toolCall", "id": call_id, "name": "read", "arguments": {}}
)
REPLIES = st.fixed_dictionaries(
    {
        "role": st.just("assistant"),
        "content": st.lists(CALLS, max_size=3),
        "stopReason": st.sampled_from(["toolUse", "aborted"]),
    }
)


@given(st.lists(REPLIES | CALLS.map(result) | st.just(prompt("Hi")), max_size=12))
def test_in_any_session_each_call_ends_up_with_its_own_id_and_one_result_straight_after(messages):
    waiting, ids = [], []
    for message in hand_off(messages, MODEL):
        if message["role"] == "toolResult":
            assert message["toolCallId"] == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call["id"] for call in calls_in(message)] if message["role"] == "assistant" else []
            ids += waiting
    assert not waiting
    assert len(ids) == len(set(ids))
    assert all(call_id.isalnum() for call_id in ids)


def test_an_id_that_looks_like_a_replacement_does_not_collide_with_one():
    calls = [
        {"type": "toolCall", "id": each, "name": "read", "arguments": {}} for each in ("c00000001", "x|y")
    ]
    reply, *_ = hand_off([{"role": "assistant", "content": calls}], MODEL)
    assert len({call["id"] for call in reply["content"]}) == 2
