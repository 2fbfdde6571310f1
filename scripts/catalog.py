"""Rewrite the shipped catalogue of models from the public lists.

They are downloaded, unless files are named in their place, as in `models.dev=api.json litellm=prices.json`.
With PI_REFERENCE set, Pi's list supplies the windows, and the models that the others lack.
"""

import json
import os
import sys
from datetime import date, timedelta
from pathlib import Path

import httpx

from pi_host.builtin.providers.catalog.editions import LAST_RESORT, SOURCES, WINDOWS, editions
from pi_sdk.providers.catalog import SHIPPED

files = dict(argument.split("=", 1) for argument in sys.argv[1:])
sources = {name: json.loads(Path(path).read_bytes()) for name, path in files.items()} or {
    name: httpx.get(url, timeout=60).raise_for_status().json() for name, url in SOURCES.items()
}
if reference := os.environ.get("PI_REFERENCE"):
    folder = Path(reference, "node_modules/@earendil-works/pi-ai/dist/providers/data")
    sources[LAST_RESORT] = {
        path.stem: [model for api in json.loads(path.read_bytes()).values() for model in api.values()]
        for path in folder.glob("[!.]*.json")
    }
    sources[WINDOWS] = {
        provider: {model["id"]: model.get("contextWindow") for model in models}
        for provider, models in sources[LAST_RESORT].items()
    }
today = date.today()
# The files are used for a while, so a change of price that is about to come is in them.
made = editions(sources, today.isoformat(), (today + timedelta(days=14)).isoformat())
for old in SHIPPED.glob("*.json"):
    old.unlink()
for name, content in made.items():
    (SHIPPED / name).write_bytes(content)
print(f"Wrote the models of {len(made)} providers, {'with' if reference else 'without'} Pi's list.")
