"""`pi config get`, `set` and `unset`: the settings and secrets that a package declares."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import click

from pi_common.declared import Setting, expected, fits
from pi_host.cli.package_options import columns, has_terminal
from pi_host.cli.report import note, result, result_json
from pi_host.config.places import Places
from pi_host.config.settings import merged, read_settings
from pi_host.packages.load.configured import configured, missing, save_secrets, secrets_entry, with_values
from pi_host.packages.load.installed import InstalledPackage, installed_packages
from pi_host.packages.resolve.plan import Plan
from pi_host.security.trust import own_change
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, read_json
from pi_sdk.text import printable

MAX_SECRET = 65_536


def run_action(
    action: str, name: str, words: Sequence[str], *, local: bool, as_json: bool, trusted: bool
) -> None:
    places = Places.find()
    found = [
        each for each in installed_packages(places, project_trusted=trusted).packages if each.name == name
    ]
    if not found or not (package := found[-1]).settings:
        raise PiError(
            f"{name} declares no settings" if found else f"{name} does not load here", "See `pi list`."
        )
    pairs = [word.partition("=") for word in words]
    if any(key not in package.settings for key, _, _ in pairs):  # which may be a secret, so is not repeated
        raise PiError(f"{name} has no setting of that name", f"It has {', '.join(package.settings)}.")
    if action == "unset":
        _save(package, dict.fromkeys(key for key, _, _ in pairs), places, local)
    elif action == "set":
        now = with_values(package, written_for(name, places, trusted), places)
        changes = {key: _given(key, package.settings[key], text) for key, equals, text in pairs if equals}
        asked = [key for key, equals, _ in pairs if not equals] if pairs else list(package.settings)
        _save(package, changes | _ask(now, asked), places, local)
    _show(with_values(package, written_for(name, places, trusted or local), places), as_json)


def written_for(name: str, places: Places, project: bool) -> dict[str, Any]:
    folders = [places.agent_dir, *[places.project_dir] * project]
    layers = [read_settings(folder / "settings.json", places.cache_dir, []) for folder in folders]
    user, *projects = (layer.get("packageConfig", {}).get(name, {}) for layer in layers)
    return merged(user, projects[0] if projects else {})


def problems(places: Places, *, project: bool) -> dict[str, str]:
    """By origin, why a package does not load with the settings that it has."""
    found = {}
    for package in installed_packages(places, project_trusted=project).packages:
        try:
            if package.settings:
                configured(package, written_for(package.name, places, project), places)
        except PiError as error:
            found[package.origin] = f"{error.message}. {error.hint}"
    return found


def after_change(places: Places, plans: Sequence[Plan], *, may_ask: bool) -> None:
    """Ask for what the new packages require, or say how to give it. The change stands either way."""
    changes = [change for plan in plans for change in plan.changes]
    new = {each.new.origins[0]: each.pin.name for each in changes if each.new and each.new.has_settings}
    project = any(plan.scope.name == "project" for plan in plans)
    with suppress(PiError):  # a file that cannot be read is reported by the agent
        for old in (change.old for change in changes if change.old and not change.new):
            entry = secrets_entry(old.origins[0], old.served_by)
            if old.has_settings and entry in read_json(places.agent_dir / "auth.json"):
                note(f"The secrets of {old.pin.name} are kept. `pi auth logout {entry}` forgets them.")
        for package in installed_packages(places, project_trusted=project).packages if new else ():
            if package.origin in new and may_ask:
                now = with_values(package, written_for(package.name, places, project), places)
                _save(package, _ask(now, missing(now)), places, False)
        for origin, problem in problems(places, project=project).items() if new else ():
            if origin in new:
                note(f"{new[origin]} will not load yet: {problem}")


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


def _save(package: InstalledPackage, changes: Mapping[str, Any], places: Places, local: bool) -> None:
    """A secret is the user's, whichever scope is named."""
    secrets = {key: value for key, value in changes.items() if package.settings[key]["type"] == "secret"}
    if secrets:
        save_secrets(package, secrets, places)
    path = places.scope_dir("project" if local else "user") / "settings.json"
    had = read_settings(path, places.cache_dir, []).get("packageConfig", {}).get(package.name, {})
    now = {k: v for k, v in {**had, **changes, **dict.fromkeys(secrets)}.items() if v is not None}
    if now != had:
        with own_change(places) if local else nullcontext(), editing_json(path) as settings:
            others = {k: v for k, v in (settings.get("packageConfig") or {}).items() if k != package.name}
            settings["packageConfig"] = others | ({package.name: now} if now else {})


def _shown(package: InstalledPackage, key: str) -> str:
    if package.settings[key]["type"] == "secret":
        return "set" * (key in package.secrets)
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
