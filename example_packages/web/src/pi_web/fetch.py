"""Fetching one page, with limits on where from, how large and for how long."""

import asyncio
import codecs
import os
import re
import zlib
from contextlib import aclosing, suppress

import httpx

from pi_sdk import PiError
from pi_sdk.output import MAX_BYTES

from .addresses import destinations
from .markdown import to_markdown

MAX_PAGE_BYTES = 5 << 20
MAX_REDIRECTS = 8
SECONDS = 45
HEADERS = {
    "user-agent": "pi-host-web",
    "accept": "text/markdown, text/html;q=0.9, */*;q=0.5",
    "accept-encoding": "gzip",
}


async def fetch(address: str, offset: int) -> str:
    address = address.strip()
    try:
        async with asyncio.timeout(SECONDS):
            url, text = await _follow(httpx.URL(address if "://" in address else f"https://{address}"))
    except TimeoutError:
        raise PiError(f"The page took more than {SECONDS} seconds.") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError, zlib.error) as error:
        raise PiError(f"The page could not be fetched: {error!r}") from None
    end = offset + MAX_BYTES
    rest = f"\n[{len(text) - end} more characters. Call again with offset={end}.]" if len(text) > end else ""
    return f"{url}\n\n{text[offset:end]}{rest}"


async def _follow(url: httpx.URL) -> tuple[httpx.URL, str]:
    # No connection is kept: one to an address has been verified for only one of its names.
    transport = httpx.AsyncHTTPTransport(
        proxy=os.environ.get("PI_PROXY"), limits=httpx.Limits(max_keepalive_connections=0)
    )
    async with transport:
        for _ in range(MAX_REDIRECTS + 1):
            async with aclosing(await _get(transport, url)) as response:
                if response.has_redirect_location:
                    url = url.join(response.headers["location"])
                elif response.is_success:
                    return url, await _text(response, url)
                else:
                    raise PiError(f"{url} answered {response.status_code} {response.reason_phrase}")
    raise PiError(f"The page redirects more than {MAX_REDIRECTS} times.")


async def _get(transport: httpx.AsyncHTTPTransport, url: httpx.URL) -> httpx.Response:
    headers = HEADERS | {"host": url.netloc.decode()}
    extensions = {"sni_hostname": url.raw_host.decode(), "timeout": {"connect": 10}}
    *first, last = [
        httpx.Request("GET", each, headers=headers, extensions=extensions) for each in await destinations(url)
    ]
    for request in first:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return await transport.handle_async_request(request)
    return await transport.handle_async_request(last)


async def _text(response: httpx.Response, url: httpx.URL) -> str:
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if not re.search(r"^text/|json$|xml$|javascript$|yaml$|toml$", kind):
        raise PiError(f"{url} is {kind}, not text.")
    # Unpacked here, since httpx would unpack a small piece into any amount of memory.
    packed = response.headers.get("content-encoding", "").lower() == "gzip"
    data, gzip = bytearray(), zlib.decompressobj(16 + zlib.MAX_WBITS)
    async for piece in response.aiter_raw():
        data += gzip.decompress(piece, MAX_PAGE_BYTES + 1) if packed else piece
        if len(data) > MAX_PAGE_BYTES:
            raise PiError(f"{url} is larger than {MAX_PAGE_BYTES >> 20} MiB.")
    text = _decode(bytes(data), response.charset_encoding)
    return await asyncio.to_thread(to_markdown, text, str(url)) if "html" in kind else text


def _decode(data: bytes, charset: str | None) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        charset = "utf-16"
    elif not charset and (meta := re.search(rb"<meta[^>]+charset=[\"']?([\w-]+)", data[:2048], re.I)):
        charset = meta[1].decode()
    if charset and not data.startswith(codecs.BOM_UTF8):
        with suppress(LookupError, UnicodeError):
            return data.decode(charset, "replace")
    return data.decode("utf-8-sig", "replace")
