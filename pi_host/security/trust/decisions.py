"""Project trust: whether a folder's own resources may load.

A decision about a path lives in Pi's `trust.json`. A decision about content lives in `trusted/`,
because Pi would read `true` as trust in whatever the folder comes to hold.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pi_host.config.places import Places
from pi_host.security import log
from pi_host.security.trust.project_files import Hashes, hash_files, protected
from pi_host.security.trust.restrictions import Restrictions, record_path, remember_project
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, format_json, read_json, write_atomically
from pi_sdk.records import record
from pi_sdk.text import printable

_MAX_LISTED = 40
Basis = Literal["empty", "path", "content", "default", "refused", "changed", "undecided"]


@record
class Trust:
    """Whether a project's resources load in this run, and what to tell the user if not."""

    trusted: bool
    notice: str | None = None
    was_trusted: bool = False  # for its content, which has changed since


@record
class TrustStatus:
    """Where a project stands before anyone is asked."""

    basis: Basis
    changes: tuple[str, ...] = ()

    @property
    def trusted(self) -> bool:
        """Whether its resources load without a question."""
        return self.basis in ("empty", "path", "content", "default")


def project_trust(
    places: Places, *, override: bool | None, default: str = "ask", ask: Callable[[str], bool] | None = None
) -> Trust:
    """Decide whether the project's resources load: by `override`, by what is on record, or by asking."""
    if override is not None:
        return Trust(override, was_trusted=_record_path(places).exists())
    try:
        now = trust_status(places, default)
        if now.trusted:
            if now.basis != "empty":
                remember_project(places)
            return Trust(True)
        if ask and now.basis != "refused" and default != "never":
            if ask_about(places, now, ask):
                return Trust(True)
            decide_path(places, False)
    except (PiError, OSError) as error:
        return Trust(
            False,
            f"Skipped this project's resources: {' '.join(str(error).splitlines())}",
            _record_path(places).exists(),
        )
    why = f"changed since it was trusted ({', '.join(now.changes[:3])})" if now.changes else "is not trusted"
    return Trust(
        False,
        f"Skipped this project's resources: it {why}. Run `pi trust`, or pass --approve.",
        bool(now.changes),
    )


def ask_about(places: Places, now: TrustStatus, ask: Callable[[str], bool]) -> bool:
    """Ask the user to trust the project, and record a yes.

    It is for the files as they were before the question.
    """
    shown = hash_files(places, {})
    if is_agreed := ask(printable(_question(places, now, shown))):
        trust_content(places, shown)
    return is_agreed


def trust_status(places: Places, default: str = "ask") -> TrustStatus:
    """Say where the project stands.

    Deleting all of `.pi` is a change like any other, if it held restrictions.
    """
    matters = protected(places) or record_path(places, "project").exists()
    return _status(places, default) if matters else TrustStatus("empty")


def standing_trust(places: Places, override: bool | None = None) -> Trust:
    """Say whether the project is trusted, for a command that asks nobody. `override` is `--approve`."""
    return project_trust(places, override=override, default=default_trust(places))


def is_project_trusted(places: Places, override: bool | None = None) -> bool:
    """Return the yes or no of `standing_trust`."""
    return standing_trust(places, override).trusted


def kept_restrictions(places: Places, trust: Trust) -> Restrictions:
    """Return what an untrusted project restricted when it was last trusted. A trusted one's files speak."""
    if trust.trusted:
        return Restrictions()
    kept = Restrictions.recalled(places, "project")
    if trust.was_trusted and kept == Restrictions():  # nothing was recorded when it was trusted
        return kept.of_project_now(places)
    return kept


def is_path_trusted(places: Places) -> bool:
    """Whether the folder is trusted whatever it holds, and not just in its resources."""
    return _status(places, default_trust(places)).basis in ("path", "default")


def is_trust_withheld(places: Places) -> bool:
    """Whether the user has said no to the project, as against not having been asked about it as it is now."""
    if _revocation_path(places).exists():
        return True
    folder, decision = _path_decision(places)
    if trusted_hashes(places) is not None:  # which outweighs the default, and a word on a folder above
        return decision is False and folder == places.cwd
    return decision is False or default_trust(places) == "never"


def _status(places: Places, default: str) -> TrustStatus:
    folder, decision = _path_decision(places)
    known = trusted_hashes(places)
    if decision is not None and (folder == places.cwd or known is None):
        return TrustStatus("path" if decision else "refused")
    if default == "always":
        return TrustStatus("default")
    if known is None:
        return TrustStatus("undecided")
    changes = _changes(known, hash_files(places, known))
    return TrustStatus("changed", changes) if changes else TrustStatus("content")


def default_trust(places: Places) -> str:
    """Return the user's `defaultProjectTrust`."""
    return str(read_json(places.agent_dir / "settings.json").get("defaultProjectTrust", "ask"))


def trust_content(places: Places, hashes: Hashes) -> None:
    """Trust the project for as long as its files have these hashes."""
    _save(places, hashes)
    _set_path(places, None)
    _revocation_path(places).unlink(missing_ok=True)
    log.record(places, "trust", project=places.cwd, decision="content", files=len(hashes))


def decide_path(places: Places, trusted: bool) -> None:
    """Trust or refuse the folder, and those below it, whatever they hold."""
    _set_path(places, trusted)
    if trusted:
        remember_project(places)
        _revocation_path(places).unlink(missing_ok=True)
    _record_path(places).unlink(missing_ok=True)
    log.record(places, "trust", project=places.cwd, decision="always" if trusted else "refused")


def revoke(places: Places) -> None:
    """Go back to asking or, where a parent folder or the default would trust it anyway, refuse."""
    write_atomically(_revocation_path(places), b"", 0o600)
    _record_path(places).unlink(missing_ok=True)
    _set_path(places, None)
    if _path_decision(places)[1] or default_trust(places) == "always":
        _set_path(places, False)
    log.record(places, "trust", project=places.cwd, decision="revoked")


@contextmanager
def own_change(places: Places) -> Iterator[None]:
    """Carry trust over a change that the user's own command makes. It gives none that was lacking."""
    try:
        basis = trust_status(places).basis
    except PiError:
        basis = "undecided"
    carried = basis == "content" or (basis == "empty" and _path_decision(places)[1] is None)
    yield
    if carried:
        with suppress(PiError):  # too many files to bind: the change stands, and the project is not trusted
            _save(places, hash_files(places, trusted_hashes(places) or {}))
            log.record(places, "trust", project=places.cwd, decision="own change")


def listing(lines: list[str]) -> str:
    """Lay out lines as an indented list, cut short if there are many."""
    more = [f"and {len(lines) - _MAX_LISTED} more"] if len(lines) > _MAX_LISTED else []
    return "\n".join(f"  {line}".replace("\n", "\\n") for line in lines[:_MAX_LISTED] + more)


def settings_in_words(places: Places) -> str:
    """Describe what the project sets for packages, or return nothing if it sets nothing."""
    from pi_host.security.trust.project_settings import package_settings

    lines = package_settings(places)
    return f"It gives packages these settings:\n{listing(lines)}" if lines else ""


def _question(places: Places, now: TrustStatus, hashes: Hashes) -> str:
    return f"{_files_in_words(places, now, hashes)}\n{settings_in_words(places)}".rstrip()


def _files_in_words(places: Places, now: TrustStatus, hashes: Hashes) -> str:
    if now.changes:
        return f"{places.cwd} has changed since you trusted it:\n{listing(list(now.changes))}"
    # Shallow paths first, so that a deep folder cannot push the settings or an extension off the list.
    names = sorted(hashes, key=lambda name: (name.count("/"), name))
    return f"{places.cwd} has resources that can run code as you and instruct the model:\n{listing(names)}"


def _changes(old: Hashes, new: Hashes) -> tuple[str, ...]:
    changes = []
    for name in sorted(old.keys() | new.keys()):
        if name not in old:
            changes.append(f"added {name}")
        elif name not in new:
            changes.append(f"removed {name}")
        elif old[name][:1] != new[name][:1]:
            changes.append(f"changed {name}")
    return tuple(changes)


def _path_decision(places: Places) -> tuple[Path | None, bool | None]:
    path = places.agent_dir / "trust.json"
    decisions = read_json(path)
    for key, value in decisions.items():
        if not isinstance(value, bool | None):
            raise PiError(f"{path}: the value for {key} must be true, false or null")
    for folder in (places.cwd, *places.cwd.parents):
        if decisions.get(str(folder)) is not None:
            return folder, decisions[str(folder)]
    return None, None


def _set_path(places: Places, decision: bool | None) -> None:
    path = places.agent_dir / "trust.json"
    if read_json(path).get(str(places.cwd)) is not decision:
        with editing_json(path) as decisions:
            decisions[str(places.cwd)] = decision
            if decision is None:
                del decisions[str(places.cwd)]


def _record_path(places: Places) -> Path:
    return places.agent_dir / "trusted" / f"{hashlib.sha256(os.fsencode(places.cwd)).hexdigest()[:32]}.json"


def _revocation_path(places: Places) -> Path:
    return _record_path(places).with_suffix(".revoked")


def trusted_hashes(places: Places) -> Hashes | None:
    """Return the hashes that the project's files had when it was trusted, if it was for its content."""
    saved = read_json(_record_path(places))
    return saved["files"] if saved.get("version") == 1 else None


def _save(places: Places, hashes: Hashes) -> None:
    saved = {"version": 1, "project": str(places.cwd), "files": hashes}
    write_atomically(_record_path(places), format_json(saved), 0o600)
    remember_project(places)
