"""Streams that real servers sent."""

import json

import pytest

from pi_sdk.messages import text_of
from pi_sdk.testing.providers import Answer, calls_in


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 16])
async def test_recorded_streams_give_the_right_text_calls_and_usage(bench, shared, chunk_bytes):
    folder = shared / "data" / "streams"
    expected, read = json.loads((folder / "expected.json").read_text()), {}
    for name in expected:
        bench.describe(name.partition("/")[0])
        bench.server.answers = [Answer((folder / name).read_bytes(), chunk_bytes=chunk_bytes)]
        message = await bench.reply()
        read[name] = {
            "stopReason": message["stopReason"],
            "text": text_of(message["content"]),
            "thinking": "".join(block.get("thinking", "") for block in message["content"]),
            "calls": [[call["name"], call["arguments"]] for call in calls_in(message)],
            "usage": {
                kind: message["usage"][kind] for kind in ("input", "output", "cacheRead", "cacheWrite")
            },
        }
    assert expected and read == expected
