"""What to run when policy requires a package that does not load in this folder."""

from contextlib import suppress
from pathlib import Path
from shlex import quote

from pi_host.config.places import Places
from pi_host.packages.lock import Pin, parse_both_sides, pins_for
from pi_host.packages.resolve.refusals import with_bringers
from pi_host.packages.scopes.files import ScopeFiles, all_states
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.sources.index.configuration import DEFAULT
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError


def remedy_for_required(name: str, places: Places, rules: Rules) -> str:
    """Say how a required package comes to load here."""
    with suppress(PiError):
        for scope in ScopeFiles.both(places):
            is_locked, is_installed = _is_locked(name, scope), _is_installed(name, scope)
            if scope.name == "project" and is_locked and not rules.project_loads:
                return "This project has it. Run `pi trust`" + (
                    "." if is_installed else ", and `pi install`."
                )
            if is_installed:
                return "It is installed, and `pi list` says why it does not load."
            if is_locked:
                return f"It is in {scope.lock_path}. Run `pi install`."
    if rules.required.get(name) == places.project_dir / "policy.json":
        return f"Run `pi install -l {quote(name)}`, with the source that this project means by that name."
    with suppress(PiError):
        if remedy := _as_in_a_project(name, places):
            return remedy
    return f"To have it in every folder, run `pi install {quote(name)}`, after `pi login URL` if need be."


def _is_locked(name: str, scope: ScopeFiles) -> bool:
    return any(
        pin.name == name
        for pin in pins_for(parse_both_sides(scope.lock_text(scope.state()), scope.lock_path))
    )


def _is_installed(name: str, scope: ScopeFiles) -> bool:
    return any(item.pin.name == name for item in installations(scope.state().now).values())


def _as_in_a_project(name: str, places: Places) -> str | None:
    """Give the command that installs it as a project has it, preferring the project that holds this folder.

    Only what the user has installed counts: a lock that they never agreed to could name any source.
    """
    states = sorted(all_states(places).values(), key=lambda state: state.folder, reverse=True)
    for state in sorted(states, key=lambda state: Path(state.folder).parent not in places.cwd.parents):
        items = installations(state.now)
        pins: list[Pin] = [item.pin for item in items.values()]
        bringers = [each for pin in pins if pin.name == name for each in with_bringers(pin, pins)]
        if entry := next((items[pin.id] for pin in bringers if pin.requested), None):
            project = Path(state.folder).parent
            return (
                f"{project} has it, and a project's packages load only in its top folder. "
                f"To have it in every folder, run `{_install_command(entry)}`."
            )
    return None


def _install_command(item: Installation) -> str:
    words = ["pi", "install", item.location or item.spec]
    if item.pin.index not in (None, DEFAULT):
        words += ["--index", f"{item.pin.index}={item.origins[-1].removeprefix('index:')}"]
    return " ".join(map(quote, words))
