"""How one server stands right now: from where it would start and under what grant, or why it may not."""

from collections.abc import Sequence

from pi_host.packages.load.status import PackageStatus, ScopeReader
from pi_host.packages.lock import parse_lock, pins_for
from pi_host.packages.modules import modules_of
from pi_host.packages.scopes.files import ScopeFiles, State
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.scopes.servers import ServerEntry, judge_unlocked
from pi_host.packages.store.marks import Watch
from pi_host.security.gate.grants import server_grant, wishes_in_words
from pi_host.security.policy.combined import Policy, judge_modules
from pi_sdk.errors import PiError


def server_status(
    scope: ScopeFiles, entry: ServerEntry, policy: Policy, state: State | None = None
) -> PackageStatus:
    """A locked one has its `installation`, and the rest of its wheels as `libraries`."""
    status = PackageStatus(entry.name, entry.spec, scope.name, f"mcp:{entry.key}")
    try:
        state = state or scope.state()
        installed = installations(state.now, entry.key)
        if entry.download and (
            installed or pins_for(parse_lock(scope.lock_text(state), scope.lock_path), entry.key)
        ):
            reader = ScopeReader(scope, policy, Watch(), server=entry.key)
            _read_locked(status, entry, list(installed.values()), reader, policy)
        else:
            status.remark = _why(entry)
            status.grant = judge_unlocked(entry, policy)
    except PiError as error:
        status.problem = f"{error.message}. {error.hint}" if error.hint else error.message
    return status


def _read_locked(
    status: PackageStatus,
    entry: ServerEntry,
    items: Sequence[Installation],
    reader: ScopeReader,
    policy: Policy,
) -> None:
    assert entry.download
    sources = entry.download.sources
    if {item.pin.requested for item in items} - {None} != {source.portable for source in sources}:
        raise PiError("it is not installed as its entry asks", "Run `pi install`.")
    libraries = []
    for item in items:
        is_main = item.pin.id == sources[0].id
        part = status if is_main else PackageStatus(item.pin.name, item.spec, status.scope, item.pin.id)
        part.installation = item
        reader.read_stored(part, item, item.key or "")
        verdict = policy.judge(item.subject)
        judge_modules(policy, modules_of(item.pin.modules), "it")
        if not is_main:
            libraries.append(part)
        elif not entry.owner:
            policy.admit(item.subject._replace(name=entry.name))
            status.level, status.grant = verdict.level, server_grant(entry.name, entry.permissions, verdict)
            if status.scope == "project" and (more := status.grant.beyond(item.grant)):
                raise PiError(f"it now asks for {wishes_in_words(more)}", "Run `pi install` to review that.")
    status.libraries = libraries


def _why(entry: ServerEntry) -> str:
    if "url" in entry.fields:
        return "remote: it runs elsewhere, and nothing pins it"
    if entry.download:
        return "not locked, so it runs whatever is downloaded. Run `pi install`."
    return "a command that cannot be locked, so it runs whatever that does"
