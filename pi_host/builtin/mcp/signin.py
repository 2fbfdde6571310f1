"""OAuth for HTTP servers. The library does the protocol; this keeps the tokens and meets the browser."""

import asyncio
import fcntl
import hashlib
import threading
import webbrowser
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp.client.auth import OAuthClientProvider
from mcp.client.auth.utils import is_valid_client_metadata_url
from mcp.shared.auth import (
    AuthorizationCodeResult,
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthMetadata,
    OAuthToken,
)

from pi_host.builtin.mcp.config import Entry, Surroundings
from pi_sdk import PiError
from pi_sdk.files import editing_json, read_json
from pi_sdk.secrets import reveal

FILE = "mcp-sign-ins.json"
_PAGE = b"HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\nYou can go back to pi.\n"


class SignInNeeded(PiError):
    pass


class _Storage:
    """A sign-in belongs to a server's name and address together."""

    provider: OAuthClientProvider

    def __init__(self, entry: Entry, agent_dir: Path) -> None:
        self.path, self.key = agent_dir / FILE, f"{entry.name} {entry.fields.get('url')}"
        self.saved = self.read()

    def read(self) -> dict[str, Any]:
        """Return the sign-in as the file has it now."""
        return dict(read_json(self.path).get(self.key, {}))

    def is_current(self) -> bool:
        """Say whether the file still has the tokens that this session last read or wrote."""
        return self.read().get("tokens") == self.saved.get("tokens")

    @asynccontextmanager
    async def turn_to_refresh(self) -> AsyncIterator[None]:
        """Wait until no other session is refreshing this sign-in. The system lets go if one is killed."""
        name = hashlib.sha256(self.key.encode()).hexdigest()
        (folder := self.path.parent / "cache/mcp-refresh").mkdir(parents=True, exist_ok=True)
        with open(folder / name, "w") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.02)
            yield

    async def get_tokens(self) -> OAuthToken | None:
        return OAuthToken.model_validate(self.saved["tokens"]) if "tokens" in self.saved else None

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return (
            OAuthClientInformationFull.model_validate(self.saved["client"])
            if "client" in self.saved
            else None
        )

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.saved["client"] = client_info.model_dump(mode="json", exclude_none=True)

    async def set_tokens(self, tokens: OAuthToken) -> None:
        """With what a refresh needs in another process, which the library does not keep."""
        context = self.provider.context
        self.saved |= {
            "tokens": tokens.model_dump(mode="json", exclude_none=True),
            "expires": context.token_expiry_time,
            "server": context.oauth_metadata
            and context.oauth_metadata.model_dump(mode="json", exclude_none=True),
        }
        with editing_json(self.path, 0o600) as everything:
            everything[self.key] = self.saved


class _SharedSignIn(OAuthClientProvider):
    """A sign-in that other sessions use too.

    A server may take each refresh token only once, and end the sign-in if it sees one again. So one session
    refreshes at a time, and the others take up the tokens that it has saved.
    """

    storage: _Storage

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        flow = super().async_auth_flow(request)
        try:
            outgoing = await anext(flow)
            while True:
                if outgoing is request or not _is_refresh(outgoing):
                    outgoing = await flow.asend((yield outgoing))
                    continue
                async with self.storage.turn_to_refresh():
                    if self.storage.is_current():
                        outgoing = await flow.asend((yield outgoing))
                        continue
                await flow.aclose()
                await self.take_up_saved()
                flow = super().async_auth_flow(request)
                outgoing = await anext(flow)
        except StopAsyncIteration:
            return
        finally:
            await flow.aclose()

    async def take_up_saved(self) -> None:
        """Use the sign-in that is saved now. Raises if the user has signed out."""
        storage, context = self.storage, self.context
        storage.saved = storage.read()
        if "tokens" not in storage.saved:
            raise SignInNeeded("")
        context.current_tokens, context.client_info = (
            await storage.get_tokens(),
            await storage.get_client_info(),
        )
        context.token_expiry_time = storage.saved["expires"]


def _is_refresh(request: httpx2.Request) -> bool:
    return request.method == "POST" and (b"grant_type", b"refresh_token") in parse_qsl(request.content)


def stored_auth(entry: Entry, agent_dir: Path) -> OAuthClientProvider | None:
    """It refreshes its token, and never opens a browser."""

    async def refuse(*url: str) -> Any:
        raise SignInNeeded("")

    storage = _Storage(entry, agent_dir)
    if "tokens" not in storage.saved:
        return None
    provider = _provider(entry, storage, storage.saved["client"]["redirect_uris"][0], refuse, refuse)
    provider.context.token_expiry_time = storage.saved["expires"]
    provider.context.oauth_metadata = storage.saved["server"] and OAuthMetadata.model_validate(
        storage.saved["server"]
    )
    return provider


def sign_out(entry: Entry, agent_dir: Path) -> str:
    storage = _Storage(entry, agent_dir)
    with editing_json(storage.path, 0o600) as everything:
        was_there = everything.pop(storage.key, None)
    return f"Signed out of {entry.name}." if was_there else f"You are not signed in to {entry.name}."


@asynccontextmanager
async def browser_auth(
    entry: Entry, setting: Surroundings, tell: Callable[[str], None]
) -> AsyncIterator[OAuthClientProvider]:
    """It sends the user to the browser, whose answer is listened for as long as this is open."""
    options = entry.fields.get("oauth", {})
    if "url" not in entry.fields:
        raise PiError(f"{entry.name} is a local program, so there is nothing to sign in to.")
    wanted = urlsplit(options.get("callbackUrl", "http://127.0.0.1/callback"))
    if wanted.scheme != "http" or wanted.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise PiError(f"{entry.file}: server {entry.name}: oauth.callbackUrl must be http, on this machine")
    answers: asyncio.Queue[dict[str, str]] = asyncio.Queue()

    async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, LookupError, asyncio.LimitOverrunError):
            query = dict(parse_qsl(urlsplit((await reader.readuntil(b"\r\n\r\n")).split()[1].decode()).query))
            if "state" in query:
                answers.put_nowait(query)
            writer.write(_PAGE)

    async def send_user(url: str) -> None:
        tell(f"To sign in to {entry.name}, open:\n{url}")
        if url.startswith(("https://", "http://")):
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    async def answer() -> AuthorizationCodeResult:
        query = await answers.get()
        if "error" in query:
            raise PiError(f"the sign-in was refused: {query.get('error_description', query['error'])}")
        return AuthorizationCodeResult(code=query.get("code", ""), state=query["state"], iss=query.get("iss"))

    port = wanted.port or options.get("callbackPort", 0)
    with closing(
        await asyncio.start_server(receive, wanted.hostname.replace("localhost", "127.0.0.1"), port)
    ) as listener:
        bound = "" if wanted.port else f":{listener.sockets[0].getsockname()[1]}"
        redirect = wanted._replace(netloc=wanted.netloc + bound).geturl()
        storage = _Storage(entry, setting.agent_dir)
        storage.saved = (
            {"client": await _known_client(options, redirect, setting)} if "clientId" in options else {}
        )
        yield _provider(entry, storage, redirect, send_user, answer)


async def _known_client(options: dict[str, Any], redirect: str, setting: Surroundings) -> dict[str, Any]:
    secret = await reveal(options.get("clientSecret", ""), setting.env, "oauth.clientSecret") or None
    method = "client_secret_post" if secret else "none"
    return {
        "client_id": options["clientId"],
        "client_secret": secret,
        "redirect_uris": [redirect],
        "token_endpoint_auth_method": method,
    }


def _provider(
    entry: Entry, storage: _Storage, redirect: str, *handlers: Callable[..., Awaitable[Any]]
) -> OAuthClientProvider:
    options = entry.fields.get("oauth", {})

    async def scopes(advertised: list[str]) -> list[str]:
        return [*options.get("scope", "").split(), *advertised]

    client = {
        "client_name": options.get("clientName", "pi"),
        "redirect_uris": [redirect],
        "token_endpoint_auth_method": "none",
    }
    document = options.get("clientMetadataUrl")
    if document is not None and not (isinstance(document, str) and is_valid_client_metadata_url(document)):
        raise PiError(
            f"{entry.file}: server {entry.name}: oauth.clientMetadataUrl must be https, with a path"
        )
    provider = _SharedSignIn(
        entry.fields["url"],
        OAuthClientMetadata.model_validate(client),
        storage,
        handlers[0],
        handlers[1],
        client_metadata_url=document,
        select_scopes=scopes,
    )
    provider.storage, storage.provider = storage, provider
    return provider
