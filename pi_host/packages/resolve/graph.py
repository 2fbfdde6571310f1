"""The packages of one scope as a graph: who asked for each, and what it turned out to be."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from pi_common.layouts.interface import Contents, canonical
from pi_host.packages.lock import Pin, reachable
from pi_host.packages.resolve.fetcher import Artefact
from pi_host.packages.sources.host import applies, check_peer, check_python, parse_requirement
from pi_host.packages.sources.index.source import IndexSource
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parsing import member_source
from pi_sdk.errors import PiError
from pi_sdk.records import record


@record
class Demand:
    """One request for a package: by an entry, a bundle, a package that needs it, or a server."""

    source: Source
    parent: "GraphNode | None" = None
    role: Literal["requested", "member", "dependency", "server"] = "requested"
    terms: Mapping[str, Any] = field(default_factory=dict)  # its bundle's, for a member

    @property
    def chain(self) -> str:
        """The way to it from an entry in the settings, for messages."""
        return f"{self.parent.chain} → {self.source.spec}" if self.parent else self.source.spec

    @property
    def bringers(self) -> list[Pin]:
        """The releases through which it is asked for, nearest first."""
        return [self.parent.pin, *self.parent.demand.bringers] if self.parent else []

    @property
    def is_alone(self) -> bool:
        """Whether it is for an MCP server, which shares no library with the host."""
        return self.parent.demand.is_alone if self.parent else self.role == "server"

    @property
    def extras(self) -> frozenset[str]:
        """The Python extras that it asks for."""
        return frozenset(map(canonical, re.findall(r"[\w.-]+", self.source.extras)))


@dataclass
class GraphNode:
    """One package or library in the graph, with its release and what that holds."""

    demand: Demand  # the first to ask for it
    pin: Pin
    facts: Contents
    artefact: Artefact | None  # none for a folder, which loads in place
    is_locked: bool
    extras: frozenset[str] | None = None  # those that have been followed so far
    members: set[str] = field(default_factory=set)
    needs: set[str] = field(default_factory=set)  # its Python dependencies on this platform
    elsewhere: dict[str, str] = field(default_factory=dict)  # requirement -> id, for other platforms
    terms: list[Mapping[str, Any]] = field(default_factory=list)  # of each bundle that lists it
    remarks: list[str] = field(default_factory=list)  # on how its npm dependencies were just chosen

    @property
    def source(self) -> Source:
        """The source that first asked for it."""
        return self.demand.source

    @property
    def chain(self) -> str:
        """The way to this release from an entry in the settings, for messages."""
        label = f"{self.pin.name} {self.pin.release}"
        return f"{self.demand.parent.chain} → {label}" if self.demand.parent else label

    def follow(self, extras: frozenset[str]) -> Iterator[Demand]:
        """Yield what it brings and needs: the first time, and whenever more of its extras are asked for."""
        is_first = self.extras is None
        if not is_first and extras <= (self.extras or frozenset()):
            return
        self.extras = extras | (self.extras or frozenset())
        if is_first:
            check_python(self.facts.requires_python, self.chain)
            for text in () if self.demand.is_alone else self.facts.packages:
                try:
                    yield Demand(
                        member_source(text, self.source), self, "member", self.facts.terms.get(text, {})
                    )
                except PiError as error:
                    raise PiError(f"{self.chain}: pi.toml: {error.message}", error.hint) from None
        for text in self.facts.requires:
            guards = set(map(canonical, re.findall(r"""extra\s*==\s*['"]([^'"]+)""", text)))
            if not guards or guards & self.extras:
                yield from self._dependency(text, self.extras)

    def _dependency(self, text: str, extras: frozenset[str]) -> Iterator[Demand]:
        requirement = parse_requirement(text, self.chain)
        name = canonical(requirement.name)
        if not applies(requirement, extras):
            if not requirement.url:
                self.elsewhere[str(requirement)] = f"pypi:{name}"
        elif self.demand.is_alone or not check_peer(requirement, self.chain):
            wanted = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            source = IndexSource(str(requirement), f"pypi:{name}", name, str(requirement.specifier))
            yield Demand(replace(source, extras=wanted), self, "dependency")


def check_cycles(nodes: Mapping[str, GraphNode]) -> None:
    """Raise if bundles bring each other in a circle."""
    try:
        TopologicalSorter({id_: sorted(node.members) for id_, node in nodes.items()}).prepare()
    except CycleError as error:
        names = [nodes[id_].pin.name for id_ in reversed(error.args[1])]
        raise PiError(f"these bundles form a cycle: {' → '.join(names)}") from None


class Conflict(PiError):
    """No set of releases answers all that is asked."""


def conflict(name: str, demands: Sequence[Demand], explanation: str = "") -> Conflict:
    """Make the error for demands that no one version answers."""
    chains = "".join(f"\n  {chain}" for chain in dict.fromkeys(demand.chain for demand in demands))
    headline = explanation or f"no one version of {name} answers all that is asked of it."
    hint = "Nothing was changed."
    if any(demand.role == "member" for demand in demands):
        hint += " To choose a bundle's member yourself, install it with --override."
    return Conflict(f"{headline}\nAsked for by:{chains}", hint)


def pins_of(nodes: Mapping[str, GraphNode], requested: Mapping[str, str], python: Sequence[Pin]) -> list[Pin]:
    """Return the lock's pins: one for each node, and those of `python` that only other platforms need."""
    available = {pin.id for pin in python} | nodes.keys()
    pins = []
    for id_, node in nodes.items():
        edges = node.members | node.needs | (set(node.elsewhere.values()) & available)
        pins.append(
            replace(node.pin, requested=requested.get(id_), dependencies=tuple(sorted(edges - {id_})))
        )
    here = {(pin.id, pin.version) for pin in pins}
    others = {
        (pin.id, pin.version): replace(pin, requested=requested.get(pin.id))
        for pin in python
        if (pin.id, pin.version) not in here
        and (pin.id not in nodes or (pin.marker and nodes[pin.id].pin.marker))
    }
    pins += others.values()
    needed = reachable(pins, requested)
    return [pin for pin in pins if pin.id in needed]
