"""Tasks for child sessions, which keep their reading out of the parent's context."""

from functools import partial
from textwrap import shorten
from typing import Any

from pi_sdk import Context, PiError, Tool, ToolResult, ToolResultMessage, hookimpl, text_of, tool
from pi_sdk.messages import cost_text, is_priced

CEILINGS = {"cost": 2.0, "turns": 40, "seconds": 900}
BRIEFING = (
    "Another agent gave you this task, and will read only your last reply. Nobody can answer questions. "
    "End with a report that stands by itself.\n\n"
)


def task_in_brief(arguments: dict[str, Any]) -> str:
    return shorten(str(arguments.get("task", "")), 200, placeholder="…")


def report(message: ToolResultMessage) -> str:
    match message.get("details"):  # a session may hold results that another program made
        case {"model": model, "usage": {"output": tokens, "cost": {"total": dollars}} as usage}:
            cost = cost_text(dollars, is_priced(usage))
            return f"{text_of(message['content'])}\n\n*{model} · {tokens:,} tokens written · {cost}*"
    return text_of(message["content"])


async def named_agent(ctx: Context, name: str) -> dict[str, Any]:
    agents = await ctx.agents()
    for each in agents:
        if name in (each["name"], each["name"].partition(":")[2]):
            return each
    raise PiError(
        f"There is no agent {name}. There are: {', '.join(each['name'] for each in agents) or 'none'}"
    )


@tool(
    guidelines=("To do independent tasks at the same time, call subagent several times in one reply.",),
    render_call=task_in_brief,
    render_result=report,
)
async def subagent(
    ctx: Context,
    task: str,
    tools: list[str] | None = None,
    model: str | None = None,
    max_turns: int | None = None,
    max_cost: float | None = None,
    agent: str | None = None,
) -> ToolResult:
    """Give a task to a child agent, and get its report. It shares your files, and not your conversation.

    Args:
        task: Everything that it needs to know, and what to report.
        tools: Those of your tools that it may use. By default, the file and shell tools.
        model: Another model for it, as provider/id. Leave this out unless the user named one.
        max_turns: Stop it after this many replies.
        max_cost: Stop it once it has cost this many dollars.
        agent: One that the system prompt lists, whose instructions and tools it then has.
    """
    briefing, preferred = BRIEFING, None
    if agent:
        chosen = await named_agent(ctx, agent)
        briefing, preferred = f"{chosen['prompt']}\n\n{BRIEFING}", chosen.get("model")
        if (own := chosen["tools"]) is not None:
            tools = [name for name in own if tools is None or name in tools]
    budget = CEILINGS | ctx.config.get("budget", {})
    for name, asked in (("turns", max_turns), ("cost", max_cost)):
        if asked is not None:
            budget[name] = min(budget[name], asked)
    model = model or ctx.config.get("model")
    run = partial(ctx.run_child, briefing + task, tools=tools, budget=budget)
    try:
        reply = await run(model=model or preferred)
    except PiError:
        if model or not preferred:
            raise
        reply = await run()  # the agent's own model is unknown here, or policy refuses it
    problem = reply.get("errorMessage") or ("Its reply was cut short." * (reply["stopReason"] == "length"))
    parts = [problem and f"The child did not finish. {problem}", text_of(reply["content"])]
    return {
        "content": [{"type": "text", "text": "\n\n".join(filter(None, parts)) or "It gave no report."}],
        "details": {"model": f"{reply['provider']}/{reply['model']}", "usage": reply["usage"]},
        "isError": bool(problem),
    }


@hookimpl
def pi_tools() -> list[Tool]:
    return [subagent]
