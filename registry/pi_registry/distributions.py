"""Reading an uploaded wheel or source archive. Nothing in it is run or unpacked."""

import gzip
import hashlib
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from typing import IO, Any

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from pi_registry.contents import describe_contents, read_member
from pi_registry.names import MAX_NAME
from pi_registry.refusal import Refusal
from pi_sdk.errors import PiError
from pi_sdk.text import printable

MAX_FILES = 20_000
MAX_UNPACKED_BYTES = 512 << 20
MAX_README_CHARS = 100_000
_MAX_READ_BYTES = 1 << 20
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


@dataclass(frozen=True)
class Distribution:
    filename: str
    name: str
    version: Version
    variant: str  # two files of one release and variant would stand for each other
    requires_python: str | None
    about: dict[str, Any]
    core_metadata: bytes | None = None
    contents: dict[str, Any] | None = None  # None for a source archive


def read_distribution(filename: str, content: IO[bytes]) -> Distribution:
    if not re.fullmatch(r"\w[\w.+!-]{0,200}\.(whl|tar\.gz)", filename, re.A):
        raise Refusal(400, f"{filename[:200]!r} is not the name of a wheel or a .tar.gz source archive")
    try:
        return _wheel(filename, content) if filename.endswith(".whl") else _source(filename, content)
    except (PiError, ValueError) as error:
        raise Refusal(400, f"{filename}: {error}") from None
    except _DAMAGE as error:
        raise Refusal(400, f"{filename}: the archive is damaged: {error}") from None


def _wheel(filename: str, content: IO[bytes]) -> Distribution:
    name, version, build, tags = parse_wheel_filename(filename)
    with zipfile.ZipFile(content) as archive:
        members, paths = archive.infolist(), archive.namelist()
        _check_size(len(members), sum(member.file_size for member in members))
        for member in members:
            _check_path(member.orig_filename, is_plain=not stat.S_ISLNK(member.external_attr >> 16))
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{member.filename} is compressed in a way that installers do not read")
        if len(set(paths)) != len(paths):
            raise ValueError("it holds two files of one name")
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} is damaged")
        folders = [top for top in {path.partition("/")[0] for path in paths} if top.endswith(".dist-info")]
        if len(folders) != 1 or {f"{folders[0]}/{f}" for f in ("METADATA", "WHEEL", "RECORD")} - set(paths):
            raise ValueError("a wheel needs one .dist-info folder, with METADATA, WHEEL and RECORD")
        metadata = read_member(archive, f"{folders[0]}/METADATA")
        contents = describe_contents(archive, folders[0])
    variant = hashlib.sha256(repr((build, sorted(map(str, tags)))).encode()).hexdigest()
    return Distribution(
        filename, name, version, variant, *_about(metadata, name, version), metadata, contents
    )


def _source(filename: str, content: IO[bytes]) -> Distribution:
    name, version = parse_sdist_filename(filename)
    metadata = None
    with _Unpacked(fileobj=content, mode="rb") as unpacked, tarfile.TarFile(fileobj=unpacked) as archive:
        for count, member in enumerate(archive, 1):
            _check_size(count, member.offset_data + member.size)
            _check_path(member.name, is_plain=member.isreg() or member.isdir())
            if member.name.partition("/")[2] == "PKG-INFO" and (file := archive.extractfile(member)):
                metadata = file.read()
    if metadata is None:
        raise ValueError("it has no PKG-INFO")
    return Distribution(filename, name, version, "source", *_about(metadata, name, version))


class _Unpacked(gzip.GzipFile):
    """`tarfile` reads a header whole, whatever size it claims."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _MAX_READ_BYTES:
            raise ValueError(f"a header or its PKG-INFO is over the limit of {_MAX_READ_BYTES >> 20} MiB")
        _check_size(0, self.tell())
        return super().read(size)


def _check_size(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"it unpacks to over the limit of {MAX_FILES} files or {MAX_UNPACKED_BYTES >> 20} MiB"
        )


def _check_path(path: str, *, is_plain: bool) -> None:
    if re.search(r"^/|^[a-z]:|[\\\x00-\x1f]|//|(^|/)(\.\.?|\.git)(/|$)", path, re.I):
        raise ValueError(f"it holds an unsafe path: {path[:200]}")
    if not is_plain:
        raise ValueError(f"{path[:200]} is a link or a special file")


def _about(metadata: bytes, name: str, version: Version) -> tuple[str | None, dict[str, Any]]:
    """The Python that it requires, and what its page shows."""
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
    links = {"Homepage": fields.get("home_page", ""), **fields.get("project_urls", {})}
    about = {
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
    return printable(str(SpecifierSet(fields.get("requires_python", "")))) or None, about
