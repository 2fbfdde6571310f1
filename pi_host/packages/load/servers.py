"""How one server stands right now: from where it would start and under what grant, or why it may not."""

from collections.abc import Sequence

from pi_common.permissions import Permissions
from pi_host.packages.load.reader import ScopeReader, raise_unless_allowed
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.lock import parse_lock, pins_for
from pi_host.packages.scopes.behaviour import inspector_of, inspector_of_server
from pi_host.packages.scopes.candidates import pinned_candidate, unlocked_server_candidate
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.packages.store.marks import Watch
from pi_host.security.gate.decide import decide
from pi_host.security.gate.leeway import Leeway
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError, with_hint


def server_status(
    scope: ScopeFiles, entry: ServerEntry, rules: Rules, owners_limit: Permissions | None = None
) -> PackageStatus:
    """Put a server to the lock and the gate. A locked one has its other wheels as `libraries`.

    A remote server has no grant, and nor has a package's, which runs under that package's:
    `owners_limit` is what that confines it to.
    """
    status = PackageStatus(entry.name, entry.spec, scope.name, f"mcp:{entry.key}")
    try:
        state = scope.state()
        installed = installations(state.now, entry.key)
        if entry.download and (
            installed or pins_for(parse_lock(scope.lock_text(state), scope.lock_path), entry.key)
        ):
            reader = ScopeReader(scope, rules, Watch(), server=entry.key)
            _read_locked(status, entry, list(installed.values()), reader, rules)
        else:
            status.remark = _why_not_locked(entry)
            candidate = unlocked_server_candidate(entry, owners_limit)
            if not entry.owner:  # at its start, its entry has had variables filled in
                written = next((each for each in servers_of(scope) if each.name == entry.name), entry)
                if installed and written.download and not entry.download:
                    raise PiError("with its variables filled in, its command is not the one that is locked")
                candidate = candidate._replace(inspect=inspector_of_server(written))
            decision = decide(candidate, rules)
            status.leeway = decision.leeway
            decision.raise_if_refused()
            status.grant = decision.grant if candidate.kind == "server" else None
    except PiError as error:
        status.problem = with_hint(error)
    return status


def leeway_of_server(scope: ScopeFiles, entry: ServerEntry, rules: Rules) -> Leeway:
    """Say how far the user can widen a server's grant."""
    return server_status(scope, entry, rules).leeway


def _read_locked(
    status: PackageStatus,
    entry: ServerEntry,
    items: Sequence[Installation],
    reader: ScopeReader,
    rules: Rules,
) -> None:
    assert entry.download
    sources = entry.download.sources
    if {item.pin.requested for item in items} - {None} != {source.portable for source in sources}:
        raise PiError("it is not installed as its entry asks", "Run `pi install`.")
    libraries = []
    for item in items:
        part = status
        if item.pin.id != sources[0].id:
            part = PackageStatus(item.pin.name, item.spec, status.scope, item.pin.id)
            libraries.append(part)
        part.installation = item
        reader.read_stored(part, item, item.key or "")
        candidate = pinned_candidate(item.pin, item.subject, None, entry.permissions)
        candidate = candidate._replace(inspect=inspector_of(item))
        # What the user's own mcp.json allows is their own word. A project's may have been pulled.
        decision = decide(candidate, rules, item.grant if status.scope == "project" else None)
        part.heard, part.leeway = decision.heard, decision.leeway
        if candidate.kind == "server" and not decision.refusal:
            status.level, status.grant = decision.level, decision.grant
        raise_unless_allowed(decision)
    status.libraries = libraries


def _why_not_locked(entry: ServerEntry) -> str:
    if "url" in entry.fields:
        return "remote: it runs elsewhere, and nothing pins it"
    if entry.download:
        return "not locked, so it runs whatever is downloaded. Run `pi install`."
    return "a command that cannot be locked, so it runs whatever that does"
