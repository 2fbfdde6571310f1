"""Putting another agent's things to the gate. A refusal fails an audit, and stops nothing."""

from pi_host.packages.elsewhere.items import Item
from pi_host.packages.elsewhere.secrets import fit_to_show
from pi_host.packages.scopes.candidates import loose_candidate
from pi_host.packages.scopes.servers import ServerEntry
from pi_host.packages.sources.parsing import parse_source
from pi_host.security.gate.candidate import Candidate, Subject
from pi_host.security.gate.decide import decide
from pi_host.security.gate.decision import Refused
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError


def refusal_as_unmanaged(rules: Rules) -> str | None:
    """Say which policy refuses a thing for being in no lock, if one does."""
    refusal = decide(loose_candidate("It", is_typescript=False), rules).refusal_by("unmanaged")
    return refusal.message.removesuffix(": no lock holds its code") if refusal else None


def refusal_of_source(item: Item, rules: Rules) -> str | None:
    """Say why `deny` or `allowedSources` refuses a server, or a plugin whose source is known."""
    if item.kind == "server" and item.entry:
        refusal = _refusal(_candidate(ServerEntry(item.name, item.entry)), rules)
        if refusal is None:
            return None
        shown = _refusal(_candidate(fit_to_show(item)), rules)  # whose words hold no secret
        return (
            shown.message
            if shown and shown.rule == refusal.rule
            else f"`{refusal.rule}` in policy refuses it"
        )
    if not item.source:
        return None
    try:
        origin = parse_source(item.source, item.site.base).origin
    except PiError:
        origin = item.source
    refusal = _refusal(Candidate.source(item.name, None, [origin]), rules)
    return refusal.message if refusal else None


def _candidate(entry: ServerEntry) -> Candidate:
    try:
        subjects = entry.subjects
    except ValueError:  # its address is no URL
        subjects = [Subject(entry.name, None, [entry.spec])]
    if "url" in entry.fields and "command" in entry.fields:  # agents differ on which of them counts
        subjects += ServerEntry(entry.name, {key: entry.fields[key] for key in ("command", "args")}).subjects
    return Candidate("source", entry.name, subjects, server=entry.name)


def _refusal(candidate: Candidate, rules: Rules) -> Refused | None:
    return decide(candidate, rules).refusal_by("deny", "allowedSources")
