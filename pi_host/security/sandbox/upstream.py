"""The user's own proxy, through which the sandbox's proxy goes on."""

import asyncio
from base64 import b64encode
from urllib.parse import unquote, urlsplit

from pi_sdk.network import NetworkRules

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
HANDSHAKE_SECONDS = 30
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Upstream:
    """Opens connections through one HTTP or SOCKS proxy of the user's."""

    def __init__(self, url: str, rules: NetworkRules) -> None:
        self._url, self._rules = urlsplit(url), rules
        self._login = [unquote(each or "").encode() for each in (self._url.username, self._url.password)]
        self.speaks_http = self._url.scheme.startswith("http")
        basic = b"proxy-authorization: Basic " + b64encode(b":".join(self._login))
        self.credentials = [basic] if self._url.username else []

    async def open(self) -> Streams:
        """Connect to the proxy itself, to send it a plain HTTP request."""
        url = self._url
        tls = self._rules.tls() if url.scheme == "https" else None
        return await asyncio.open_connection(url.hostname, url.port or _PORTS[url.scheme], ssl=tls)

    async def tunnel(self, host: str, port: int) -> Streams:
        """Have the proxy connect to a host, and return that connection."""
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            reader, writer = await self.open()
            try:
                ask = self._ask_in_http if self.speaks_http else self._ask_in_socks
                if not await ask(reader, writer, host, port):
                    raise ConnectionRefusedError
            except BaseException:
                writer.close()
                raise
        return reader, writer

    async def _ask_in_http(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str, port: int
    ) -> bool:
        target = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode()
        lines = [b"CONNECT %b HTTP/1.1" % target, b"host: " + target, *self.credentials]
        writer.write(b"\r\n".join([*lines, b"", b""]))
        return (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2].startswith(b"2")

    async def _ask_in_socks(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str, port: int
    ) -> bool:
        from socksio import ProtocolError, socks5

        connection = socks5.SOCKS5Connection()

        async def exchange(request: object) -> object:
            connection.send(request)
            writer.write(connection.data_to_send())
            try:
                return connection.receive_data(await reader.read(512))
            except ProtocolError:
                raise ConnectionRefusedError from None

        methods = socks5.SOCKS5AuthMethod
        method = methods.USERNAME_PASSWORD if self.credentials else methods.NO_AUTH_REQUIRED
        if await exchange(socks5.SOCKS5AuthMethodsRequest([method])) != socks5.SOCKS5AuthReply(method):
            return False
        if self.credentials:
            answer = await exchange(socks5.SOCKS5UsernamePasswordRequest(*self._login))
            if answer != socks5.SOCKS5UsernamePasswordReply(True):
                return False
        request = socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host, port))
        answer = await exchange(request)
        return (
            isinstance(answer, socks5.SOCKS5Reply) and answer.reply_code == socks5.SOCKS5ReplyCode.SUCCEEDED
        )
