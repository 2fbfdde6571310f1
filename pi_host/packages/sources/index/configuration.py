"""Which Python indexes are asked, in which order: from flags, settings, and uv's and pip's configuration."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote, urlsplit

from pi_common.manifest import parse_toml
from pi_host.config.logins import login_entry, variable_token
from pi_host.config.places import Places
from pi_host.web.network import Headers, basic_auth, netrc_login
from pi_host.web.urls import file_path, redact
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.records import record
from pi_sdk.text import read_text

DEFAULT = "default"


@record
class Index:
    """One Python index: a server or a folder."""

    name: str
    url: str  # without credentials or a last slash
    login: tuple[str, str] | None = None

    @classmethod
    def parse(cls, text: str, name: str | None = None, base: Path | None = None) -> Self:
        """Read `URL` or `NAME=URL`. An index with no name is named by a hash of its URL.

        A path that starts with a dot counts from `base`.
        """
        if path := re.fullmatch(r"([\w.-]+=)?(/.*|\.\.?(?:/.*)?)", text := text.strip()):
            folder = Path(os.path.normpath((base or Path()) / path[2]))
            text = f"{path[1] or ''}{folder.as_uri()}" if folder.is_absolute() else text
        match = re.fullmatch(r"(?:([\w.-]+)=)?((?:https?://|file:///)[^\s?#]+)", text, re.A)
        try:
            parts = urlsplit(match[2] if match else "")
            is_valid = bool(parts.hostname or parts.scheme == "file") and parts.port != 0
        except ValueError:
            is_valid = False
        if not match or not is_valid:
            raise PiError(
                f"not the http, https or file URL of an index: {redact(text)}", "A folder is ./NAME."
            )
        url = redact(match[2]).rstrip("/")
        login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        return cls(name or match[1] or f"index-{hashlib.sha256(url.encode()).hexdigest()[:8]}", url, login)

    def with_users_login(self, env: Mapping[str, str]) -> Self:
        """Add the login that the environment holds for its name, as uv reads it, unless it has one."""
        prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', self.name.upper())}"
        user, password = env.get(f"{prefix}_USERNAME", ""), env.get(f"{prefix}_PASSWORD", "")
        return replace(self, login=(user or "__token__", password)) if password and not self.login else self

    def with_token(self, token: str | None) -> Self:
        """Add a token as its login, unless it has one."""
        return replace(self, login=("__token__", token)) if token and not self.login else self

    def as_written(self, project: Path | None) -> str:
        """Return its address for the settings.

        A folder in the project is relative, to be found in every checkout.
        """
        folder = Path(file_path(self.url))
        is_inside = project and self.url.startswith("file:") and folder.is_relative_to(project.parent)
        return f"./{os.path.relpath(folder, project)}".replace("./../", "../", 1) if is_inside else self.url

    @property
    def url_with_login(self) -> str:
        """Its URL with the login in it, for uv. Never show this."""
        login = ":".join(quote(part, safe="") for part in self.login) + "@" if self.login else ""
        return self.url.replace("://", f"://{login}", 1)

    def is_on(self, registry: str) -> bool:
        """Say whether it is served at a registry's address, or below it."""
        return f"{self.url}/".startswith(f"{registry}/")

    def headers(self, url: str) -> Headers:
        """Return the headers for a request. Credentials go only to the index's own host."""
        own = urlsplit(self.url)
        login = (self.login or netrc_login(own.hostname or "")) if urlsplit(url)[:2] == own[:2] else None
        return basic_auth(*login) if login else {}


def settings_indexes(settings: Mapping[str, Any], path: Path) -> list[Index]:
    """Read `packageIndexes` from the settings of the file at `path`."""
    table = settings.get("packageIndexes", {})
    if not isinstance(table, dict) or DEFAULT in table or not all(isinstance(v, str) for v in table.values()):
        raise PiError(f"{path}: `packageIndexes` must map names, other than {DEFAULT}, to URLs")
    try:
        return [Index.parse(f"{name}={url}", base=path.parent) for name, url in table.items()]
    except PiError as error:
        raise PiError(f"{path}: `packageIndexes`: {error.message}") from None


class Indexes:
    """All the indexes of one scope, from every place that can name one."""

    def __init__(
        self,
        given: Sequence[Index],
        users: Sequence[Index],
        projects: Sequence[Index],
        places: Places,
        only: Sequence[Index] | None = None,
    ) -> None:
        """`only` are those that policy allows, if it names any. The public one is then not asked."""
        self._only = only
        if only is not None:
            if refused := [index.url for index in given if index.url not in {each.url for each in only}]:
                raise PiError(f"the index {refused[0]} is refused by `packageIndexes` in the policy")
            urls = {each.url for each in only}
            users = [*only, *(index for index in users if index.url in urls)]
            projects = [index for index in projects if index.url in urls]
        self._given, self.users, self._projects, self._env = given, list(users), projects, places.env
        self._auth_file = places.agent_dir / "auth.json"

    @cached_property
    def given(self) -> list[Index]:
        """The indexes on the command line, each under the name that it already has, if any."""
        known = {index.url: index for index in reversed(self._configured)}
        return [
            replace(known[index.url], login=index.login or known[index.url].login)
            if index.url in known and index.name.startswith("index-")
            else self.signed_in(index.with_users_login(self._env))
            for index in self._given
        ]

    @property
    def new(self) -> list[Index]:
        """The indexes on the command line that nothing else names."""
        return [index for index in self.given if index.name not in {i.name for i in self._configured}]

    @cached_property
    def ordered(self) -> list[Index]:
        """The indexes in the order in which they are asked for a name.

        The public index is always the last.
        """
        from pi_host.packages.sources.index.uv import public_index

        indexes = [*self.given, *self._configured]
        if self._only is not None and not indexes:
            raise PiError("`packageIndexes` in the policy allows no index")
        if self._only is None and not self.named(DEFAULT):
            indexes.append(Index(DEFAULT, public_index()))
        unique = [index for n, index in enumerate(indexes) if index.url not in [i.url for i in indexes[:n]]]
        return sorted(unique, key=lambda index: len(unique) > 1 and index.url == public_index())

    def named(self, name: str | None) -> Index | None:
        """Return the index with this name, if there is one."""
        return next((index for index in [*self.given, *self._configured] if index.name == name), None)

    def headers(self, url: str) -> Headers:
        """Return the credentials of the user's index on the same server as a URL, if there is one."""
        return next(filter(None, (index.headers(url) for index in [*self.given, *self._configured])), {})

    def holding(self, name: str | None) -> list[Index]:
        """List where to look for a file that was locked from the named index.

        Its hash is known, so a mirror will do.
        """
        own = self.named(name) or (self.ordered[-1] if name == DEFAULT else None)
        return list(dict.fromkeys([*self.given, own])) if own else self.ordered

    @cached_property
    def _configured(self) -> list[Index]:
        found = [*_uv_indexes(self._env), *_pip_indexes(self._env)] if self._only is None else []
        default = [index for is_default, index in found if is_default][:1]
        extra = [index for is_default, index in found if not is_default]
        tools = [index.with_users_login(self._env) for index in extra] + [
            replace(index.with_users_login(self._env), name=DEFAULT) for index in default
        ]
        users = [index.with_users_login(self._env) for index in self.users]
        taken = {index.name for index in users + tools}  # a project cannot redefine the user's names
        projects = [index for index in self._projects if index.name not in taken]
        return [self.signed_in(index) for index in (*users, *projects, *tools)]

    def signed_in(self, index: Index) -> Index:
        """Add the token that the environment or `pi login` has for its server, unless it has a login."""
        saved = read_json(self._auth_file).get(login_entry(index.url))
        token = saved.get("key") if isinstance(saved, dict) else None
        return index.with_token(variable_token(self._env, index.url)).with_token(
            token if isinstance(token, str) else None
        )


def _config_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _listed(value: str | Sequence[str] | None, is_default: bool) -> list[tuple[bool, Index]]:
    return [
        (is_default, Index.parse(url)) for url in (value.split() if isinstance(value, str) else value or ())
    ]


def uv_settings(env: Mapping[str, str]) -> list[tuple[Path, dict[str, Any]]]:
    """Read the user's `uv.toml` and then the system's, or only the file that UV_CONFIG_FILE names."""
    if chosen := env.get("UV_CONFIG_FILE"):
        paths = [Path(chosen)]
    else:
        folders = [*filter(os.path.isabs, (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")), "/etc"]
        systems = filter(os.path.isfile, (Path(folder, "uv/uv.toml") for folder in folders))
        paths = [_config_home(env) / "uv/uv.toml", *list(systems)[:1]]
    return [(path, parse_toml(read_text(path), str(path))) for path in paths if path.is_file()]


def _uv_indexes(env: Mapping[str, str]) -> Iterator[tuple[bool, Index]]:
    for variable in ("UV_INDEX", "UV_EXTRA_INDEX_URL"):
        yield from _listed(env.get(variable), False)
    for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        yield from _listed(env.get(variable), True)
    for path, config in uv_settings(env):
        try:
            for table in config.get("index", []):
                if not table.get("explicit"):
                    yield bool(table.get("default")), Index.parse(table["url"], table.get("name"))
            for table in (config.get("pip", {}), config):
                yield from _listed(table.get("extra-index-url"), False) + _listed(
                    table.get("index-url"), True
                )
        except (KeyError, TypeError, AttributeError):
            raise PiError(f"{path}: its indexes are not as uv expects them") from None


def pip_settings(env: Mapping[str, str]) -> dict[str, str]:
    """Read what pip's files say for `pip install`."""
    import configparser

    home, chosen = Path.home(), env.get("PIP_CONFIG_FILE", "")
    folders: list[str | Path] = [
        "/etc/xdg/pip",
        "/etc",
        home / ".pip",
        home / "Library/Application Support/pip",
    ]
    paths = [Path(folder, "pip.conf") for folder in (*folders, _config_home(env) / "pip", sys.prefix)]
    values: dict[str, str] = {}
    for path in filter(os.path.isfile, [] if chosen == os.devnull else [*paths, Path(chosen)]):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(path))
        except configparser.Error:
            raise PiError(f"{path}: not a valid pip configuration") from None
        for section in filter(parser.has_section, ("global", "install")):
            values |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    return values


def _pip_indexes(env: Mapping[str, str]) -> list[tuple[bool, Index]]:
    values = pip_settings(env)
    extra = env.get("PIP_EXTRA_INDEX_URL") or values.get("extra-index-url")
    return _listed(extra, False) + _listed(env.get("PIP_INDEX_URL") or values.get("index-url"), True)
