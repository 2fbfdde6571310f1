"""Fetching over HTTP, with retries, size limits, and errors that hold no credentials."""

import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, Self

from pi_host.config.places import Places
from pi_host.web.urls import file_path, redact
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.network import CA_HINT, NetworkRules

if TYPE_CHECKING:
    import httpx

MAX_DOWNLOAD_BYTES = 1 << 30
MAX_DOCUMENT_BYTES = 128 << 20
MAX_SIGNATURE_BYTES = 4 << 20
_PAUSES = (0.2, 1.0, None)

Headers = Mapping[str, str]
Progress = Callable[[str, int, int | None], None]  # what, bytes so far, bytes in all


class HttpError(PiError):
    def __init__(self, url: str, status: int, headers: Headers | None = None) -> None:
        hint = "Check its credentials, or run `pi login`." if status in (401, 403) else None
        super().__init__(f"{redact(url)} answered {status}", hint)
        self.status, self.headers = status, headers or {}


def offline_by_default() -> bool:
    return os.environ.get("PI_OFFLINE", "").lower() in ("1", "true", "yes")


def users_rules(places: Places | None = None) -> NetworkRules:
    """From the environment, and from `httpProxy` in the user's settings."""
    places = places or Places.find(None, None)
    setting = read_json(places.agent_dir / "settings.json").get("httpProxy")
    return NetworkRules.of(places.env, setting if isinstance(setting, str) else None)


def http_client(rules: NetworkRules, **options: Any) -> "httpx.Client":
    """A client that asks the rules about each server, and so about each redirect too."""
    import httpx

    return httpx.Client(transport=rules.transport(httpx.HTTPTransport, httpx.Proxy), **options)


class Network:
    """Fetches documents and files through the user's proxies. httpx is imported at the first request.

    With `hurry_seconds`, each request is tried once and waits only that long for the server.
    """

    def __init__(
        self,
        *,
        offline: bool,
        progress: Progress | None = None,
        rules: NetworkRules | None = None,
        hurry_seconds: float | None = None,
    ) -> None:
        self.offline = offline
        self._hurry_seconds = hurry_seconds
        self.rules = rules or users_rules()
        self._variants: dict[NetworkRules, Network] = {}
        self.progress: Progress = progress or (lambda *_: None)
        self._client: httpx.Client | None = None
        self._opening = threading.Lock()
        self._down: set[str] = set()  # hosts that took no connection: each is waited for once

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for network in (self, *self._variants.values()):
            if network._client:
                network._client.close()

    def under(self, rules: NetworkRules) -> "Network":
        """The same with other proxies or authorities. It is closed with this one."""
        if rules == self.rules:
            return self
        variant = Network(
            offline=self.offline, progress=self.progress, rules=rules, hurry_seconds=self._hurry_seconds
        )
        return self._variants.setdefault(rules, variant)

    def require(self, what: str) -> None:
        if self.offline:
            raise PiError(
                f"{redact(what)} cannot be fetched offline", "Go online, without --offline or PI_OFFLINE."
            )

    def download(self, url: str, headers: Headers, path: Path, label: str = "") -> Path:
        """Save a file. Its progress is shown under `label`, or else under its name."""
        with open(path, "wb") as file:
            self._fetch(url, headers, file, MAX_DOWNLOAD_BYTES, label or redact(url).rpartition("/")[2])
        return path

    def content(self, url: str, headers: Headers, limit: int) -> bytes:
        """Return a document's exact bytes."""
        body = BytesIO()
        self._fetch(url, headers, body, limit)
        return body.getvalue()

    def text(self, url: str, headers: Headers, limit: int = MAX_DOCUMENT_BYTES) -> tuple[str, str]:
        """A document, and the URL that it came from after redirects."""
        body = BytesIO()
        final_url = self._fetch(url, headers, body, limit)
        return body.getvalue().decode(errors="replace"), final_url

    def json(self, url: str, headers: Headers, limit: int = MAX_DOCUMENT_BYTES, post: Any = None) -> Any:
        body = BytesIO()
        self._fetch(url, headers, body, limit, post=post)
        try:
            return json.loads(body.getvalue())
        except (ValueError, RecursionError):
            raise PiError(f"{redact(url)} did not answer with JSON") from None

    def signature(self, url: str, headers: Headers) -> Any:
        """A signature, or None if the server has none. Object stores say that with 403."""
        try:
            return self.json(url, headers, MAX_SIGNATURE_BYTES)
        except HttpError as error:
            if error.status in (400, 403, 404, 405, 410):
                return None
            raise

    def exists(self, url: str, headers: Headers) -> bool:
        import httpx

        with suppress(httpx.HTTPError):
            if not self.offline:
                with self._open().stream("GET", url, headers=headers) as response:
                    return response.is_success or response.status_code == 401
        return False

    def access(self, url: str, login: Headers) -> Literal["open", "login", "absent"]:
        """Say whether a page is served to anyone, only with a login, or not to us. Raises for a fault."""
        status = self.status(url, {})
        if status == 200:
            return "open"
        if status in (401, 403) or (login and self.status(url, login) in (200, 401, 403)):
            return "login"
        return "absent"

    def status(self, url: str, headers: Headers) -> int:
        """Return the status with which a server answers for a page, which is not read. Raises for a fault."""
        self.require(url)
        import httpx

        host = "/".join(redact(url).split("/")[:3])
        if host in self._down:
            raise PiError(f"could not reach {host}", "Try again.")
        try:
            with self._open().stream("GET", url, headers=headers) as response:
                status = response.status_code
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                self._down.add(host)
            raise PiError(f"could not reach {host}", "Try again.") from None
        if status >= 500 or status == 429:
            raise HttpError(host, status)
        return status

    def _fetch(
        self, url: str, headers: Headers, into: IO[bytes], limit: int, label: str = "", post: Any = None
    ) -> str:
        self.require(url)
        import httpx

        host = "/".join(redact(url).split("/")[:3])
        if host in self._down:
            raise PiError(f"could not fetch {redact(url)} (no connection)", "Try again.")
        for pause in (None,) if self._hurry_seconds else _PAUSES:
            into.seek(0)
            into.truncate()
            try:
                with self._open().stream(
                    "POST" if post else "GET", url, headers=headers, json=post
                ) as response:
                    if response.is_success:
                        return self._read(response, into, limit, label)
                    failure: PiError = HttpError(url, response.status_code, response.headers)
                    if response.status_code < 500 and response.status_code != 429:
                        break
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                problem = redact(f"could not fetch {url} ({error or type(error).__name__})")
                if "CERTIFICATE_VERIFY_FAILED" in problem:
                    raise PiError(problem, CA_HINT) from None
                failure = PiError(problem, "Try again.")
                if pause is None and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                    self._down.add(host)
            if pause:
                time.sleep(pause)
        raise failure

    def _read(self, response: "httpx.Response", into: IO[bytes], limit: int, label: str) -> str:
        length = response.headers.get("content-length", "")
        total = int(length) if length.isdecimal() else None
        for chunk in response.iter_bytes():
            into.write(chunk)
            _check_size(str(response.url), max(into.tell(), total or 0), limit)
            if label:
                self.progress(label, response.num_bytes_downloaded, total)
        return str(response.url)

    def _open(self) -> "httpx.Client":
        import httpx

        with self._opening:
            if self._client is None:
                timeout = self._hurry_seconds or httpx.Timeout(60, connect=15)
                self._client = http_client(self.rules, follow_redirects=True, timeout=timeout)
            return self._client


class WithFiles(Network):
    """Also reads file URLs. It is for an index on this machine: no server may name a file here."""

    def __init__(self, network: Network) -> None:
        super().__init__(offline=network.offline, rules=network.rules)
        self._network = network

    def _fetch(
        self, url: str, headers: Headers, into: IO[bytes], limit: int, label: str = "", post: Any = None
    ) -> str:
        if not url.startswith("file:"):
            return self._network._fetch(url, headers, into, limit, label, post)
        path = Path(file_path(url), "index.html" if url.endswith("/") else "")
        if not path.is_file():
            raise HttpError(url, 404)
        _check_size(url, path.stat().st_size, limit)
        with open(path, "rb") as file:
            shutil.copyfileobj(file, into)
        return url


def _check_size(url: str, size: int, limit: int) -> None:
    if size > limit:
        raise PiError(f"{redact(url)} is larger than the limit of {limit >> 20} MiB")


def basic_auth(user: str, password: str) -> Headers:
    import base64

    return {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}


def netrc_login(host: str) -> tuple[str, str] | None:
    import netrc

    with suppress(OSError, netrc.NetrcParseError):
        if found := netrc.netrc(os.environ.get("NETRC")).hosts.get(host):
            return found[0], found[2] or ""
    return None
