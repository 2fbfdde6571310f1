"""Reading the command lines of runners: the programs, such as npx and uvx, that download code and run it."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

__all__ = ["RunnerCall", "RunnerOption", "runner_calls"]

Ecosystem = Literal["npm", "pypi", "image"]
_RUNNERS: dict[Ecosystem, tuple[str, ...]] = {
    "npm": ("npx", "pnpx", "bunx", "bun x", "npm exec", "npm x", "pnpm dlx", "yarn dlx"),
    "pypi": ("uvx", "uv tool run", "pipx run"),
    "image": ("docker run", "podman run"),
}

_IN_NODE = re.compile(r"-[pwcC]|--(package|registry|loglevel|cache|prefix|userconfig|workspace)")
_IN_PYTHON = re.compile(
    r"-[pwcbifPC]|--(from|spec|with(-editable|-requirements)?|python(-platform)?"
    r"|(default-|extra-)?index(-url|-strategy)?|find-links|(build-)?constraints|overrides|env-file|prerelease"
    r"|resolution|exclude-newer|link-mode|cache-dir|directory|project|config-file|color"
    r"|keyring-provider|torch-backend|allow-insecure-host|[a-z-]+-package)"
)
_IN_IMAGE = re.compile(
    r"-[itdqP]*[ehlmpuvw]|--(env(-file)?|volume|mount|name|net(work)?|publish|user|workdir|pull|platform"
    r"|entrypoint|add-host|hostname|label|memory|cpus|gpus|device|dns|tmpfs|cap-(add|drop)|security-opt)"
)
_PACKAGE_SWITCH = re.compile(
    r"--|-[yqvnU]+|--(yes|quiet|silent|verbose|isolated|offline|refresh|upgrade|reinstall|native-tls|bun"
    r"|system-certs|managed-python|ignore-scripts|ignore-existing|legacy-peer-deps|(no|prefer)-[a-z-]+)"
)
_IMAGE_SWITCH = re.compile(r"-[itdqP]+|--(rm|init|interactive|tty|detach|quiet|privileged|read-only)")
# The same option can differ between them: `-f` takes a value in uv, and none in npm.
_TAKES_A_VALUE = {"npm": _IN_NODE, "pypi": _IN_PYTHON, "image": _IN_IMAGE}
_TAKES_NONE = {"npm": _PACKAGE_SWITCH, "pypi": _PACKAGE_SWITCH, "image": _IMAGE_SWITCH}
_NAMES_THE_PACKAGE = {"npm": ("--package", "-p"), "pypi": ("--from", "--spec"), "image": ()}
_ADDS_A_PACKAGE = {"npm": (), "pypi": ("--with", "-w"), "image": ()}


class RunnerOption(NamedTuple):
    """One of a runner's own options."""

    name: str
    value: str | None  # None for a switch
    place: int  # in the command line, of the word that holds its value, or else of the option
    is_known: bool


class RunnerCall(NamedTuple):
    """One use of a runner in a command line. Places count that line's words from 0."""

    runner: str  # such as "npx" or "uv tool run"
    ecosystem: Ecosystem
    places: range  # of the runner's own name
    options: Sequence[RunnerOption]
    operand: str | None  # the first word after the options: a package, a program of one, or an image
    operand_place: int

    @property
    def packages(self) -> list[str]:
        """What it downloads, as written: first the package that is run, and then those added beside it."""
        named = self._values(_NAMES_THE_PACKAGE[self.ecosystem])
        if not named and self.operand is not None:
            named = [self.operand]
        return named + self._values(_ADDS_A_PACKAGE[self.ecosystem])

    def _values(self, names: Sequence[str]) -> list[str]:
        return [option.value or "" for option in self.options if option.name in names]


def runner_calls(line: Sequence[str]) -> Iterator[RunnerCall]:
    """Find each use of a runner among the words of a command line.

    An option that is not known is taken for a switch, unless its value follows an `=`.
    """
    for start, word in enumerate(line):
        program = re.sub(r"\.(cmd|exe)$", "", os.path.basename(word).lower())
        for ecosystem, runners in _RUNNERS.items():
            for runner in runners:
                end = start + len(runner.split())
                if [program, *line[start + 1 : end]] == runner.split():
                    options, place = _read_options(ecosystem, line, end)
                    operand = line[place] if place < len(line) else None
                    yield RunnerCall(runner, ecosystem, range(start, end), options, operand, place)


def _read_options(ecosystem: Ecosystem, line: Sequence[str], place: int) -> tuple[list[RunnerOption], int]:
    """Return the options from `place` on, and the place of the first word after them."""
    options = []
    while place < len(line) and line[place].startswith("-"):
        name, equals, value = line[place].partition("=")
        takes_a_value = _TAKES_A_VALUE[ecosystem].fullmatch(name) is not None
        if equals:
            options.append(RunnerOption(name, value, place, takes_a_value))
        elif takes_a_value:
            place += 1
            options.append(RunnerOption(name, line[place] if place < len(line) else "", place, True))
        else:
            is_known = _TAKES_NONE[ecosystem].fullmatch(name) is not None
            options.append(RunnerOption(name, None, place, is_known))
        place += 1
    return options, place
