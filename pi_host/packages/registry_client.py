"""Talking to a registry: which one, with whose token, and uploading."""

import hashlib
import ipaddress
import json
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from io import BytesIO
from pathlib import Path
from typing import IO, Any, Self
from urllib.parse import quote, urlsplit

import httpx
from packaging.utils import parse_sdist_filename, parse_wheel_filename

from pi_common.signatures import attestation_bundles
from pi_host.config.logins import login_entry, variable_token
from pi_host.config.places import Places
from pi_host.packages.sources.index.carriers import carrier, metadata_of
from pi_host.packages.sources.index.configuration import Index, settings_indexes
from pi_host.packages.sources.index.page import read_page
from pi_host.security.signatures.public_keys import read_public_key
from pi_host.web.network import Network, http_client, netrc_login, users_rules
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, read_json

TOKEN_VARIABLE = "PI_REGISTRY_TOKEN"
_PRIVATE = 0o600
_OTHERS = "Another kind of index takes a name and password from ~/.netrc."


class NotFound(PiError):
    """The registry has no such thing, or does not offer it."""


class Taken(PiError):
    """An index has a file of that name. Our registry says more, in a message."""


@dataclass
class Registry:
    """A registry, or another index that takes uploads, with the user's login for it."""

    name: str
    url: str  # above /simple and /legacy
    token: str | None = None
    user: str = "__token__"  # other indexes take a name and a password

    @classmethod
    def configured(cls, places: Places) -> list[Self]:
        """List the registries in the user's settings.

        A project's settings never choose where a token is sent.
        """
        path = places.agent_dir / "settings.json"
        return [cls._of(places, index) for index in settings_indexes(read_json(path), path)]

    @classmethod
    def find(cls, places: Places, given: str | None) -> Self:
        """Return the registry with this URL or name or, given neither, the user's only one."""
        known, given = cls.configured(places), given or os.environ.get("PI_REGISTRY_URL", "").strip() or None
        if given is None and len(known) != 1:
            names = f" Yours are {', '.join(each.name for each in known)}." if known else ""
            raise PiError("which registry?", f"Pass --index URL, or run `pi login URL`.{names}")
        named = [each for each in known if given in (None, each.name)]
        registry = named[0] if named else cls._of(places, Index.parse(given or ""))
        if registry.user == "__token__":
            registry.token = variable_token(os.environ, registry.url, [registry.url]) or registry.token
        return registry

    @classmethod
    def saved(cls, places: Places, url: str) -> Self:
        """Return the registry at an address, with no token but the one that was saved for it."""
        return cls._of(places, Index.parse(url))

    @classmethod
    def _of(cls, places: Places, index: Index) -> Self:
        registry = cls(index.name, re.sub(r"/(\+?simple|legacy)$", "", index.url))
        saved = read_json(places.agent_dir / "auth.json").get(registry._entry)
        login = index.with_users_login(places.env).login
        if not login and isinstance(saved, dict):
            registry.token = saved.get("key")
        if not login and not registry.token:
            login = netrc_login(urlsplit(index.url).hostname or "")
        if login:
            registry.user, registry.token = login
        return registry

    @property
    def _entry(self) -> str:
        return login_entry(self.url)

    def save(self, places: Places) -> None:
        """Keep the token in auth.json, and name the index in the user's settings if they do not."""
        known = {each.name: each.url for each in self.configured(places)}
        if self.url not in known.values():
            if self.name.startswith("index-"):  # a lock names it, so colleagues must come to the same name
                self.name = Index.parse(f"{self.url}/simple").name
            with editing_json(places.agent_dir / "settings.json") as settings:
                settings.setdefault("packageIndexes", {})[self.name] = f"{self.url}/simple"
        with editing_json(places.agent_dir / "auth.json", _PRIVATE) as entries:
            entries[self._entry] = {"type": "api_key", "key": self.token}

    def forget(self, places: Places) -> None:
        """Take its token out of auth.json."""
        with editing_json(places.agent_dir / "auth.json", _PRIVATE) as entries:
            entries.pop(self._entry, None)

    def api(self, method: str, *steps: str, **options: Any) -> Any:
        """Call the JSON API at the path that these steps make, and return its answer."""
        path = "/".join(quote(step, safe="") for step in steps)
        return self._request(method, f"/api/v1/{path}", **options)

    def page_of(self, name: str, version: str) -> str:
        """Return the address of a release's page."""
        return f"{self.url}/packages/{quote(name, safe=':@')}/{quote(version, safe='')}"

    def start_sign_in(self) -> dict[str, Any]:
        """Begin the device flow of RFC 8628, which the registry passes on to its provider."""
        _check_channel(self.url)
        attempt = _send("POST", f"{self.url}/_/sign-in/device")
        if not isinstance(attempt, dict) or not attempt.keys() >= {
            "device_code",
            "user_code",
            "verification_uri",
        }:
            raise NotFound(f"{self.url} offers no sign-in", "Pass --token.")
        return attempt

    def finish_sign_in(self, attempt: dict[str, Any]) -> None:
        """Wait for the user to confirm the code, and take the token that this gives."""
        pause, deadline = (
            float(attempt.get("interval", 5)),
            time.monotonic() + float(attempt.get("expires_in", 600)),
        )
        while time.monotonic() < deadline:
            time.sleep(pause)
            answer = _send(
                "POST", f"{self.url}/_/sign-in/token", json={"device_code": attempt["device_code"]}
            )
            if "token" in answer:
                self.token = answer["token"]
                return
            if answer["wait"] == "slow_down":
                pause += 5
        raise PiError("the code was not confirmed in time", "Run `pi login` again.")

    def download(self, name: str, filename: str, sha256: str) -> bytes:
        """Fetch a published file, and check it against its hash."""
        data: bytes = self._request(
            "GET", f"/files/{quote(name, safe='')}/{quote(filename, safe='')}", raw=True
        )
        if hashlib.sha256(data).hexdigest() != sha256:
            raise PiError(f"{filename} does not have the SHA-256 that the registry lists for it")
        return data

    def sign_in_as_job(self) -> None:
        """Trade a CI job's identity for a token, which is called trusted publishing."""
        identity, issuer = (
            os.environ.get(n) for n in ("PI_REGISTRY_ID_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_URL")
        )
        if not identity and issuer:
            url = httpx.URL(issuer).copy_merge_params(self._request("GET", "/_/oidc/audience"))
            bearer = {"authorization": f"Bearer {os.environ.get('ACTIONS_ID_TOKEN_REQUEST_TOKEN')}"}
            identity = _send("GET", str(url), headers=bearer)["value"]
        if not identity:
            raise PiError(
                f"you have no token for {self.url}",
                f"Run `pi login {self.url}`, or set {TOKEN_VARIABLE}. {_OTHERS}",
            )
        _check_channel(self.url)
        self.token = self._request("POST", "/_/oidc/mint-token", json={"token": identity})["token"]

    def upload(self, file: Path, public_key: Path | None) -> dict[str, Any]:
        """Publish a wheel or source archive, with the signature and attestations that lie beside it."""
        is_wheel = file.suffix == ".whl"
        try:
            name, version, *_ = (parse_wheel_filename if is_wheel else parse_sdist_filename)(file.name)
        except ValueError:
            raise PiError(f"{file} is not named like a wheel", "Make one with `pi pack`.") from None
        bundle = Path(f"{file}.sigstore.json")
        attestations = [read_json(path) for path in sorted(file.parent.glob(f"{file.name}.*.attestation"))]
        with file.open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()
            fields = {
                ":action": "file_upload",
                "protocol_version": "1",
                "name": name,
                "version": str(version),
                "filetype": "bdist_wheel" if is_wheel else "sdist",
                "sha256_digest": sha256,
                "sigstore_bundle": bundle.exists() and json.dumps(read_json(bundle)),
                "attestations": attestations and json.dumps(attestations),
                "public_key": public_key and read_public_key(public_key)[0],
            }
            data = {key: value for key, value in fields.items() if value}
            data |= _described(file) if is_wheel else {"metadata_version": "2.1", "pyversion": "source"}
            try:
                answer = self._post(data, file.name, content)
            except Taken:
                if not self._lists(name, file.name, sha256):
                    raise
                answer = {"created": False}
        own: dict[str, Any] = {"name": name, "version": str(version), "filename": file.name, "sha256": sha256}
        answer = answer if isinstance(answer, dict) else {}
        if "signers" not in answer:  # no registry of ours, so it has dropped any signature
            bundles = [read_json(bundle)] if bundle.exists() else []
            bundles += [each for attestation in attestations for each in attestation_bundles(attestation)]
            if bundles and not is_wheel:
                raise PiError(f"{file.name} was published unsigned: there, only a wheel's signature is kept")
            own["carriers"] = [self._carry(file, data, each) for each in bundles]
        return {"created": True, "signers": []} | answer | own

    def _post(self, fields: dict[str, Any], name: str, content: IO[bytes]) -> Any:
        """Upload a file at `/legacy/` or, as most other indexes take it, at the index's own address."""
        try:
            return self._request("POST", "/legacy/", data=fields, files={"content": (name, content)})
        except NotFound:
            with suppress(NotFound):
                content.seek(0)
                return self._request("POST", "/", data=fields, files={"content": (name, content)})
            raise

    def _lists(self, project: str, file: str, sha256: str) -> bool:
        with Network(offline=False) as network:
            for path in ("+simple", "simple"):
                index = Index(self.name, f"{self.url}/{path}", (self.user, self.token or ""))
                with suppress(PiError):
                    files = read_page(network, index, project).files
                    if files:
                        return (file, f"sha256:{sha256}") in [(each.name, each.hash) for each in files]
        return False

    def _carry(self, wheel: Path, fields: dict[str, Any], bundle: dict[str, Any]) -> str:
        name, content = carrier(wheel, fields["sha256_digest"], bundle)
        fields = {key: fields[key] for key in fields.keys() - {"sigstore_bundle", "attestations"}}
        try:
            with suppress(Taken):  # this signer's, for these bytes
                self._post(
                    fields | {"sha256_digest": hashlib.sha256(content).hexdigest()}, name, BytesIO(content)
                )
        except PiError as error:
            raise PiError(
                f"{wheel.name} was published, but its signature was not: {error.message}",
                "Publish it again. An index that refuses unknown platforms cannot keep one.",
            ) from None
        return name

    def _request(self, method: str, path: str, **options: Any) -> Any:
        if self.token:
            _check_channel(self.url)
            options["auth"] = (self.user.encode(errors="replace"), self.token.encode(errors="replace"))
        return _send(method, self.url + path, **options)


def _described(wheel: Path) -> dict[str, Any]:
    """Read the fields that other indexes take from the upload's form, and not from the wheel."""
    metadata = BytesHeaderParser().parsebytes(metadata_of(wheel))
    keys = ("metadata_version", "summary", "requires_python")
    fields = {key: str(value) for key in keys if (value := metadata[key.replace("_", "-")])}
    return fields | {"pyversion": wheel.name.split("-")[-3]}


def _send(method: str, url: str, *, raw: bool = False, timeout: float = 300, **options: Any) -> Any:
    try:
        with http_client(users_rules()) as client:
            response = client.request(
                method, url, timeout=httpx.Timeout(timeout, connect=min(timeout, 15)), **options
            )
    except httpx.InvalidURL as error:
        raise PiError(f"{redact(url)} cannot be asked that: {redact(str(error))}") from None
    except httpx.HTTPError as error:
        raise PiError(redact(f"could not reach {url} ({error or type(error).__name__})")) from None
    if raw and response.is_success:
        return response.content
    answer = None
    with suppress(ValueError):
        answer = response.json()
    if response.is_success and (answer is not None or method != "GET"):
        return answer
    message = answer.get("message") if isinstance(answer, dict) else None
    hint = f"Run `pi login`, or set {TOKEN_VARIABLE}. {_OTHERS}" if response.status_code == 401 else None
    kind = NotFound if response.status_code in (404, 405, 501) else PiError
    kind = Taken if response.status_code == 409 and not message else kind
    said = ", unlike a pi registry" if kind is NotFound else f" {response.reason_phrase}"
    raise kind(str(message or f"{redact(url)} answered {response.status_code}{said}"), hint)


def _check_channel(url: str) -> None:
    scheme, host = urlsplit(url).scheme, urlsplit(url).hostname or ""
    with suppress(ValueError):
        host = "localhost" if ipaddress.ip_address(host).is_loopback else host
    if scheme != "https" and host != "localhost" and not os.environ.get("PI_REGISTRY_ALLOW_HTTP"):
        raise PiError(
            f"a token would travel to {host} unencrypted",
            "Use https or, on a network that you trust, set PI_REGISTRY_ALLOW_HTTP=1.",
        )
