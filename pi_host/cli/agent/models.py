"""`pi --list-models` and `pi update --models`."""

import time

from pi_host.agent.models.patterns import full_name
from pi_host.agent.models.registry import Models
from pi_host.cli.output import note, result, warn
from pi_host.config.places import Places
from pi_sdk.errors import PiError, describe
from pi_sdk.files import write_atomically
from pi_sdk.providers import Model
from pi_sdk.providers.catalog import refreshed_dir, shipped_models

HEADINGS = ("provider", "model", "context", "max-out", "thinking", "images", "$/M in", "$/M out")


async def list_models(models: Models, search: str) -> None:
    """Print the models that have credentials and whose name holds every word of `search`."""
    available = await models.available()
    for problem in models.problems:
        warn(problem)
    if others := [f"{each.name}/{name}" for each in models.accounts.values() for name in each.not_for_chat]:
        note(f"Left out of models.json, since only chat models are used: {', '.join(others)}")
    words = search.lower().split()
    found = [m for m in available if all(word in f"{full_name(m)} {m['name']}".lower() for word in words)]
    if not found:
        note(f'No model matches "{search}".' if available else str(models.nothing_set_up()))
        return
    rows = [HEADINGS, *sorted(_row(model, models.has_price(model)) for model in found)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        result("  ".join(map(str.ljust, row, widths)).rstrip())


def refresh_catalog(*, offline: bool = False) -> None:
    """Only models.dev has to answer. Nothing is replaced unless all that was fetched could be read."""
    from pi_host.builtin.providers.catalog.editions import LAST_RESORT, SOURCES, editions
    from pi_host.web.network import Network, offline_by_default

    sources = {}
    with Network(offline=offline or offline_by_default()) as network:
        for name, url in SOURCES.items():
            try:
                sources[name] = network.json(url, {})
            except PiError as error:
                if name == "models.dev":
                    raise
                warn(f"{error.message}; going on without it")
    try:
        files = editions({**sources, LAST_RESORT: shipped_models()}, time.strftime("%F", time.gmtime()))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        problem = f"A list of models is not in the form that this version knows ({describe(error)})"
        raise PiError(problem, "The catalogue is as it was. Upgrade pi-host.") from None
    folder = refreshed_dir(Places.find().cache_dir)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)
    note(f"Refreshed the models of {len(files)} providers from {', '.join(sources)}.")


def _row(model: Model, has_price: bool) -> tuple[str, ...]:
    sizes = (_tokens(model["contextWindow"]), _tokens(model["maxTokens"]))
    abilities = ("yes" if able else "no" for able in (model["reasoning"], "image" in model["input"]))
    prices = (f"{model['cost'][kind]:g}" if has_price else "?" for kind in ("input", "output"))
    return (model["provider"], model["id"], *sizes, *abilities, *prices)


def _tokens(count: int) -> str:
    size, unit = (1_000_000, "M") if count >= 1_000_000 else (1000, "K") if count >= 1000 else (1, "")
    return f"{round(count / size, 1):g}{unit}"
