"""Locked releases that policy has come to refuse. They do not stop a change that is about other packages."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from pi_host.packages.lock import Pin, reachable
from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.resolve.refusals import ReleaseRefused, with_bringers
from pi_host.packages.scopes.installation import Installation
from pi_host.security.gate.decision import Refused


@dataclass
class Bystanders:
    """Gathers the refused releases that one plan leaves as they are. The gate keeps them from loading."""

    locked: Sequence[Pin]  # of packages and servers
    installed: Mapping[str, Installation]  # by slot
    about: Collection[str] | None  # the slots that the command names; None if it installs the whole lock
    known: Mapping[str, Refused]  # by slot: refusals of locked releases that an earlier plan met with
    refusals: dict[str, ReleaseRefused] = field(default_factory=dict)  # by slot

    def raise_if_known(self, pin: Pin) -> None:
        """Raise the refusal that a locked release has already met with, if it has."""
        if pin.slot in self.known and any(is_same_release(pin, old) for old in self.locked):
            raise self.known[pin.slot]

    def leave_or_raise(self, node: GraphNode, refusal: Refused, pins: Sequence[Pin]) -> None:
        """Leave a refused release as it is, or raise if the plan would be what brings it in."""
        pin, had = node.pin, self.installed.get(node.pin.slot)
        error = ReleaseRefused(refusal, with_bringers(pin, pins))
        if not any(is_same_release(pin, old) for old in self.locked) or pin.slot in (self.about or ()):
            raise error
        if self.about is None and not (had and is_same_release(pin, had.pin)):
            raise error
        if had and [*had.terms] != [*node.terms]:  # it would come to load without its bundle's new terms
            raise error
        self.refusals[pin.slot] = error

    def settle(self, after: Mapping[str, Installation]) -> dict[str, Installation]:
        """Keep those that are installed. Of the others, leave out each entry that would lack one."""
        kept = {slot: self.installed[slot] for slot in self.refusals if slot in self.installed}
        settled = {**after, **kept}
        for slot, error in self.refusals.items():
            if slot not in kept:
                if any(pin.slot in self.installed for pin in error.suspects):
                    raise error
                settled = _without(settled, error.suspects)
        for slot, item in kept.items():
            present = {each.pin.id for each in settled.values() if each.pin.server == item.pin.server}
            if not present >= {*item.members, *item.needs}:
                raise self.refusals[slot]
        return settled

    def notes(self) -> list[Note]:
        """Warn of each, with its way out."""
        notes = []
        for error in self.refusals.values():
            pin = error.suspects[0]
            notes.append(warning(f"{pin.name} {pin.release} stays in the lock, and cannot load: {error}"))
        return notes


def is_same_release(one: Pin, other: Pin) -> bool:
    """Say whether two pins hold one place in a scope with the same files and npm dependencies."""
    return one.slot == other.slot and one.same_content(other) and one.same_tree(other)


def _without(items: Mapping[str, Installation], gone: Sequence[Pin]) -> dict[str, Installation]:
    """Leave out some pins, and what only they need. A server goes whole, and with its package."""
    slots, servers = {pin.slot for pin in gone}, {pin.server for pin in gone if pin.server}
    packages = [item.pin for slot, item in items.items() if slot not in slots and not item.pin.server]
    needed = reachable(packages, [pin.id for pin in packages if pin.requested]) - slots

    def stays(pin: Pin) -> bool:
        if pin.server:
            return pin.server not in servers and pin.server.rpartition("/")[0] in {"", *needed}
        return pin.id in needed

    return {slot: item for slot, item in items.items() if stays(item.pin)}
