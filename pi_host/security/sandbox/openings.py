"""Which `filesystem` entry would open a path to confined code, if any would."""

import os
from dataclasses import replace
from pathlib import Path

from pi_host.config.places import Places
from pi_host.security.sandbox.denials import Denial
from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.own_places import AGENT_DIR, expanded, most_allowed, most_for
from pi_host.security.sandbox.repositories import git_places
from pi_host.security.sandbox.sensitive import Place, linked_places, project_places, user_places

_EVERYONES = ("~/.config", "~/.cache", "~/.local", "~/.local/share", "~/.local/state")
_CLOSED = "That place holds keys or code that runs with full access, so no permission allows it."
_SEALED = (
    "{} has places for keys or start-up code, so a grant of it covers only the ordinary "
    "folders that are in it, and its ordinary files for reading."
)


class Openings:
    """Words the denials of one process's files. It changes nothing on disk, as making a profile would."""

    def __init__(self, package: str, places: Places, profile: Profile, code: list[str], home: Path) -> None:
        """`code` is the folders of packages, which it may never write. `home` is the one that it is given."""
        self._package, self._places, self._profile, self._code = package, places, profile, code
        self._own_home = os.path.realpath(home)
        self._cwd, self._home = os.path.realpath(places.cwd), os.path.realpath(Path.home())
        self._known: dict[tuple[tuple[Path, ...], bool], list[Place]] = {}

    def denial(self, path: str, *, writes: bool, is_folder: bool = False) -> Denial:
        """Return the denial of a real path. `is_folder` says that one is to be made there."""
        permission = "write" if writes else "read"
        denial = Denial(self._package, permission, path[:500])
        place = _to_name(path, is_folder) if writes else path
        if writes and place.endswith(":read"):  # a grant would take that for another place, to be read
            return denial
        if most := most_allowed(path, self._places):
            if writes and not is_folder and most_allowed(place, self._places) != "write":
                place = path
            can_be_named = os.path.exists(place) or not Path(place).suffix
            if most not in ("write", permission) or not can_be_named:
                return replace(denial, obstacle=_CLOSED)
            return replace(denial, needs=(_word(self._spelt(place), writes),))
        around = [each for each in self._protected(path, writes) if Path(path).is_relative_to(each.path)]
        limiting = [each for each in around if writes or each.access == "none"]
        if sealed := self._sealed(path, place, writes):
            return replace(denial, obstacle=_SEALED.format(sealed))
        if any(each.is_firm for each in limiting):
            return replace(denial, obstacle=_CLOSED)
        if self.is_in_workspace(place) and self._cwd != self._home and not limiting:
            return replace(denial, needs=(_word("workspace", writes),))
        return replace(denial, needs=(_word(place, writes),))

    def denial_in_home(self, path: str) -> Denial | None:
        """Return the denial of a path that only the user's home has, if a grant would show it."""
        if not path.startswith(f"{self._own_home}/") or os.path.lexists(path):
            return None
        place = f"~{path.removeprefix(self._own_home)}"
        if place.startswith(f"{AGENT_DIR}/sessions/--") and not place.endswith(".jsonl"):
            return None  # what it keeps beside its session's file is its own
        real = os.path.realpath(expanded(place, self._places))
        if place in _EVERYONES or not os.path.exists(real) or most_for(place, self._places) == "none":
            return None
        denial = self.denial(real, writes=False)
        return replace(denial, needs=(_word(place, writes=False),)) if denial.words else None

    def _spelt(self, path: str) -> str:
        """Return a place in Pi's folders as a grant spells it."""
        for folder, name in (
            (self._places.agent_dir, AGENT_DIR),
            (self._places.project_dir, "workspace/.pi"),
        ):
            if Path(path).is_relative_to(real := os.path.realpath(folder)):
                return name + path.removeprefix(real)
        return path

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
            found += [Place(Path(folder), "read") for folder in self._code]
            for folder in (self._places.cwd, *tops):
                found += project_places(folder, is_top=True)
            found += [link for place in found if place.holds_settings for link in linked_places(place)]
            self._known[tops, writes] = [
                each._replace(path=Path(os.path.realpath(each.path))) for each in found
            ]
        return self._known[tops, writes]


def _word(place: str, writes: bool) -> str:
    return f"filesystem={place}" if writes else f"filesystem={place}:read"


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
