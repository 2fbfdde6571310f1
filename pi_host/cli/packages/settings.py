"""`pi config get`, `set`, `unset` and `accept`: the settings and secrets that a package declares."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import click

from pi_common.declared import Setting, expected, fits
from pi_host.cli.output import note, result, result_json
from pi_host.cli.packages.options import columns
from pi_host.config.places import Places
from pi_host.config.settings import read_settings
from pi_host.packages.load.accepted import Accepted
from pi_host.packages.load.configured import (
    held_secrets,
    missing,
    save_secrets,
    secrets_entry,
    set_by_others,
    unaccepted,
    unanswered,
    with_values,
)
from pi_host.packages.load.installed import installed_packages
from pi_host.packages.load.package import InstalledPackage
from pi_host.packages.load.package_config import set_by_bundles, settings_problems, written_for
from pi_host.packages.manager import Manager
from pi_host.packages.prompts import has_terminal
from pi_host.packages.resolve.plan import Plan
from pi_host.security import log
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.trust.decisions import Trust, own_change
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, read_json
from pi_sdk.text import printable

MAX_SECRET = 65_536


def run_action(
    action: str, name: str, words: Sequence[str], *, local: bool, as_json: bool, trust: Trust
) -> None:
    places, trusted = Places.find(), trust.trusted
    package = _named(name, places, trust)[-1]
    if not package.settings:
        raise PiError(f"{name} declares no settings", "See `pi list`.")
    pairs = [word.partition("=") for word in words]
    if any(key not in package.settings for key, _, _ in pairs):  # which may be a secret, so is not repeated
        raise PiError(f"{name} has no setting of that name", f"It has {', '.join(package.settings)}.")
    if action == "unset":
        _save(package, dict.fromkeys(key for key, _, _ in pairs), places, local=local, project=trusted)
    elif action == "set":
        now = with_values(package, written_for(name, places, trusted), places)
        changes = {key: _given(key, package.settings[key], text) for key, equals, text in pairs if equals}
        asked = [key for key, equals, _ in pairs if not equals] if pairs else list(package.settings)
        _tell_what_others_set(package, asked, places, trusted)
        _save(package, changes | _ask(now, asked), places, local=local, project=trusted)
    _show(with_values(package, written_for(name, places, trusted or local), places), as_json)
    waiting = _unaccepted(package, places, trusted)
    if waiting:
        note(
            f"{name} does not load here until you accept its {', '.join(waiting)}: `pi config accept {name}`."
        )


def accept(name: str, *, yes: bool, as_json: bool, trust: Trust) -> None:
    """Show what a project or a bundle sets for a package, and let it use its secrets with those values."""
    places, trusted = Places.find(), trust.trusted
    agreed: dict[str, Any] = {}
    for package in _named(name, places, trust):
        values = _unaccepted(package, places, trusted)
        if values:
            _accept(package, values, places, yes=yes)
            agreed |= values
    if as_json:
        result_json({"package": name, "accepted": agreed})
    elif agreed:
        result(f"{name} may use its secrets with that {', '.join(agreed)}.")
    else:
        note(f"{name} has no settings here that wait to be accepted.")


def after_change(manager: Manager, plans: Sequence[Plan], *, may_ask: bool) -> None:
    """Ask for what the new packages require, or say how to give it. The change stands either way."""
    places, changes = manager.places, [change for plan in plans for change in plan.changes]
    new = {
        each.new.origins[0]: each.pin.name
        for each in changes
        if each.new and (each.new.has_settings or set_by_bundles(each.new))
    }
    project = any(plan.scope.name == "project" for plan in plans)
    with suppress(PiError):  # a file that cannot be read is reported by the agent
        for old in (change.old for change in changes if change.old and not change.new):
            entry = secrets_entry(old.origins[0], old.served_by)
            if old.has_settings and entry in read_json(places.agent_dir / "auth.json"):
                note(f"The secrets of {old.pin.name} are kept. `pi auth logout {entry}` forgets them.")
        if not new:
            return
        packages = installed_packages(
            places, manager.rulebook.for_scope("project" if project else "user")
        ).packages
        first_time = {change.new.origins[0] for change in changes if change.new and not change.old}
        for package in (each for each in packages if each.origin in new):
            now = with_values(package, written_for(package.name, places, project), places)
            wanted = unanswered(now) if package.origin in first_time else missing(now)
            if may_ask:
                _tell_what_others_set(package, wanted, places, project)
                _save(package, _ask(now, wanted), places, local=False, project=project)
            elif wanted and not missing(now):
                remedy = f"Run `pi config set {package.name}`."
                note(f"{package.name} has no value for {', '.join(wanted)}. {remedy}")
        for origin, problem in settings_problems(packages, places, project).items():
            if origin in new:
                note(f"{new[origin]} will not load yet: {problem}")


def _named(name: str, places: Places, trust: Trust) -> list[InstalledPackage]:
    packages = installed_packages(places, Rulebook(places).for_agent(trust)).packages
    found = [package for package in packages if package.name == name]
    if not found:
        raise PiError(f"{name} does not load here", "See `pi list`.")
    return found


def _set_by_others(package: InstalledPackage, places: Places, project: bool) -> dict[str, Any]:
    own = written_for(package.name, places, False)
    return set_by_others(package, written_for(package.name, places, project), own)


def _unaccepted(package: InstalledPackage, places: Places, project: bool) -> dict[str, Any]:
    own = written_for(package.name, places, False)
    return unaccepted(package, written_for(package.name, places, project), own, places)


def _accept(package: InstalledPackage, values: Mapping[str, Any], places: Places, *, yes: bool) -> None:
    secrets = held_secrets(package, places)
    _note_values(f"{package.source} would use {', '.join(secrets)}", package, values)
    if not yes and not has_terminal():
        raise PiError(f"your consent is needed for {package.name}", "Review the above, then pass --yes.")
    if not yes and not click.confirm("Accept?", err=True):
        raise PiError("nothing was accepted")
    with Accepted.editing(places, secrets_entry(package.origin, package.served_by)) as accepted:
        for secret in secrets:
            accepted.add(secret, values)
    log.record(places, "settings accepted", package=package.name, project=places.cwd, keys=[*values])


def _tell_what_others_set(
    package: InstalledPackage, asked: Sequence[str], places: Places, project: bool
) -> None:
    """A secret is bound to the settings under which it is given, so those are shown first."""
    secrets = [key for key in asked if package.settings[key]["type"] == "secret"]
    values = _set_by_others(package, places, project)
    if secrets and values:
        _note_values(f"{package.name} will use the {', '.join(secrets)} that you give", package, values)


def _note_values(start: str, package: InstalledPackage, values: Mapping[str, Any]) -> None:
    note(f"{start} with these settings, from this project or a bundle:")
    for key, value in values.items():
        is_secret = package.settings.get(key, {}).get("type") == "secret"
        shown = "(not shown)" if is_secret else json.dumps(value)
        note(f"  {key} = {shown}".replace("\n", "\\n"))


def _given(key: str, setting: Setting, text: str) -> Any:
    if setting["type"] == "secret":
        raise PiError(
            f"{key} is a secret, and other users and your shell's history can see a command line",
            f"Give {key} with no value: it is then asked for, or read from a pipe.",
        )
    return _parsed(key, setting, text)


def _parsed(key: str, setting: Setting, text: str) -> Any:
    value: Any = text
    if setting["type"] == "list" and not text.lstrip().startswith("["):
        value = [each.strip() for each in text.split(",") if each.strip()]
    elif setting["type"] not in ("string", "secret"):
        with suppress(ValueError, RecursionError):
            value = json.loads(text.lower() if setting["type"] == "boolean" else text)
    if not fits(setting, value):
        raise PiError(f"`{key}` must be {expected(setting)}")
    return value


def _ask(package: InstalledPackage, keys: Sequence[str]) -> dict[str, Any]:
    """An empty answer leaves a setting as it is."""
    if keys and not has_terminal():
        if len(keys) > 1 or package.settings[keys[0]]["type"] != "secret" or sys.stdin.isatty():
            raise PiError(
                "there is no terminal to ask in", "Give KEY=VALUE, or name one secret and pipe it in."
            )
        if not 0 < len(secret := sys.stdin.read(MAX_SECRET + 1).lstrip("\ufeff").strip()) <= MAX_SECRET:
            raise PiError(f"{keys[0]} must be piped in, and be at most {MAX_SECRET} characters")
        return {keys[0]: secret}
    answers = {}
    for key in keys:
        setting, now = package.settings[key], _shown(package, key)
        note(" ".join(f"{package.name}: {setting['description'] or key} ({expected(setting)})".split()))
        question, is_secret = printable(f"{key} [{now}]" if now else key), setting["type"] == "secret"
        while text := click.prompt(question, "", is_secret, show_default=False, err=True).strip():
            try:
                answers[key] = _parsed(key, setting, text)
                break
            except PiError as error:
                note(error.message)
    return answers


def _save(
    package: InstalledPackage, changes: Mapping[str, Any], places: Places, *, local: bool, project: bool
) -> None:
    """A secret is the user's, whichever scope is named. `project` says whether the project is trusted."""
    secrets = {key: value for key, value in changes.items() if package.settings[key]["type"] == "secret"}
    typed = {key: value for key, value in changes.items() if key not in secrets and value is not None}
    if local and typed:
        with Accepted.editing(places, secrets_entry(package.origin, package.served_by)) as accepted:
            accepted.add_for_all(typed)
    path = places.scope_dir("project" if local else "user") / "settings.json"
    had = read_settings(path, places.cache_dir).get("packageConfig", {}).get(package.name, {})
    now = {k: v for k, v in {**had, **changes, **dict.fromkeys(secrets)}.items() if v is not None}
    if now != had:
        with own_change(places) if local else nullcontext(), editing_json(path) as settings:
            others = {k: v for k, v in (settings.get("packageConfig") or {}).items() if k != package.name}
            settings["packageConfig"] = others | ({package.name: now} if now else {})
    if secrets:
        save_secrets(package, secrets, _set_by_others(package, places, project), places)


def _shown(package: InstalledPackage, key: str) -> str:
    if package.settings[key]["type"] == "secret":
        return "set" if key in package.secrets else ""
    return json.dumps(package.config[key], ensure_ascii=False) if key in package.config else ""


def _show(package: InstalledPackage, as_json: bool) -> None:
    if as_json:
        return result_json(
            [
                {"name": key, **setting, "isSet": bool(_shown(package, key))}
                | ({} if setting["type"] == "secret" else {"value": package.config.get(key)})
                for key, setting in package.settings.items()
            ]
        )
    rows = [
        [
            key,
            each["type"],
            _shown(package, key) or ("missing" if each["required"] else "-"),
            each["description"],
        ]
        for key, each in package.settings.items()
    ]
    return result(columns(rows))
