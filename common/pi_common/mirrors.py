"""What a registry's mirror and its clients tell each other about a release that came from elsewhere."""

import base64
import hashlib
import re
from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from pi_common.modules import LINE, MAX_MODULES, PLACE, Module, for_platform, is_inner_path, modules_of

# The systems that pi-host runs on, in npm's words. A mirror keeps the files for these and for no other.
PLATFORMS = (
    {"os": "linux", "cpu": "x64", "libc": "glibc"},
    {"os": "linux", "cpu": "arm64", "libc": "glibc"},
    {"os": "linux", "cpu": "x64", "libc": "musl"},
    {"os": "linux", "cpu": "arm64", "libc": "musl"},
    {"os": "darwin", "cpu": "x64"},
    {"os": "darwin", "cpu": "arm64"},
)
ANY_INDEX = "default"  # the mirror's Python index that has the files from every other
ID = r"pypi:[a-z0-9][a-z0-9-]{0,99}|npm:(@\w[\w.-]*/)?\w[\w.-]*|git:[!-~][ -~]*"
MAX_ID = 400


def file_key(hash_: str) -> str:
    """Turn a hash as a lock writes it into the file's name in a mirror, such as `sha512-HEX`."""
    if ":" in hash_:
        return hash_.replace(":", "-")
    algorithm, _, digest = hash_.partition("-")
    return f"{algorithm}-{base64.b64decode(digest).hex()}"


def index_key(url: str) -> str:
    """Return the name under which a mirror serves the files that came from one Python index."""
    return hashlib.sha256(url.encode()).hexdigest()[:16]


def kept_modules(modules: Sequence[Module]) -> list[Module]:
    """Pick out the npm modules that a mirror keeps: those that any of PLATFORMS would install."""
    places = {module.place for platform in PLATFORMS for module in for_platform(modules, platform)}
    return [module for module in modules if module.place in places]


def kept_wheels(names: Collection[str]) -> list[str]:
    """Pick out the files of a Python release that a mirror keeps: those for PLATFORMS.

    With none such it keeps one, since a resolver reads every platform's dependencies.
    """
    kept = [name for name in sorted(names) if not name.endswith(".whl") or is_usable_wheel(name)]
    return kept or [min(names)]


def is_usable_wheel(wheel: str) -> bool:
    """Say whether a wheel's name suits one of PLATFORMS, and a Python that pi-host runs on."""
    pythons, abis, platforms = wheel.removesuffix(".whl").split("-")[-3:]
    has_python = re.search(r"\bpy3|\bcp3(1[1-9]|[2-9]\d)", pythons) or "abi3" in abis
    has_platform = re.search(r"^any$|(linux|macosx)\w*_(x86_64|aarch64|arm64|universal2)", platforms)
    return bool(has_python and has_platform)


def _inner_path(path: str) -> str:
    if not is_inner_path(path):
        raise ValueError("must be a path inside the package")
    return path


def _hash(text: str) -> str:
    file_key(text)  # which raises if the base64 is not whole
    return text


Text = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
Word = Annotated[str, Field(max_length=200, pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+!-]*$")]
Date = Annotated[str, Field(max_length=40, pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[0-9T:.+Z -]*$")]
Hash = Annotated[
    str,
    Field(max_length=100, pattern=r"^(sha256:[0-9a-f]{64}|sha(1|256|384|512)-[A-Za-z0-9+/=]+)$"),
    AfterValidator(_hash),
]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
InnerPath = Annotated[str, Field(max_length=1000), AfterValidator(_inner_path)]
Place = Annotated[str, Field(max_length=2000, pattern=f"^(?:{PLACE.pattern})$")]


class SignedFile(BaseModel, extra="forbid"):
    """A Sigstore bundle, and the name by which it must call the file."""

    bundle: dict[str, Any]
    subject: Text


class SignedObject(BaseModel, extra="forbid"):
    """A git commit or tag that has a signature, in base64."""

    git: Annotated[str, Field(pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)?$")]


class SignedCommit(BaseModel, extra="forbid"):
    """A Sigstore bundle over the `approval_text` of a commit."""

    approval: dict[str, Any]


class Signatures(BaseModel):
    """A file's signatures: those that came from its source, and those that were added in the registry."""

    original: list[SignedFile | SignedObject] = []
    added: list[SignedFile | SignedCommit] = []


class File(BaseModel):
    """One file as its source serves it."""

    name: Word
    hash: Hash
    published: Date | None = None
    signatures: list[SignedFile | SignedObject] = Field([], max_length=60)


class Distribution(BaseModel):
    """One release of a Python package or library, with its files for every platform."""

    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,99}$")]
    version: Word
    index: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]  # see `index_key`
    files: list[File] = Field(min_length=1, max_length=1000)


class Ref(BaseModel):
    """A name that led to a release: a git tag or branch, or a dist-tag of npm."""

    follows: Literal["tag", "branch"] = "tag"
    signatures: list[SignedObject] = Field([], max_length=1)  # of an annotated tag
    # Set by the registry. Of the releases with this ref, the highest is where it was last seen at its source.
    rank: int = 0


class MirroredRelease(BaseModel):
    """A release of a package or MCP server, with the whole tree of dependencies that was chosen for it."""

    id: Annotated[str, Field(max_length=MAX_ID, pattern=f"^(?:{ID})$")]
    version: Word | None = None
    commit: Commit | None = None
    source: Text  # that installs it
    origin: Text  # the address that it was fetched from
    followed: Text | None = None  # the source from which a scheduled command brings newer releases
    is_server: bool = False  # its tree was chosen as npx or uvx would, apart from the host's libraries
    public: list[Text] = []  # the ids in its tree that anyone can fetch, and an advisory service may be told
    deprecated: Text | None = None
    archives: list[File] = Field(min_length=1, max_length=200)  # its own files, which a reviewer reads
    pack: Hash | None = None  # of a commit's git objects, from which each machine makes the archive again
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None  # as in a lock
    refs: dict[Text, Ref] = Field({}, max_length=100)  # the default branch is ""
    submodules: dict[InnerPath, Annotated[Text, Field(pattern=r"^git:.+@[0-9a-f]{40}$")]] = {}
    siblings: list[InnerPath] = []
    modules: dict[Place, str] = Field({}, max_length=MAX_MODULES)  # these two are as in a lock
    links: dict[Place, InnerPath] = Field({}, max_length=MAX_MODULES)
    distributions: list[Distribution] = Field([], max_length=1000)  # itself too, if it is from an index

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        is_git = self.id.startswith("git:")
        if {bool(self.commit), bool(self.pack), bool(self.digest), not self.version} != {is_git}:
            raise ValueError("a git release has `commit`, `pack` and `digest`, and any other has `version`")
        if len(self.archives) > 1 and not self.id.startswith("pypi:"):
            raise ValueError("only a Python package has more than one archive")
        if not all(PLACE.fullmatch(place) and LINE.fullmatch(line) for place, line in self.modules.items()):
            raise ValueError("`modules` must be as a lock writes it")
        names = [file.name for each in self.distributions for file in each.files]
        if any(name.endswith(".whl") and name.count("-") < 4 for name in names):
            raise ValueError("a wheel's name must end in its tags")
        for module in self.npm_dependencies:
            _hash(module.hash)
        return self

    @property
    def npm_dependencies(self) -> list[Module]:
        """Its npm dependencies, for every platform."""
        return modules_of(self.modules)


class OfferedRelease(MirroredRelease):
    """A release as a mirror lists it to installers, which ask for its files' signatures separately."""

    yanked: Text | None = None


def adding_server(id_: str, version: str) -> list[str]:
    """Return the arguments of `pi` that add a mirrored MCP server, from npm or an index, at one version."""
    kind, _, package = id_.partition(":")
    name = package.rpartition("/")[2]
    if name in ("mcp", "server", "mcp-server"):  # so only its scope tells it apart
        name = package.removeprefix("@")
    line = ["npx", "-y", f"{package}@{version}"] if kind == "npm" else ["uvx", f"{package}=={version}"]
    return ["mcp", "add", re.sub(r"[^\w-]", "-", name), "--", *line]
