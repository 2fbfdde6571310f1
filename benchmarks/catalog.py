"""How far our list of models agrees with Pi's: `python -m benchmarks.catalog`, with PI_REFERENCE set.

A model is the "same" if we list it with the same thinking, vision and window. The last columns count those
that we list with another window, other abilities, another price or other thinking levels.
"""

import asyncio
import json
import os
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pi_host.builtin.providers.hosted import common_providers, other_providers
from pi_sdk.providers import Provider, thinking_levels
from pi_sdk.providers.types import new_model

DATA = "node_modules/@earendil-works/pi-ai/dist/providers/data"
COLUMNS = ("Pi", "listed", "same", "same by id", "window", "abilities", "price", "levels")


def facts(model: dict[str, Any]) -> tuple[bool, bool, int]:
    return model.get("reasoning", False), "image" in model.get("input", ()), model.get("contextWindow", 0)


def details(fields: dict[str, Any]) -> dict[str, Any]:
    model = new_model(fields)
    return {
        "window": model["contextWindow"],
        "abilities": facts(fields)[:2],
        "price": [round(model["cost"][kind], 4) for kind in ("input", "output")],
        "levels": thinking_levels(model),
    }


async def compare(provider: Provider, ctx: Any) -> Counter[str]:
    apis = json.loads(Path(os.environ["PI_REFERENCE"], DATA, f"{provider.name}.json").read_bytes())
    theirs = [model for api in apis.values() for model in api.values() if model.get("type", "chat") == "chat"]
    access: Any = {"baseUrl": provider.base_url}
    ours = {model["id"]: model for model in await provider.list_models(access, None, ctx)}
    counts = Counter({"Pi": len(theirs)})
    for model in theirs:
        [by_id] = await provider.list_models(access, model["id"], ctx)
        counts["same by id"] += facts(model) == facts(by_id)
        if listed := ours.get(model["id"]):
            counts["listed"] += 1
            counts["same"] += facts(model) == facts(listed)
            counts.update(name for name, value in details(model).items() if value != details(listed)[name])
    return counts


def main() -> None:
    with tempfile.TemporaryDirectory() as empty:
        ctx = SimpleNamespace(agent_dir=Path(empty))
        rows = {
            each.name: asyncio.run(compare(each, ctx)) for each in (*common_providers(), *other_providers())
        }
    common = sum((rows[each.name] for each in common_providers()), Counter[str]())
    rows |= {"common": common, "all": sum(rows.values(), Counter[str]())}
    print(f"{'provider':<30}", *(f"{column:>10}" for column in COLUMNS))
    for name, counts in rows.items():
        print(f"{name:<30}", *(f"{counts[column]:>10}" for column in COLUMNS))


if __name__ == "__main__":
    main()
