"""Bringing tools into the prompt when they are searched for. The session remembers which."""

from pi_host.builtin.ranking import best_tools
from pi_sdk import Context, State

LOADED: State[list[str]] = State("loaded", [])


async def load_matches(ctx: Context, query: str, limit: int) -> str:
    waiting = [each for each in await ctx.tools() if each["callable"] and not each["active"]]
    if not (found := best_tools(query, waiting, limit)):
        return f"None of the {len(waiting)} tools that are not in your list matches. Try other words."
    names = [each["name"] for each in found]
    await activate(ctx, names)
    LOADED.save(ctx, sorted({*await LOADED.load(ctx), *names}))
    return "\n".join(["You now have:", *(f"- {each['name']}: {each['description'][:200]}" for each in found)])


async def activate(ctx: Context, names: list[str]) -> None:
    ctx.set_active_tools([*(each["name"] for each in await ctx.tools() if each["active"]), *names])
