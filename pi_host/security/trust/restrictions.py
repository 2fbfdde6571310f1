"""What a scope held the agent to when it last loaded. Losing trust takes abilities away, and never these."""

import hashlib
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

from pi_host.config.places import Places, Scope
from pi_sdk.errors import PiError
from pi_sdk.files import format_json, read_json, write_atomically
from pi_sdk.records import record
from pi_sdk.text import read_text

_KEYS = ("toolPolicy", "sandbox", "budget", "defaultTools", "images", "extensions")
_BUILT_IN_TOOLS = ("read", "bash", "edit", "write", "grep", "find", "ls")


@record
class Restrictions:
    """The settings, policy and guards that a scope last had in force."""

    settings: Mapping[str, Any] = field(default_factory=dict)  # only the keys that can restrict
    policy: str | None = None  # the text of policy.json
    guards: Mapping[str, str | None] = field(default_factory=dict)  # name -> its entry in `packages`
    digests: Mapping[str, str] = field(default_factory=dict)  # of those guards' packages, as they last ran

    @classmethod
    def recalled(cls, places: Places, scope: Scope) -> Self:
        """Read a scope's record. With none, it restricts nothing."""
        saved = read_json(path := record_path(places, scope))
        if saved and (saved.get("version") != 1 or not saved.keys() >= {"settings", "policy", "guards"}):
            raise PiError(f"{path} is damaged, or from a newer pi-host", "Delete it, and run `pi trust`.")
        return (
            cls(saved["settings"], saved["policy"], saved["guards"], saved.get("digests", {}))
            if saved
            else cls()
        )

    def of_project_now(self, places: Places) -> Self:
        """Return these, with the settings and the policy that the project's files hold now."""
        settings, policy = read_json(places.project_dir / "settings.json"), places.project_dir / "policy.json"
        kept = {key: settings[key] for key in _KEYS if settings.get(key) is not None}
        if isinstance(entries := kept.pop("extensions", None), list):
            off = [entry for entry in entries if str(entry).startswith(("-builtin:", "!builtin:"))]
            kept |= {"extensions": off} if off else {}
        return replace(self, settings=kept, policy=read_text(policy) if os.path.lexists(policy) else None)

    def remember(self, places: Places, scope: Scope) -> None:
        """Save these as a scope's record."""
        path = record_path(places, scope)
        with suppress(OSError):  # where nothing can be saved, the project's own files stand in
            if self == Restrictions():
                path.unlink(missing_ok=True)
            else:
                saved = {"version": 1, "folder": str(places.scope_dir(scope)), **vars(self)}
                write_atomically(path, format_json(saved), 0o600)


def record_path(places: Places, scope: Scope) -> Path:
    """Return the file that holds a scope's record."""
    name = "user" if scope == "user" else hashlib.sha256(os.fsencode(places.cwd)).hexdigest()[:32]
    return places.agent_dir / "restrictions" / f"{name}.json"


def remember_project(places: Places) -> None:
    """Record the project's restrictions. Call this whenever the project is found to be trusted."""
    with suppress(PiError):  # files that cannot be read load nothing, and what was kept stays
        before = Restrictions.recalled(places, "project")
        if (now := before.of_project_now(places)) != before:
            now.remember(places, "project")


def forget_guards(places: Places, scope: Scope, names: Collection[str]) -> list[str]:
    """Stop counting on these guards, at the user's word. Returns those that were counted on."""
    with suppress(PiError):  # a damaged record is reported by the agent
        before = Restrictions.recalled(places, scope)
        if forgotten := [name for name in before.guards if name in names]:
            guards = {name: entry for name, entry in before.guards.items() if name not in names}
            digests = {name: digest for name, digest in before.digests.items() if name not in names}
            replace(before, guards=guards, digests=digests).remember(places, scope)
        return forgotten
    return []


def tightened(own: Mapping[str, Any], kept: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's settings under a project's restrictions, and with none of its allowances."""
    result, sandbox, theirs = dict(own), dict(own.get("sandbox", {})), kept.get("sandbox", {})
    if theirs.get("enabled"):
        sandbox = {key: theirs[key] for key in theirs.keys() & {"backend"}} | sandbox | {"enabled": True}
    for key in sandbox.keys() & theirs.keys() & {"allowHosts", "paths", "env"}:
        sandbox[key] = [entry for entry in sandbox[key] if entry in theirs[key]]
    result |= {"sandbox": sandbox} if sandbox else {}
    for key, limit in kept.get("budget", {}).items():
        result["budget"] = {
            **result.get("budget", {}),
            key: min(own.get("budget", {}).get(key, limit), limit),
        }
    if kept.get("images", {}).get("blockImages"):
        result["images"] = {**own.get("images", {}), "blockImages": True}
    if "extensions" in kept:
        result["extensions"] = [*own.get("extensions", ()), *kept["extensions"]]
    if "defaultTools" in kept and (off := _tools_left_out(kept["defaultTools"])):
        result["defaultTools"] = [*own.get("defaultTools", ()), *off] if own.get("defaultTools") != [] else []
    return result


def _tools_left_out(entries: list[str]) -> list[str]:
    off = [entry for entry in entries if entry.startswith("-")]
    if entries and all(entry.startswith(("+", "-")) for entry in entries):
        return off
    on = [entry.removeprefix("+") for entry in entries if entry not in off]
    return off + [f"-{name}" for name in _BUILT_IN_TOOLS if not any(fnmatchcase(name, each) for each in on)]
