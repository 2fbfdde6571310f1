from dataclasses import dataclass
from typing import Literal

from pi_sdk import tool
from tests.support.agent import outcome, plugin


@dataclass
class Point:
    x: int
    y: int = 0


@tool
def plot(ctx, points: list[Point], style: Literal["dots", "line"] = "dots", title: str | None = None) -> str:
    """Draw points.

    Args:
        points: Where they are.
    """
    return f"{points} {style} {title}"


async def test_a_tools_schema_and_arguments_come_from_its_signature(open_agent, model):
    agent = await open_agent(plugin(plot), no_builtin_tools=True)
    assert await outcome(agent, model, "plot", points=[{"x": 1}]) == (False, "[Point(x=1, y=0)] dots None")
    [declared] = [each["function"] for each in model.requests[0]["tools"]]
    schema = declared["parameters"]
    assert (declared["description"], schema["required"]) == ("Draw points.", ["points"])
    assert schema["properties"]["points"]["description"] == "Where they are."
    assert schema["properties"]["style"]["enum"] == ["dots", "line"] and "ctx" not in schema["properties"]
