"""What is put to the gate: code that would be installed or run, and the facts that rules go by."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from pi_common.permissions import Permissions

if TYPE_CHECKING:
    from pi_common.analysis.behaviour import Suspicion
    from pi_common.signatures import Signer
    from pi_host.config.places import Places

CandidateKind = Literal[
    "package",  # with its extensions, hooks and shell lines
    "library",  # what a package or a server needs, and a server that a package has fetched
    "server",  # a local MCP server that the user or a project lists
    "loose",  # an extension that is in no package
    "source",  # only a name and an origin: what is not fetched yet, or runs elsewhere or as part of a package
]


class Subject(NamedTuple):
    """One piece of code, as policy's patterns and signers see it."""

    name: str
    version: str | None
    origins: Sequence[str]  # such as `pypi:name` and `index:URL`, or `git:host/owner/repo`
    signer: "Signer | None" = None  # as verified on this machine

    @property
    def names(self) -> list[str]:
        """Everything that a pattern may call it."""
        return [self.name, f"{self.name}@{self.version}", *self.origins]


class NpmRelease(Protocol):
    """One npm package in a tree of dependencies."""

    @property
    def name(self) -> str:
        """Its name on npm."""

    @property
    def version(self) -> str:
        """Its exact version."""


class Needs(NamedTuple):
    """The npm packages that one thing needs in order to run."""

    owner: str  # as a refusal names it
    releases: Sequence[NpmRelease]


class Inspection(NamedTuple):
    """What the analysis suspects in a candidate's files."""

    suspicions: Sequence["Suspicion"]
    digest: str = ""  # of those files. A folder has none, so nothing in it can be accepted


Inspector = Callable[["Places"], Inspection]


class Candidate(NamedTuple):
    """Code that would be installed or run. Whoever has it in hand describes it, and `decide` judges it."""

    kind: CandidateKind
    name: str
    subjects: Sequence[Subject] = ()  # one, except for a command line that fetches several packages
    server: str | None = None  # the name of the MCP server that it is, which patterns match too
    releases: Sequence[str] = ()  # itself and its npm dependencies, as the record of recalls names them
    needs: Sequence[Needs] = ()
    submodules: Sequence[str] = ()  # the origins of the other repositories that its files come from
    is_locked: bool = True  # a lock holds its bytes
    awaits_locking: bool = False  # it downloads itself at each start, and `pi install` would lock it
    has_python: bool = False  # as extensions
    code: frozenset[str] = frozenset()  # its other kinds of code, as ids in `code_kinds`
    declared: Permissions | None = None  # what its manifest asks for
    confined_to: Permissions | None = None  # what its entry, or a bundle, holds it to
    is_users_own: bool = False  # the user wrote that entry, so widening it is their own word
    inspect: Inspector | None = None  # set if its files are here; called only by a rule that needs it

    @classmethod
    def source(cls, name: str, version: str | None, origins: Sequence[str]) -> "Candidate":
        """Describe something of which only the name and the origin are known, as before a download."""
        return cls("source", name, [Subject(name, version, origins)])

    @property
    def has_code(self) -> bool:
        """Whether it runs anything of its own. A library's code counts as that of whatever needs it."""
        if self.kind == "package":
            return self.has_python or bool(self.code)
        return self.kind in ("server", "loose")

    def names_of(self, subject: Subject) -> list[str]:
        """List everything that a pattern may call one of its subjects."""
        if not self.server:
            return subject.names
        return [*subject.names, self.server, f"{self.server}@{subject.version}"]
