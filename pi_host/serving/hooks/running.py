"""Putting a package to the gate for another agent, and running its hooks on one event."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pi_common.other_agents.calling import START_SECONDS, Caller, Json, Verdict
from pi_common.other_agents.known import PLUGIN_FORMATS
from pi_common.runnable import GUARD_EVENT, CommandHook
from pi_host.config.places import Scope
from pi_host.packages.load.package import InstalledPackage, servers_brought
from pi_host.packages.load.plugin_options import all_option_variables
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.servers import servers_of
from pi_host.plugins.command.asking import HookRunner
from pi_host.serving.hooks.judging import CalledHooks
from pi_host.serving.setup import Setup
from pi_host.serving.surroundings import projects_around
from pi_sdk.errors import PiError

_SLACK_SECONDS = 5  # so that a hook which is overdue is named by its own clock


class Request(NamedTuple):
    """One event of another agent's, for one package."""

    agent: str  # by name
    caller: Caller
    event: str  # by its common name
    fields: Json  # with the common names
    package: str
    scope: Scope


class Overdue(BaseException):
    """The gate has taken too long. It is no `Exception`, so that nothing on the way swallows it."""


@contextmanager
def time_to_start() -> Iterator[None]:
    """Limit the time to get through the gate, which may have to wait for the network."""

    def give_up(*details: object) -> None:
        raise Overdue

    earlier = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(START_SECONDS)
    try:
        yield
    except Overdue:
        why = f"it did not get through the gate within {START_SECONDS} seconds"
        raise PiError(why, "`pi-host policy --refresh` says what cannot be reached.") from None
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)


def find_setup(request: Request, start: Path) -> Setup:
    """Return the nearest project that has the package, or else the nearest of all, or else `start`."""
    if request.scope == "user":
        return Setup(next(projects_around(start), start), is_for_users_hook=True)
    nearest = None
    for folder in projects_around(start):
        setup = Setup(folder)
        nearest = nearest or setup
        found = setup.loadable("project")
        if request.package in [
            *(each.name for each in found.packages),
            *(each.name for each in found.held_back),
        ]:
            return setup
    return nearest or Setup(start)


def is_required(request: Request, setup: Setup) -> bool:
    """Say whether policy requires the package, by its name or by a bundle's."""
    packages = setup.loadable(request.scope).packages
    return request.package in setup.rules.required_with((each.name, each.members) for each in packages)


def admitted(request: Request, setup: Setup) -> InstalledPackage:
    """Return the package, with its settings. Raises if it may not run, or would run without its guard."""
    found = setup.loadable(request.scope)
    named = [package for package in found.packages if package.name == request.package]
    with_hooks = [package for package in named if _hooks_of(package, request.event)]
    is_held = any(each.name == request.package and each.may_guard for each in found.held_back)
    if not named or (is_held and not with_hooks and request.event == GUARD_EVENT):
        raise PiError(
            "it is not installed, or may not run" if not named else "you have not agreed to its hooks",
            "\n".join(found.warnings) or "Run `pi-host install`, which also renews this agent's hooks.",
        )
    if len(with_hooks) > 1:
        raise PiError("two packages of that name have hooks on this event", "Remove one of them.")
    return setup.ready((with_hooks or named)[0])


async def run_hooks(request: Request, setup: Setup, package: InstalledPackage) -> Verdict:
    """Run a package's hooks on the event under its grant, within the time that they have together."""
    hooks = _hooks_of(package, request.event)
    if not hooks:
        return Verdict()
    seconds = sum(hook.seconds for hook in hooks)
    options = all_option_variables(package, with_secrets=True)
    others = [each for each in setup.loadable(request.scope).packages if each.id != package.id]
    async with setup.admitting([package, *others]) as admission:
        commands = admission.commands_of(package)
        runner = HookRunner(package.parts["plugin"], commands, is_required(request, setup), options)
        is_native = _is_written_for(request.agent, package, hooks[0])
        called = CalledHooks(
            runner, hooks, admission.plugin_servers(), request.caller, request.fields, is_native=is_native
        )
        try:
            async with asyncio.timeout(seconds + _SLACK_SECONDS):
                return await called.verdict(_server_names(setup))
        except TimeoutError:
            raise PiError(f"its hooks did not end within {seconds:g} seconds") from None


def _hooks_of(package: InstalledPackage, event: str) -> list[CommandHook]:
    """List its hooks on an event. Those of a skill are left out: nothing says when the agent uses that."""
    hooks = map(CommandHook.from_table, package.parts.get("hooks", ()))
    return [hook for hook in hooks if hook.event == event and not (hook.skill or hook.adds_programs)]


def _is_written_for(agent: str, package: InstalledPackage, hook: CommandHook) -> bool:
    """Say whether a hook is an agent's own. A package may be for several, and have the hooks of one."""
    return agent in package.parts["laid_out_for"] and PLUGIN_FORMATS[agent].hooks.dialect == hook.dialect


def _server_names(setup: Setup) -> list[str]:
    names = [
        *servers_brought(setup.loadable("user").packages),
        *servers_brought(setup.loadable("project").packages),
    ]
    for scope in ScopeFiles.both(setup.places):
        with suppress(PiError):  # then none of its servers starts
            names += [entry.name for entry in servers_of(scope)]
    return list(dict.fromkeys(names))
