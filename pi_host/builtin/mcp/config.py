"""`mcp.json`: the user's servers, with a trusted project's laid over them."""

import hashlib
import math
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pi_host.builtin.mcp.kept_secrets import KeptSecrets
from pi_host.builtin.mcp.variables import with_variables
from pi_sdk import Context, PiError
from pi_sdk.files import read_jsonc
from pi_sdk.mcp_entries import entries_in, values_used
from pi_sdk.network import NetworkRules
from pi_sdk.parsing import Matching, Section, check, check_case, check_permissions_key, section
from pi_sdk.wire import dumps

MAX_NAME = 64
EXPOSURES = ("codemode", "deferred", "direct", "hidden")
Exposure = Literal["codemode", "deferred", "direct", "hidden", "codemode-deferred"]  # the last is Pi's too
_ADDRESS = r"^[Hh][Tt][Tt][Pp][Ss]?://([^/\[\]]|\[[\dA-Fa-f:]+\])"
Url = Annotated[str, Matching(rf"{_ADDRESS}|^\$\{{", "an http or https address")]  # or a variable for one
_OVERRIDABLE = ("enabled", "exposure", "toolExposure")


@section
class ServerFields(Section):
    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str] | None = None
    cwd: str | None = None
    url: Url | None = None
    headers: dict[str, str] | None = None
    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    protocol: str | None = None
    auth: dict[str, str] | None = None
    oauth: dict[str, Any] | None = None
    enabled: bool = True
    timeout: float | None = None
    description: str | None = None
    exposure: Exposure | None = None
    tool_exposure: dict[str, Exposure] | None = None
    permissions: dict[str, Any] | None = None


@section
class McpFile(Section):
    """For the schema. Entries are checked one by one, so that a bad one costs only itself."""

    mcp_servers: dict[str, ServerFields] | None = None
    auto_enable_codemode: bool = True


@dataclass(frozen=True)
class Surroundings:
    """What a connection needs from around it."""

    cwd: Path
    agent_dir: Path
    credential: Callable[[str], Awaitable[str | None]]
    network: NetworkRules
    env: Mapping[str, str]
    admit: Callable[[str, str, Mapping[str, Any]], Awaitable[dict[str, Any]]]

    @classmethod
    def of(cls, ctx: Context) -> Self:
        network = NetworkRules.of(os.environ, ctx.settings.get("httpProxy"))
        return cls(ctx.cwd, ctx.agent_dir, ctx.credential, network, os.environ, ctx.admit_server)


@dataclass(frozen=True)
class Entry:
    name: str
    file: Path | None  # none for a package's
    fields: dict[str, Any]
    filled: Mapping[str, str] = field(default_factory=dict)  # the variables in it, which no error may show

    @property
    def prefix(self) -> str:
        return f"mcp__{self.name.replace('-', '_')}__"

    @property
    def seconds(self) -> float:
        return float(self.fields.get("timeout") or 60)

    @property
    def exposures(self) -> set[str]:
        return set(
            map(_exposure, [self.fields.get("exposure"), *self.fields.get("toolExposure", {}).values()])
        )

    def tool_name(self, own: str, *, is_shared: bool = False) -> str:
        """Return our name for one of its tools. One that is too long, or is shared, gets a hash."""
        name = self.prefix + re.sub(r"[^A-Za-z0-9_]", "_", own)
        if is_shared or len(name) > MAX_NAME:
            return f"{name[: MAX_NAME - 9]}_{hashlib.sha256(dumps([self.name, own])).hexdigest()[:8]}"
        return name

    def exposure_of(self, tool: str) -> str:
        rules = self.fields.get("toolExposure", {})
        matching = (value for pattern, value in rules.items() if fnmatchcase(tool, pattern))
        return _exposure(rules.get(tool) or next(matching, self.fields.get("exposure")))


@dataclass
class Config:
    entries: dict[str, Entry] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # each is an entry or a file that was left out
    enables_codemode: bool = True


def files_of(ctx: Context) -> list[Path]:
    users = ctx.agent_dir / "mcp.json"
    return [users, ctx.cwd / ".pi/mcp.json"] if ctx.project_trusted else [users]


def read_config(files: Sequence[Path], brought: Mapping[str, Any] | None = None) -> Config:
    """The first of `files` is the user's. They are laid over the servers that packages have `brought`."""
    config, cache_dir = Config(), files[0].parent / "cache"

    def add(name: str, file: Path | None, fields: Any) -> None:
        try:
            entry = checked(
                name, file, fields, config.entries, is_users=file == files[0], cache_dir=cache_dir
            )
            if entry.file in files[1:]:
                entry = _with_secrets(entry, files[0].parent)
            if file and entry.file == file:  # a package's have been filled in, under its grant
                filled = {**entry.filled, **values_used(entry.fields, os.environ)}
                entry = replace(entry, fields=with_variables(entry.fields, os.environ), filled=filled)
            _check_address(entry)
            config.entries[name] = entry
        except PiError as error:
            config.problems.append(error.message)
            config.entries.pop(name, None)

    for name, fields in (brought or {}).items():
        add(name, None, fields)
    for file in files:
        try:
            check_case(whole := read_jsonc(file), ["mcpServers"], str(file))
            if not isinstance(servers := whole.get("mcpServers", {}), dict) or "servers" in whole:
                raise PiError(f'{file}: the servers must be in an object named "mcpServers"')
        except PiError as error:
            config.problems.append(error.message)
            continue
        config.enables_codemode = whole.get("autoEnableCodemode", config.enables_codemode) is not False
        for name, fields in entries_in(servers).items():
            is_switch = isinstance(fields, dict) and fields and {*fields} <= {*_OVERRIDABLE}
            if name in config.entries or not is_switch:  # or else it is for a package that is gone
                add(name, file, fields)
    return config


def checked(
    name: str,
    file: Path | None,
    fields: Any,
    known: dict[str, Entry],
    *,
    is_users: bool,
    cache_dir: Path | None = None,
) -> Entry:
    where = _where(file, name)

    def need(condition: object, problem: str) -> None:
        if not condition:
            raise PiError(f"{where}: {problem}")

    need(re.fullmatch(r"[A-Za-z0-9_-]+", name), "a name may hold only letters, digits, _ and -")
    fields = check(ServerFields, fields, where, cache_dir)
    check_case(fields, _OVERRIDABLE, where)
    need(all(math.isfinite(v) for v in fields.values() if isinstance(v, float)), "a number is out of range")
    entry = Entry(name, file, fields)
    if name in known and not fields.keys() & {"command", "url", "type"}:
        check_permissions_key(fields, where)
        need(
            "permissions" not in fields,
            "`permissions` belongs with its command, or on the package that brings it",
        )
        changes = {key: fields[key] for key in _OVERRIDABLE if key in fields}
        return replace(known[name], fields=known[name].fields | changes)
    need(
        all(each.prefix != entry.prefix or each.name == name for each in known.values()), "its name is taken"
    )
    need(("command" in fields) != ("url" in fields), "it needs either a command or a url")
    if "auth" in fields:
        need(
            is_users and "provider" in fields["auth"],
            "auth names a provider, and only in the user's own file",
        )
    return entry


def _check_address(entry: Entry) -> None:
    """Judge a server's address now that its variables are filled in."""
    url, where = entry.fields.get("url") or "", _where(entry.file, entry.name)
    if not entry.fields.get("enabled", True) and url.startswith("$"):  # it is off, and its variable is unset
        return
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = None
    if parts is None or (url and not re.match(_ADDRESS, url)):
        raise PiError(f"{where}: url must be an http or https address, once its variables are filled in")
    is_private = parts.scheme == "https" or parts.hostname in ("localhost", "127.0.0.1", "::1")
    if "auth" in entry.fields and not is_private:
        raise PiError(f"{where}: auth needs https")


def _with_secrets(entry: Entry, agent_dir: Path) -> Entry:
    """A project's entry, with what its placeholders stand for."""
    assert entry.file
    try:
        kept = KeptSecrets(agent_dir, entry.file.parent.parent)
        fields = kept.filled(entry.name, entry.fields, os.environ)
        filled = values_used(entry.fields, kept.values(entry.name, entry.fields) | dict(os.environ))
        return replace(entry, fields=fields, filled={**entry.filled, **filled})
    except PiError as error:
        raise PiError(f"{_where(entry.file, entry.name)}: {error.message}") from None


def _where(file: Path | None, name: str) -> str:
    return f"{file or 'a package'}: server {name}"


def _exposure(value: str | None) -> str:
    return (value or "codemode").removesuffix("-deferred")
