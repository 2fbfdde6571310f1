"""Reading policy files from disk, each with the remote policy that it extends."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PosixPath

from pi_host.config.places import Places
from pi_host.security.policy.file import PolicyFile, parse_policy, read_policy_file
from pi_host.security.policy.remote import RemotePolicy
from pi_sdk.errors import PiError
from pi_sdk.text import read_text

_ABOUT_THE_AGENT = re.compile(
    r"\b(extends?|settings?|requires?|unmanaged|toolPolicy|sandbox|budget|allowed(Model|Provider)s?)\b",
    re.IGNORECASE,
)


class _Url(PosixPath):
    """A remote policy's address, in the place of a file's path in messages."""

    def __str__(self) -> str:
        return super().__str__().replace(":/", "://", 1)


def read_files(paths: Iterable[Path], places: Places) -> tuple[PolicyFile, ...]:
    """Read those of the files that exist. A remote policy comes just above the file that extends it."""
    found = []
    for path in paths:
        file = read_policy_file(path, places)
        if file and file.remote:
            found.append(_read_remote(file.remote, file.folder, places))
        if file:
            found.append(file)
    return tuple(found)


def renew_remotes(paths: Iterable[Path], places: Places) -> list[str]:
    """Fetch the policies that these files extend. Return why any could not be, so that its copy stands."""
    problems = []
    for path in paths:
        file = read_policy_file(path, places)
        if file and file.remote:
            try:
                file.remote.refresh()
            except PiError as error:
                problems.append(f"the policy {file.remote.url} was not renewed: {error.message}")
    return problems


def are_about_packages_alone(system: Sequence[Path], own: Sequence[Path], kept: str | None) -> bool:
    """Say whether policy files, of which one has a mistake, plainly set no rule for the agent itself.

    `kept` is the text of a project's policy from when it was last trusted.
    """
    if not all(map(_is_json, system)):  # of one that is missing or cut short, nobody can say
        return False
    try:
        texts = [kept or "", *map(read_text, [*system, *own])]
    except PiError:
        return False
    return not any(map(_ABOUT_THE_AGENT.search, texts))


def _is_json(path: Path) -> bool:
    try:
        json.loads(read_text(path))
    except (PiError, OSError, ValueError, RecursionError):
        return False
    return True


def _read_remote(remote: RemotePolicy, folder: Path, places: Places) -> PolicyFile:
    """Read the saved copy. One with a mistake would stop its own renewal too, so it is fetched again now."""

    def parsed(text: str) -> PolicyFile:
        file = parse_policy(text, _Url(remote.url), places, folder)
        if file.remote:
            raise PiError(f"{remote.url}: a policy that is extended cannot extend another")
        return file

    text = remote.text()
    try:
        return parsed(text)
    except PiError:
        with suppress(PiError):
            text = remote.refresh()
        return parsed(text)
