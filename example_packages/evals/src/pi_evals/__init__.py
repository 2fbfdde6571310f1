"""Does a package help? The same tasks with it and without it, side by side."""

import asyncio
import shlex
from collections.abc import Sequence
from pathlib import Path

from pi_evals.tasks import Task, TaskSet, read_tasks
from pi_evals.trial import Outcome, trial
from pi_sdk import Command, Context, PiError, command, hookimpl
from pi_sdk.messages import cost_text

SIDES = ("without", "with")


@command(name="eval")
async def evaluate(args: str, ctx: Context) -> str:
    """Compare success and cost with and without a package: /eval TASKS.toml PACKAGE"""
    if len(words := shlex.split(args)) != 2:
        return "Use /eval TASKS.toml PACKAGE, where PACKAGE is anything that -e takes."
    if not ctx.model:
        raise PiError("No model is selected.")
    file, folder = (ctx.cwd / Path(word).expanduser() for word in words)
    tasks, model = read_tasks(file), f"{ctx.model['provider']}/{ctx.model['id']}"
    flags = [f"--model={model}", f"--thinking={ctx.thinking_level}", *tasks.flags]
    package = f"--extension={folder if folder.exists() else words[1]}"
    outcomes = await _run_all(tasks, [flags, [*flags, package]], ctx)
    rows = [["task", *(f"{what} {side}" for what in ("passed", "cost", "tokens") for side in SIDES)]]
    each = len(SIDES) * tasks.repeat
    rows += [_row(task.name, outcomes[n * each : (n + 1) * each]) for n, task in enumerate(tasks.task)]
    rows += [_row("total", outcomes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([f"{words[1]} on {model}", *lines])


async def _run_all(tasks: TaskSet, sides: list[list[str]], ctx: Context) -> list[Outcome]:
    """The sides alternate, so that a slow hour or a warm cache favours neither."""
    room = asyncio.Semaphore(tasks.parallel)

    async def run(task: Task, flags: list[str]) -> Outcome:
        async with room:
            return await trial(task, flags, tasks.seconds, ctx)

    try:
        async with asyncio.TaskGroup() as group:
            runs = [
                group.create_task(run(task, flags)) for task in tasks.task for flags in sides * tasks.repeat
            ]
            while (done := sum(each.done() for each in runs)) < len(runs):
                ctx.ui.set_status("evals", f"eval {done}/{len(runs)}")  # the host ends a silent command
                await asyncio.wait(runs, timeout=1)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    finally:
        ctx.ui.set_status("evals", None)
    return [each.result() for each in runs]


def _cost(outcomes: Sequence[Outcome]) -> str:
    return cost_text(sum(each.cost for each in outcomes), all(each.is_priced for each in outcomes), digits=4)


def _row(name: str, outcomes: Sequence[Outcome]) -> list[str]:
    sides = outcomes[0::2], outcomes[1::2]
    return [
        name,
        *(f"{sum(each.passed for each in side)}/{len(side)}" for side in sides),
        *map(_cost, sides),
        *(f"{sum(each.tokens for each in side):,}" for side in sides),
    ]


@hookimpl
def pi_commands() -> list[Command]:
    return [evaluate]
