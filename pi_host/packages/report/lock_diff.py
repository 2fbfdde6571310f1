"""What a lock changes against an earlier commit's. It needs git, and nothing installed."""

import json
import subprocess
from collections.abc import Sequence
from typing import Any

from pi_common.permissions import Permissions
from pi_host.packages.lock import Pin, parse_lock
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.security.programs import find_program
from pi_sdk.errors import PiError


def changes_since(scope: ScopeFiles, base: str) -> list[dict[str, Any]]:
    """Compare a lock with that of a git commit, in the shape of `describe_change` but with no files."""
    old = {pin.slot: pin for pin in parse_lock(_lock_at(scope, base), scope.lock_path)}
    new = {pin.slot: pin for pin in parse_lock(scope.lock_text(scope.state()), scope.lock_path)}
    pairs = ((old.get(slot), new.get(slot)) for slot in sorted(old.keys() | new.keys()))
    return [_change(was, now) for was, now in pairs if was != now]


def as_markdown(changes: Sequence[dict[str, Any]]) -> str:
    """Lay out changes as a Markdown table, for a pull request."""

    def cell(*texts: str | None) -> str:
        """As code, so that a package's text can be no link, image or mention."""
        safe = [" ".join((text or "nothing").replace("`", "'").replace("|", "¦").split()) for text in texts]
        return " → ".join(f"`{text}`" for text in dict.fromkeys(safe))

    rows = [["package", "version", "signer", "permissions", "dependencies"], ["---"] * 5]
    for each in changes:
        needs = [f"{what} {cell(name)}" for what, names in each["dependencies"].items() for name in names]
        pairs = (cell(*each[key].values()) for key in ("version", "signer", "permissions"))
        rows.append([cell(each["name"]), *pairs, ", ".join(needs)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _lock_at(scope: ScopeFiles, base: str) -> str:
    def git(*words: str) -> subprocess.CompletedProcess[str]:
        command = [find_program("git"), *words]
        return subprocess.run(command, cwd=scope.places.cwd, capture_output=True, text=True, errors="replace")

    if (commit := git("rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}")).returncode:
        raise PiError(f"git has no commit {base} here", "In a shallow clone, fetch it first.")
    return git("cat-file", "blob", f"{commit.stdout.strip()}:./.pi/pi.lock").stdout


def _change(old: Pin | None, new: Pin | None) -> dict[str, Any]:
    def both(of: Any) -> dict[str, str | None]:
        return {"old": of(old) if old else None, "new": of(new) if new else None}

    was, now = ({*pin.dependencies, *pin.releases[1:]} if pin else set() for pin in (old, new))
    is_swapped = (
        old and new and old.release == new.release and (old.files, old.digest) != (new.files, new.digest)
    )
    version = both(lambda pin: pin.release)
    if is_swapped:
        version["new"] = f"{version['new']} (other bytes)"
    return {
        "name": next(pin.name for pin in (new, old) if pin),
        "version": version,
        "signer": both(lambda pin: str(pin.signer or "none in the lock")),
        "permissions": both(lambda pin: "library" if pin.library else in_words(pin.permissions)),
        "hasUnknownSigner": False,
        "asksForMore": [],
        "dependencies": {"added": sorted(now - was), "removed": sorted(was - now)},
        "files": [],
    }


def in_words(permissions: Permissions | None) -> str:
    """Put the permissions that a lock records into a few words."""
    if permissions is None:
        return "not limited by its pi.toml"
    given = permissions.as_written()
    return json.dumps(given) if given else "no permissions"
