"""Laying a release's behaviour out for a page, in the host's own words and with a link for each place."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pi_common.analysis import wording
from pi_common.analysis.behaviour import Behaviour, UseKind
from pi_registry.inspection.behaviour_tables import Entry, Table, as_suspicion, as_use

_HEADINGS: dict[UseKind, str] = {
    "network": "Hosts",
    "process": "Programs",
    "filesystem": "Files",
    "credentials": "Secrets",
    "agent": "The agent",
    "unknown": "Not seen",
}


class Row(NamedTuple):
    """One line of a list: its words, and the place that they link to."""

    words: str
    place: str  # empty if there is none to link to
    entry: Entry  # with `file`, and perhaps `line` and `archive`
    is_new: bool


def finding_rows(table: Table, news: Table | None) -> list[Row]:
    """List a table's findings, the gravest first. Those that are also in `news` are marked."""
    return [
        Row(
            each["reason"],
            wording.place_of(as_suspicion(each)) if each["file"] else "",
            each,
            news is not None and each in news["findings"],
        )
        for each in table["findings"]
    ]


def rows_by_heading(table: Table, news: Table | None) -> Mapping[str, list[Row]]:
    """Group a table's uses and scripts. Those that are also in `news` are marked, and come first."""
    groups = {
        heading: [
            _use_row(kind, each, is_new=news is not None and each in news["uses"][kind])
            for each in table["uses"][kind]
        ]
        for kind, heading in _HEADINGS.items()
    }
    groups["Scripts in skills"] = [
        Row("", file, {"file": file}, news is not None and file in news["scripts"])
        for file in table["scripts"]
    ]
    return {heading: sorted(rows, key=lambda row: not row.is_new) for heading, rows in groups.items() if rows}


def _use_row(kind: UseKind, entry: Mapping[str, Any], *, is_new: bool) -> Row:
    if not entry["file"]:
        return Row(f"all of {entry['archive']}: {entry['value']}", "", entry, is_new)
    use = as_use(kind, entry)
    place = f"named at {wording.place_of(use)}" if use.guessed else wording.place_of(use)
    [(_, text)] = wording.details(Behaviour([use]))
    return Row(text.removesuffix(f" ({place})"), place, entry, is_new)
