"""What a lock changes against an earlier commit's. It needs git, and fetches what it compares."""

import json
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pi_common.analysis.behaviour import Behaviour
from pi_common.analysis.comparison import new_in
from pi_common.analysis.wording import CAVEAT
from pi_common.permissions import locked_in_words
from pi_host.packages.lock import Pin, parse_lock
from pi_host.packages.report.diff import describe_news
from pi_host.packages.report.pinned_files import artefact_of, key_with_modules
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.locked import Locked, read_locked
from pi_host.security.programs import find_program
from pi_sdk.errors import PiError
from pi_sdk.files import read_json


def changes_since(scope: ScopeFiles, base: str, fetcher: Fetcher) -> list[dict[str, Any]]:
    """Compare a lock with that of a git commit, in the shape of `describe_change` but with no files."""
    old = {pin.slot: pin for pin in parse_lock(_file_at(scope, base, "pi.lock"), scope.lock_path)}
    new = {pin.slot: pin for pin in parse_lock(scope.lock_text(scope.state()), scope.lock_path)}
    pairs = ((old.get(slot), new.get(slot)) for slot in sorted(old.keys() | new.keys()))
    locked = read_locked(scope)
    return [_change(was, now) | _news(was, now, locked, fetcher) for was, now in pairs if was != now]


def accepted_since(scope: ScopeFiles, base: str) -> list[str]:
    """Word each finding that the project's policy accepts, and did not at a git commit."""
    earlier = _file_at(scope, base, "policy.json")
    entries = read_json(scope.folder / "policy.json").get("acceptedFindings", [])
    with suppress(ValueError, LookupError, TypeError):  # then all of them count as new
        before = json.loads(earlier.removeprefix("\ufeff"))["acceptedFindings"]
        entries = [each for each in entries if each not in before]
    return [
        " ".join(f"{e['finding']} in {e.get('package', e['digest'])}: {e['note']}".split()) for e in entries
    ]


def _news(old: Pin | None, new: Pin | None, locked: Locked, fetcher: Fetcher) -> dict[str, Any]:
    """Describe what is new in a package's behaviour. A release that cannot be had counts as unseen."""

    def behaviour_of(pin: Pin) -> Behaviour:
        source = locked.source(pin)
        if source is None or source.loads_in_place:
            raise PiError("it is a folder or file on someone's machine")
        return fetcher.behaviours.of(key_with_modules(pin, artefact_of(pin, source, fetcher), None, fetcher))

    did, problem = Behaviour(), None
    try:
        does = behaviour_of(new) if new else Behaviour()
    except PiError as error:
        does, problem = Behaviour(), f"it could not be read: {error.message}"
    try:
        did = behaviour_of(old) if old and does else Behaviour()
    except PiError:
        problem = "the earlier release could not be read, so all of this counts as new"
    news = describe_news(new_in(does, did))
    news["newBehaviour"]["summary"][:0] = [problem] if problem else []
    return news | {"reachesFurther": news["reachesFurther"] or problem is not None}


def as_markdown(changes: Sequence[dict[str, Any]], accepted: Sequence[str]) -> str:
    """Lay out changes in Markdown, for a pull request: what is new in behaviour, and then a table."""

    def cell(*texts: str | None) -> str:
        """As code, so that a package's text can be no link, image or mention."""
        safe = [" ".join((text or "nothing").replace("`", "'").replace("|", "¦").split()) for text in texts]
        return " → ".join(f"`{text}`" for text in dict.fromkeys(safe))

    rows = [["package", "version", "signer", "permissions", "dependencies"], ["---"] * 5]
    for each in changes:
        needs = [f"{what} {cell(name)}" for what, names in each["dependencies"].items() for name in names]
        pairs = (cell(*each[key].values()) for key in ("version", "signer", "permissions"))
        rows.append([cell(each["name"]), *pairs, ", ".join(needs)])
    lines = ["**New in behaviour**", ""]
    for each in (each for each in changes if each["newBehaviour"]["summary"]):
        lines += [
            f"- {cell(each['name'])}",
            *(f"  - {cell(text)}" for text in each["newBehaviour"]["summary"]),
        ]
    if len(lines) == 2:
        lines.append("Nothing new was seen.")
    if accepted:
        lines += ["", "**Findings that this change accepts**", "", *(f"- {cell(each)}" for each in accepted)]
    return "\n".join([*lines, "", CAVEAT, "", *(f"| {' | '.join(row)} |" for row in rows)])


def _file_at(scope: ScopeFiles, base: str, name: str) -> str:
    def git(*words: str) -> subprocess.CompletedProcess[str]:
        command = [find_program("git"), *words]
        return subprocess.run(command, cwd=scope.places.cwd, capture_output=True, text=True, errors="replace")

    if (commit := git("rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}")).returncode:
        raise PiError(f"git has no commit {base} here", "In a shallow clone, fetch it first.")
    return git("cat-file", "blob", f"{commit.stdout.strip()}:./.pi/{name}").stdout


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
        "permissions": both(lambda pin: "library" if pin.library else locked_in_words(pin.permissions)),
        "hasUnknownSigner": False,
        "asksForMore": [],
        "dependencies": {"added": sorted(now - was), "removed": sorted(was - now)},
        "files": [],
    }
