"""Asking places side by side, and keeping the results that policy allows."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from pi_host.packages.search.allowed import Allowed
from pi_host.packages.search.interface import Answer, Query, Result, SearchPlace
from pi_sdk.errors import PiError


@dataclass
class Found:
    """What a search found and what it left out. The tables' keys are the names of places."""

    results: list[Result] = field(default_factory=list)
    refused: int = 0
    with_more: list[str] = field(default_factory=list)
    unusable: dict[str, int] = field(default_factory=dict)
    failures: dict[str, PiError] = field(default_factory=dict)


def ask(asked: Sequence[SearchPlace], query: Query, allowed: Allowed) -> Found:
    """Search all the places at once, and return their results in the places' order."""
    found, deadline = Found(), time.monotonic() + query.seconds
    for place, pending in [(place, _start(place, query)) for place in asked]:
        try:
            answer = pending.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            late = f"it did not answer in {query.seconds:g} s"
            found.failures[place.name] = PiError(late, "--timeout waits longer.")
            continue
        except PiError as error:
            found.failures[place.name] = error
            continue
        admitted = [each for each in answer.results if allowed.admits(each.candidate)]
        found.results += admitted[: query.limit]
        found.refused += len(answer.results) - len(admitted)
        if answer.has_more or len(admitted) > query.limit:
            found.with_more.append(place.name)
        if answer.unusable:
            found.unusable[place.name] = answer.unusable
    return found


def _start(place: SearchPlace, query: Query) -> Future[Answer]:
    """Search in a daemon thread. A pool's would hold up the exit for a server that answers byte by byte."""
    pending: Future[Answer] = Future()

    def search() -> None:
        try:
            pending.set_result(place.search(query))
        except BaseException as error:
            pending.set_exception(error)

    threading.Thread(target=search, daemon=True).start()
    return pending
