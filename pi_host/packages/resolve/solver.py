"""Choosing versions of Python distributions for every platform at once, which uv does."""

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement

from pi_common.layouts.interface import canonical
from pi_host.packages.lock import Pin
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.sources.cooldowns import Cooldown, strictest
from pi_host.packages.sources.host import host_libraries
from pi_host.packages.sources.index.configuration import Index
from pi_host.packages.sources.index.uv import run_uv
from pi_host.packages.sources.interface import RuledOut
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.parsing import parse_source
from pi_host.packages.sources.ranges import is_exact
from pi_host.packages.sources.wheel.origin import suitable_files
from pi_host.security.gate.candidate import Candidate
from pi_host.security.gate.decide import decide
from pi_host.security.gate.decision import Refused
from pi_sdk.errors import PiError

OLDEST_PYTHON = "3.11"
_PIN = re.compile(r"^([\w.-]+)==(\S+)(?: ; (.*))?\n((?:[ \t]+#.*\n)*)", re.M)
_NOISE = re.compile(r"(?m)^(warning: Requirements|.*(error sending request|client error \(|tcp connect)).*\n")
# By version: the rule for which it is too young, or None if it is denied.
_LeftOut = dict[str, Cooldown | None]


class NoSolution(PiError):
    """No set of versions answers all the requirements. The message is uv's explanation."""


@dataclass(frozen=True)
class _Choice:
    name: str
    version: str
    marker: str | None
    index: Index
    needed_by: list[str]


@dataclass(frozen=True)
class Solver:
    """Has uv choose versions, and keeps out those that are denied or too young."""

    fetcher: Fetcher
    locked: Sequence[Pin]  # all that the lock had: a version that is chosen again keeps its hashes
    kept: Sequence[Pin]  # those that should not move
    provided: Collection[str]  # names that local and git packages answer for
    alone: bool = False  # the host's libraries are not there for it
    limits: Sequence[str] = ()  # requirements that hold for a distribution if it is needed at all

    def solve(self, requirements: Sequence[str]) -> list[Pin]:
        """Return a pin for each distribution that these requirements need, on any platform."""
        self.fetcher.network.require(", ".join(sorted(set(requirements))[:5]))
        exact = {canonical(r.name) for r in map(Requirement, requirements) if is_exact(str(r.specifier))}
        young: dict[str, _LeftOut] = {}
        while True:
            try:
                choices = self._choose(requirements, [f"{n}!={v}" for n in young for v in sorted(young[n])])
            except NoSolution as error:
                if stranded := self._stranded(error.message):
                    return replace(self, kept=[*self.kept, *stranded]).solve(requirements)
                for name in re.findall(r"([\w.-]+)\S* was not found in the package registry", error.message):
                    self.fetcher.python.first_with(name)  # uv says that of an index that wants a login, too
                for name, versions in young.items():
                    for version in versions:
                        if denial := self._denial(name, version):
                            raise denial from None
                rules = [rule for versions in young.values() for rule in versions.values() if rule]
                if rules:
                    raise strictest(rules).refusal(", ".join(sorted(young))) from None
                raise
            found = [pair for pair in in_parallel(partial(self._left_out, exact=exact), choices) if pair[1]]
            if not found:
                return in_parallel(partial(self._pin, choices=choices), choices)
            for name, versions in found:
                young.setdefault(name, {}).update(versions)

    def _stranded(self, explanation: str) -> list[Pin]:
        """List the locked releases that were yanked with nothing to move to.

        They stay, so that the rest can move.
        """
        names = set(re.findall(r"[\w-]+", explanation)) if "yanked" in explanation else set()
        stranded = []
        for pin in (pin for pin in self.locked if pin.index and pin.id[5:] in names and pin not in self.kept):
            notices = self.fetcher.notices(parse_source(pin.id, Path()), pin)
            if any(notice.kind == "yanked" for notice in notices):
                stranded.append(pin)
                if suitable_files(pin):
                    self.fetcher.asked[self.fetcher.origins["index"].key(pin)] = notices
        return stranded

    def _choose(self, requirements: Sequence[str], constraints: list[str]) -> list[_Choice]:
        """Hold every kept version if that can be done, else only packages', else just prefer them."""
        holds = [_lines(self.kept), _lines([pin for pin in self.kept if not pin.library]), ()]
        running = f"{sys.version_info.major}.{sys.version_info.minor}"
        attempts = [(hold, python) for hold in holds for python in (OLDEST_PYTHON, running)]
        for hold, python in dict.fromkeys(attempts):
            try:
                return self._parse(self._compile(requirements, [*constraints, *self.limits, *hold], python))
            except RuledOut:
                raise
            except PiError as error:
                if "No solution" not in error.message:
                    reason = _NOISE.sub("", error.message).removeprefix("error: ")
                    raise PiError(f"could not resolve the Python packages: {reason}") from None
                failure = NoSolution(_explanation(error.message))
        raise failure

    def _compile(self, requirements: Sequence[str], constraints: Sequence[str], python: str) -> str:
        folder = self.fetcher.store.scratch()
        folder.mkdir()
        excluded = [] if self.alone else [*host_libraries(), *self.provided, "pi", "pi-sdk"]
        files = {
            "wanted": requirements,
            "constraints": constraints,
            "excludes": excluded,
            "out": _lines(self.kept),
        }
        for name, lines in files.items():
            (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(set(lines))))
        arguments = (
            *("pip", "compile", "wanted.txt", "--constraints=constraints.txt", "--excludes=excludes.txt"),
            *(
                "--output-file=out.txt",
                "--universal",
                f"--python-version={python}",
                "--emit-index-annotation",
            ),
            *("--only-binary=:all:", *(f"--no-binary={name}" for name in self.fetcher.python.builds)),
            *("--no-sources", "--no-header", "--refresh", f"--directory={folder}"),
        )
        with self.fetcher.python.uv_environment() as env:
            run_uv(*arguments, env=env)
        return (folder / "out.txt").read_text()

    def _parse(self, output: str) -> list[_Choice]:
        python = self.fetcher.python
        by_url = {python.as_served(index).url.lower(): index for index in python.indexes.ordered}
        choices = []
        for name, version, marker, notes in _PIN.findall(output):
            origin = re.search(r"# from (\S+)", notes)
            url = Index.parse(origin[1]).url.lower() if origin else ""
            index = by_url.get(url) or python.owner_of(canonical(name))  # to which uv was sent on
            if index is None:
                raise PiError(f"{name} {version} does not come from a configured index")
            needed_by = re.findall(
                r"#(?: via| ) +([a-z0-9][\w.-]*)$", notes.replace("# via ", "# via  "), re.M
            )
            choices.append(_Choice(canonical(name), version, marker or None, index, needed_by))
        return choices

    def _denial(self, name: str, version: str | None) -> Refused | None:
        """Return policy's `deny` of one version or, with none, of every version."""
        return decide(Candidate.source(name, version, [f"pypi:{name}"]), self.fetcher.rules).refusal_by(
            "deny"
        )

    def _left_out(self, choice: _Choice, exact: Collection[str]) -> tuple[str, _LeftOut]:
        """Return the versions to keep from uv: its choice if denied or, if too young, all that are."""
        name = choice.name
        is_denied = self._denial(name, choice.version) and not self._denial(name, None)
        if is_denied and name not in exact:
            return name, {choice.version: None}
        if self._locked(name, choice.version):
            return name, {}
        young = self.fetcher.python.young_versions(choice.index, name, is_exact=name in exact)
        if choice.version not in young:
            return name, {}
        return name, {version: rule for version, rule in young.items() if not self._locked(name, version)}

    def _locked(self, name: str, version: str) -> Pin | None:
        return next(
            (p for p in self.locked if (p.id, p.version) == (f"pypi:{name}", version) and p.index), None
        )

    def _pin(self, choice: _Choice, choices: Sequence[_Choice]) -> Pin:
        pin = self._locked(choice.name, choice.version)
        if pin:
            self._check_no_namesake(pin, choice)
        if pin is None:
            self._check_index(choice)
            pin = replace(self.fetcher.python.pin(choice.index, choice.name, choice.version), library=True)
            pin = replace(pin, index=self._locked_name(choice) or pin.index)
        elif pin not in self.kept and not suitable_files(pin):  # wheels for a new Python come later
            published = self.fetcher.python.pin(choice.index, choice.name, choice.version)
            pin = replace(pin, files={**published.files, **pin.files})
        is_forked = sum(other.name == choice.name for other in choices) > 1
        needs = {f"pypi:{other.name}" for other in choices if choice.name in other.needed_by}
        return replace(pin, marker=choice.marker if is_forked else None, dependencies=tuple(sorted(needs)))

    def _check_no_namesake(self, pin: Pin, choice: _Choice) -> None:
        """A reserved name may have been locked from another index, at a version that its owner has too."""
        python = self.fetcher.python
        if not python.owner_of(choice.name):
            return
        own = {file.hash for file in python.release(choice.index, choice.name, choice.version)}
        if own.isdisjoint(pin.files.values()):
            raise RuledOut(
                f"{choice.name} is an organisation's name on {choice.index.url}, "
                f"and the files that are locked for {choice.version} are not the ones there",
                "Remove it, or the package that needs it, and install it again.",
            )

    def _locked_name(self, choice: _Choice) -> str | None:
        """The lock's name for its index, where this user has another for the same URL."""
        names = (pin.index for pin in self.locked if pin.id == f"pypi:{choice.name}")
        known = filter(None, map(self.fetcher.python.indexes.named, names))
        return next((index.name for index in known if index.url == choice.index.url), None)

    def _check_index(self, choice: _Choice) -> None:
        """A name stays with its index, even when that one loses it or is not configured here."""
        was = next((pin.index for pin in self.locked if pin.id == f"pypi:{choice.name}" and pin.index), None)
        indexes = self.fetcher.python.indexes
        if (
            was
            and choice.index not in indexes.given
            and was not in (choice.index.name, self._locked_name(choice))
        ):
            raise PiError(
                f"{choice.name} was locked from the index {was}, and would now come from {choice.index.url}",
                f"If that is meant, pass --index {choice.index.url}",
            )


def _lines(pins: Sequence[Pin]) -> tuple[str, ...]:
    return tuple(f"{pin.id[5:]}=={pin.version}" + (f" ; {pin.marker}" if pin.marker else "") for pin in pins)


def _explanation(output: str) -> str:
    """uv's reasoning, less its heading and its hints about its own flags."""
    reasoning = re.split(r"\n\s*hint:", output[output.find("Because") :] if "Because" in output else output)[
        0
    ]
    return "\n".join(line.strip() for line in reasoning.splitlines() if line.strip())
