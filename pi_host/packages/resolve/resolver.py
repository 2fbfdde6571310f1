"""From what a scope asks for to the whole graph, keeping what is locked wherever it still answers.

What a package brings is known only from its content. So the resolver walks the graph with the pins
that it has, settles whatever they did not answer, and walks again until nothing is left open.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pi_common.layouts.interface import Contents
from pi_common.layouts.reading import read_folder
from pi_common.left_out import Omission, in_words
from pi_common.ranges import specifier
from pi_common.signatures import Signer
from pi_host.packages.lock import Pin
from pi_host.packages.resolve.fetcher import Artefact, Fetcher, check_hash, naming
from pi_host.packages.resolve.graph import Conflict, Demand, GraphNode, check_cycles, conflict, pins_of
from pi_host.packages.resolve.holds import Holds
from pi_host.packages.resolve.locked_signer import LockedSigner, locked_signer
from pi_host.packages.resolve.missing import unbuilt_files
from pi_host.packages.resolve.refusals import suspecting
from pi_host.packages.resolve.scripts import may_need_npm, pin_modules
from pi_host.packages.sources.host import environment, host_version
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.pis_copies import PisCopies
from pi_sdk.errors import PiError
from pi_sdk.records import record

MAX_PACKAGES = 5000
MAX_WALKS = 50


class NotAPackage(PiError):
    """What was asked for has nothing for the agent. It may be a library, or an MCP server."""


class StaleLock(PiError):
    """A frozen install needs something that the lock does not hold."""


@record
class Resolution:
    """The packages and libraries for this machine, by id, and the lock's pins for every platform."""

    nodes: Mapping[str, GraphNode]
    pins: Sequence[Pin]


class Resolver:
    """Works out which releases some sources come to, fetching each to learn what it brings."""

    def __init__(
        self,
        fetcher: Fetcher,
        locked: Sequence[Pin],
        known_signers: Mapping[str, Signer],
        *,
        unlocked: Collection[str] = (),
        frozen: bool = False,
        alone: bool = False,
        overrides: Sequence[Source] = (),
        pis: PisCopies | None = None,
        holds: Holds | None = None,
    ) -> None:
        """With `pis`, what is not locked yet gets the release that Pi has. `holds` limit what is unlocked."""
        self._pis = pis
        self._ranges = {id_: hold for id_, hold in (holds or {}).items() if not hold.stays}
        unlocked = set(unlocked) - {id_ for id_, hold in (holds or {}).items() if hold.stays}
        self._supply, self._known_signers, self._frozen = fetcher, known_signers, frozen
        self._unlocked, self._alone = unlocked, alone  # for an MCP server, apart from the host's libraries
        self._overrides = {source.id: source for source in overrides}
        self._locked: dict[str, list[Pin]] = {}
        for pin in locked:
            self._locked.setdefault(pin.id, []).append(pin)
        self._candidates = {
            id_: [pin for pin in pins if id_ not in unlocked or pin.follows in ("tag", "commit")]
            for id_, pins in self._locked.items()
        }
        self._completed: set[str] = set()
        self._kept = [pin for pins in self._candidates.values() for pin in pins if pin.index]
        self._artefacts: dict[str, Artefact] = {}
        self._solved: list[set[str]] = []

    def resolve(self, sources: Sequence[Source]) -> Resolution:
        """Return all that these sources need. Raises if no set of releases answers them all."""
        for _ in range(MAX_WALKS):
            self._walk([Demand(source, role="server" if self._alone else "requested") for source in sources])
            with suspecting([node.pin for node in reversed(self._nodes.values()) if not node.is_locked]):
                was_open = self._settle()
            if not was_open:
                check_cycles(self._nodes)
                in_parallel(self._pin_modules, [node for node in self._nodes.values() if may_need_npm(node)])
                python = [pin for pins in self._candidates.values() for pin in pins if pin.index]
                requested = {source.id: source.portable for source in sources}
                return Resolution(self._nodes, pins_of(self._nodes, requested, python))
        raise PiError(f"the bundles did not settle on versions in {MAX_WALKS} rounds")

    def _pin_modules(self, node: GraphNode) -> None:
        may_move = node.pin.id in self._unlocked and not self._supply.network.offline
        locked = self._locked.get(node.pin.id, [])
        with suspecting([node.pin, *node.demand.bringers]):
            pin_modules(node, locked, self._supply, self._pis, may_move=may_move, frozen=self._frozen)

    def _walk(self, level: list[Demand]) -> None:
        self._nodes: dict[str, GraphNode] = {}
        self._providers: dict[str, GraphNode] = {}  # `pypi:NAME` -> the node that is that distribution
        self._demands: dict[str, list[Demand]] = {}
        self._open: set[str] = set()
        while level:
            level.sort(key=lambda demand: (demand.source.is_solved_together, demand.source.id))
            for demand in level:
                self._demands.setdefault(demand.source.id, []).append(demand)
            if len(self._demands) > MAX_PACKAGES:
                raise PiError(f"more than the limit of {MAX_PACKAGES} packages are asked for")
            self._add_nodes([d.source.id for d in level if not d.source.is_solved_together])
            self._add_nodes([d.source.id for d in level if d.source.is_solved_together])
            level = [following for demand in level for following in self._link(demand)]

    def _add_nodes(self, ids: Sequence[str]) -> None:
        new = [id_ for id_ in dict.fromkeys(ids) if id_ not in self._nodes and id_ not in self._providers]
        at_hand = {id_: self._node(id_, may_fetch=False) for id_ in new}
        missing = [id_ for id_, node in at_hand.items() if node is None]
        at_hand |= zip(
            missing, in_parallel(lambda id_: self._node(id_, may_fetch=True), missing), strict=True
        )
        for id_, node in at_hand.items():
            if node is None:
                continue
            self._nodes[id_] = node
            if node.facts.import_root:
                other = self._providers.setdefault(f"pypi:{node.facts.name}", node)
                if other is not node:
                    raise conflict(node.pin.name, [other.demand, node.demand])

    def _link(self, demand: Demand) -> list[Demand]:
        node = self._nodes.get(demand.source.id) or self._providers.get(demand.source.id)
        if node is None or not self._accepts(demand.source, replace(node.pin, version=_version(node))):
            self._open.add(demand.source.id)
            return []
        if demand.role == "requested" and node.pin.id != demand.source.id:
            raise conflict(node.pin.name, [node.demand, demand], f"{node.pin.name} would be installed twice.")
        if demand.role in ("requested", "member") and not node.facts.is_package:
            if hidden := [part for part in node.facts.left_out if part.why is Omission.HIDDEN_SKILLS]:
                hint = f"It has {'; and '.join(in_words(hidden))}."
                raise PiError(f"{demand.chain} has skills only in hidden folders", hint)
            if unbuilt := unbuilt_files(node, self._supply):
                raise PiError(f"{demand.chain}: {unbuilt}", "Its release on npm may be built.")
            raise NotAPackage(
                f"{demand.chain} is not a pi package: it has no extension, skill, prompt or theme",
                "A wheel needs a `pi_host` entry point; a folder needs extensions/, skills/ or the like. "
                "If it is a marketplace, use `pi marketplace add`.",
            )
        if demand.parent:
            (demand.parent.members if demand.role == "member" else demand.parent.needs).add(node.pin.id)
        if demand.parent and demand.terms:
            node.terms.append({"bundle": demand.parent.pin.name, **demand.terms})
        return [
            replace(each, source=self._overrides.get(each.source.id, each.source))
            if each.role == "member"
            else each
            for each in node.follow(demand.extras)
        ]

    def _accepts(self, source: Source, pin: Pin) -> bool:
        return source.loads_in_place or self._supply.origins[source.kind].accepts(source, pin)

    def _node(self, id_: str, *, may_fetch: bool) -> GraphNode | None:
        with suspecting([pin for demand in self._demands[id_] for pin in demand.bringers]):
            return self._find_node(id_, may_fetch=may_fetch)

    def _find_node(self, id_: str, *, may_fetch: bool) -> GraphNode | None:
        demand = self._demands[id_][0]
        source = demand.source
        if not source.is_solved_together:  # whose origin is known only once an index has answered
            self._supply.screen(source.name, None, [source.origin])
        with naming(source):
            if source.loads_in_place:
                facts = read_folder(Path(source.location))
                pin = self._described(source, Pin(source.name, id_), facts)
                return GraphNode(demand, pin, facts, None, pin in map(_bare, self._locked.get(id_, ())))
            found = self._candidate(id_)
            if found and self._may_gain_submodules(found):
                self._completed.add(id_)
                self._candidates[id_] = [found := self._supply.git.completed(source, found)]
        if found is None and may_fetch and not source.is_solved_together:
            found = self._choose(id_)
        if found is None:
            return None
        with naming(source):
            return self._stored_node(demand, found, may_fetch)

    def _may_gain_submodules(self, pin: Pin) -> bool:
        """An update leaves a tag or a commit where it is, and tries again for what did not arrive of it."""
        is_updated = pin.id in self._unlocked and pin.id not in self._completed
        return is_updated and pin.follows in ("tag", "commit") and not self._supply.network.offline

    def _candidate(self, id_: str) -> Pin | None:
        sources = [demand.source for demand in self._demands[id_]]
        is_new = sources[0].is_solved_together and not self._candidates.get(id_)
        if is_new and not self._alone and host_version(sources[0].name):
            raise PiError("it is part of pi-host itself, and cannot be installed as a package")
        for pin in self._candidates.get(id_, ()):
            if (
                pin.kind == sources[0].kind
                and _is_for_here(pin)
                and all(self._accepts(s, pin) for s in sources)
            ):
                return pin
        return None

    def _stored_node(self, demand: Demand, pin: Pin, may_fetch: bool) -> GraphNode | None:
        source, fetcher = demand.source, self._supply
        pin = replace(pin, library=False) if demand.role == "server" else pin  # its signature counts
        fetcher.screen(pin.name, pin.version, fetcher.subject(source, pin).origins)
        is_locked = any(pin.same_content(old) for old in self._locked.get(pin.id, ()))
        key = fetcher.origins[source.kind].key(pin)
        if self._frozen and source.is_local and Path(source.location).is_file():
            check_hash(pin, Path(source.location))
        artefact = self._artefacts.get(key)
        if artefact is None and is_locked and not may_fetch:
            artefact = fetcher.stored(source, pin, self._known_signers)
        if artefact is None and may_fetch:
            artefact = fetcher.fetch(source, pin, is_locked=is_locked)
        if artefact is None:
            return None
        self._artefacts[key] = artefact
        standing = locked_signer(source, pin, artefact, fetcher)
        if standing is LockedSigner.REPLACED:
            pin = replace(pin, signer=artefact.signer)
        if standing is LockedSigner.WRONG:
            raise PiError(
                f"the lock names {pin.signer} as its signer, but it is {artefact.signer or 'unsigned'}",
                "If that is expected, remove the package and install it again.",
            )
        record = artefact.record
        digest = None if pin.id.startswith("pypi:") else record.digest
        pin = replace(
            self._described(source, pin, record.facts), digest=digest, signer=pin.signer or artefact.signer
        )
        return GraphNode(demand, pin, record.facts, artefact, is_locked)

    def _described(self, source: Source, pin: Pin, facts: Contents) -> Pin:
        is_library = pin.id.startswith("pypi:") and not facts.is_package
        name = facts.name or pin.name
        if facts.plugin is not None and pin.kind in ("git", "folder"):
            locked_name = next((old.name for old in self._locked.get(pin.id, ())), None)
            name = facts.known_as(source.name, locked_name)
        return replace(pin, name=name, library=is_library, permissions=facts.permissions)

    def _choose(self, id_: str) -> Pin:
        demands = self._demands[id_]
        source = demands[0].source
        self._check_not_frozen(demands)
        copy = self._pis.of(source) if self._pis and id_ not in self._locked else None
        wanted = [d.source for d in demands if d.source.kind == source.kind]
        if hold := self._ranges.get(id_):
            wanted.append(replace(source, want=f">={hold.at_least} <{hold.below}"))
        try:
            with naming(source):
                pin = self._supply.origins[source.kind].choose(
                    wanted, self._locked.get(id_, ()), copy.release if copy else ""
                )
        except PiError as error:
            if not hold:
                raise
            raise Conflict(error.message, error.hint) from None  # there was a choice before the hold
        if pin is None or not all(self._accepts(demand.source, pin) for demand in demands):
            raise conflict(source.name, demands)
        for old in self._locked.get(id_, ()):  # a release that is chosen again keeps its hashes
            if old.same_content(pin) or (source.has_releases and old.same_release(pin)):
                same_signer = old.signer if not pin.commit or old.ref == pin.ref else None  # a tag is signed
                pin = replace(pin, files=old.files, digest=old.digest, signer=same_signer)
        self._candidates[id_] = [pin]
        return pin

    def _settle(self) -> bool:
        """Find pins for what the last walk left open, and say whether anything was."""
        others = [id_ for id_ in sorted(self._open) if not self._demands[id_][0].source.is_solved_together]
        for id_ in others:
            self._choose(id_)
        if others:
            return True
        demands = [d for demands in self._demands.values() for d in demands if self._is_for_solver(d)]
        own = [node for node in self._nodes.values() if not node.pin.index]
        requirements = {_requirement(d) for d in demands} | {text for node in own for text in node.elsewhere}
        is_unlocked_elsewhere = any(
            not node.is_locked and not self._candidates.get(id_)
            for node in own
            for id_ in node.elsewhere.values()
        )
        if not self._open and (not is_unlocked_elsewhere or self._frozen or requirements in self._solved):
            return False
        open_demands = [demand for id_ in sorted(self._open) for demand in self._demands[id_]]
        self._check_not_frozen(open_demands)
        if requirements in self._solved or any(self._is_provided(id_) for id_ in self._open):
            raise conflict(open_demands[0].source.name, open_demands)
        self._solved.append(requirements)
        self._solve(sorted(requirements), demands)
        return True

    def _solve(self, requirements: Sequence[str], demands: Sequence[Demand]) -> None:
        from pi_host.packages.resolve.solver import NoSolution, Solver

        locked = [pin for pins in self._locked.values() for pin in pins]
        provided = [id_[5:] for id_ in self._providers if self._is_provided(id_)]
        limits = [
            f"{id_.removeprefix('pypi:')}>={hold.at_least},<{hold.below}"
            for id_, hold in self._ranges.items()
            if id_.startswith("pypi:")
        ]
        try:
            pins = Solver(self._supply, locked, self._kept, provided, self._alone, limits).solve(requirements)
        except NoSolution as error:
            words = set(re.findall(r"[a-z0-9][a-z0-9-]*", error.message))
            blamed = [demand for demand in demands if demand.source.name in words]
            explanation = error.message
            if "usable wheels" in explanation:  # uv has no other way to say so
                explanation += "\nA source archive is built only with --allow-build NAME."
            raise conflict("", blamed or demands, explanation) from None
        self._candidates = {id_: [p for p in old if not p.index] for id_, old in self._candidates.items()}
        for pin in pins:
            self._candidates.setdefault(pin.id, []).append(pin)

    def _is_provided(self, id_: str) -> bool:
        return id_ in self._providers and not self._providers[id_].pin.index

    def _is_for_solver(self, demand: Demand) -> bool:
        """Say whether uv must be told of a demand.

        It finds the dependencies of what it resolves by itself.
        """
        is_transitive = demand.role == "dependency" and demand.parent and demand.parent.pin.index
        return (
            demand.source.is_solved_together and not is_transitive and not self._is_provided(demand.source.id)
        )

    def _check_not_frozen(self, demands: Sequence[Demand]) -> None:
        if self._frozen:
            raise StaleLock(f"nothing in it answers {', '.join(dict.fromkeys(d.chain for d in demands))}")


def check_agreement(locked: Sequence[Pin], resolved: Sequence[Pin]) -> None:
    """Raise unless a lock holds just what was resolved.

    A signature that is new, or a library that the host now provides, is no disagreement.
    """
    old, new = (
        {(p.id, p.version): replace(p, signer=None, dependencies=(), runtime=None) for p in pins}
        for pins in (locked, resolved)
    )
    for key in old.keys() | new.keys():
        if key not in new and not (old[key].library and old[key].name in environment()):
            raise StaleLock(f"it holds {old[key].name}, which nothing asks for")
        if key not in old:
            raise StaleLock(f"it lacks {new[key].requested or new[key].name}")
        was, now = old[key].table(), new.get(key, old[key]).table()
        now["name"] = (
            was["name"] if old[key].kind in ("git", "folder") else now["name"]
        )  # a manifest may now be read
        if differing := sorted(name for name in was.keys() | now.keys() if was.get(name) != now.get(name)):
            name = differing[0]
            raise StaleLock(
                f"for {old[key].name} it has {name} = {was.get(name)}, where {now.get(name)} is right"
            )


def _requirement(demand: Demand) -> str:
    source = demand.source
    if demand.role == "dependency" and "extra" not in source.spec.partition(";")[2]:
        return source.spec  # with its marker
    return f"{source.name}{source.extras}{specifier(source.want)}"


def _bare(pin: Pin) -> Pin:
    return replace(pin, requested=None, dependencies=(), runtime=None)


def _version(node: GraphNode) -> str | None:
    return node.pin.version or node.facts.version


def _is_for_here(pin: Pin) -> bool:
    if not pin.marker:
        return True
    from packaging.markers import Marker

    try:
        return Marker(pin.marker).evaluate()
    except ValueError:
        raise PiError(f"its marker in the lock is not valid: {pin.marker}") from None
