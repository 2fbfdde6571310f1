"""Which proxy a URL goes through, and whose certificates are trusted: one answer for every connection."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from pi_sdk.errors import PiError
from pi_sdk.records import record
from pi_sdk.system import system_proxy

if TYPE_CHECKING:
    import ssl

__all__ = ["NetworkRules"]

PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
CA_HINT = "Name your CA's file in NODE_EXTRA_CA_CERTS, or all that you trust in SSL_CERT_FILE."


@record
class NetworkRules:
    """How to reach a server."""

    http_proxy: str = field(default="", repr=False)  # a proxy's URL may hold a password
    https_proxy: str = field(default="", repr=False)
    no_proxy: str = ""
    ca_file: str = ""  # these two replace the usual authorities
    ca_dir: str = ""
    extra_ca_files: tuple[str, ...] = ()
    extra_ca_text: str = ""

    @classmethod
    def of(cls, env: Mapping[str, str], proxy_setting: str | None = None) -> Self:
        """A scheme's own variable comes first, then the `httpProxy` setting, then ALL_PROXY."""

        def variable(name: str) -> str:
            value = (env.get(name.lower()) or env.get(name, "")).strip()
            return value.replace("socks://", "socks5://", 1)  # as GNOME writes it

        otherwise = proxy_setting or variable("ALL_PROXY")
        return cls(
            variable("HTTP_PROXY") or otherwise,
            variable("HTTPS_PROXY") or otherwise,
            variable("NO_PROXY"),
            env.get("SSL_CERT_FILE", ""),
            env.get("SSL_CERT_DIR", ""),
            tuple(filter(None, [env.get("NODE_EXTRA_CA_CERTS")])),
        )

    def proxy_for(self, url: str) -> str | None:
        parts = urlsplit(url)
        secure = parts.scheme == "https"
        proxy = self.https_proxy if secure else self.http_proxy
        if not (self.http_proxy or self.https_proxy):
            proxy = system_proxy("https" if secure else "http", parts.hostname or "")
        if not proxy or self._is_excepted(parts.hostname or "", parts.port or (443 if secure else 80)):
            return None
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        with suppress(ValueError):
            address = urlsplit(proxy)
            if address.scheme in PROXY_SCHEMES and address.hostname and address.port != 0:
                return proxy
        raise PiError(
            f"The proxy for {parts.scheme} is not a URL that can be used",
            f"Write it as SCHEME://HOST:PORT, where SCHEME is one of {', '.join(PROXY_SCHEMES)}.",
        )

    def tls(self) -> ssl.SSLContext:
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for source in self._ca_files():
            try:
                context.load_verify_locations(source)
            except OSError as error:
                raise PiError(f"{source}: no certificates could be read: {error.strerror}") from None
        try:
            if self.ca_dir or self.extra_ca_text:
                context.load_verify_locations(capath=self.ca_dir or None, cadata=self.extra_ca_text or None)
        except (OSError, TypeError):
            raise PiError("The `ca` in npm's configuration is not a certificate") from None
        return context

    def transport(self, pool_class: Any, proxy_class: Any, **pool_options: Any) -> Any:
        """Return an httpx transport that follows these rules for each request, and so for each redirect.

        The classes are the `HTTPTransport` or `AsyncHTTPTransport`, and the `Proxy`, of httpx or httpx2.
        """
        return _RuledTransport(self, partial(pool_class, **pool_options), proxy_class)

    @contextmanager
    def for_programs(self) -> Iterator[dict[str, str]]:
        """The same rules as variables for uv and git, which take authorities only from one file."""
        proxies = {"http_proxy": self.http_proxy, "https_proxy": self.https_proxy}
        env = {each: url for name, url in proxies.items() if url for each in (name, name.upper())}
        if not self.extra_ca_files:
            yield env | ({"GIT_SSL_CAINFO": self.ca_file} if self.ca_file else {})
            return
        import tempfile

        self.tls()  # names a file that is missing or holds no certificate
        with tempfile.NamedTemporaryFile(suffix=".pem") as bundle:
            bundle.write(b"\n".join(Path(file).read_bytes() for file in self._ca_files()))
            bundle.flush()
            yield env | dict.fromkeys(("SSL_CERT_FILE", "GIT_SSL_CAINFO"), bundle.name)

    def _ca_files(self) -> list[str]:
        import certifi

        usual = self.ca_file or ("" if self.ca_dir else certifi.where())
        return [*filter(None, [usual]), *self.extra_ca_files]

    def _is_excepted(self, host: str, port: int) -> bool:
        """An entry is `*`, a domain, an address or a range of them, perhaps with a port."""
        from ipaddress import ip_address, ip_network

        for entry in self.no_proxy.lower().replace(",", " ").split():
            name = entry.removesuffix(f":{port}").strip("[]").lstrip("*.")
            if entry == "*" or f".{host.rstrip('.')}".endswith(f".{name}"):
                return True
            with suppress(ValueError):
                if ip_address(host) in ip_network(name, strict=False):
                    return True
        return False


class _RuledTransport:
    """Keeps a pool of connections for each scheme and proxy. It is sync or async, as its pools are."""

    def __init__(self, rules: NetworkRules, make_pool: Callable[..., Any], proxy_class: Any) -> None:
        self._rules, self._make_pool, self._proxy_class = rules, make_pool, proxy_class
        self._pools: dict[tuple[str, str | None], Any] = {}
        self._opening = threading.Lock()

    def handle_request(self, request: Any) -> Any:
        return self._pool_for(request.url).handle_request(request)

    async def handle_async_request(self, request: Any) -> Any:
        return await self._pool_for(request.url).handle_async_request(request)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def _pool_for(self, url: Any) -> Any:
        route = (url.scheme, self._rules.proxy_for(str(url)))
        with self._opening:
            if route not in self._pools:
                self._pools[route] = self._open(*route)
            return self._pools[route]

    def _open(self, scheme: str, proxy_url: str | None) -> Any:
        """Authorities are slow to load, so only a route with TLS loads them."""
        import ssl

        proxy: Any = proxy_url
        if proxy_url and proxy_url.startswith("https:"):
            proxy = self._proxy_class(proxy_url, ssl_context=self._rules.tls())
        trusting_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return self._make_pool(
            proxy=proxy, verify=self._rules.tls() if scheme == "https" else trusting_nobody
        )
