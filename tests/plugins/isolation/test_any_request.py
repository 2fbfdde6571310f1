"""Whatever a worker asks, it gets an answer or a plain refusal, and the session stays whole."""

import ast
import json
import random
import re

from pi_host.kernel.session import Session
from pi_host.plugins.shapes import conforms, hints_of
from pi_sdk import text_of
from pi_sdk.context import REQUESTS
from tests.support.agent import of_type
from tests.support.model import call

ATOMS = [
    None,
    True,
    False,
    0,
    -1,
    2**62,
    0.5,
    "",
    "a",
    "../\0",
    "\x1b[2J",
    "\ud83d",
    "info",
    "steer",
    "widget",
]
KEYS = ["type", "role", "content", "name", "text", "id", "data", "customType", "hooks", "tools"]
ENDING_OR_AWAITING_THIS_CALL = {"abort", "navigate", "switch_session", "wait_until_idle", "next_input"}
ASKING = """
    @tool
    async def ask(requests: str, ctx):
        errors = []
        for method, params in __import__("json").loads(requests):
            try:
                await ctx._link._link.ask(method, **params)
            except Exception as error:
                errors.append(f"{method} {ascii(params)[:80]}: {error}")
        return ascii(errors)
"""


def any_json(chance, depth=2):
    kind = chance.choice("aald" if depth else "a")
    if kind == "a":
        return chance.choice(ATOMS)
    values = [any_json(chance, depth - 1) for _ in range(chance.randint(0, 3))]
    return values if kind == "l" else dict(zip(chance.sample(KEYS, 3), values, strict=False))


def any_params(chance, method):
    """Mostly of the right types, so as to get past the first check."""
    hints = {name: hint for name, hint in hints_of(REQUESTS[method].method).items() if name != "return"}
    tries = {name: [any_json(chance) for _ in range(chance.choice([1, 30, 30, 30]))] for name in hints}
    return {
        name: next((each for each in values if conforms(each, hints[name])), values[0])
        for name, values in tries.items()
    }


async def test_no_request_of_a_worker_ends_in_a_python_error_or_a_damaged_session(probe, model):
    chance = random.Random(7)
    agent = (await probe(ASKING, agent=["conversation", "steer", "tools", "providers", "model"])).agent
    methods = sorted(REQUESTS.keys() - ENDING_OR_AWAITING_THIS_CALL)
    requests = [(method, any_params(chance, method)) for method in methods for _ in range(12)]
    model.script = [call("ask", requests=json.dumps(requests))]
    await agent.prompt("go")
    ended = of_type(agent.events, "tool_execution_end")[-1]  # a request may have had the messages compacted
    assert not ended["isError"], ended
    errors = ast.literal_eval(text_of(ended["result"]["content"]))
    assert 0 < len(errors) < len(requests)
    crashes = [each for each in errors if re.search(r": \w+Error\b", each)]
    assert not crashes, "\n".join(crashes)
    saved = Session.open(agent.tree.path, write=False)
    assert not saved.warnings
    saved.close()
