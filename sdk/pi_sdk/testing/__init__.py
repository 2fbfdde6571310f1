"""What authors test their packages with. Installing pi-host gives pytest the fixture `pi_agent`.

def test_it_counts(pi_agent):
    run = pi_agent.run("How long?", script=[call("word_count", text="a b")])
    assert run.results[0].text == "2"
"""

from typing import Any, NamedTuple

__all__ = ["ScriptedCall", "call"]


class ScriptedCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


def call(name: str, /, **arguments: Any) -> ScriptedCall:
    """A step of a script, in which the model calls a tool."""
    return ScriptedCall(name, arguments)
