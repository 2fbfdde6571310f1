"""The public API as data. Run this file to add what is new to api.json."""

import importlib
import inspect
import json
from pathlib import Path
from typing import is_typeddict

import click

import pi_host
import pi_sdk.context
import pi_sdk.hookspecs
import pi_sdk.output
import pi_sdk.providers
import pi_sdk.testing.providers
from pi_host.agent.options import Options
from pi_host.cli.agent.start import agent_command
from pi_host.cli.main import Subcommands
from pi_host.modes.rpc import commands as rpc
from pi_registry.commands import registry
from pi_sdk.testing.agent import Agent, Run

PINNED = Path(__file__).with_name("api.json")
MODULES = [
    f"pi_sdk.{name}"
    for name in """events files images json_schema lookalikes messages network output parsing providers
    providers.api providers.thinking secrets shell testing testing.providers text wire""".split()  # noqa: SIM905
]
SESSION = """prompt submit queue wait abort resume compact set_model set_thinking_level set_name close
subscribe messages last_text stats model thinking_level name is_busy is_interrupted last_error"""


def surface():
    """Each name, with its parameters in order, or else its fields or flags."""
    found = {"pi_host.AgentSession": [], "pi_host.create_agent_session": list(Options.__annotations__)}
    things = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (pi_sdk, *map(importlib.import_module, MODULES))
        for name in module.__all__
    }
    things |= {
        f"pi_host.AgentSession.{name}": getattr(pi_host.AgentSession, name) for name in SESSION.split()
    }
    things |= {
        f"hook {name}": hook for name, hook in vars(pi_sdk.hookspecs).items() if name.startswith("pi_")
    }
    things |= {"ctx.ui": pi_sdk.context.UI, "pi_agent": Agent, "pi_agent.run()": Run, "rpc": rpc.Commands}
    for name, thing in things.items():
        found |= _python(name, thing)
    found |= _commands("pi", Subcommands()) | _commands("pi", agent_command)
    return found | _commands("pi-registry", registry)


def _python(name, thing):
    if not inspect.isclass(thing):
        is_function = inspect.isfunction(thing)
        return {
            name: [each for each in inspect.signature(thing).parameters if each != "self"]
            if is_function
            else []
        }
    found = {name: [each for each in getattr(thing, "__annotations__", ()) if each[0] != "_"]}
    for member, value in () if is_typeddict(thing) else vars(thing).items():
        is_made_by_hand = member == "__init__" and not found[name]
        if is_made_by_hand or not (member.startswith(("_", "test_")) or member in found[name]):
            found |= _python(f"{name}.{member}", value)
    return found


def _commands(name, command):
    flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-"]
    found, ctx = {f"$ {name}": sorted(flags)}, click.Context(command)
    for sub in command.list_commands(ctx) if isinstance(command, click.Group) else ():
        found |= _commands(f"{name} {sub}", command.get_command(ctx, sub))
    return found


if __name__ == "__main__":
    rows = sorted(((json.loads(PINNED.read_text()) if PINNED.exists() else {}) | surface()).items())
    PINNED.write_text("{\n" + ",\n".join(json.dumps(dict([row]))[1:-1] for row in rows) + "\n}\n")
