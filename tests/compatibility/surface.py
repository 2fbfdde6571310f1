"""The public API as data: the names that the manual shows. Run this file to add new ones to api.json."""

import importlib
import inspect
import json
import pkgutil
import re
from functools import cache
from pathlib import Path
from typing import is_typeddict

import click
from markdown_it import MarkdownIt

import pi_host
import pi_sdk.context
import pi_sdk.hookspecs
from pi_host.agent.options import Options
from pi_host.cli.agent.start import agent_command
from pi_host.cli.main import Subcommands
from pi_host.modes.rpc import commands as rpc
from pi_registry.commands.registry import registry
from pi_sdk.testing.agent import Agent, Run

PINNED = Path(__file__).with_name("api.json")
TOP = Path(__file__).parents[2]
MANUAL = [
    TOP / "README.md",
    *(page for page in sorted(TOP.glob("docs/*.md")) if page.name != "architecture.md"),
]
FROM_PI = ("$ pi", "$ pi uninstall", "rpc")  # these are Pi's, so its manual shows them
SESSION = """prompt submit queue wait abort resume compact set_model set_thinking_level set_name close
subscribe messages last_text stats model thinking_level name is_busy is_interrupted last_error"""


def shown():
    """Return the part of `surface` that the manual shows in its code: a name counts if each part does."""
    tokens = [token for page in MANUAL for token in MarkdownIt().parse(page.read_text())]
    tokens += [child for token in tokens for child in token.children or ()]
    code = " ".join(token.content for token in tokens if token.type in ("fence", "code_block", "code_inline"))
    words = set(re.findall(r"[\w-]+", code))
    modules = {"pi_sdk", *re.findall(r"pi_sdk(?:\.[a-z_]+)+", code)}
    found = {}
    for name, details in surface().items():
        if name in FROM_PI or name.startswith("rpc."):
            found[name] = details
        elif name.startswith("$"):
            if words.issuperset(name.split()[1:]):
                found[name] = [flag for flag in details if flag in words]
        elif name.startswith("pi_sdk"):
            module = max((each for each in _sdk_modules() if name.startswith(f"{each}.")), key=len)
            if module in modules and words.issuperset(_parts(name.removeprefix(module))):
                found[name] = details
        elif words.issuperset(_parts(name.removeprefix("hook ").removeprefix("pi_host.AgentSession"))):
            found[name] = details
    return found


def _parts(name):
    return [part for part in re.findall(r"\w+", name) if part != "__init__"]


@cache
def _sdk_modules():
    """Return the SDK's modules that export names, by their dotted names."""
    names = ["pi_sdk", *(each.name for each in pkgutil.walk_packages(pi_sdk.__path__, "pi_sdk."))]
    modules = {name: importlib.import_module(name) for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, "__all__")}


def surface():
    """Return each name that exists, with its parameters in order, or else its fields or flags."""
    found = {"pi_host.AgentSession": [], "pi_host.create_agent_session": list(Options.__annotations__)}
    things = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in _sdk_modules().values()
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
    pinned = json.loads(PINNED.read_text()) if PINNED.exists() else {}
    for name, details in shown().items():
        pinned[name] = list(dict.fromkeys([*pinned.get(name, ()), *details]))
    rows = sorted(pinned.items())
    PINNED.write_text("{\n" + ",\n".join(json.dumps(dict([row]))[1:-1] for row in rows) + "\n}\n")
