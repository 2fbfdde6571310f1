"""The types that authors see are true of what they get."""

import ast
import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest

import pi_host.builtin
from pi_host.agent import navigation
from pi_host.agent.turns.shell import run_user_command
from pi_host.kernel.abort import Abort
from pi_host.plugins.answers import types_of
from pi_host.plugins.shapes import conforms, hints_of
from pi_sdk import PiError, hookimpl, hookspecs, tool
from tests.support.agent import Screen, package, plugin, write
from tests.support.model import call, failure


async def test_every_event_has_the_fields_of_its_type(open_agent, model):
    heard = []

    @tool
    async def work(ctx):
        ctx.update("half")
        ctx.register_server("off", {"command": "true", "enabled": False})
        await ctx.ui.confirm("Sure?")

    hooks = {f"pi_{name}": hookimpl(lambda event: heard.append(event)) for name in hookspecs.HEARING}
    agent = await open_agent(
        SimpleNamespace(**hooks), plugin(work), settings={"compaction": {"keepRecentTokens": 1}}
    )
    agent.workspace.view = Screen(True)
    model.script = [call("work"), "one", "two", failure(400, "no"), "a summary"]
    for text in ("first", "second"):
        await agent.prompt(text)
    with pytest.raises(PiError):
        await agent.compact()
    await agent.compact()
    agent.set_name("named")
    await agent.set_model("other:high")
    await run_user_command(agent.conversation, "true", print, Abort())
    await navigation.move_to(agent, next(agent.tree.every("message/assistant"))["id"])
    await agent.wait()
    await navigation.fork(agent)
    await navigation.new_session(agent)
    assert {event["type"] for event in heard} == hookspecs.HEARING.keys()
    for event in heard:
        kind = types_of(event["type"])[0]
        wrong = [
            key for key, hint in hints_of(kind).items() if key in event and not conforms(event[key], hint)
        ]
        assert not wrong and kind.__required_keys__ <= event.keys(), (event["type"], wrong)


def test_the_built_ins_use_only_what_the_sdk_makes_public():
    private = set()
    for path in Path(pi_host.builtin.__path__[0]).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("pi_sdk"):
                public = getattr(importlib.import_module(node.module), "__all__", ())
                private |= {f"{node.module}.{each.name}" for each in node.names if each.name not in public}
    assert sorted(private) == []


def test_a_package_adds_a_subcommand_and_other_words_still_go_to_the_model(pi, model, tmp_path):
    code = """
        @hookimpl
        def pi_subcommands():
            return [Subcommand(lambda args: " ".join(args) or 3, "say", "Says it"), Subcommand(print, "list")]
    """
    write(pi.agent_dir / "settings.json", {"packages": [str(package(tmp_path / "kit", code))]})
    assert pi("say", "-p", "--help").stdout == "-p --help\n"
    pi("say", code=3)
    assert "kit" in pi("list").stdout and "Says it" in pi("--help").stdout
    assert (pi("hello").stdout, model.sent("user")) == ("done\n", ["hello"])
