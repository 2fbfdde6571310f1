"""The releases of one package in order, each with every name by which people and advisories know it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from pi_registry.packages import versions
from pi_registry.storage.tables import mirrored, releases

WITHHELD = ("held", "rejected")  # the states of review in which a release is in no index


class Listed(NamedTuple):
    """One release. A mirrored one may have other names than its `version`: its commit, and its tags."""

    version: str
    yanked: str | None
    review: str | None
    names: Sequence[str]  # its version or commit at its source comes first

    @property
    def is_out(self) -> bool:
        """Whether installers are offered it."""
        return self.review not in WITHHELD

    def is_meant_by(self, want: str) -> bool:
        """Say whether a version, a range, a tag or the start of a commit covers it."""
        return want == self.version or want in self.names or versions.is_within(self.names[0], want)


def releases_of(db: Connection, name: str) -> list[Listed]:
    """List all of a package's releases, oldest first. Commits are in the order of their mirroring."""
    query = select(*releases.c["version", "yanked", "review"], *mirrored.c["serial", "upstream", "refs"])
    rows = db.execute(query.select_from(releases.outerjoin(mirrored)).where(releases.c.project == name)).all()
    rows = sorted(rows, key=lambda row: row.serial or 0)
    plain = {row.version: versions.without_tree(row.version) if row.serial else row.version for row in rows}
    are_tags = all(re.fullmatch(r"v?\d+(\.\d+)+", each) for each in plain.values())
    if are_tags or not name.startswith("git:"):
        rows.sort(key=lambda row: versions.sort_key(plain[row.version]))
    return [
        Listed(row.version, row.yanked, row.review, [row.upstream or row.version, *_tags(name, row.refs)])
        for row in rows
    ]


def _tags(name: str, refs: dict[str, dict[str, str]] | None) -> list[str]:
    if not (refs and name.startswith("git:")):
        return []
    return [ref for ref in refs if refs[ref]["follows"] == "tag"]
