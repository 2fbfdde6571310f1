"""Reading an uploaded wheel or source archive. It is unpacked and read as the host would, and never run."""

import configparser
import errno
import hashlib
import re
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from pi_common.archives import ArchiveLimits, unpack
from pi_registry.accounts.names import MAX_NAME
from pi_registry.inspection.analysing import Unpacked
from pi_registry.inspection.contents import describe_contents, read_member
from pi_registry.refusal import Refusal
from pi_sdk.errors import PiError
from pi_sdk.text import printable

LIMITS = ArchiveLimits(files=20_000, unpacked_bytes=512 << 20)
MAX_README_CHARS = 100_000
_ODD_PATH = re.compile(r"[\x00-\x1f]|//|(^|/)\.(/|$)")  # installers do not agree on where these go


@dataclass(frozen=True)
class UploadedDistribution:
    """What an uploaded wheel or source archive says of itself, and what it holds."""

    filename: str
    name: str
    version: Version
    variant: str  # two files of one release and variant would stand for each other
    requires_python: str | None
    about: dict[str, Any]
    core_metadata: bytes | None = None
    contents: dict[str, Any] | None = None  # None for a source archive


def read_distribution(filename: str, content: IO[bytes]) -> UploadedDistribution:
    """Unpack an upload and describe it. Raises a 400 if it is damaged, unsafe or inconsistent."""
    if not re.fullmatch(r"\w[\w.+!-]{0,200}\.(whl|tar\.gz)", filename, re.A):
        raise Refusal(400, f"{filename[:200]!r} is not the name of a wheel or a .tar.gz source archive")
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch).resolve() / "unpacked"
        try:
            return (_wheel if filename.endswith(".whl") else _source)(filename, content, top)
        except (PiError, ValueError) as error:
            raise Refusal(400, f"{filename}: {str(error).replace(f'{top}/', '')}") from None
        except OSError as error:
            if error.errno not in (None, errno.ENAMETOOLONG, errno.EINVAL):
                raise
            raise Refusal(400, f"{filename}: the archive is damaged: {error.strerror or error}") from None


def _wheel(filename: str, content: IO[bytes], top: Path) -> UploadedDistribution:
    name, version, build, tags = parse_wheel_filename(filename)
    unpack(content, top, is_wheel=True, limits=LIMITS)
    with zipfile.ZipFile(content) as archive:
        for member in archive.infolist():
            if _ODD_PATH.search(member.orig_filename):
                raise ValueError(f"it holds an unsafe path: {member.orig_filename[:200]}")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{member.filename} is compressed in a way that installers do not read")
    folders = list(top.glob("*.dist-info"))
    if len(folders) != 1 or not all(
        (folders[0] / each).is_file() for each in ("METADATA", "WHEEL", "RECORD")
    ):
        raise ValueError("a wheel needs one .dist-info folder, with METADATA, WHEEL and RECORD")
    metadata = read_member(folders[0] / "METADATA")
    try:  # the host would pass over such lines, and other installers would not
        configparser.RawConfigParser(delimiters="=", strict=False).read(
            folders[0] / "entry_points.txt", "utf-8"
        )
    except configparser.Error:
        raise ValueError("its entry_points.txt cannot be read") from None
    variant = hashlib.sha256(repr((build, sorted(map(str, tags)))).encode()).hexdigest()
    about = _about(metadata, name, version)
    contents = describe_contents(Unpacked(top), filename)
    return UploadedDistribution(filename, name, version, variant, *about, metadata, contents)


def _source(filename: str, content: IO[bytes], top: Path) -> UploadedDistribution:
    name, version = parse_sdist_filename(filename)
    if unpack(content, top, is_wheel=False, limits=LIMITS) or any(map(Path.is_symlink, top.rglob("*"))):
        raise ValueError("it holds a link")
    if not (top / "PKG-INFO").is_file():
        raise ValueError("it has no PKG-INFO")
    return UploadedDistribution(
        filename, name, version, "source", *_about(read_member(top / "PKG-INFO"), name, version)
    )


def _about(metadata: bytes, name: str, version: Version) -> tuple[str | None, dict[str, Any]]:
    """Check an archive's metadata, and return the Python that it requires and what its page shows."""
    fields, _ = parse_email(metadata.decode())
    if canonicalize_name(fields.get("name", ""), validate=True) != name or len(name) > MAX_NAME:
        raise ValueError(f"its metadata names it {fields['name']}")
    if Version(fields.get("version", "")) != version:
        raise ValueError(f"its metadata gives the version {fields['version']}")
    for requirement in map(Requirement, fields.get("requires_dist", ())):
        if requirement.url:
            raise ValueError(f"it depends on a URL for {requirement.name}; dependencies come from an index")
        if canonicalize_name(requirement.name) in ("pi", "pi-sdk"):
            raise ValueError(f"it depends on {requirement.name}, a stranger's; pi_sdk comes with pi-host")
    return printable(str(SpecifierSet(fields.get("requires_python", "")))) or None, about_of(fields)


def about_of(fields: RawMetadata) -> dict[str, Any]:
    """Return what a page shows of a release's metadata."""
    links = {"Homepage": fields.get("home_page", ""), **fields.get("project_urls", {})}
    return {
        "summary": printable(fields.get("summary", "")[:300]),
        "readme": printable(fields.get("description", "")[:MAX_README_CHARS]),
        "markdown": fields.get("description_content_type", "text/markdown").startswith("text/markdown"),
        "license": printable((fields.get("license_expression") or fields.get("license", ""))[:60]),
        "keywords": [printable(word[:40]) for word in fields.get("keywords", [])[:20]],
        "dependencies": [printable(text[:200]) for text in fields.get("requires_dist", [])[:200]],
        "links": {
            printable(label[:40]): url
            for label, url in list(links.items())[:12]
            if re.fullmatch(r"https?://[!-~]{1,500}", url)
        },
    }
