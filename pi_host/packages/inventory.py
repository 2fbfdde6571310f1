"""Telling a registry what is installed here, if and only if a policy has `reportTo`."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from pi_host.config.places import Places
from pi_host.packages.notes import Note, warning
from pi_host.packages.scopes.files import all_states
from pi_host.packages.scopes.installation import all_installations
from pi_host.security.gate.rulebook import Rulebook
from pi_host.web.urls import redact
from pi_sdk.errors import PiError

_SECONDS = 10


def report_change(
    places: Places, rulebook: Rulebook, folders: Collection[Path], *, offline: bool
) -> Iterator[Note]:
    """Report the scopes in these folders. They have changed already, so a failure is only a warning."""
    try:
        urls = rulebook.for_user.report_to
    except PiError as error:
        yield warning(f"could not tell whether to report this change: {error.message}")
        return
    for url in urls:
        try:
            if offline:
                raise PiError("this command is offline")
            send_reports(places, url, folders)
        except PiError as error:
            yield warning(
                f"this change was not reported to {url}: {error.message}. `pi registry report` tries again."
            )


def send_reports(places: Places, url: str, folders: Collection[Path] | None = None) -> list[str]:
    """Tell a registry what the scopes in `folders`, or else all on this machine, hold.

    Return those reported.
    """
    import socket

    from pi_host.packages.registry_client import Registry

    registry, sent = Registry.saved(places, url), []
    if not registry.token:
        raise PiError(f"you have not run `pi login {registry.url}`")
    for state in all_states(places).values():
        folder = Path(state.folder)
        if folders is None or folder in folders:
            packages = [
                {
                    "name": each.pin.name,
                    "version": each.pin.version or each.pin.commit or "",
                    "source": (each.pin.id if each.pin.commit else redact(each.origins[-1]))[:500],
                }
                for each in all_installations(state.now if os.path.isdir(folder) else None).values()
            ]
            place = "user" if folder == places.agent_dir else str(folder.parent)
            body = {"machine": socket.gethostname(), "place": place[-500:], "packages": packages}
            registry.api("PUT", "installed", json=body, timeout=_SECONDS)
            sent.append(place)
    return sent
