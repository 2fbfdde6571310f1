"""Which `filesystem` entry would open a path to confined code, if any would."""

import os
from pathlib import Path

from pi_host.config.places import Places
from pi_host.security.sandbox.denials import Denial
from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.repositories import git_places
from pi_host.security.sandbox.sensitive import Place, linked_places, project_places, user_places

_CLOSED = "That place holds keys or code that runs with full access, so no permission allows it."
_SEALED = (
    "{} has places for keys or start-up code, so a grant of it covers only the ordinary "
    "folders that are in it, and its ordinary files for reading."
)


class Openings:
    """Words the denials of one process's files. It changes nothing on disk, as making a profile would."""

    def __init__(self, package: str, places: Places, profile: Profile, code: list[str]) -> None:
        """`code` is the folders of packages, which it may never write."""
        self._package, self._places, self._profile, self._code = package, places, profile, code
        self._cwd, self._home = os.path.realpath(places.cwd), os.path.realpath(Path.home())
        self._known: dict[tuple[tuple[Path, ...], bool], list[Place]] = {}

    def denial(self, path: str, *, writes: bool, is_folder: bool = False) -> Denial:
        """Return the denial of a real path. `is_folder` says that one is to be made there."""
        permission = "write" if writes else "read"
        place = _to_name(path, is_folder) if writes else path
        around = [each for each in self._protected(path, writes) if Path(path).is_relative_to(each.path)]
        limiting = [each for each in around if writes or each.access == "none"]
        if sealed := self._sealed(path, place, writes):
            return Denial(self._package, permission, path[:500], obstacle=_SEALED.format(sealed))
        if any(each.is_firm for each in limiting):
            return Denial(self._package, permission, path[:500], obstacle=_CLOSED)
        if self.is_in_workspace(place) and self._cwd != self._home:
            place = "workspace" if not limiting else f"workspace/{os.path.relpath(place, self._cwd)}"
        word = f"filesystem={place}" if writes else f"filesystem={place}:read"
        return Denial(self._package, permission, path[:500], needs=(word,))

    def is_in_workspace(self, path: str) -> bool:
        """Say whether a real path is the working folder, or below it."""
        return Path(path).is_relative_to(self._cwd)

    def _sealed(self, path: str, place: str, writes: bool) -> str | None:
        """Return the folder whose sealing would keep even a grant of `place` from opening a path."""
        if not writes:
            return None
        if place == self._home or place in self._profile.sealed:
            return place
        return self._profile.sealed_around(path)

    def _protected(self, path: str, writes: bool) -> list[Place]:
        """List the places that a grant does not simply open, by their real paths."""
        tops = tuple(folder for folder in Path(path).parents if os.path.exists(folder / ".git"))
        if (tops, writes) not in self._known:
            found = [*user_places(self._places), *git_places(tops, is_writable=writes)]
            found.append(Place(self._places.project_dir, "none"))
            found += [Place(Path(folder), "read") for folder in self._code]
            for folder in (self._places.cwd, *tops):
                found += project_places(folder, is_top=True)
            found += [link for place in found if place.holds_settings for link in linked_places(place)]
            self._known[tops, writes] = [
                each._replace(path=Path(os.path.realpath(each.path))) for each in found
            ]
        return self._known[tops, writes]


def _to_name(path: str, is_folder: bool) -> str:
    """Return what a grant must name for a path to be written. A grant makes a missing folder, but no file."""
    if os.path.isdir(path):
        return path
    if os.path.exists(path) and os.path.dirname(path) == os.path.realpath(Path.home()):
        return path
    folder = Path(path) if is_folder else Path(path).parent
    while not folder.exists() and folder.suffix:  # which would be taken for a file
        folder = folder.parent
    return str(folder)
