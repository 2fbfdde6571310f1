"""Turning a stranger's `server.json` into the arguments of `pi mcp add`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pi_host.packages.scopes.servers import ServerEntry
from pi_host.packages.search.allowed import DEFAULT_INDEX
from pi_host.packages.search.server_json import (
    Argument,
    Input,
    NamedInput,
    Package,
    Server,
    Template,
    Transport,
)
from pi_host.packages.sources.ranges import npm_exact
from pi_host.security.gate.candidate import Candidate

_OTHER_PACKAGES = {"oci": "a container image", "nuget": "a NuGet package", "mcpb": "an MCP bundle"}
_NPM_NAME = re.compile(r"(@\w[\w.-]*/)?\w[\w.-]*", re.A)
_PYTHON_NAME = re.compile(r"\w[\w.-]*", re.A)
_PYTHON_VERSION = re.compile(r"\d+(\.\d+)*([.-]?(a|b|rc|alpha|beta|post|dev)\.?\d*)*", re.A)


class CannotRun(Exception):
    """No command can be offered for one way to run a server. The message says why."""


class Addition(NamedTuple):
    """One way to add a server."""

    arguments: Sequence[str]  # for `pi`
    variables: Sequence[str]  # that the user must set
    candidate: Candidate


def entry_name(server: Server) -> str:
    """Name a server for `mcp.json`. Its publisher is in the name, since many are called just `mcp`."""
    namespace, _, own = server.name.partition("/")
    publisher = namespace.rpartition(".")[2]
    has_publisher = re.match(rf"{re.escape(publisher)}([._-]|$)", own, re.I)
    name = own if has_publisher else f"{publisher}-{own}"
    return name.replace(".", "-").strip("-") or "server"


def add_package(server: Server, package: Package) -> Addition:
    """Return the command that locks a server's package at its exact version, and runs it."""
    name, inputs = entry_name(server), _Inputs(server)
    line = _runner(package)
    if package.transport.type != "stdio":
        raise CannotRun("it must be started by hand, and then reached over HTTP")
    if set(inputs.words(package.runtime_arguments or ())) - {"-y", "--yes"}:
        raise CannotRun(f"it needs options for {line[0]} itself")
    line += inputs.words(package.package_arguments or ())
    env = inputs.pairs(package.environment_variables or ())

    entry = ServerEntry(name, {"command": line[0], "args": line[1:], "env": env})
    if entry.download is None:
        raise CannotRun("what it would fetch cannot be locked")
    [source] = entry.download.sources
    origins = [source.origin, DEFAULT_INDEX] if package.registry_type == "pypi" else [source.origin]
    candidate = Candidate.source(source.name, package.version, origins)._replace(server=name)
    return Addition(["mcp", "add", name, *_flags("--env", env), "--", *line], inputs.variables, candidate)


def add_remote(server: Server, remote: Transport) -> Addition:
    """Return the command that adds a server by its address."""
    name, inputs = entry_name(server), _Inputs(server)
    url = inputs.filled(remote.url, remote.variables or {})
    if remote.type not in ("streamable-http", "sse") or not re.fullmatch(r"https?://[^\s/]\S*", url):
        raise CannotRun("it has no HTTP address")
    headers = inputs.pairs(remote.headers or ())
    try:
        [subject] = ServerEntry(name, {"url": url}).subjects
    except ValueError:
        raise CannotRun("it has no HTTP address") from None
    arguments = ["mcp", "add", name, "--url", url, *_flags("--header", headers)]
    return Addition(arguments, inputs.variables, Candidate.source(name, None, subject.origins))


def _runner(package: Package) -> list[str]:
    """Return the start of the command line, up to the package and its version."""
    name, version = package.identifier, package.version or ""
    if package.registry_type == "npm":
        if _NPM_NAME.fullmatch(name) and version.isascii() and npm_exact(version):
            return ["npx", "-y", f"{name}@{npm_exact(version)}"]
    elif package.registry_type == "pypi":
        if _PYTHON_NAME.fullmatch(name) and _PYTHON_VERSION.fullmatch(version):
            return ["uvx", f"{name}=={version}"]
    else:
        raise CannotRun(f"it is {_OTHER_PACKAGES.get(package.registry_type, 'an unknown kind of package')}")
    raise CannotRun("it names no exact release")


def _flags(flag: str, pairs: Mapping[str, str]) -> list[str]:
    return [word for name, value in pairs.items() for word in (flag, f"{name}={value}")]


def _literal(text: str) -> str:
    """Refuse text that `mcp.json` would not take as it is: `$` reads a variable, and `!` runs a command."""
    if "$" in text or text.lstrip().startswith("!") or not text.isprintable():
        raise CannotRun("its entry has a value that could read your variables or run a command")
    return text


def _in_capitals(text: str) -> str:
    return "_".join(re.findall(r"[A-Z0-9]+", text.upper()))


class _Inputs:
    """Writes a server's inputs, and gathers the variables that stand for those which the user must give."""

    def __init__(self, server: Server) -> None:
        self._namespace, _, self._own_name = server.name.partition("/")
        self.variables: list[str] = []

    def words(self, arguments: Sequence[Argument]) -> list[str]:
        """Write the arguments that are fixed or required."""
        words: list[str] = []
        for each in arguments:
            is_positional = each.type == "positional"
            if not (each.is_required or each.value is not None or (is_positional and each.default)):
                continue
            if is_positional:
                words.append(self._text(each.value_hint or f"argument_{len(words) + 1}", each))
            elif each.format == "boolean" and each.value is None:
                words.append(_literal(each.name))
            else:
                words += filter(None, [_literal(each.name), self._text(each.name, each)])
        return words

    def pairs(self, inputs: Sequence[NamedInput]) -> dict[str, str]:
        """Write the environment variables or headers that are fixed or required."""
        wanted = [each for each in inputs if each.is_required or each.value is not None]
        if not all(re.fullmatch(r"\w[\w.-]*", each.name, re.A) for each in wanted):
            raise CannotRun("its entry has a variable or header with no valid name")
        return {each.name: self._text(each.name, each) for each in wanted}

    def filled(self, template: str, variables: Mapping[str, Input]) -> str:
        """Put in each `{name}` that is among the variables."""

        def value_of(use: re.Match[str]) -> str:
            return self._text(use[1], variables[use[1]]) if use[1] in variables else use[0]

        text = re.sub(r"\{([^{}]+)\}", value_of, _literal(template))
        _literal(text.replace("${", "{"))  # an empty value may have moved a `!` to the start
        return text

    def _text(self, name: str, given: Input) -> str:
        if given.value is not None:
            variables = given.variables if isinstance(given, Template) else None
            return self.filled(given.value, variables or {})
        if given.default is not None:
            return _literal(given.default)
        # The double underscore ends the namespace, so no name can reach into another publisher's variables.
        variable = f"MCP_{_in_capitals(self._namespace)}__{_in_capitals(f'{self._own_name}_{name}')}"
        if variable not in self.variables:
            self.variables.append(variable)
        return f"${{{variable}}}"
