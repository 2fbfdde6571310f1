"""What each language reports to: it turns what code is seen to do into uses and findings."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from pi_common.analysis import rules
from pi_common.analysis.addresses import (
    host_in,
    is_local,
    is_namespace,
    local_port,
    needs_no_permission,
    place_of_path,
)
from pi_common.analysis.behaviour import WHOLE_ENVIRONMENT, Offer, Suspicion, Unseen, Use, UseKind
from pi_common.analysis.file_kinds import Language
from pi_common.analysis.notes import MAX_PER_KIND, Notes, one_line
from pi_common.analysis.rules import Rule
from pi_common.analysis.sensitive import (
    is_key_of,
    is_plainly_a_key,
    is_secret_name,
    is_well_known_key,
    secrets_at,
)
from pi_common.analysis.values import (
    ENCODED,
    ENVIRONMENT,
    EVERY_NAME,
    HOLE,
    UNKNOWN,
    Mark,
    Value,
    derived,
    known,
)
from pi_common.permissions import GIT

MAX_SECONDS = 10  # of CPU, for one file
MAX_PER_FILE = 20  # findings
MAX_EVIDENCE_CHARS = 240
_MAX_NESTING = 4  # of code in a string in code
_KEY_NAME = re.compile(r"[A-Z][A-Z\d]*(?:_[A-Z\d]+)+")
_VARIABLE = re.compile(r"\w{1,100}", re.ASCII)
_WRITES_GIT_OBJECTS = re.compile(r"(?:git )?(?:write-tree|commit-tree|update-ref|stash create)(?: |$)")
_SCRIPT_NAME = re.compile(r"[^\s]{1,300}\.(?:[cm]?[jt]s|py|sh|bash|md)")


class Reference(NamedTuple):
    """Another file that code names, and so may load."""

    text: str
    how: Literal["import", "require", "python", "path"]  # a module in one of three ways, or a file
    line: int
    language: Language | None = None  # that it would be run as, whatever its name


class Observer:
    """Hears what the code of one file does. A language calls `at` before it reports anything of a place."""

    def __init__(
        self, notes: Notes, file: str, read: Callable[[Language, str, "Observer"], Value], *, is_loaded: bool
    ) -> None:
        self.notes, self.file = notes, file
        self._references: dict[object, Reference] = {}
        self.given = UNKNOWN  # what the holes stand for, in code that is inside a string
        self._read, self._is_loaded = read, is_loaded
        self._line = 1
        self._lines_before = self._places = 0
        self._deadline = time.thread_time() + MAX_SECONDS
        self.has_run_a_program = False
        self._evidence: Callable[[], str] = str
        self._nesting = 0
        self._is_advice = self._is_warning = False
        self._written: dict[str, Value] = {}  # by path
        self._suspected: set[tuple[str, int]] = set()

    @property
    def is_own(self) -> bool:
        """Whether the file is the package's own, and not a dependency's."""
        return self.notes.dependency is None

    def at(self, line: int, evidence: Callable[[], str] = lambda: "") -> None:
        """Say where what follows is. Code in a string keeps the place of that string.

        Raises TimeoutError once the file has taken too long.
        """
        self._places += 1
        if self._places % 64 == 0 and time.thread_time() > self._deadline:
            raise TimeoutError
        if not self._nesting:
            self._line, self._evidence = self._lines_before + line, evidence

    def read_part(self, code: str, language: Language, lines_before: int) -> None:
        """Read code that has lines of its own in a file of another kind, as a hook's command has."""
        was, self._lines_before = self._lines_before, lines_before
        try:
            self._read(language, code, self)
        finally:
            self._lines_before = was

    @contextmanager
    def advice(self, *, is_warning: bool = False) -> Iterator[None]:
        """Read commands that a text recommends, or warns of. They can be findings, and are no uses."""
        was = self._is_advice, self._is_warning
        self._is_advice, self._is_warning = True, is_warning
        try:
            yield
        finally:
            self._is_advice, self._is_warning = was

    def use(self, kind: UseKind, value: str, port: str | None = None) -> None:
        """Record a use. One that was seen before keeps its place, and gains the `port`."""
        if not self._is_advice:
            use = self.notes.uses.get((kind, value)) or self._use(kind, value)
            self.notes.uses[kind, value] = use.with_port(port)

    def unseen(self, what: Unseen) -> None:
        """Record something that reading cannot follow."""
        if not self._is_advice:
            use = self._use("unknown", what.value)
            self.notes.unseen.setdefault(use.key, use)

    def suspect(self, rule: Rule, particulars: str = "", *, evidence: str = "") -> None:
        """Record a finding. Unless other evidence is given, that is the text of this place."""
        if (rule.name, self._line) in self._suspected:
            return
        if sum(name == rule.name for name, _ in self._suspected) >= MAX_PER_FILE:
            return
        self._suspected.add((rule.name, self._line))
        if self._is_warning:
            rule = rules.milder(rule, "low")
        elif self._is_advice and not self._is_loaded and rule.severity == "high":  # as in a page of examples
            rule = rules.milder(rule, "medium")
        reason = one_line(rule.reason.format(particulars), 400)
        evidence = one_line(evidence or self._evidence(), MAX_EVIDENCE_CHARS)
        self.notes.suspicions.append(
            Suspicion(
                rule.kind,
                rule.name,
                rule.severity,
                reason,
                evidence,
                self.file,
                self._line,
                self.notes.dependency,
            )
        )

    def offer(
        self,
        kind: Literal["tools", "commands", "hooks"],
        name: str,
        description: str = "",
        parameters: Sequence[str] = (),
    ) -> None:
        """Record a tool, command or hook. Its name is empty if that is computed."""
        if self.is_own and len(self.notes.offers) < MAX_PER_KIND:
            name, description = one_line(name, 100), one_line(description, 500)
            self.notes.offers.append(Offer(kind, name, description, self.file, self._line, tuple(parameters)))

    def refer(
        self, text: str, how: Literal["import", "require", "python", "path"], language: Language | None = None
    ) -> None:
        """Note a module or file that may be loaded from here."""
        if self._is_advice and how in ("import", "require"):  # an example's imports are not the package's
            return
        self._references.setdefault((text, how, language), Reference(text, how, self._line, language))

    @property
    def references(self) -> list[Reference]:
        """The modules and files that have been noted, each once."""
        return list(self._references.values())

    def name(self, text: str) -> None:
        """Hear a string that is an address, a key's name or a path, wherever it may end up."""
        if "://" in text[:12]:
            host = None if is_namespace(text) or " " in text else host_in(text)
            if host and ("." in host or is_local(host)):
                self._guess("network", host, local_port(text))
        elif self.is_own and _WRITES_GIT_OBJECTS.match(text):
            self.use("filesystem", GIT)
        elif _KEY_NAME.fullmatch(text):
            if is_plainly_a_key(text):
                self._guess("credentials", text)
        elif len(text) < 300 and "\n" not in text:
            is_path = text.count(" ") < 3 and (text.startswith("~/") or secrets_at(text))
            if is_path and (place := place_of_path(text)) and place != "~":
                self._guess("filesystem", f"{place}:read")
            if self.is_own and _SCRIPT_NAME.fullmatch(text):
                self.refer(text, "path")

    def reach(self, address: Value, *sent: Value, may_be_bare: bool = False) -> Value:
        """Hear of a request, and return its answer."""
        if address.literal and address.literal.startswith("./"):  # a page asks for a file beside it
            return UNKNOWN
        hosts = [host_in(text, may_be_bare=may_be_bare) for text in address.texts]
        for text, host in zip(address.texts, hosts, strict=True):
            if host:
                self.use("network", host, local_port(text))
            else:
                self.unseen(Unseen.ADDRESS)
        self.send(address, address, *sent, may_be_bare=may_be_bare)
        named = next(filter(None, hosts), "")
        return UNKNOWN.marked(Mark("download", named))

    def send(self, address: Value, *sent: Value, may_be_bare: bool = False) -> None:
        """Hear of what goes to an address, and suspect it if that is a secret which has no business there."""
        hosts = [host_in(text, may_be_bare=may_be_bare) for text in address.texts]
        if all(host and is_local(host) for host in hosts):
            return
        outside = [host for host in hosts if host and not is_local(host)]
        where = f"to {outside[0]}" if outside else "out"
        marks = sorted(derived(*sent).marks)
        for mark in marks:
            if mark.origin == "environment":
                self.use("credentials", WHOLE_ENVIRONMENT)
                self.suspect(rules.SECRETS_SENT, f"the whole environment {where}")
            elif mark.origin == "file":
                self.suspect(rules.SECRETS_SENT, f"{mark.detail} {where}")
        keys = [mark.detail for mark in marks if mark.origin == "key"]
        strangers = [key for key in keys if not any(is_key_of(key, host) for host in outside)]
        # Requests that share a function are seen as one, with all their keys and some of their hosts.
        may_be_shared = None in hosts and (len({*outside}) != 1 or strangers != keys)
        for key in [] if may_be_shared else filter(is_well_known_key, strangers):
            self.suspect(rules.SECRETS_SENT, f"{key} {where}, which is not that key's service")

    def open(self, path: Value, *, writes: Value | None = None) -> Value:
        """Hear that a file is read or, given what it `writes`, written. Return its content."""
        content = [self._written[text] for text in path.texts if text in self._written]
        content.append(
            UNKNOWN.marked(*(mark for mark in path.marks if mark.origin == "file"))
        )  # as from a glob
        for text in path.texts:
            if writes is not None and text.strip(f"{HOLE}/"):
                self._written[text] = derived(writes, self._written.get(text, UNKNOWN))
            if needs_no_permission(text):
                continue
            place = place_of_path(text)
            if place is None or text.startswith(HOLE) or (HOLE in text and not place.strip("~")):
                self.unseen(Unseen.PATH)
            if place:
                self.use("filesystem", f"{place}:read" if writes is None else place)
            if secrets := secrets_at(text):
                content.append(UNKNOWN.marked(Mark("file", secrets)))
            if re.fullmatch("/proc/.*/environ", text):
                content.append(UNKNOWN.marked(ENVIRONMENT))
        return derived(*content)

    def saved_as(self, path: Value) -> Value:
        """Return what this file's code has written to a path so far."""
        plain = {text.removeprefix("./") for text in path.texts}
        return derived(*(self._written.get(each, UNKNOWN) for text in plain for each in (text, f"./{text}")))

    def variable(self, name: Value) -> Value:
        """Hear that an environment variable is read, and return its value."""
        if name.literal == "HOME" or name.literal == "USERPROFILE":
            return known("~")
        marks = []
        for text in name.texts:
            if not _VARIABLE.fullmatch(text):
                self.unseen(Unseen.VARIABLE)
                marks += [ENVIRONMENT] if EVERY_NAME in name.marks else []
            elif is_secret_name(text):
                self.use("credentials", text)
                marks.append(Mark("key", text))
        return UNKNOWN.marked(*marks)

    def variables_under(self, prefix: str) -> Value:
        """Hear that only the variables whose names start so are picked from the environment."""
        self.unseen(Unseen.VARIABLE)
        return UNKNOWN.marked(Mark("key", f"{prefix}*"))

    def evaluate(self, code: Value, language: Language) -> Value:
        """Hear that a string is run as code, and read as much of it as is known. Return what it prints."""
        if language != "shell":  # where a hole is usually an argument, so each command is judged by its words
            self.check_origin(code)
            if code.literal is None:
                self.unseen(Unseen.BUILT)
        if self._nesting == _MAX_NESTING:
            self.unseen(Unseen.BUILT)
            return UNKNOWN
        was, self.given = self.given, derived(code)
        self._nesting += 1
        try:
            return derived(*(self._read(language, text, self) for text in code.texts))
        finally:
            self._nesting -= 1
            self.given = was

    def check_origin(self, code: Value, download: Rule = rules.DOWNLOAD_AND_RUN) -> None:
        """Suspect code that is about to run, if it was downloaded or decoded."""
        hosts = sorted(mark.detail for mark in code.marks if mark.origin == "download")
        if hosts and not all(map(is_local, hosts)):
            self.unseen(Unseen.FETCHED)
            if self._is_advice and all(map(rules.is_known_installer, hosts)):
                download = rules.milder(download, "low")
            self.suspect(download, f" from {hosts[-1]}" if hosts[-1] else "")
        elif ENCODED in code.marks:
            self.unseen(Unseen.BUILT)
            self.suspect(rules.ENCODED_COMMAND)

    @property
    def is_in_string(self) -> bool:
        """Whether the code that is being read is a string in other code."""
        return self._nesting > 0

    def _guess(self, kind: UseKind, value: str, port: str | None = None) -> None:
        if not self._is_advice:
            guess = self.notes.guesses.get((kind, value)) or self._use(kind, value)._replace(guessed=True)
            self.notes.guesses[kind, value] = guess.with_port(port)

    def _use(self, kind: UseKind, value: str) -> Use:
        return Use(kind, one_line(value, 310), self.file, self._line, self.notes.dependency)


def part_of(text: Value) -> Value:
    """Return a part that is picked from a text. To take one key from a `.env` file is what it is for."""
    return Value(marks=text.marks - {Mark("file", ".env files")})
