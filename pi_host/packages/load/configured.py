"""The values of a package's declared settings: from its defaults, bundles, the settings and auth.json."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pi_common.declared import faults
from pi_host.config.places import Places
from pi_host.packages.load.installed import InstalledPackage
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, read_json


def configured(package: InstalledPackage, written: Mapping[str, Any], places: Places) -> InstalledPackage:
    """`written` is its `packageConfig`. Raises if it may not load so."""
    if wrong := faults(package.settings, {**package.config, **written}):
        raise PiError(f"`packageConfig.{package.name}`: {'; '.join(wrong)}", _remedy(package))
    package = with_values(package, written, places)
    if names := missing(package):
        raise PiError(f"it needs a value for {', '.join(names)}", _remedy(package))
    return package


def with_values(package: InstalledPackage, written: Mapping[str, Any], places: Places) -> InstalledPackage:
    defaults = {name: each["default"] for name, each in package.settings.items() if "default" in each}
    return replace(
        package, config={**defaults, **package.config, **written}, secrets=_secrets(package, places)
    )


def missing(package: InstalledPackage) -> list[str]:
    given = package.config | package.secrets
    return [name for name, each in package.settings.items() if each["required"] and name not in given]


def secrets_entry(origin: str, served_by: str) -> str:
    """So that a package of the same name from another source, index or registry gets none of them."""
    return f"package:{origin}@{served_by}" if served_by else f"package:{origin}"


def save_secrets(package: InstalledPackage, changes: Mapping[str, str | None], places: Places) -> None:
    """None forgets one."""
    with editing_json(places.agent_dir / "auth.json", 0o600) as entries:
        name = secrets_entry(package.origin, package.served_by)
        values = {**_stored(entries.pop(name, None)), **changes}
        if kept := {key: value for key, value in values.items() if value}:
            entries[name] = {"type": "api_key", "env": kept}


def _secrets(package: InstalledPackage, places: Places) -> dict[str, str]:
    """A variable of a secret's name comes first, if the package could read that variable anyway."""
    names = [name for name, each in package.settings.items() if each["type"] == "secret"]
    if not names:
        return {}
    variables = places.env
    if package.run == "isolated":
        from pi_host.security.sandbox.profile import secrets_for

        variables = secrets_for((package.permissions or {}).get("credentials", ()), variables)
    stored = _stored(
        read_json(places.agent_dir / "auth.json").get(secrets_entry(package.origin, package.served_by))
    )
    return {name: value for name in names if (value := variables.get(name) or stored.get(name))}


def _stored(entry: object) -> dict[str, str]:
    values = entry.get("env") if isinstance(entry, dict) else None
    return {k: v for k, v in values.items() if isinstance(v, str)} if isinstance(values, dict) else {}


def _remedy(package: InstalledPackage) -> str:
    return f"Run `pi config set {package.name}`."
