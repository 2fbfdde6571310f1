"""At the agent's start: a project's lock that is ahead of what is installed, as after `git pull`."""

from contextlib import suppress

from pi_common.permissions import locked_in_words
from pi_host.config.places import Places
from pi_host.packages.lock import Pin, parse_lock
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import all_installations
from pi_sdk.errors import PiError


def lock_news(places: Places) -> str:
    """Describe what the project's lock has that is not installed, or return nothing.

    This goes by the lock's own word, which the install then checks: nothing is fetched before the user
    agrees.
    """
    scope, lines = ScopeFiles.of(places, "project"), []
    with suppress(PiError):  # which is reported where the packages load
        state = scope.state()
        installed = {slot: item.pin for slot, item in all_installations(state.now).items()}
        pins = parse_lock(scope.lock_text(state), scope.lock_path)
        same = {pin.slot for pin in pins if pin.slot in installed and _is_same(pin, installed[pin.slot])}
        for pin in (each for each in pins if each.slot not in same):
            old = installed.get(pin.slot)
            change = f"~ {pin.name} {old.release} → {pin.release}" if old else f"+ {pin.name} {pin.release}"
            if not pin.library:
                about = (
                    f"{pin.id}; {pin.signer or 'no signer in the lock'}; {locked_in_words(pin.permissions)}"
                )
                lines.append(" ".join(f"{change} ({about})".split()))
            elif old:
                lines.append(change)
    return "\n  ".join(["Its lock has packages that would be installed first:", *lines]) if lines else ""


def _is_same(one: Pin, other: Pin) -> bool:
    return one.same_content(other) and one.same_tree(other) and one.requested == other.requested
