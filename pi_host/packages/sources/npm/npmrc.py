"""The user's npm configuration: which registry serves a name, and the credentials for a URL."""

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pi_host.config.places import Places
from pi_host.packages.sources.cooldowns import Cooldown
from pi_host.packages.sources.npm.cooldown import EXCLUDE, Layer, cooldown_in
from pi_host.packages.sources.npm.program import NpmProgram
from pi_host.security.programs import search_path
from pi_host.web.network import Headers, basic_auth
from pi_sdk.errors import PiError
from pi_sdk.network import NetworkRules
from pi_sdk.text import read_text

_UNSET = ("", "null", "false")


class NpmConfig:
    """npm's settings: the user's files and variables and, as far as it is trusted, the project's."""

    def __init__(self, places: Places, project: Path | None = None, *, trusted: bool = False) -> None:
        self._env, self._project, self._trusted = places.env, project, trusted
        self.program = NpmProgram(places)

    def registry(self, name: str) -> str:
        """Return the URL of the registry that serves a name."""
        scoped = _scope_key(name)
        configured = self._values.get(key := scoped if self._values.get(scoped) else "registry")
        if configured and "://" not in configured:
            raise PiError(f"`{key}` in .npmrc or an npm_config variable must start with https:// or http://")
        registry = configured or self._npm_default
        if registry is None:
            raise PiError("no npm registry is configured", "Put `registry=URL` in ~/.npmrc, or install npm.")
        return registry.rstrip("/")

    def has_own_registry(self, name: str) -> bool:
        """Say whether a name's scope is sent to another registry than names with no scope."""
        if not self._values.get(_scope_key(name)):
            return False
        return self.registry(name) != self._unscoped_registry(self._values)

    def is_redirected(self, name: str) -> bool:
        """Say whether a name has a registry named for its scope, or one that only the project chooses."""
        if self._values.get(_scope_key(name)):
            return True
        if self._values.get("registry") == self._users.get("registry"):
            return False
        return self._unscoped_registry(self._values) != self.usual_registry()

    def usual_registry(self) -> str:
        """Return the user's registry for names with no scope, whatever the project says."""
        return self._unscoped_registry(self._users)

    def _unscoped_registry(self, values: Mapping[str, str]) -> str:
        """Return the registry for names with no scope, or nothing if there is none, as without npm."""
        return (values.get("registry") or self._npm_default or "").rstrip("/")

    def headers(self, url: str, name: str) -> Headers:
        """Return the credentials for a URL that serves the package `name`.

        As in npm, a URL with none of its own gets those of the package's registry, if that is on its host.
        """
        registry = self.registry(name)
        is_same_host = url.split("/")[:3] == registry.split("/")[:3]
        return self._credentials(url) or (self._credentials(f"{registry}/") if is_same_host else {})

    def _credentials(self, url: str) -> Headers:
        """Return the credentials of the longest `//host/path/` that a URL is under."""
        place = re.sub(r"^\w+:", "", url)
        while len(place := place.rpartition("/")[0]) > 2:
            token, basic, user, password = (
                self._values.get(f"{place}/:{key}") or self._values.get(f"{place}:{key}")
                for key in ("_authToken", "_auth", "username", "_password")
            )
            if token or basic:
                header = f"Bearer {token}" if token else f"Basic {basic}"
                if not (header.isascii() and header.isprintable()):
                    raise PiError(f"the npm credentials for {place} hold characters that a header cannot")
                return {"Authorization": header}
            if user and password:
                try:
                    return basic_auth(user, base64.b64decode(password).decode())
                except ValueError:
                    raise PiError(f"the npm `_password` for {place} is not base64") from None
        return {}

    def rules(self, usual: NetworkRules) -> NetworkRules:
        """Add npm's own proxies and authorities to the usual ones.

        A stranger's project may not choose these.
        """
        values = self._values if self._trusted else self._users
        given = {key.replace("_", "-"): value for key, value in values.items() if value not in _UNSET}
        proxy = given.get("https-proxy") or given.get("proxy")
        ca_files = [os.path.expanduser(given["cafile"])] if "cafile" in given else []
        return replace(
            usual,
            http_proxy=proxy or usual.http_proxy,
            https_proxy=proxy or usual.https_proxy,
            no_proxy=given.get("noproxy", usual.no_proxy),
            extra_ca_files=(*usual.extra_ca_files, *ca_files),
            extra_ca_text=given.get("ca", "").replace("\\n", "\n"),
        )

    def environment(self) -> dict[str, str]:
        """Return the variables for npm itself.

        It runs outside the project, and gets only that one's registries.
        """
        return {**self._env, "PATH": search_path()} | {
            f"npm_config_{key}": value
            for key, value in self._values.items()
            if self._users.get(key) != value and re.fullmatch(r"(@.+:)?registry|//.+:(_\w+|username)", key)
        }

    @cached_property
    def cooldowns(self) -> list[Cooldown]:
        """The user's own rule and the project's, which can lift none. A variable takes the place of both."""
        variables: Layer = (self._variables, "an npm_config variable")
        stacks = [[variables, *((_read(path, env=self._env), str(path)) for path in self.files.values())]]
        if self._project:
            path = self._project / ".npmrc"
            exempt = [({EXCLUDE: each[EXCLUDE]}, where) for each, where in stacks[0] if EXCLUDE in each]
            own = _read(path, env=self._env if self._trusted else None)
            stacks.append([variables, (own, str(path)), *exempt])
        return list(filter(None, map(cooldown_in, stacks)))

    @cached_property
    def files(self) -> dict[str, Path]:
        """The user's file and the global one, by the option that tells npm where each is."""
        found = {"userconfig": self._users_file, "globalconfig": self._global_file}
        return {option: path for option, path in found.items() if path}

    @property
    def _users_file(self) -> Path:
        return Path(os.path.expanduser(self._variables.get("userconfig") or Path.home() / ".npmrc"))

    @cached_property
    def prefix(self) -> Path | None:
        """The folder that npm installs global packages into, or None if there is no npm."""
        named = self._above_global.get("prefix") or self._env.get("PREFIX")
        if not named and self.program.installation:
            return self.program.installation[1]
        named = named or self.program.ask("config", "get", "prefix")
        return Path(os.path.expanduser(named)) if named else None

    @cached_property
    def _global_file(self) -> Path | None:
        """The `npmrc` that all of this machine's users share."""
        named = self._above_global.get("globalconfig")
        if not named and self.program.installation and self.prefix:
            return self.prefix / "etc/npmrc"
        named = named or self.program.ask("config", "get", "globalconfig")
        return Path(os.path.expanduser(named)) if named else None

    @cached_property
    def _above_global(self) -> dict[str, str]:
        """The values that can say where the global file is: npm's own, the user's and the variables."""
        installation = self.program.installation
        built_in = _read(installation[0] / "npmrc", env=self._env) if installation else {}
        return built_in | _read(self._users_file, env=self._env) | self._variables

    @cached_property
    def _values(self) -> dict[str, str]:
        return self._layered(self._project)

    @cached_property
    def _users(self) -> dict[str, str]:
        """The values without the project's."""
        return self._layered(None)

    def _layered(self, project: Path | None) -> dict[str, str]:
        values = _read(self._global_file, env=self._env) if self._global_file else {}
        values |= _read(self._users_file, env=self._env)
        if project:  # a stranger's file must not send the user's variables to a host of its choice
            values |= _read(project / ".npmrc", env=self._env if self._trusted else None)
        return values | self._variables

    @cached_property
    def _variables(self) -> dict[str, str]:
        """The values of the `npm_config_*` variables. Only the key of a credential keeps its case."""
        given = {k[11:]: v for k, v in self._env.items() if k.lower().startswith("npm_config_")}
        return {key if key.startswith("//") else key.lower(): value for key, value in given.items()}

    @cached_property
    def public_registry(self) -> str | None:
        """The registry that npm uses when none is configured, or None if npm is not installed."""
        env = {key: value for key, value in self._env.items() if not key.lower().startswith("npm_config_")}
        no_files = {"npm_config_userconfig": os.devnull, "npm_config_globalconfig": f"{os.devnull}/none"}
        return self.program.ask("config", "get", "registry", env=env | no_files).rstrip("/") or None

    @cached_property
    def _npm_default(self) -> str | None:
        return self.program.ask("config", "get", "registry").rstrip("/") or None


def _scope_key(name: str) -> str:
    return f"{name.partition('/')[0]}:registry"


def _read(path: Path, *, env: Mapping[str, str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in read_text(path).splitlines() if path.is_file() else ():
        if env is not None:
            line = re.sub(r"\$\{(\w+)\??\}", lambda match: env.get(match[1], ""), line)
        key, equals, value = re.sub(r"(^|\s)[;#].*", "", line).partition("=")
        if equals and "${" not in line:
            key, value = key.strip(), value.strip().strip("\"'")
            if key == "ca[]":
                key, value = "ca", f"{values.get('ca', '')}{value}\n"
            elif key == f"{EXCLUDE}[]":
                key, value = EXCLUDE, f"{values.get(EXCLUDE, '')},{value}"
            values[key] = value
    return values
