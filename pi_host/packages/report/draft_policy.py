"""Trying a policy on the locks before it is put in force."""

from pi_host.config.places import Places
from pi_host.packages.lock import Pin
from pi_host.packages.scopes.behaviour import inspector_of
from pi_host.packages.scopes.candidates import pinned_candidate, unlocked_server_candidate
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.locked import Locked, read_all_locked
from pi_host.packages.scopes.servers import servers_of
from pi_host.security.gate.candidate import Candidate, Subject
from pi_host.security.gate.decide import decide
from pi_host.security.gate.rules import Rules


def refusals_in_locks(places: Places, rules: Rules) -> list[str]:
    """List what these rules would refuse in both scopes. Signers are taken at the lock's word."""
    candidates, names = list[Candidate](), set()
    for scope in ScopeFiles.both(places):
        locks = read_all_locked(scope)
        for locked in locks:
            candidates += [_candidate(pin, locked) for pin in locked.pins]
            names |= {pin.name for pin in locked.pins}
        locked_servers = {locked.server for locked in locks}
        unlocked = [
            entry for entry in servers_of(scope) if not (entry.download and entry.key in locked_servers)
        ]
        candidates += [unlocked_server_candidate(entry) for entry in unlocked if entry.is_enabled]
    # Whether a sandbox works is a matter of each machine, and not of the policy.
    decisions = [decide(candidate, rules).apart_from("sandbox") for candidate in candidates]
    refusals = [decision.refusal.message for decision in decisions if decision.refusal]
    return refusals + [f"{name} is required, and in no lock" for name in rules.required if name not in names]


def _candidate(pin: Pin, locked: Locked) -> Candidate:
    item = locked.installed.get(pin.id)
    subject = Subject(pin.name, pin.version, item.origins if item else [pin.id], pin.signer)
    candidate = pinned_candidate(pin, subject, None, None)
    if item and (pin.kind == "folder" or pin.same_content(item.pin)):
        candidate = candidate._replace(inspect=inspector_of(item))
    if item and pin.kind == "folder":  # one with no code is not `unmanaged`
        return candidate._replace(has_python=item.grant.has_code)
    return candidate
