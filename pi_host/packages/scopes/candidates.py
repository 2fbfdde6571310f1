"""Describing packages, libraries and servers to the gate, in the same way wherever they come in."""

from pi_common import code_kinds
from pi_common.layouts.interface import Contents
from pi_common.modules import modules_of
from pi_common.permissions import Permissions
from pi_host.packages.lock import Pin
from pi_host.packages.node.runtime import NAME, runtime_modules
from pi_host.packages.scopes.behaviour import inspector_of, inspector_of_server
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.scopes.servers import ServerEntry
from pi_host.security.gate.candidate import Candidate, CandidateKind, Needs, Subject


def pinned_candidate(
    pin: Pin, subject: Subject, facts: Contents | None, confined_to: Permissions | None
) -> Candidate:
    """Describe a package, library or server that a pin stands for. A folder's pin holds no bytes.

    `facts` is what it holds. Where that could not be read, it is taken to have code.
    """
    kind = _kind_of(pin)
    candidate = Candidate(
        kind,
        subject.name,
        [subject],
        server=pin.server.rpartition("/")[2] if pin.server and pin.requested else None,
        releases=pin.releases if pin.kind != "folder" else (),
        needs=[Needs(subject.name, modules_of(pin.modules))],
        submodules=[pinned.rpartition("@")[0] for pinned in pin.submodules.values()],
        is_locked=pin.kind != "folder",
        confined_to=confined_to,
    )
    if kind != "package":
        return candidate
    if facts is None:
        code = frozenset([code_kinds.TYPESCRIPT] if pin.runtime else [])
        return _with_code(candidate, True, code)._replace(declared=pin.permissions)
    has_python = bool(facts.modules or facts.without_scripts().resources["extensions"])
    code = facts.runs | {code_kinds.TYPESCRIPT} if facts.scripts else facts.runs
    return _with_code(candidate, has_python, code)._replace(declared=facts.permissions)


def installed_candidate(item: Installation) -> Candidate:
    """Describe what is installed by its record. Its files are read only if a rule goes by findings."""
    candidate = pinned_candidate(item.pin, item.subject, None, None)
    return candidate._replace(
        has_python=item.grant.has_code, code=item.grant.code, inspect=inspector_of(item)
    )


def unlocked_server_candidate(entry: ServerEntry, owners_limit: Permissions | None = None) -> Candidate:
    """Describe a server that no lock holds, by its address or its command line.

    `owners_limit` is what the package that brings it is confined to.
    """
    kind: CandidateKind = "server"
    if "url" in entry.fields:
        kind = "source"
    elif entry.owner:  # it runs under its package's grant, and only what it fetches is not that package's
        kind = "library" if entry.download else "source"
    return Candidate(
        kind,
        entry.name,
        entry.subjects,
        server=entry.name,
        is_locked=False,
        awaits_locking=entry.download is not None,
        confined_to=owners_limit if entry.owner else entry.permissions,
        inspect=None if entry.owner else inspector_of_server(entry),
    )


def loose_candidate(name: str, *, is_typescript: bool) -> Candidate:
    """Describe an extension that is in no package, or a distribution that is installed beside the host."""
    needs = [Needs(NAME, runtime_modules())] if is_typescript else []
    return Candidate("loose", name, needs=needs, is_locked=False)


def _kind_of(pin: Pin) -> CandidateKind:
    if pin.library:
        return "library"
    return "server" if pin.server else "package"


def _with_code(candidate: Candidate, has_python: bool, code: frozenset[str]) -> Candidate:
    needs = list(candidate.needs)
    if code_kinds.TYPESCRIPT in code:
        needs.append(Needs(NAME, runtime_modules()))
    return candidate._replace(has_python=has_python, code=code, needs=needs)
