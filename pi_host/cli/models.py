"""`pi --list-models`."""

import asyncio

from pi_host.agent.model_patterns import full_name
from pi_host.agent.models import Models
from pi_host.cli.report import note, result, warn
from pi_sdk.providers import Model

HEADINGS = ("provider", "model", "context", "max-out", "thinking", "images", "$/M in", "$/M out")


def list_models(models: Models, search: str) -> None:
    """Print the models that have credentials and whose name holds every word of `search`."""
    available = asyncio.run(_available(models))
    for problem in models.problems:
        warn(problem)
    words = search.lower().split()
    found = [m for m in available if all(word in f"{full_name(m)} {m['name']}".lower() for word in words)]
    if not found:
        note(f'No model matches "{search}".' if available else str(models.nothing_set_up()))
        return
    rows = [HEADINGS, *sorted(map(_row, found))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        result("  ".join(map(str.ljust, row, widths)).rstrip())


async def _available(models: Models) -> list[Model]:
    try:
        return await models.available()
    finally:
        await models.aclose()


def _row(model: Model) -> tuple[str, ...]:
    sizes = (_tokens(model["contextWindow"]), _tokens(model["maxTokens"]))
    abilities = ("yes" if able else "no" for able in (model["reasoning"], "image" in model["input"]))
    prices = (f"{model['cost'][kind]:g}" for kind in ("input", "output"))
    return (model["provider"], model["id"], *sizes, *abilities, *prices)


def _tokens(count: int) -> str:
    size, unit = (1_000_000, "M") if count >= 1_000_000 else (1000, "K") if count >= 1000 else (1, "")
    return f"{round(count / size, 1):g}{unit}"
