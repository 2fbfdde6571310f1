"""A release's behaviour as the registry stores and serves it: `Behaviour.table`, within limits.

Each use, finding and declaration also names the `archive` in which it was seen, and `omitted` counts what
the limits left out.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from pi_common.analysis.behaviour import USE_KINDS, Behaviour, Offer, Suspicion, Use, UseKind
from pi_common.analysis.comparison import new_in
from pi_common.analysis.sensitive import secrets_at
from pi_common.severity import SEVERITIES
from pi_sdk.text import printable

Table = dict[str, Any]
Entry = Mapping[str, Any]  # one use, finding or declaration of a table
MAX_ENTRIES = 200  # in each list
MAX_CHARS = 500  # of each text


def stored_form(behaviour: Behaviour, archive: str) -> Table:
    """Return the table of one wheel, whose file name is `archive`."""

    def placed(entries: Iterable[Entry]) -> list[Entry]:
        return [{key: _cut(value) for key, value in each.items()} | {"archive": archive} for each in entries]

    table = behaviour.table()
    whole = {
        "uses": {kind: placed(uses) for kind, uses in table["uses"].items()},
        "findings": placed(table["findings"]),
        "declares": placed(table["declares"]),
        "scripts": _cut(table["scripts"]),
        "skipped": _cut(table["skipped"]),
        "omitted": 0,
    }
    return merged(whole)


def merged(*tables: Table) -> Table:
    """Put the tables of a release's wheels together. What several of them do keeps its first place."""
    omitted = max(table["omitted"] for table in tables)

    def limited(entries: list[Any]) -> list[Any]:
        nonlocal omitted
        omitted += len(entries[MAX_ENTRIES:])
        return entries[:MAX_ENTRIES]

    uses = {}
    for kind in USE_KINDS:
        of_kind = sorted((use for table in tables for use in table["uses"][kind]), key=_rank_of_use)
        uses[kind] = limited(_distinct(of_kind, "value", "dependency", "guessed"))
    findings = _distinct((each for table in tables for each in table["findings"]), "id", "line")
    findings.sort(key=lambda each: -SEVERITIES.index(each["severity"]))
    lists = {
        "findings": limited(findings),
        "declares": limited(_distinct((each for t in tables for each in t["declares"]), "kind", "name")),
        "scripts": limited(sorted({file for table in tables for file in table["scripts"]})),
        "skipped": sorted({folder for table in tables for folder in table["skipped"]})[:MAX_ENTRIES],
    }
    return {"uses": uses, **lists, "omitted": omitted}


def news(new: Table, old: Table | None) -> Table:
    """Return the part of a table that the shared comparison finds new. With no `old`, that is all of it."""
    if old is None:
        return new
    found = new_in(as_behaviour(new), as_behaviour(old))
    uses, suspicions = set(found.uses), set(found.suspicions)
    return {
        # A wheel that went unread may do anything, even if the one before it went unread too.
        "uses": {
            kind: [each for each in new["uses"][kind] if as_use(kind, each) in uses or not each["file"]]
            for kind in USE_KINDS
        },
        "findings": [each for each in new["findings"] if as_suspicion(each) in suspicions],
        "declares": [each for each in new["declares"] if _as_offer(each) in found.offers],
        "scripts": list(found.scripts),
        "skipped": [],
        "omitted": new["omitted"],
    }


def as_behaviour(table: Table) -> Behaviour:
    """Turn a table back into the analysis's own values, which name no archive."""
    return Behaviour(
        [as_use(kind, each) for kind in USE_KINDS for each in table["uses"][kind]],
        [as_suspicion(each) for each in table["findings"]],
        [_as_offer(each) for each in table["declares"]],
        table["scripts"],
        table["skipped"],
    )


def as_use(kind: UseKind, entry: Entry) -> Use:
    """Turn an entry of a table's `uses` back into a value."""
    fields = {key: value for key, value in entry.items() if key not in ("archive", "ports")}
    return Use(kind, **fields, ports=tuple(entry.get("ports", ())))


def as_suspicion(entry: Entry) -> Suspicion:
    """Turn an entry of a table's `findings` back into a value."""
    return Suspicion(*(entry[key] for key in Suspicion._fields))


def _as_offer(entry: Entry) -> Offer:
    return Offer(*(entry[key] for key in Offer._fields))


def _rank_of_use(use: Entry) -> tuple[bool, bool, bool]:
    """Put first what a limit must not drop: places of secrets, the package's own, and what is certain."""
    return not secrets_at(use["value"]), use["dependency"] is not None, use["guessed"]


def _distinct(entries: Iterable[Entry], *keys: str) -> list[Entry]:
    first: dict[tuple[Any, ...], Entry] = {}
    for entry in entries:
        first.setdefault(tuple(entry[key] for key in keys), entry)
    return list(first.values())


def _cut(value: Any) -> Any:
    """Make a text, or each of a list, short and fit to store and to show."""
    if isinstance(value, list):
        return [_cut(each) for each in value]
    if not isinstance(value, str):
        return value
    text = printable(value[: MAX_CHARS + 1].encode(errors="replace").decode())
    return text if len(text) <= MAX_CHARS else f"{text[: MAX_CHARS - 1]}…"
