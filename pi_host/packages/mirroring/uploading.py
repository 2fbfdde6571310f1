"""Sending releases to a registry. Each file is sent once, and only if the registry lacks it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pi_host.packages.mirroring.describing import Describer, Files, files_of_modules
from pi_host.packages.mirroring.gathering import Gathered
from pi_host.packages.node.runtime import runtime_modules
from pi_host.packages.registry_client import Registry
from pi_host.packages.resolve.fetcher import Fetcher, naming
from pi_host.packages.sources.parallel import in_parallel
from pi_sdk.errors import PiError


def upload_release(
    registry: Registry, fetcher: Fetcher, gathered: Gathered, *, renew: bool
) -> dict[str, Any] | None:
    """Mirror one release, and return what the registry says of it. Return None if it needs no mirroring.

    A release that is there already keeps its dependencies, unless they are to be `renew`ed.
    """
    describer = Describer(fetcher, registry.url, gathered)
    query = {"renew": renew or gathered.is_tree_fixed, "locked": gathered.node.is_locked}
    with naming(gathered.node.source):
        outline = describer.outline()
        if outline is None:
            return None
        answer: dict[str, Any] = registry.api(
            "POST", "mirror", "releases", json=outline.model_dump(), params=query | {"create": False}
        )
        if "missing" in answer:
            release = describer.in_full(outline)
            _send(registry, describer.files, answer["missing"])
            answer = registry.api("POST", "mirror", "releases", json=release.model_dump(), params=query)
        if "missing" in answer:
            raise PiError("the registry did not keep all its files", "Try again.")
    return answer


def upload_runtime(registry: Registry, fetcher: Fetcher) -> int:
    """Mirror Pi's libraries, which TypeScript extensions import. Return how many files were new.

    They need no review, since each release of pi-host pins their hashes.
    """
    files = files_of_modules(fetcher, runtime_modules())
    missing = registry.api("POST", "mirror", "runtime", json={"files": list(files)})["missing"]
    if missing:
        _send(registry, files, missing)
        registry.api("POST", "mirror", "runtime", json={"files": list(files)})
    return len(missing)


def _send(registry: Registry, files: Files, keys: Sequence[str]) -> None:
    if not files.keys() >= set(keys):
        raise PiError("the registry asks for a file that is no part of it")
    in_parallel(partial(_send_one, registry, files), keys)


def _send_one(registry: Registry, files: Files, key: str) -> None:
    name, fetch = files[key]
    with fetch().open("rb") as content:
        try:
            registry.api("PUT", "mirror", "files", key, content=content)
        except PiError as error:
            raise PiError(f"{name} was not uploaded: {error.message}", error.hint) from None
