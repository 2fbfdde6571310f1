"""`packageConfig` in the settings files, for the commands that work without a session."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pi_host.config.places import Places
from pi_host.config.settings import merged, read_settings
from pi_host.packages.load.accepted import Accepted
from pi_host.packages.load.configured import configured, secrets_entry
from pi_host.packages.load.package import InstalledPackage
from pi_host.packages.scopes.installation import Installation, config_in
from pi_sdk.errors import PiError, with_hint

if TYPE_CHECKING:
    from pi_host.packages.resolve.plan import Change


def written_for(name: str, places: Places, project: bool) -> dict[str, Any]:
    """Return what the user's settings hold for a package and, with `project`, what the project's add."""
    written: dict[str, Any] = {}
    for folder in [places.agent_dir, places.project_dir] if project else [places.agent_dir]:
        settings = read_settings(folder / "settings.json", places.cache_dir)
        written = merged(written, settings.get("packageConfig", {}).get(name, {}))
    return written


def settings_problems(packages: Iterable[InstalledPackage], places: Places, project: bool) -> dict[str, str]:
    """Return, by origin, why each of these packages does not load with the settings that it has."""
    found = {}
    for package in packages:
        if not package.settings and not package.credentials:
            continue
        try:
            written = written_for(package.name, places, project)
            configured(package, written, places, written_for(package.name, places, False))
        except PiError as error:
            found[package.origin] = with_hint(error)
    return found


def track_bundles(places: Places, changes: Sequence["Change"]) -> None:
    """The first time that the user's bundles change a package's values, record those that it had."""
    for change in changes:
        before = set_by_bundles(change.old)
        if before == set_by_bundles(change.new):
            continue
        for item in filter(None, [change.old, change.new]):
            with Accepted.editing(places, secrets_entry(item.origins[0], item.served_by)) as accepted:
                if not accepted.tracks_bundles:
                    accepted.add_for_all(before)
                    accepted.tracks_bundles = True


def set_by_bundles(item: Installation | None) -> dict[str, Any]:
    """Return the values that a package's bundles give to its settings."""
    return config_in(item.terms) if item else {}
