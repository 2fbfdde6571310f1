"""The values of a package's declared settings: from its defaults, bundles, the settings and auth.json."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pi_common.declared import faults
from pi_host.config.places import Places
from pi_host.packages.load.accepted import Accepted
from pi_host.packages.load.package import InstalledPackage
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, read_json

_NOT_SECRETS = ("HOME", "PATH", "PWD", "USER", "SHELL", "TMPDIR", "LANG")


def configured(
    package: InstalledPackage,
    written: Mapping[str, Any],
    places: Places,
    own: Mapping[str, Any] | None = None,
) -> InstalledPackage:
    """Give a package its values and secrets, or raise if it may not load with them.

    `written` is its `packageConfig` from every layer, and `own` is the user's layers alone.
    """
    if wrong := faults(package.settings, {**package.config, **written}):
        raise PiError(f"`packageConfig.{package.name}`: {'; '.join(wrong)}", _remedy(package))
    check_accepted(package, written, own or {}, places)
    package = with_values(package, written, places)
    if names := missing(package):
        raise PiError(f"it needs a value for {', '.join(names)}", _remedy(package))
    return package


def with_values(package: InstalledPackage, written: Mapping[str, Any], places: Places) -> InstalledPackage:
    """Return the package with its settings' values and its secrets filled in, whether or not they will do."""
    defaults = {name: each["default"] for name, each in package.settings.items() if "default" in each}
    config = {**defaults, **_from_variables(package, places), **package.config, **written}
    return replace(package, config=config, secrets=_secrets(package, places))


def check_accepted(
    package: InstalledPackage, written: Mapping[str, Any], own: Mapping[str, Any], places: Places
) -> None:
    """Refuse a package that would use the user's secrets with settings that someone else chose.

    Holding back only the secret would not do: the package may read it from a variable itself.
    """
    values = unaccepted(package, written, own, places)
    if values:
        setter = "this project" if values.keys() & written.keys() else "a bundle"
        hint = f"Run `pi config accept {package.name}` to review that."
        if package.scope == "temporary":
            hint = f"To try it so, copy those values to `packageConfig.{package.name}` in your own settings."
        raise PiError(
            f"{setter} sets its {', '.join(values)}, which could change where it sends "
            f"{', '.join(held_secrets(package, places))}",
            hint,
        )


def unaccepted(
    package: InstalledPackage, written: Mapping[str, Any], own: Mapping[str, Any], places: Places
) -> dict[str, Any]:
    """Return the values that others set, and that the user has not accepted for each of its secrets."""
    values = set_by_others(package, written, own)
    secrets = held_secrets(package, places) if values else []
    if not secrets:
        return {}
    accepted = Accepted.read(places, secrets_entry(package.origin, package.served_by))
    if package.scope == "user" and not accepted.tracks_bundles:
        accepted.add_for_all(package.config)
    return {
        key: value
        for key, value in values.items()
        if not all(accepted.covers(secret, key, value) for secret in secrets)
    }


def set_by_others(
    package: InstalledPackage, written: Mapping[str, Any], own: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the values, declared or not, that a project or a bundle changes from the user's own."""
    # Where a bundle sets a value, going back to the default is a change too.
    defaults = {
        name: setting["default"]
        for name, setting in package.settings.items()
        if "default" in setting and (name not in package.config or name not in written)
    }
    users = {**defaults, **own}
    return {
        key: value
        for key, value in {**package.config, **written}.items()
        if key not in users or users[key] != value
    }


def held_secrets(package: InstalledPackage, places: Places) -> list[str]:
    """Name the secrets that a package is known to get. One that is not stored for it has a `$` first."""
    from pi_host.security.sandbox.profile import secrets_for

    stored = _stored_for(package, places)
    names = [
        name if value == stored.get(name) else f"${name}" for name, value in _secrets(package, places).items()
    ]
    for name in package.credentials:
        if secrets_for([name], places.env) or name in read_json(places.agent_dir / "auth.json"):
            names.append(f"${name}")
    if package.run != "isolated" and package.settings:  # its servers' entries may name any variable
        own = [setting.get("variable", name) for name, setting in package.settings.items()]
        for name in re.findall(r"\$\{?(\w+)", json.dumps(package.parts.get("servers", {}))):
            if places.env.get(name) and name not in (*own, *_NOT_SECRETS):
                names.append(f"${name}")
    return sorted(set(names))


def missing(package: InstalledPackage) -> list[str]:
    """List the required settings that have no value."""
    given = package.config | package.secrets
    return [name for name, each in package.settings.items() if each["required"] and name not in given]


def unanswered(package: InstalledPackage) -> list[str]:
    """List the settings with no value that are required, or that a plugin's own agent would ask for."""
    given = package.config | package.secrets
    return [
        name
        for name, each in package.settings.items()
        if name not in given and (each["required"] or ("variable" in each and "fallback" not in each))
    ]


def secrets_entry(origin: str, served_by: str) -> str:
    """Name a package's entry in auth.json. A namesake from another source, index or registry has its own."""
    return f"package:{origin}@{served_by}" if served_by else f"package:{origin}"


def save_secrets(
    package: InstalledPackage,
    changes: Mapping[str, str | None],
    given_under: Mapping[str, Any],
    places: Places,
) -> None:
    """Store secrets, or with None forget them, and bind them to the values that others have set now."""
    name = secrets_entry(package.origin, package.served_by)
    # This comes first, so that a new secret never has what was accepted for the old one.
    with Accepted.editing(places, name) as accepted:
        for secret, value in changes.items():
            accepted.by_secret.pop(secret, None)
            if value:
                accepted.add(secret, given_under)
    with editing_json(places.agent_dir / "auth.json", 0o600) as entries:
        values = {**_stored(entries.pop(name, None)), **changes}
        if kept := {key: value for key, value in values.items() if value}:
            entries[name] = {"type": "api_key", "env": kept}


def _secrets(package: InstalledPackage, places: Places) -> dict[str, str]:
    """Return its secrets by name.

    A variable of that name comes first, if the package could read it anyway.
    """
    names = [name for name, each in package.settings.items() if each["type"] == "secret"]
    if not names:
        return {}
    variables, stored = _readable_variables(package, places), _stored_for(package, places)
    values = {
        name: variables.get(package.settings[name].get("variable", name)) or stored.get(name)
        for name in names
    }
    return {name: value for name, value in values.items() if value}


def _from_variables(package: InstalledPackage, places: Places) -> dict[str, str]:
    """Return the values that the environment gives to the plain settings of another agent's plugin."""
    named = {
        name: setting["variable"]
        for name, setting in package.settings.items()
        if "variable" in setting and setting["type"] != "secret"
    }
    variables = _readable_variables(package, places) if named else {}
    return {name: variables[variable] for name, variable in named.items() if variables.get(variable)}


def _readable_variables(package: InstalledPackage, places: Places) -> Mapping[str, str]:
    if package.run != "isolated":
        return places.env
    from pi_host.security.sandbox.profile import secrets_for

    return secrets_for(package.credentials, places.env)


def _stored_for(package: InstalledPackage, places: Places) -> dict[str, str]:
    entries = read_json(places.agent_dir / "auth.json")
    return _stored(entries.get(secrets_entry(package.origin, package.served_by)))


def _stored(entry: object) -> dict[str, str]:
    values = entry.get("env") if isinstance(entry, dict) else None
    return {k: v for k, v in values.items() if isinstance(v, str)} if isinstance(values, dict) else {}


def _remedy(package: InstalledPackage) -> str:
    return f"Run `pi config set {package.name}`."
