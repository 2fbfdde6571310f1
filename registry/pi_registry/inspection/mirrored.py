"""Reading a mirrored release together with its tree, laid out as on a machine. None of it is run."""

import errno
import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from packaging.metadata import RawMetadata, parse_email

from pi_common.archives import MAX_FILES, MAX_UNPACKED_BYTES, ArchiveLimits, unpack
from pi_common.digests import tree_digest
from pi_common.mirrors import (
    PLATFORMS,
    File,
    MirroredRelease,
    file_key,
    is_usable_wheel,
    kept_modules,
    kept_wheels,
)
from pi_common.modules import for_platform
from pi_registry.inspection.analysing import LIBRARIES, Unpacked
from pi_registry.inspection.archive_files import local_copy
from pi_registry.inspection.contents import describe_contents, read_member, with_other_wheel
from pi_registry.inspection.distributions import about_of
from pi_registry.refusal import Refusal
from pi_registry.storage.blobs import Blobs
from pi_sdk.errors import PiError

TREE_LIMITS = ArchiveLimits(files=4 * MAX_FILES, unpacked_bytes=2 * MAX_UNPACKED_BYTES)  # of all together
_MANIFESTS = ("package.json", ".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "plugin.json")
Stored = Mapping[str, str]  # a file's key -> its SHA-256


class Dependency(NamedTuple):
    """One package in a release's tree."""

    id: str
    version: str
    folder: str  # where a page shows its files
    key: str | None  # of the file that is shown; none if the mirror keeps no file of it
    filename: str
    has_install_script: bool = False


class Description(NamedTuple):
    """What the registry stores of a release for its pages."""

    about: dict[str, Any]
    contents: dict[str, Any] | None


def dependencies_of(release: MirroredRelease) -> list[Dependency]:
    """List a release's npm dependencies and then its Python libraries, for every platform."""
    modules, found = release.npm_dependencies, []
    kept = {module.place for module in kept_modules(modules)}
    for each in modules:
        key = file_key(each.hash) if each.place in kept else None
        folder = f"node_modules/{each.place}"
        found.append(
            Dependency(f"npm:{each.name}", each.version, folder, key, each.file, "build" in each.notes)
        )
    for library in (each for each in release.distributions if f"pypi:{each.name}" != release.id):
        file = _most_usual(library.files)
        folder = f"{LIBRARIES}/{library.name}@{library.version}"
        found.append(
            Dependency(f"pypi:{library.name}", library.version, folder, file_key(file.hash), file.name)
        )
    return found


def describe_mirrored(
    blobs: Blobs, release: MirroredRelease, stored: Stored, names: Mapping[str, str]
) -> Description:
    """Unpack a release and its tree, and describe them. Raises a 400 if they are damaged, or not as claimed.

    `names` maps each archive's own name to the one that it has in the registry. This can take minutes.
    """
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        try:
            return _Reader(blobs, release, stored, scratch).describe(names)
        except (PiError, ValueError) as error:
            raise Refusal(400, f"{release.id}: {str(error).replace(f'{scratch}/', '')}") from None
        except OSError as error:
            if error.errno not in (errno.ENAMETOOLONG, errno.EINVAL, errno.EEXIST, errno.ENOTDIR):
                raise
            raise Refusal(400, f"{release.id}: its files cannot be laid out: {error.strerror}") from None


class _Reader:
    """Lays one release out in a scratch folder, within one limit for all of it."""

    def __init__(self, blobs: Blobs, release: MirroredRelease, stored: Stored, scratch: Path) -> None:
        self._blobs, self._release, self._stored, self._scratch = blobs, release, stored, scratch
        self._files = self._bytes = 0

    def describe(self, names: Mapping[str, str]) -> Description:
        release, first = self._release, _most_usual(self._release.archives)
        own = Unpacked(self._unpack(file_key(first.hash), first.name, "own"), first.name.endswith(".whl"))
        if release.digest and release.digest != _digest(own.top):
            raise ValueError("its archive does not have the digest that was sent with it")
        tree = [f"{each.id}@{each.version}" for each in dependencies_of(release)]
        about = about_of(_metadata(own, release)) | {"dependencies": list(dict.fromkeys(tree))}
        if release.id.startswith("pypi:") and not own.is_wheel:
            return Description(about, None)
        self._add_modules(own.top / own.contents().root, own.top)
        described = [describe_contents(own._replace(libraries=self._libraries()), names[first.name])]
        for number, wheel in enumerate(each for each in release.archives if each != first):
            if wheel.name.endswith(".whl"):
                top = self._unpack(file_key(wheel.hash), wheel.name, f"own-{number}")
                described.append(describe_contents(Unpacked(top), names[wheel.name]))
        contents: dict[str, Any] = reduce(with_other_wheel, described)
        contents |= {"dependencies": [], "npmDependencies": []}  # which are ranges, where its tree is exact
        if release.is_server and release.version and _has_program(own):
            contents["kinds"] = ["server"]
        return Description(about, contents)

    def _add_modules(self, home: Path, top: Path) -> None:
        for module in for_platform(self._release.npm_dependencies, PLATFORMS[0]):
            self._link_above(module.place, home, top)
            folder = (home / "node_modules" / module.place).resolve()
            if not folder.is_relative_to(top) or os.path.lexists(folder):
                raise ValueError(f"something else is in the place of its dependency {module.label}")
            folder.parent.mkdir(parents=True, exist_ok=True)
            self._unpack(file_key(module.hash), module.file, folder, last_wins=True)

    def _link_above(self, place: str, home: Path, top: Path) -> None:
        """Make the link to the workspace in which a module is installed, if it is in one."""
        for linked, folder in self._release.links.items():
            link = home / "node_modules" / linked
            if place.startswith(f"{linked}/") and not os.path.lexists(link):
                target = (home / folder).resolve()
                if target.is_relative_to(top) and link.resolve().is_relative_to(top):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(os.path.relpath(target, link.parent.resolve()))

    def _libraries(self) -> dict[str, Path]:
        wheels = [each for each in dependencies_of(self._release) if each.filename.endswith(".whl")]
        wheels = [each for each in wheels if is_usable_wheel(each.filename)]  # one for Windows never runs
        return {
            each.folder.partition("/")[2]: self._unpack(each.key or "", each.filename, f"library-{number}")
            for number, each in enumerate(wheels)
        }

    def _unpack(self, key: str, filename: str, place: str | Path, *, last_wins: bool = False) -> Path:
        top = self._scratch / place
        with local_copy(self._blobs, self._stored[key]) as content:
            try:
                unpack(content, top, is_wheel=filename.endswith(".whl"), last_wins=last_wins)
            except PiError as error:
                raise ValueError(f"{filename}: {error.message}") from None
        sizes = [path.lstat().st_size for path in top.rglob("*")]
        self._files, self._bytes = self._files + len(sizes), self._bytes + sum(sizes)
        TREE_LIMITS.check(self._files, self._bytes)
        return top


def _most_usual(files: list[File]) -> File:
    """Pick the file that is read and shown: a wheel, for Linux on x86-64 if there are several."""
    kept = kept_wheels([file.name for file in files])

    def rank(file: File) -> tuple[bool, ...]:
        name = file.name
        return name in kept, name.endswith(".whl"), "manylinux" in name and "x86_64" in name

    return max(files, key=rank)


def _digest(top: Path) -> str:
    """Hash what was unpacked as a lock would, so that a machine can tell that it has what was reviewed."""
    files = {}
    for path in top.rglob("*"):
        name = str(path.relative_to(top))
        if path.is_symlink():
            files[name] = f"link:{os.readlink(path)}"
        elif path.is_file():
            with path.open("rb") as file:
                files[name] = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
            files[name] += "+x" if path.stat().st_mode & 0o100 else ""
    return tree_digest(files)


def _metadata(own: Unpacked, release: MirroredRelease) -> RawMetadata:
    """Read what a release says of itself, in the form of a wheel's metadata."""
    if release.id.startswith("pypi:"):
        found = [*own.top.glob("*.dist-info/METADATA"), *own.top.glob("PKG-INFO")]
        return parse_email(read_member(found[0]))[0] if found else {}
    manifest: dict[str, Any] = {}
    for name in _MANIFESTS:
        manifest = _json(own.top / name) | manifest
    texts = {key: value for key, value in manifest.items() if isinstance(value, str)}
    keywords = manifest.get("keywords") if isinstance(manifest.get("keywords"), list) else []
    readme = ""
    for file in sorted(own.top.glob("[Rr][Ee][Aa][Dd][Mm][Ee].[Mm][Dd]"))[:1]:
        with suppress(OSError, ValueError):
            readme = read_member(file).decode("utf-8-sig", errors="replace")
    return {
        "summary": _storable(texts.get("description", "")),
        "description": readme,
        "license": _storable(texts.get("license", "")),
        "keywords": [_storable(word) for word in keywords or () if isinstance(word, str)],
        "home_page": texts.get("homepage", ""),
    }


def _storable(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())


def _json(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        found = json.loads(read_member(file))
        return found if isinstance(found, dict) else {}
    return {}


def _has_program(own: Unpacked) -> bool:
    if own.is_wheel:
        entry_points = own.top.glob("*.dist-info/entry_points.txt")
        return any(b"console_scripts" in read_member(file) for file in entry_points)
    return bool(_json(own.top / "package.json").get("bin"))
