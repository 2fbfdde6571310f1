"""What the analysis finds, as plain values. Reading one from a cache imports no parser."""

import hashlib
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self, get_args

from pi_common.severity import SEVERITIES
from pi_sdk.records import record

EDITION = 10  # raised whenever the same files would give another result, so that kept results are made again
# Two values of `credentials` that name no variable.
WHOLE_ENVIRONMENT = "*"
MODELS_KEYS = "your models' keys"
BASH_TOOL = "the bash tool"  # a value of `process`: it makes its own copy of the agent's tool
OTHER_SESSIONS = "other sessions"  # a value of `agent`, for which no permission is enough
MAX_PORTS = 50

UseKind = Literal["network", "process", "filesystem", "credentials", "agent", "unknown"]
USE_KINDS: tuple[UseKind, ...] = get_args(UseKind)


class Unseen(StrEnum):
    """The values of `unknown`: each is something that reading cannot follow."""

    NATIVE = "native code"
    BUILT = "code built at run time"
    FETCHED = "code fetched at run time"
    MODULE = "computed imports"
    ADDRESS = "computed addresses"
    PROGRAM = "computed commands"
    PATH = "computed paths"
    VARIABLE = "computed variable names"
    LANGUAGE = "code in other languages"
    LARGE = "files past a limit"
    UNPARSED = "code that could not be parsed"
    BUNDLED = "folders that are not entered"
    ABSENT = "code that is not in the package"


OF_WHOLE_FILES = (Unseen.NATIVE, Unseen.LANGUAGE, Unseen.LARGE, Unseen.UNPARSED, Unseen.BUNDLED)


class Use(NamedTuple):
    """One thing that code is seen to touch, and the first place where it does."""

    kind: UseKind
    value: str  # as `[permissions]` would have it; a program's name; or one of `Unseen`
    file: str  # from the top of the package or, for a Python library, of that library
    line: int
    dependency: str | None = None  # NAME@VERSION, if the file is a dependency's
    guessed: bool = False  # the code only names it there, and elsewhere uses a value that is computed
    ports: tuple[str, ...] = ()  # of a host that is this machine, as far as they are known

    @property
    def key(self) -> tuple[str, str, str]:
        """What tells it from other uses. Each of a package's own files that is not read counts apart."""
        is_whole_file = self.kind == "unknown" and self.value in OF_WHOLE_FILES and not self.dependency
        return self.kind, self.value, self.file if is_whole_file else ""

    def with_port(self, port: str | None) -> "Use":
        """Return it with one more port, up to a limit."""
        if port is None or port in self.ports or len(self.ports) == MAX_PORTS:
            return self
        return self._replace(ports=(*self.ports, port))


class Suspicion(NamedTuple):
    """A sign of a known trick. It is a reason to read the place, and no proof."""

    kind: str  # of the audit's finding: `suspicious`, `hidden-unicode` or `lookalike`
    rule: str  # such as `download-and-run`
    severity: str  # one of SEVERITIES
    reason: str  # in plain words
    evidence: str  # the package's own text, cut short and with hidden characters spelt out
    file: str
    line: int
    dependency: str | None = None
    accepted: str | None = None  # where and why a reviewer has accepted it; only a report sets this

    @property
    def id(self) -> str:
        """A short name by which a reviewer accepts it. Other lines of the file may change."""
        release = (
            self.dependency if "node_modules/" in self.file else None
        )  # which no digest of its own covers
        facts = repr((self.rule, posixpath.basename(self.file), self.reason, self.evidence, release)).encode()
        return f"{self.rule}-{hashlib.sha256(facts).hexdigest()[:8]}"


class Offer(NamedTuple):
    """A tool, command or hook that the package's own code declares."""

    kind: Literal["tools", "commands", "hooks"]
    name: str  # empty if it is computed
    description: str
    file: str
    line: int
    parameters: Sequence[str] = ()  # their names, for a tool in Python


@record
class Behaviour:
    """All that was found in a package. It can miss things, so an empty one does not mean a safe package."""

    uses: Sequence[Use] = ()  # one for each value and dependency; the package's own come first
    suspicions: Sequence[Suspicion] = ()  # the gravest first
    offers: Sequence[Offer] = ()
    scripts: Sequence[str] = ()  # the code that its skills carry, which the agent's own tools would run
    skipped: Sequence[str] = ()  # its folders of tests, examples and the like, to which nothing refers

    def __bool__(self) -> bool:
        return bool(self.uses or self.suspicions or self.offers or self.scripts)

    def of_kind(self, kind: UseKind) -> list[Use]:
        """List the uses of one kind."""
        return [use for use in self.uses if use.kind == kind]

    def as_dependency(self, label: str) -> "Behaviour":
        """Mark all of it as the doing of the dependency NAME@VERSION, for adding to what needs that."""
        return Behaviour(
            [use._replace(dependency=use.dependency or label) for use in self.uses],
            [each._replace(dependency=each.dependency or label) for each in self.suspicions],
        )

    def with_suspicions(self, more: Iterable[Suspicion]) -> Self:
        """Add findings that come from elsewhere, such as a name that looks like another."""
        return replace(self, suspicions=_gravest_first([*self.suspicions, *more]))

    def table(self) -> dict[str, Any]:
        """Return it as JSON, the way that `pi info --json` shows it and that caches keep it."""
        uses: dict[str, list[dict[str, Any]]] = {kind: [] for kind in USE_KINDS}
        for use in self.uses:
            row = {key: value for key, value in use._asdict().items() if key not in ("kind", "ports")}
            uses[use.kind].append(row | {"ports": list(use.ports)} if use.ports else row)
        return {
            "uses": uses,
            "findings": [{"id": each.id, **each._asdict()} for each in self.suspicions],
            "declares": [each._asdict() | {"parameters": list(each.parameters)} for each in self.offers],
            "scripts": list(self.scripts),
            "skipped": list(self.skipped),
        }

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Behaviour":
        """Undo `table`."""
        uses = [
            Use(kind, **each | {"ports": tuple(each.get("ports", ()))})
            for kind in USE_KINDS
            for each in table["uses"][kind]
        ]
        suspicions = [Suspicion(*map(each.get, Suspicion._fields)) for each in table["findings"]]
        offers = [Offer(**each | {"parameters": tuple(each["parameters"])}) for each in table["declares"]]
        return joined([cls(uses, suspicions, offers, table["scripts"], table["skipped"])])


def joined(parts: Iterable[Behaviour]) -> Behaviour:
    """Put several parts' behaviour together, in order and with nothing twice."""
    parts = list(parts)
    first: dict[object, Use] = {}
    for use in sorted((use for part in parts for use in part.uses), key=lambda use: use.guessed):
        first.setdefault((use.key, use.dependency), use)
    return Behaviour(
        sorted(first.values(), key=lambda use: (use.dependency or "", USE_KINDS.index(use.kind), use.value)),
        _gravest_first(each for part in parts for each in part.suspicions),
        [each for part in parts for each in part.offers],
        sorted({file for part in parts for file in part.scripts}),
        sorted({folder for part in parts for folder in part.skipped}),
    )


def _gravest_first(suspicions: Iterable[Suspicion]) -> list[Suspicion]:
    def position(each: Suspicion) -> tuple[int, str, str, int]:
        return -SEVERITIES.index(each.severity), each.dependency or "", each.file, each.line

    return sorted(dict.fromkeys(suspicions), key=position)
