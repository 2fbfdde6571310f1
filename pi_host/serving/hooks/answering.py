"""One call of `pi-host hook run`, from the agent's event to the answer in its format."""

import asyncio
import json
import os
from collections.abc import Callable
from typing import NamedTuple

from pi_common.other_agents.calling import Json, Verdict
from pi_common.other_agents.known import CALLERS, WRITTEN_FOR
from pi_common.runnable import GUARD_EVENT
from pi_host.config.places import Places, Scope
from pi_host.packages.other_agents.setting import listed_agents
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.plugins.command.asking import GUARDING
from pi_host.serving.hooks import running
from pi_host.serving.setup import Setup
from pi_sdk.errors import PiError, describe


class Reply(NamedTuple):
    """What the wrapper prints, and how it exits."""

    answer: Json
    stderr: str = ""
    code: int = 0


def reply_to(agent: str, event: str, package: str, scope: Scope, read: Callable[[], bytes]) -> Reply:
    """Read an event and put it to a package's hooks. Whatever goes wrong, a guard then blocks the call.

    A failure also blocks a prompt or withholds a result, unless policy is known not to require the package.
    """
    fields: Json = {}
    speaker, must_run = agent, event in GUARDING
    try:
        with running.time_to_start():
            said = _parsed(read())
            speaker = _speaker(agent, said)
            caller = CALLERS[speaker]
            fields = caller.common_fields(said)
            request = running.Request(WRITTEN_FOR[speaker][0], caller, event, fields, package, scope)
            start = Places.find(os.environ.get(caller.project_variable or "")).cwd
            setup = running.find_setup(request, start)
            if event != GUARD_EVENT:
                if speaker != agent and _has_own_entry(speaker, event, scope, setup):
                    return Reply(caller.answer(event, Verdict(), fields))
                must_run = must_run and running.is_required(request, setup)
            admitted = running.admitted(request, setup)
        verdict = asyncio.run(running.run_hooks(request, setup, admitted))
    except Exception as error:
        why = str(error) if isinstance(error, PiError) else describe(error)
        verdict = _after_failure(f"The {event} hook of {package} did not run: {why}", event, must_run)
    answer = CALLERS[speaker].answer(event, verdict, fields)
    if event == GUARD_EVENT and verdict.blocks is not None:
        return Reply(answer, verdict.blocks, CALLERS[speaker].blocking_code)
    return Reply(answer, verdict.notice)


def _parsed(data: bytes) -> Json:
    try:
        said = json.loads(data)
    except (ValueError, RecursionError):
        said = None
    if not isinstance(said, dict):
        raise PiError("stdin does not hold an event, as a JSON object")
    return said


def _speaker(agent: str, said: Json) -> str:
    """Return the agent that really calls, since some also run the hooks in another's settings."""
    for id_, caller in CALLERS.items():
        if caller.borrows and caller.borrows[0] == agent and caller.borrows[1](said):
            return id_
    return agent


def _has_own_entry(agent: str, event: str, scope: Scope, setup: Setup) -> bool:
    """Say whether the hooks are written out for this agent too, and so would run twice."""
    try:
        listed = listed_agents(ScopeFiles.of(setup.places, scope))
    except PiError:  # which the next change of packages reports
        return False
    return agent in listed and event in WRITTEN_FOR[agent][1].events


def _after_failure(text: str, event: str, must_run: bool) -> Verdict:
    if not must_run:
        return Verdict(notice=text)
    return Verdict(result=text) if event.startswith("PostToolUse") else Verdict(blocks=text)
