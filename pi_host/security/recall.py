"""What this machine last heard against the releases that it has. Start-up reads this, and asks nobody."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pi_host.config.places import Places
from pi_host.security.findings import SEVERITIES, Finding
from pi_host.security.policy import Policy
from pi_sdk.errors import PiError
from pi_sdk.files import format_json, read_json, write_atomically

HEARD_KINDS = ("vulnerability", "yanked")


class Recalls:
    def __init__(self, places: Places) -> None:
        self.path: Path = places.agent_dir / "advisories.json"
        try:
            saved = read_json(self.path)
            self._known = {key: [Finding(*each) for each in found] for key, found in saved["known"].items()}
            self._checked = float(saved["checked"])  # every scope, as earlier releases recorded it
            self._scopes = {folder: float(when) for folder, when in saved.get("scopes", {}).items()}
        except (PiError, LookupError, TypeError, AttributeError, ValueError):
            self._known, self._checked, self._scopes = {}, 0, {}

    def age(self, scope: Path) -> float:
        """The seconds since all that this scope's folder has installed was asked about."""
        return abs(time.time() - self._scopes.get(str(scope), self._checked))

    def against(self, releases: Iterable[str]) -> list[Finding]:
        """A release is `ID@VERSION`, or for git `ID@COMMIT`."""
        return [finding for release in releases for finding in self._known.get(release, ())]

    def learn(
        self, heard: Mapping[str, Sequence[Finding]], *, scope: Path | None = None, only_adds: bool = False
    ) -> None:
        """Where a source could not be asked, what was known stays, and `scope` grows no younger."""
        before = dict(self._known)
        for release, found in heard.items():
            is_whole = not only_adds and all(each.kind != "unchecked" for each in found)
            kept = [] if is_whole else self._known.get(release, [])
            self._known[release] = list(dict.fromkeys([*kept, *(f for f in found if f.kind in HEARD_KINDS)]))
            scope = None if any(map(is_unanswered, found)) else scope
        self._known = {release: found for release, found in self._known.items() if found}
        if scope or self._known != before:
            self._scopes |= {str(scope): time.time()} if scope else {}
            known = {
                release: [[f.kind, f.package, f.message, f.severity, f.id] for f in found]
                for release, found in self._known.items()
            }
            record = {"version": 1, "checked": self._checked, "scopes": self._scopes, "known": known}
            with suppress(OSError):
                write_atomically(self.path, format_json(record), 0o600)


def is_unanswered(finding: Finding) -> bool:
    """By a source that policy counts on. The user's own services only add to those."""
    return finding.kind == "unchecked" and finding.severity != "low"


def check_recall(policy: Policy, name: str, findings: Iterable[Finding]) -> None:
    for finding in (each for each in findings if each.kind == "vulnerability"):
        for file in policy.files:
            if file.block_advisories in SEVERITIES[: SEVERITIES.index(finding.severity) + 1]:
                raise PiError(
                    f"{name} is refused by `blockAdvisories` in {file.path}: {finding.package} has the "
                    f"{finding.severity} advisory {finding.message}",
                    f"Run `pi update {name}`, install another version (with --override, if a bundle "
                    "brings it), or remove it.",
                )
