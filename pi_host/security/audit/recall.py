"""What this machine last heard against the releases that it has. Start-up reads this, and asks nobody."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pi_common.severity import SEVERITIES
from pi_host.config.places import Places
from pi_host.security.audit.findings import UNPUBLISHED, Finding
from pi_sdk.errors import PiError
from pi_sdk.files import format_json, read_json, write_atomically

HEARD_KINDS = ("vulnerability", "yanked")


class Recalls:
    """The advisories and yanks that are known of each release, and when each scope was last asked about."""

    def __init__(self, places: Places) -> None:
        self.path: Path = places.agent_dir / "advisories.json"
        self.read()

    def read(self) -> None:
        """Take up what the file holds now, which another command may have added to."""
        try:
            saved = read_json(self.path)
            self._known = {key: list(map(_from_row, rows)) for key, rows in saved["known"].items()}
            self._checked = float(saved["checked"])  # every scope, as earlier releases recorded it
            self._scopes = {folder: float(when) for folder, when in saved.get("scopes", {}).items()}
            self._problems = {key: list(map(str, said)) for key, said in saved.get("problems", {}).items()}
        except (PiError, LookupError, TypeError, AttributeError, ValueError):
            self._known, self._checked, self._scopes, self._problems = {}, 0, {}, {}

    def age(self, scope: Path) -> float:
        """Return the seconds since all that this scope's folder has installed was asked about."""
        return abs(time.time() - self._scopes.get(str(scope), self._checked))

    def against(self, releases: Iterable[str]) -> list[Finding]:
        """List what is known against these releases. Each is `ID@VERSION`, or for git `ID@COMMIT`."""
        return [finding for release in releases for finding in self._known.get(release, ())]

    def problems(self, scope: Path) -> list[str]:
        """List what could not be asked when this scope was last counted as checked."""
        return self._problems.get(str(scope), [])

    def learn(self, heard: Mapping[str, Sequence[Finding]], *, only_adds: bool = False) -> None:
        """Keep what was heard of each release. Where a source could not say, what was known stays."""
        self.read()
        before = dict(self._known)
        for release, found in heard.items():
            is_partial = only_adds or any(f.kind == "unchecked" or f.id == UNPUBLISHED for f in found)
            kept = self._known.get(release, []) if is_partial else []
            self._known[release] = _each_once([*kept, *(f for f in found if f.kind in HEARD_KINDS)])
        self._known = {release: found for release, found in self._known.items() if found}
        if self._known != before:
            self._save()

    def mark_checked(self, scope: Path, problems: Sequence[str]) -> None:
        """Note that all in this scope's folder was answered for just now, and who failed to answer."""
        self.read()
        self._scopes[str(scope)] = time.time()
        self._problems[str(scope)] = list(problems)
        self._save()

    def _save(self) -> None:
        known = {release: list(map(_row, found)) for release, found in self._known.items()}
        record = {"version": 1, "checked": self._checked, "scopes": self._scopes, "known": known}
        record["problems"] = {scope: said for scope, said in self._problems.items() if said}
        with suppress(OSError):
            write_atomically(self.path, format_json(record), 0o600)


def _row(finding: Finding) -> list[str | None]:
    row = [finding.kind, finding.package, finding.message, finding.severity, finding.id]
    return [*row, finding.hint] if finding.hint else row


def _from_row(row: Sequence[Any]) -> Finding:
    return replace(Finding(*row[:5]), hint=next(iter(row[5:]), None))


def _each_once(findings: Iterable[Finding]) -> list[Finding]:
    """Keep one finding for each id: the later, unless it is milder."""
    kept: dict[object, Finding] = {}
    for finding in findings:
        key = finding.id or finding
        if key not in kept or SEVERITIES.index(finding.severity) >= SEVERITIES.index(kept[key].severity):
            kept[key] = finding
    return list(kept.values())
