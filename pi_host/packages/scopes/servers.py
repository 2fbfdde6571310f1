"""What an entry of `mcp.json` asks for: the packages that its `npx` or `uvx` would fetch, and its grant."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from pi_common.manifest import permissions_in
from pi_common.permissions import Permissions
from pi_host.packages.scopes.entries import Listed
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parsing import parse_source
from pi_host.security.audit.mcp_pins import downloads
from pi_host.security.gate.candidate import Subject
from pi_sdk.errors import PiError
from pi_sdk.files import read_jsonc
from pi_sdk.mcp_entries import VARIABLE, entries_in
from pi_sdk.parsing import check_case
from pi_sdk.records import record
from pi_sdk.runners import RunnerCall, runner_calls

# A command line can be locked if it starts with one of these runners, and has only these options.
_LOCKABLE = ("npx", "npm exec", "uvx", "uv tool run")
_HARMLESS = (
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--prefer-offline",
    "--isolated",
    "--no-progress",
    "--",
)
_NAMES_THE_PACKAGE = {"npm": ("-p", "--package"), "pypi": ("--from",)}
_ADDS_A_PACKAGE = {"npm": (), "pypi": ("--with",)}
# With one of these, it would fetch from somewhere that the lock does not know.
_ELSEWHERE = re.compile(r"npm_config_.*registry|UV_.*(INDEX|PYTHON|FIND_LINKS|CONSTRAINT|OVERRIDE).*", re.I)


@record
class Download:
    """What an `npx` or `uvx` command line would fetch, and what it would then run."""

    sources: Sequence[Source]  # the server's own first
    program: str | None  # None is the package's usual one
    arguments: Sequence[str]


@record
class ServerEntry:
    """One entry of an `mcp.json`, as the package manager sees it."""

    name: str
    fields: Mapping[str, Any]
    owner: str | None = None  # the id of the package that brings it
    file: Path | None = field(default=None, compare=False)  # that lists it, if it was read from there

    @property
    def key(self) -> str:
        """The name that its pins give it, which for a package's server includes that package's id."""
        return f"{self.owner}/{self.name}" if self.owner else self.name

    @property
    def is_whole(self) -> bool:
        """Whether it names a server, and does not only adjust one."""
        return "command" in self.fields or "url" in self.fields

    @property
    def words(self) -> list[str]:
        """Its command and arguments."""
        arguments = self.fields.get("args")
        return [
            str(self.fields.get("command", "")),
            *map(str, arguments if isinstance(arguments, list) else ()),
        ]

    @property
    def permissions(self) -> Permissions | None:
        """The permissions that the entry confines it to, or None for full access."""
        return permissions_in(self.fields, f"the MCP server {self.name}")

    @property
    def digest(self) -> str:
        """A hash of what it starts or reaches. While no lock holds it, findings are accepted for this."""
        return (
            f"sha256:{hashlib.sha256(json.dumps([self.words, self.fields.get('url')]).encode()).hexdigest()}"
        )

    @property
    def variables_set(self) -> list[str]:
        """The names of the variables that its `env` sets."""
        env = self.fields.get("env")
        return list(env) if isinstance(env, dict) else []

    @property
    def variables_read(self) -> list[str]:
        """The names of the user's variables that it asks for."""
        anywhere = json.dumps([self.fields.get(key) for key in ("command", "args", "cwd", "url")])
        secrets = json.dumps([self.fields.get(key) for key in ("env", "headers", "oauth")]).replace("$$", "")
        braced = [name for name, _ in VARIABLE.findall(anywhere + secrets)]
        return sorted({*braced, *re.findall(r"\$([A-Za-z_]\w*)", secrets)})

    @property
    def is_enabled(self) -> bool:
        """Whether the entry is switched on."""
        return self.fields.get("enabled") is not False

    @property
    def spec(self) -> str:
        """Where it comes from, without any argument, path or query, as those may be secrets."""
        if self.download:
            return self.download.sources[0].spec
        return self._origin if "url" in self.fields else f"command:{self.words[0]}"

    @cached_property
    def download(self) -> Download | None:
        """What its command would fetch, or None if it is of a kind that cannot be locked."""
        env = self.fields.get("env")
        if isinstance(env, dict) and any(map(_ELSEWHERE.fullmatch, env)):
            return None
        call = next(runner_calls(self.words), None)
        if call is None or call.places.start != 0 or call.runner not in _LOCKABLE:
            return None
        try:
            return _download(call, self.words)
        except PiError:
            return None

    @property
    def listed(self) -> list[Listed]:
        """The entries of `packages` that would ask for the same downloads."""
        grant = {} if self.permissions is None else {"permissions": self.fields["permissions"]}
        sources = self.download.sources if self.download else ()
        return [Listed({"source": source.spec, **grant}, source) for source in sources]

    @property
    def subjects(self) -> list[Subject]:
        """What policy judges where no lock says more: each download, or else its address or its program."""
        if "url" in self.fields:
            path = urlsplit(str(self.fields["url"])).path or "/"
            path = urlsplit(urljoin("http://host/", f".{path}")).path  # with `..` resolved, as it is sent
            return [Subject(self.name, None, [self._origin + path, self._origin])]
        subjects = []
        for spec in downloads(self.words):
            try:
                source = parse_source(spec, Path("/"))
                subjects.append(Subject(source.name, source.want.lstrip("=") or None, [source.origin]))
            except PiError:
                subjects.append(Subject(self.name, None, [spec]))
        return subjects or [Subject(self.name, None, [self.spec])]

    def asking_for(self, specs: Sequence[str]) -> list[str]:
        """Return its `args`, changed to ask for these versions of the same packages."""
        assert self.download
        words = self.words[1:]
        for new in (parse_source(spec, Path("/")) for spec in specs):
            for old in (source for source in self.download.sources if source.id == new.id):
                was, now = (source.spec.partition(":")[2] for source in (old, new))
                at = next(n for n, word in enumerate(words) if word == was or word.endswith(f"={was}"))
                words[at] = words[at].removesuffix(was) + now
        return words

    @property
    def _origin(self) -> str:
        if variable := VARIABLE.match(str(self.fields["url"])):  # which is filled in as the server starts
            return f"${{{variable[1]}}}"
        try:
            url = urlsplit(str(self.fields["url"]))
            port = "" if url.port in (None, {"https": 443}.get(url.scheme, 80)) else f":{url.port}"
        except ValueError:
            return "not a URL"
        host = (url.hostname or "").rstrip(".")
        return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{port}"


def servers_of(scope: ScopeFiles) -> list[ServerEntry]:
    """List a scope's servers.

    This leaves out entries that only adjust one of the user's, and malformed ones, which the agent reports.
    """
    return [entry for entry in entries_of(scope) if entry.is_whole]


def entries_of(scope: ScopeFiles) -> list[ServerEntry]:
    """List the entries of a scope's `mcp.json`, with those that only adjust a server from elsewhere."""
    check_case(whole := read_jsonc(path := scope.folder / "mcp.json"), ["mcpServers"], str(path))
    servers = whole.get("mcpServers")
    return [
        ServerEntry(name, fields, file=path)
        for name, fields in (entries_in(servers).items() if isinstance(servers, dict) else ())
        if isinstance(fields, dict) and re.fullmatch(r"[\w-]+", name)
    ]


def _download(call: RunnerCall, words: Sequence[str]) -> Download | None:
    """Say what a runner would fetch, unless the lock cannot stand in for an option or a source."""
    naming, adding = _NAMES_THE_PACKAGE[call.ecosystem], _ADDS_A_PACKAGE[call.ecosystem]
    for option in call.options:
        if option.name not in (*naming, *adding) and (option.name not in _HARMLESS or option.value):
            return None
    named = [option for option in call.options if option.name in naming]
    if call.operand is None or len(named) > 1:
        return None
    sources = [parse_source(f"{call.ecosystem}:{each}", Path("/")) for each in call.packages]
    is_from_elsewhere = any(re.search(r"[:/$]", source.want) for source in sources)
    if is_from_elsewhere or len({source.id for source in sources}) < len(sources):
        return None
    if call.ecosystem == "pypi":  # `name@1` is exactly 1 to uvx
        sources = [replace(s, want=f"=={s.want}") if s.want[:1].isdigit() else s for s in sources]
    return Download(sources, call.operand if named else None, words[call.operand_place + 1 :])
