"""Which addresses a page may be fetched from."""

import asyncio
import os
import socket
from contextlib import suppress
from ipaddress import IPv6Address, ip_address, ip_network

import httpx

from pi_sdk import PiError

NAT64 = ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    number = ip_address(address)
    if isinstance(number, IPv6Address):
        if number.is_site_local:
            return False
        translated = ip_address(number.packed[-4:]) if number in NAT64 else None
        number = number.ipv4_mapped or number.sixtofour or translated or number
    return number.is_global and not number.is_multicast


def is_allowed(url: httpx.URL) -> bool:
    for text in os.environ.get("WEB_FETCH_ALLOW", "").replace(",", " ").split():
        with suppress(httpx.InvalidURL):
            if _origin(httpx.URL(text)) == _origin(url):
                return True
    return False


async def destinations(url: httpx.URL) -> list[httpx.URL]:
    """Where to connect: the very addresses that were checked, so that a name cannot change in between.

    In the sandbox no name can be resolved. There the host's proxy does so, with the same check.
    """
    if url.scheme not in ("http", "https") or not url.host:
        raise PiError("Only http and https URLs can be fetched.")
    if is_allowed(url):
        return [url]
    if "PI_PROXY" in os.environ:
        with suppress(ValueError):  # it is a name
            _check(url, ["127.0.0.1" if url.host.rstrip(".") == "localhost" else url.host])
        return [url]
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
    _check(url, addresses := [str(each[4][0]) for each in found])
    return [url.copy_with(host=address) for address in addresses]


def _check(url: httpx.URL, addresses: list[str]) -> None:
    if not all(map(is_public, addresses)):
        hint = f"The user can allow it with WEB_FETCH_ALLOW={_origin(url)}"
        raise PiError(f"{url.host} is a private address.", hint)


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"
