"""What an installed package or server does, together with all that it brings to run."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from pi_common.analysis.behaviour import Behaviour, joined
from pi_common.layouts.reading import read_folder
from pi_host.config.places import Places
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.scopes.servers import ServerEntry
from pi_host.packages.store.behaviours import Behaviours
from pi_host.security.gate.candidate import Inspection, Inspector
from pi_sdk.errors import PiError

Scoped = Mapping[str, Installation]  # all that one scope has, by slot


def parts_of(item: Installation, scoped: Scoped) -> list[Installation]:
    """List a package or server, and then its Python libraries and the servers that are locked for it."""
    if item.pin.server:
        return [
            item,
            *(each for each in scoped.values() if each.pin.server == item.pin.server and each != item),
        ]
    ids = list(item.needs)
    for id_ in ids:
        ids += [each for each in scoped[id_].needs if each not in ids] if id_ in scoped else []
    served = [each for each in scoped.values() if (each.pin.server or "").rpartition("/")[0] == item.pin.id]
    return [item, *(scoped[id_] for id_ in ids if id_ in scoped and id_ != item.pin.id), *served]


def contents_of(item: Installation, scoped: Scoped) -> list[str | None]:
    """List the store's keys for all of a package's parts. While they stay the same, so does what it does."""
    return [part.tree or part.key for part in parts_of(item, scoped)]


def prepare(items: Collection[Installation], scoped: Scoped, behaviours: Behaviours) -> None:
    """Have several packages analysed at once, before each is asked about."""
    behaviours.prepare([key for item in items for key in contents_of(item, scoped) if key])


def behaviour_of(item: Installation, scoped: Scoped, behaviours: Behaviours) -> Behaviour:
    """Return what a package or server does. What its parts do is named as its dependencies'."""
    own, *others = parts_of(item, scoped)
    brought = (
        by_itself(part, behaviours).as_dependency(f"{part.pin.name}@{part.pin.release}") for part in others
    )
    return joined([by_itself(own, behaviours), *brought])


def by_itself(item: Installation, behaviours: Behaviours) -> Behaviour:
    """Return what one installation does, with its npm dependencies."""
    key = item.tree or item.key
    return behaviours.of(key) if key else of_folder(Path(item.location))


def of_folder(top: Path) -> Behaviour:
    """Return what a package that loads in place does now. It has no digest, so nothing is kept."""
    from pi_common.analysis.reading import analyse

    try:
        return analyse(top, read_folder(top))
    except PiError:  # for which it does not load
        return Behaviour()


def of_unlocked_server(entry: ServerEntry, cwd: Path) -> Behaviour:
    """Return what can be seen of a server from its entry."""
    from pi_common.analysis.reading import analyse_server

    file = entry.file or cwd / "mcp.json"
    behaviour = analyse_server(entry.fields, file, cwd)
    suspicions = [  # the user's own command line may hold a key
        each._replace(evidence=f"the entry of {entry.name}") if each.file.endswith(file.name) else each
        for each in behaviour.suspicions
    ]
    return replace(behaviour, suspicions=suspicions)


def inspector_of(item: Installation) -> Inspector:
    """Return what the gate calls for an installation's findings, if a rule goes by them."""

    def inspect(places: Places) -> Inspection:
        behaviours = Behaviours(places)
        return Inspection(by_itself(item, behaviours).suspicions, behaviours.digest(item.key or ""))

    return inspect


def inspector_of_folder(top: Path) -> Inspector:
    """The same for a folder that is listed and not installed."""
    return lambda places: Inspection(of_folder(top).suspicions)


def inspector_of_server(entry: ServerEntry) -> Inspector:
    """The same for a server that no lock holds."""
    return lambda places: Inspection(of_unlocked_server(entry, places.cwd).suspicions, entry.digest)
