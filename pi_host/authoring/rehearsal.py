"""`pi rehearse`: the scripted run of the pytest fixture, for tests in any other language."""

import tempfile
from pathlib import Path
from typing import Any

from pi_host.agent.view import View
from pi_host.authoring.pack import package_facts
from pi_host.config.places import Places
from pi_host.packages.libraries import node_libraries
from pi_host.packages.node.program import require_node
from pi_sdk.errors import PiError
from pi_sdk.parsing import StrictSection, about, parse, section
from pi_sdk.testing import ScriptedCall
from pi_sdk.testing.agent import Agent, Run
from pi_sdk.testing.model import Step

_MAX_PROMPT_BYTES = 100_000  # each is one word of a command line


@section
class Rehearsal(StrictSection):
    """What a test asks for."""

    prompts: list[str]
    script: list[Any] = about([], "The model's replies")
    workspace: str | None = None
    settings: dict[str, Any] = about({}, "The contents of settings.json")
    secrets: dict[str, str] = about({}, "The package's secrets")


@section
class WrittenCall(StrictSection):
    """A tool call in a script."""

    call: str
    arguments: dict[str, Any] = about({}, "The tool's arguments")


def rehearse(package: Path, written: dict[str, Any]) -> dict[str, Any]:
    """Run a package as a test asks, and return what happened. Raises where the fixture would fail."""
    asked = parse(Rehearsal, written, "stdin")
    script = [_step(step, f"stdin: script[{number}]") for number, step in enumerate(asked.script)]
    if any(
        "\0" in prompt or len(prompt.encode(errors="replace")) > _MAX_PROMPT_BYTES for prompt in asked.prompts
    ):
        raise PiError(
            f"stdin: a prompt cannot hold a NUL, or more than {_MAX_PROMPT_BYTES:,} bytes",
            "Put the text in a file in the workspace, and give @FILE as a prompt.",
        )
    if asked.workspace and not Path(asked.workspace).is_dir():
        raise PiError(f"stdin: `workspace` names {asked.workspace}, which is not a folder")
    if package.is_dir() and package_facts(package).scripts:
        require_node()
        node_libraries(Places.find(), View().inform)  # fetched once, for every run to borrow
    with tempfile.TemporaryDirectory() as scratch:
        agent = Agent(package, Path(scratch))
        agent.workspace = Path(asked.workspace or agent.workspace)
        agent.settings |= asked.settings
        agent.secrets = asked.secrets
        try:
            return _in_json(agent.run(*asked.prompts, script=script))
        except AssertionError as error:
            raise PiError(str(error)) from None


def _step(written: object, where: str) -> Step:
    """Read one reply: text, a call, or a list of those."""
    parts: list[str | ScriptedCall] = []
    for part in written if isinstance(written, list) else [written]:
        if isinstance(part, str):
            parts.append(part)
        elif isinstance(part, dict):
            call = parse(WrittenCall, part, where)
            parts.append(ScriptedCall(call.call, call.arguments))
        else:
            raise PiError(f'{where} must be text, {{"call": NAME, "arguments": {{...}}}}, or a list of those')
    return parts


def _in_json(run: Run) -> dict[str, Any]:
    results = [
        {"name": each.name, "text": each.text, "isError": each.is_error, "details": each.details}
        for each in run.results
    ]
    return {
        "answer": run.answer,
        "prompts": run.prompts,
        "results": results,
        "requests": run.requests,
        "stderr": run.stderr,
    }
