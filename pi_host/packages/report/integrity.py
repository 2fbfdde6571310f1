"""Checking what is installed against the lock, byte for byte, trusting no cached answer."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pi_common.modules import Module, modules_of
from pi_host.packages.lock import Pin, reachable
from pi_host.packages.node.compiled import compiled_key, drafts_of
from pi_host.packages.node.runtime import NAME, runtime_key, runtime_modules
from pi_host.packages.resolve.fetcher import Fetcher, check_hash
from pi_host.packages.resolve.locked_signer import LockedSigner, locked_signer
from pi_host.packages.scopes.candidates import installed_candidate
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.scopes.locked import Locked
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.wheel.origin import best_file
from pi_host.packages.store.artefacts import ArtefactRecord, PackageStore, faults_in, scan
from pi_host.security.gate.decide import decide
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError, with_hint


@dataclass(frozen=True)
class Fault:
    """One way in which what is installed differs from the lock."""

    package: str
    scope: str
    problem: str
    file: str | None = None
    rule: str | None = None  # set if the gate refuses it, though its files may be right

    def __str__(self) -> str:
        return f"{self.package} ({self.scope}): {self.problem}" + (f" {self.file}" if self.file else "")


def verify_scope(locked: Locked, fetcher: Fetcher, rules: Rules) -> tuple[int, list[Fault]]:
    """Check the store against a lock, and each package against the gate. Return the count and the faults."""
    scope, installed = locked.scope.name, locked.installed
    faults = [Fault(item.spec, scope, "not in the lock") for item in locked.unlocked()]
    stored = [item for item in installed.values() if item.key]
    for item in stored:
        refusal = decide(installed_candidate(item), rules).refusal
        is_dropped = refusal is not None and rules.passes_over_signer_of(item.subject)
        found = _faults(item, locked, fetcher, is_dropped=is_dropped)
        faults += [Fault(item.pin.name, scope, problem, file) for problem, file in found]
        if refusal:
            problem = with_hint(refusal) if is_dropped else refusal.message
            faults.append(Fault(item.pin.name, scope, problem, rule=refusal.rule))
    if any(item.pin.runtime for item in installed.values()):
        found = _tree_faults(runtime_key(), None, runtime_modules(), {}, (), fetcher)
        faults += [Fault(NAME, scope, problem, file) for problem, file in found]
        names = {item.tree or item.key or "": item.pin.name for item in stored if item.pin.runtime}
        faults += _compiled_faults(names | {runtime_key(): NAME}, scope, fetcher.store)
    wanted = reachable(locked.pins, (pin.id for pin in locked.pins if pin.requested))
    missing = [pin for pin in locked.pins if pin.id in wanted - installed.keys() and not pin.library]
    return len(stored), faults + [Fault(pin.name, scope, "not installed") for pin in missing]


def _compiled_faults(names: Mapping[str, str], scope: str, store: PackageStore) -> Iterator[Fault]:
    """Compile again each tree that has a compiled form. One that differs is made anew when next used."""
    keys = [key for key in names if os.path.exists(store.tree(compiled_key(key)))]
    try:
        drafts = drafts_of(store, keys)
    except PiError as error:
        yield Fault(NAME, scope, f"what was compiled cannot be checked: {error.message}")
        return
    for key, draft in drafts.items():
        if scan(draft)[0] != scan(store.tree(compiled_key(key)))[0]:
            store.distrust(compiled_key(key))
            yield Fault(names[key], scope, "what was compiled of it does not match its code")


def _faults(
    item: Installation, locked: Locked, fetcher: Fetcher, *, is_dropped: bool
) -> Iterator[tuple[str, str | None]]:
    """List each problem and its file. `is_dropped` says that policy is known to refuse its signer."""
    pin = next((pin for pin in locked.pins if pin.id == item.pin.id and pin.same_content(item.pin)), None)
    record = fetcher.store.record(item.key or "")
    if pin is None or record is None:
        yield "not installed as the lock has it", None
        return
    try:
        expected = _expected_files(pin, record, fetcher)
    except PiError as error:
        fetcher.store.distrust(record.key)
        yield error.message, None
        return
    changes = faults_in(scan(fetcher.store.tree(record.key))[0], expected)
    if changes:
        fetcher.store.recheck(record)
    yield from changes
    if item.pin.has_tree and not pin.same_tree(item.pin):
        yield "its npm dependencies are not installed as the lock has them", None
    elif item.tree and not changes:
        yield from _tree_faults(item.tree, record, modules_of(pin.modules), pin.links, item.built, fetcher)
    try:
        _check_signer(pin, item, locked.source(pin), record, fetcher, is_dropped=is_dropped)
    except PiError as error:
        yield error.message, None


def _tree_faults(
    key: str,
    package: ArtefactRecord | None,
    modules: Sequence[Module],
    links: Mapping[str, str],
    built: Sequence[str],
    fetcher: Fetcher,
) -> Iterator[tuple[str, str | None]]:
    """Compare a package's `node_modules` with one made afresh from the archives.

    What an install script wrote can only be compared with how it was recorded.
    """
    record = fetcher.store.record(key)
    try:
        if record is None:
            raise PiError("its npm packages are not in the store")
        expected = scan(draft := fetcher.trees.assemble(package, modules, links))[0]
    except PiError as error:
        yield error.message, None
        return
    shutil.rmtree(draft)
    tree = fetcher.store.tree(key).resolve()
    top = os.path.join(package.facts.root if package else ".", "node_modules")
    places = [
        os.path.relpath((tree / top / each.place).resolve(), tree) + "/"
        for each in modules
        if each.label in built
    ]
    written = ("",) if {*built} - {each.label for each in modules} else tuple(places)
    expected = {path: sum_ for path, sum_ in expected.items() if not path.startswith(written)}
    expected |= {path: sum_ for path, sum_ in record.files.items() if path.startswith(written)}
    if changes := faults_in(scan(fetcher.store.tree(key))[0], expected):
        fetcher.store.distrust(key)
    yield from changes


def _expected_files(pin: Pin, record: ArtefactRecord, fetcher: Fetcher) -> Mapping[str, str]:
    """Return the hashes in the store's record, once they are shown to follow from the lock's."""
    archive = fetcher.store.archive(record.key)
    if not archive.is_file():
        raise PiError("its archive is missing from the store")
    if pin.files:
        check_hash(pin, archive)
    if pin.digest:
        is_true = record.digest == pin.digest
    elif best_file(pin).endswith(".whl"):
        draft, fresh = fetcher.store.unpack(fetcher.verify(archive, [], pin), record.key, is_wheel=True)
        shutil.rmtree(draft)
        is_true = fresh.files == record.files
    else:  # built here from a source archive, so the lock knows nothing of the result
        is_true = True
    if not is_true or record.facts.permissions != pin.permissions:
        raise PiError("the store's record of it does not match the lock")
    return record.files


def _check_signer(
    pin: Pin,
    item: Installation,
    source: Source | None,
    record: ArtefactRecord,
    fetcher: Fetcher,
    *,
    is_dropped: bool,
) -> None:
    """Raise unless each signer that the lock or the state names is verified afresh, or has been replaced."""
    verified = fetcher.verify(fetcher.store.archive(record.key), record.evidence, pin)
    for wanted in filter(None, [pin.signer, item.signer]):
        if wanted in verified.signers or (is_dropped and verified.doubt):
            continue
        claimed = replace(pin, signer=wanted)
        if source:
            artefact = fetcher.artefact(source, claimed, record, verified)
            if locked_signer(source, claimed, artefact, fetcher) is LockedSigner.REPLACED:
                continue
        raise PiError(f"its signature by {wanted} does not verify: {verified.doubt or 'it is gone'}")
