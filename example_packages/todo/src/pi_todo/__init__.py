"""A task list that the model keeps, the user sees, and the session's branch remembers."""

from typing import Any

from pi_sdk import Command, Context, State, Tool, command, hookimpl, tool

MARKS = {"pending": "[ ]", "doing": "[>]", "done": "[x]"}
MAX_ITEMS, WIDGET_ITEMS = 100, 6
ITEMS: State[list[dict[str, Any]]] = State("items", [])
ITEM = {
    "type": "object",
    "properties": {"text": {"type": "string", "maxLength": 500}, "status": {"enum": list(MARKS)}},
    "required": ["text", "status"],
}
LIST = {"type": "array", "items": ITEM, "maxItems": MAX_ITEMS, "description": "The whole list, in order"}


@tool(
    parameters={"type": "object", "properties": {"items": LIST}},
    alone=True,
    repeatable=True,
    guidelines=("For work of three steps or more, keep a list with todo, and update it as each step ends.",),
)
async def todo(ctx: Context, items: list[dict[str, Any]] | None = None) -> str:
    """Replace your task list, which the user sees. Leave out `items` to read it."""
    if items is not None:
        ITEMS.save(
            ctx, [{"text": " ".join(each["text"].split()), "status": each["status"]} for each in items]
        )
    return await _show(ctx)


@command
async def todos(args: str, ctx: Context) -> str:
    """Show the task list, or clear it"""
    if args.lower() == "clear":
        ITEMS.save(ctx, [])
    elif args:
        return "Use /todos or /todos clear."
    return await _show(ctx)


async def _show(ctx: Context) -> str:
    """Put what is left to do in the widget, and return the whole list."""
    items = await ITEMS.load(ctx)
    left = [_line(item) for item in items if item["status"] != "done"]
    heading = f"Tasks: {len(items) - len(left)} of {len(items)} done"
    ctx.ui.set_widget("todo", [heading, *left[:WIDGET_ITEMS]] if left else None)
    return "\n".join(map(_line, items)) or "The list is empty."


def _line(item: dict[str, Any]) -> str:
    return f"{MARKS[item['status']]} {item['text']}"


@hookimpl
def pi_tools() -> list[Tool]:
    return [todo]


@hookimpl
def pi_commands() -> list[Command]:
    return [todos]


@hookimpl
async def pi_session_start(ctx: Context) -> None:
    await _show(ctx)


@hookimpl
async def pi_session_tree(ctx: Context) -> None:
    await _show(ctx)
