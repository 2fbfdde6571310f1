"""Giving a confined package or MCP server a permission, and taking one away."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from pi_common.manifest import parse_words
from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.packages.changing import Choices, Unattended, carry_out
from pi_host.packages.lock import reachable
from pi_host.packages.manager import Manager, ManagerOptions, managing
from pi_host.packages.notes import Note
from pi_host.packages.proposals.cases import cases_in
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import installations
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.security.gate.grants import permissions_beyond
from pi_host.web.network import offline_by_default
from pi_sdk.errors import PiError


def plan_grant(manager: Manager, scope: ScopeFiles, name: str, more: Permissions) -> Plan:
    """Plan to add permissions. Raises if the package's own pi.toml, or policy, would keep one from it."""
    plan = manager.regrant(scope, name, lambda had: had.plus(more))
    for granted in _granted_after(manager, plan, name):
        if refused := ", ".join(permissions_beyond(more, granted)):
            raise PiError(
                f"{name} does not ask for {refused} in its pi.toml, or policy forbids it, so cannot have it",
                "`pi policy` shows the rules in force.",
            )
    return plan


def plan_revoke(manager: Manager, scope: ScopeFiles, name: str, words: Sequence[str]) -> Plan:
    """Plan to take permissions away. Raises for one that it does not have, which may be a slip."""
    held: list[Permissions] = []

    def without(had: Permissions) -> Permissions:
        held.append(had)
        return had.minus(_as_held(words, had))

    plan = manager.regrant(scope, name, without, may_add_entry=True)
    had = reduce(Permissions.plus, held)
    less = _as_held(words, had)
    if lacking := less.minus(had).as_typed():
        raise PiError(
            f"{name} has no permission {shlex.join(lacking)}",
            f"It has: {shlex.join(had.as_typed()) or 'none'}",
        )
    left = had.minus(less)
    beyond = permissions_beyond(less, left)
    covered = [word for word in less.words() if word not in beyond]
    notes = [Note(f"{name} still has {word}, through: {shlex.join(left.as_typed())}") for word in covered]
    return replace(plan, notes=[*plan.notes, *notes])


def plan_confining(manager: Manager, scope: ScopeFiles, names: Sequence[str]) -> tuple[Plan, list[str]]:
    """Plan no change but to settle the access of some packages and servers. Return them too, by their ids."""
    planner, named = manager.planner(scope), list[str]()
    servers = {f"mcp:{entry.name}": entry for entry in servers_of(scope) if "url" not in entry.fields}
    for name in names:
        ids = set() if name.startswith("mcp:") else manager.find(scope, name)
        server = f"mcp:{name.removeprefix('mcp:')}"
        if not ids and server not in servers:
            raise PiError(
                f"the {scope.name} has no package or local MCP server named {name}", "`pi list` shows them."
            )
        named += sorted({*ids, *reachable(planner.locked, ids)}) if ids else [server]
    plan = planner.plan(planner.listed, only={pin.id for pin in planner.locked if pin.requested} | {*named})
    if not cases_in(plan, "leave", named):
        raise PiError(
            f"there is nothing to propose for {', '.join(names)}",
            "It is already confined, has no code, or has its access set by policy. `pi info` shows which.",
        )
    return plan, named


def concerns_only(manager: Manager, plan: Plan, name: str) -> bool:
    """Say whether a plan needs consent for this package or server alone, so that naming it is enough."""
    ids, server = manager.find(plan.scope, name), name.removeprefix("mcp:")
    pins = [request.installation.pin for request in plan.requests]
    return all(pin.server == server if pin.server else pin.id in ids for pin in pins)


def save_grant(places: Places, scope_name: str, name: str, more: Permissions) -> None:
    """Do what `pi grant` does, for a user who has answered "always"."""
    audience, offline = Unattended(), offline_by_default()
    with managing(places, ManagerOptions(offline, tell=audience.tell, renews_policy=True)) as manager:
        plan = plan_grant(manager, ScopeFiles.of(manager.places, scope_name), name, more)
        choices = Choices(yes=concerns_only(manager, plan, name), is_brief=True, offline=offline)
        carry_out(manager, [plan], choices, audience)


def widened_servers(plan: Plan) -> list[str]:
    """List the MCP servers to which a plan gives more than their entries allow now."""
    widened = []
    for entry in servers_of(plan.scope) if plan.servers else ():
        if entry.name in plan.servers and entry.permissions is not None:
            after = ServerEntry(entry.name, plan.servers[entry.name]).permissions
            if after is None or permissions_beyond(after, entry.permissions):
                widened.append(entry.name)
    return widened


def _granted_after(manager: Manager, plan: Plan, name: str) -> Iterator[Permissions]:
    """Yield what the gate would let the named package or server have, once the plan is carried out."""
    from pi_host.packages.load.servers import leeway_of_server

    for server, fields in plan.servers.items():
        entry = ServerEntry(server, fields)
        if entry.permissions is not None:
            leeway = leeway_of_server(plan.scope, entry, manager.rulebook.for_scope(plan.scope.name))
            yield leeway.allowed_of(entry.permissions)
    ids = manager.find(plan.scope, name)
    for id_, item in installations(plan.after).items():
        if id_ in ids and item.grant.has_code and item.grant.permissions:
            yield item.grant.permissions


def _as_held(words: Sequence[str], had: Permissions) -> Permissions:
    """Read the words to revoke. One that is held is taken as it is, even if `pi grant` would refuse it."""
    found = Permissions()
    for word in words:
        kind, _, value = word.partition("=")
        if value and word in had.as_typed():
            found = found.plus(Permissions.from_table({kind: [value]}))
        else:
            found = found.plus(parse_words([word], "pi revoke"))
    return found
