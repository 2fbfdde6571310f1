"""Writing an export: each file that a frozen install of some plans would fetch."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pi_common.modules import modules_of
from pi_host.packages.lock import Pin, parse_lock
from pi_host.packages.node.runtime import runtime_modules
from pi_host.packages.node.trees import for_here
from pi_host.packages.resolve.fetcher import Fetcher, check_file, name_in_export, naming
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.installation import all_installations
from pi_host.packages.scopes.locked import read_all_locked
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.parsing import parse_source
from pi_host.packages.store.export import CATALOGUE, VERSION, Export, exported_name
from pi_host.security.signatures.verification import Evidence
from pi_sdk.files import beside, format_json, write_atomically

_File = tuple[str, Path, Sequence[Evidence]]


def export(
    plans: Sequence[tuple[Plan, Fetcher]], folder: Path, *, everywhere: bool, runtime: bool
) -> dict[str, int]:
    """Write the files that these plans need into a folder, and return the size of each.

    What the folder holds already stays, so that it can serve several locks.
    """
    files, sizes = dict(Export(folder).files) if (folder / CATALOGUE).exists() else {}, {}
    folder.mkdir(parents=True, exist_ok=True)
    for plan, fetcher in plans:
        others = _other_wheels(plan, fetcher) if everywhere else ()
        for name, path, evidence in (
            *others,
            *_packages(plan, fetcher),
            *_modules(plan, fetcher, everywhere, runtime),
        ):
            shutil.copyfile(path, beside(folder / name, "tmp")).replace(folder / name)
            files[name] = [*evidence, *(each for each in files.get(name, ()) if each not in evidence)]
            sizes[name] = path.stat().st_size
    write_atomically(folder / CATALOGUE, format_json({"version": VERSION, "files": files}))
    return sizes


def _packages(plan: Plan, fetcher: Fetcher) -> Iterator[_File]:
    store, scopes = fetcher.store, {locked.server: locked for locked in read_all_locked(plan.scope)}
    for item in all_installations(plan.after).values():
        if record := item.key and store.record(item.key):
            path = store.archive(record.key)
            if item.pin.commit:  # its objects, for an archive cannot show that it is a signed commit's
                source = scopes[item.pin.server].source(item.pin) or parse_source(
                    item.spec, plan.scope.folder
                )
                with naming(source):
                    path = fetcher.git.pack(source, item.pin, store.scratch())
            yield name_in_export(item.pin), path, record.evidence


def _modules(plan: Plan, fetcher: Fetcher, everywhere: bool, runtime: bool) -> list[_File]:
    pins = [item.pin for item in all_installations(plan.after).values()]
    trees = [modules_of(pin.modules) for pin in pins]
    trees += [runtime_modules()] if runtime or any(pin.runtime for pin in pins) else []
    modules = {each.key: each for tree in trees for each in (tree if everywhere else for_here(tree))}
    return in_parallel(
        lambda each: (exported_name(each.file, each.hash), fetcher.trees.archive(each), ()),
        [*modules.values()],
    )


def _other_wheels(plan: Plan, fetcher: Fetcher) -> list[_File]:
    def fetched(pair: tuple[Pin, str]) -> _File:
        pin, name = pair
        path = fetcher.python.download_file(pin, name, fetcher.store.scratch())
        check_file(name, pin.files[name], path)
        is_signed = pin.signer or not pin.library or fetcher.rules.wants_signed_libraries
        evidence = fetcher.python.evidence_of_file(pin, name) if is_signed else []
        return exported_name(name, pin.files[name]), path, evidence

    here = {name_in_export(item.pin) for item in all_installations(plan.after).values() if item.key}
    pins = [pin for pin in parse_lock(plan.after.lock, plan.scope.lock_path) if pin.index]
    files = [(pin, name) for pin in pins for name in pin.files]
    return in_parallel(fetched, [(p, n) for p, n in files if exported_name(n, p.files[n]) not in here])
