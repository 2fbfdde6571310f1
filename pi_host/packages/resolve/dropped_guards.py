"""Finding the guards that a change of packages would take away, though nobody asked to remove them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pi_common import code_kinds
from pi_common.other_agents.known import guard_events
from pi_host.packages.guarding import may_guard, plainly_guards
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.store.artefacts import PackageStore

_GUARD_HOOKS = [code_kinds.hooks_on(event) for event in guard_events()]


def dropped_guards(
    installed: Mapping[str, Installation], nodes: Mapping[str, GraphNode], store: PackageStore
) -> Iterator[tuple[str, str]]:
    """List each package that guards tool calls now and would not afterwards, with the reason."""
    members = {member: item for id_, item in installed.items() if id_ in nodes for member in item.members}
    for id_, old in installed.items():
        node = nodes.get(id_)
        if node is None:
            if id_ in members and _is_guard(old, store):
                yield old.pin.name, f"{members[id_].pin.name} would no longer bring it"
            continue
        key = node.artefact.record.key if node.artefact else None
        if (key and key == old.key) or not _is_guard(old, store):
            continue
        if not may_guard(node.facts, store.tree(key) if key else Path(node.source.location)):
            unread = node.facts.unreadable
            why = f"leaves out {unread}" if unread else "has no hook on them"
            yield old.pin.name, f"the new version {why}"
        elif (
            old.key
            and (was := store.record(old.key))
            and node.facts.guards_left_out > was.facts.guards_left_out
        ):
            yield old.pin.name, "a hook of the new version is of a kind that does not run here"


def _is_guard(item: Installation, store: PackageStore) -> bool:
    if any(code_kinds.plain_kind(kind) in _GUARD_HOOKS for kind in item.grant.code):
        return True
    record = store.record(item.key) if item.key else None
    return record is not None and plainly_guards(record.facts, store.tree(record.key))
