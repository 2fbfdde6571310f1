"""The only way out of a sandbox: an HTTP proxy, in the host, for the hosts that were granted."""

import asyncio
import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

from pi_host.security.sandbox.denials import Denial, Denials
from pi_host.security.sandbox.descriptors import receive_descriptors
from pi_host.security.sandbox.upstream import Streams, Upstream
from pi_sdk.errors import PiError
from pi_sdk.network import NetworkRules

MAX_CONNECTIONS = 128
_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w.:-]+")  # or else the next proxy could read another name in it
# Endings that no public name has.
_PRIVATE_ENDINGS = (
    ".internal",
    ".local",
    ".localhost",
    ".localdomain",
    ".home.arpa",
    ".lan",
    ".corp",
    ".home",
)
_HOP_HEADERS = (b"connection:", b"proxy-", b"keep-alive:", b"host:")


def allows(hosts: Iterable[str], host: str, port: int) -> bool:
    """Say whether a list of hosts covers a host and port.

    An entry is `name`, `*.name` or `*`, with `:port` or, for any port, without.
    """
    host = host.lower().rstrip(".")
    for entry in hosts:
        name = entry.lower().removesuffix(f":{port}").strip("[]")
        if name in (host, "*") or (name.startswith("*.") and host.endswith(name[1:])):
            return True
    return False


def hosts_for(entries: Iterable[str], flags: Mapping[str, object], env: Mapping[str, str]) -> list[str]:
    """Return a grant's hosts, with `$VARIABLE` and `$--flag` replaced by those of the URLs that they hold.

    The worker is told the result, so nothing else of a value may be in it: the variable could be a secret.
    """
    hosts = []
    for entry in entries:
        if not entry.startswith("$"):
            hosts.append(entry)
            continue
        value = flags.get(entry[3:]) if entry.startswith("$--") else env.get(entry[1:])
        for text in str(value).replace(",", " ").split():
            with suppress(ValueError):
                url = urlsplit(text)
                if url.scheme in _PORTS and url.hostname and "*" not in url.hostname:
                    name = _authority(url.hostname.rstrip("."))
                    hosts.append(f"{name}:{url.port or _PORTS[url.scheme]}")
    return hosts


class Proxy:
    """Serves one confined process. A connection to a host that was not granted waits for `denials`."""

    def __init__(self, hosts: list[str], denials: Denials, rules: NetworkRules) -> None:
        self._hosts, self._denials, self._rules = hosts, denials, rules
        self._server: asyncio.Server | None = None
        self._taking: asyncio.Task[None] | None = None
        self._tunnels: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket) -> None:
        """Begin to accept connections on a listening socket, or those that are sent over a Unix one."""
        if listener.family == socket.AF_UNIX:
            self._taking = asyncio.create_task(self._take_from(listener))
        else:
            self._server = await asyncio.start_server(self._accept, sock=listener)

    async def _take_from(self, source: socket.socket) -> None:
        with source, suppress(OSError):
            while True:
                message, descriptors = await receive_descriptors(source, max_bytes=1, max_descriptors=1)
                if not message:
                    return
                for descriptor in descriptors:
                    self._accept(*await asyncio.open_connection(sock=socket.socket(fileno=descriptor)))

    def close(self) -> None:
        """Stop listening, and cut every connection, open or held."""
        if self._server:
            self._server.close()
        if self._taking:
            self._taking.cancel()
        for tunnel in self._tunnels:
            tunnel.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._tunnels) >= MAX_CONNECTIONS:
            writer.close()
            return
        tunnel = asyncio.create_task(self._tunnel(reader, writer))
        self._tunnels.add(tunnel)
        tunnel.add_done_callback(self._tunnels.discard)

    async def _tunnel(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            request, *headers = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
            method, target, version = request.decode("ascii").split(" ")
            url = urlsplit(f"//{target}" if method == "CONNECT" else target)
            host, port, is_tunnel = url.hostname or "", url.port or 80, method == "CONNECT"
            try:
                proxy = self._rules.proxy_for(f"https://{target}" if is_tunnel else target)
                upstream = Upstream(proxy, self._rules) if proxy else None
                far_reader, far_writer = await self._connect(host, port, upstream, is_tunnel)
            except (OSError, PiError) as error:
                status = "403 Forbidden" if isinstance(error, PermissionError) else "502 Bad Gateway"
                writer.write(f"HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n".encode())
                return
            if is_tunnel:
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:  # one request a connection, since the next might be meant for another host
                path = url._replace(scheme="", netloc="").geturl() or "/"
                authority = f"{_authority(host)}:{port}" if url.port else _authority(host)
                kept = [line for line in headers if not line.lower().startswith(_HOP_HEADERS)]
                if upstream and upstream.speaks_http:
                    path, kept = f"http://{authority}{path}", kept + upstream.credentials
                start = f"{method} {path} {version}\r\nhost: {authority}\r\nconnection: close"
                far_writer.write(b"\r\n".join([start.encode(), *kept, b"", b""]))
            with closing(far_writer):
                await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))

    async def _connect(self, host: str, port: int, upstream: Upstream | None, is_tunnel: bool) -> Streams:
        hosts = await hosts_to_reach(self._hosts, host, port, self._denials)
        try:
            if not upstream:
                return await _connect_directly(hosts, host, port)
            await _check_name(hosts, host, port)
        except PermissionError:
            self._denials.report(await _denial_at_address(self._denials.package, hosts, host, port))
            raise
        if is_tunnel or not upstream.speaks_http:
            return await upstream.tunnel(host, port)
        return await upstream.open()


async def hosts_to_reach(granted: list[str], host: str, port: int, denials: Denials) -> list[str]:
    """Return the entries under which a host is to be reached, after asking if none covers it.

    Raises PermissionError for a no. Until the answer the name is not even looked up, since a look-up can
    carry data out.
    """
    if not _HOST.fullmatch(host):
        denials.report(Denial(denials.package, "network", host[:500], port=port, obstacle="That is no host."))
        raise PermissionError
    if not _covers([*granted, *denials.arbiter.hosts], host, port) and not await denials.decide(
        host_denial(denials.package, host, port)
    ):
        raise PermissionError
    hosts = [*granted, *denials.arbiter.hosts]
    return hosts if _covers(hosts, host, port) else [f"{_authority(host.rstrip('.'))}:{port}"]


async def look_up(granted: list[str], host: str, denials: Denials) -> list[str]:
    """Look a name up for confined code, which has no DNS, if it may reach that host on some port."""
    ports = map(int, filter(str.isdecimal, (entry.rpartition(":")[2] for entry in granted)))
    port = next((each for each in ports if allows(granted, host, each)), _PORTS["https"])
    hosts = await hosts_to_reach(granted, host, port, denials)
    found = [each for each in await _addresses(host, port) if _may_reach(hosts, host, each, port)]
    if not found:
        denials.report(await _denial_at_address(denials.package, hosts, host, port))
        raise PermissionError
    return found


def host_denial(package: str, host: str, port: int) -> Denial:
    """Return the denial of a connection. Of this machine or its network, it asks for the one port alone."""
    name = _authority(host.rstrip("."))
    entry = f"{name}:{port}" if is_local(host) else name
    return Denial(package, "network", host[:500], port=port, needs=(f"network={entry}",))


def is_local(host: str) -> bool:
    """Say whether a host is, by its spelling alone, this machine or on a private network."""
    try:
        return not ip_address(host).is_global
    except ValueError:
        name = host.rstrip(".")
        return name == "localhost" or name.endswith(_PRIVATE_ENDINGS)


def _covers(hosts: list[str], host: str, port: int) -> bool:
    return _is_named(hosts, host, port) if is_local(host) else allows(hosts, host, port)


async def _denial_at_address(package: str, hosts: list[str], host: str, port: int) -> Denial:
    """Return the denial of a host that an entry matches, at an address that the entry does not cover."""
    denial = host_denial(package, host, port)
    if not _is_named(hosts, host, port):
        try:
            if any(_may_reach([host], host, each, port) for each in await _addresses(host, port)):
                return denial
        except socket.gaierror:  # which the user's own proxy may yet resolve
            return denial
    return replace(denial, obstacle="That name leads to this machine, which no grant of it reaches.")


async def _connect_directly(hosts: list[str], host: str, port: int) -> Streams:
    """Connect to the very address that was checked, so that a name cannot change its meaning in between."""
    failure: OSError = PermissionError()
    for address in await _addresses(host, port):
        try:
            if _may_reach(hosts, host, address, port):
                return await asyncio.open_connection(address, port)
        except OSError as error:
            failure = error
    raise failure


async def _check_name(hosts: list[str], host: str, port: int) -> None:
    """Refuse a name before the user's proxy looks it up. Behind that proxy, we may be unable to ourselves."""
    is_named = _is_named(hosts, host, port)
    if host.rstrip(".").endswith(_PRIVATE_ENDINGS) and not is_named:
        raise PermissionError
    try:
        is_fit = all(_may_reach(hosts, host, address, port) for address in await _addresses(host, port))
    except socket.gaierror:
        is_fit = "." in host.rstrip(".") or is_named
    if not is_fit:
        raise PermissionError


def _is_named(hosts: list[str], host: str, port: int) -> bool:
    """Say whether an entry other than a bare `*` allows the host."""
    return allows((entry for entry in hosts if entry.partition(":")[0] != "*"), host, port)


def _may_reach(hosts: list[str], host: str, address: str, port: int) -> bool:
    """Say whether a host may be reached at this address.

    Whoever owns a name can point it at this machine, so no name but localhost may lead here. A private
    network takes an entry other than `*`.
    """
    number = ip_address(address)
    if isinstance(number, IPv6Address) and number.ipv4_mapped:
        number = number.ipv4_mapped
    if number.is_loopback or number.is_link_local or number.is_unspecified:
        return host in (address, "localhost") and _is_named(hosts, host, port)
    return number.is_global or _is_named(hosts, host, port)


def _authority(host: str) -> str:
    """Return a host as a URL writes it, with brackets around an IPv6 address."""
    return f"[{host}]" if ":" in host else host


async def _addresses(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(each[4][0]) for each in found]


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
