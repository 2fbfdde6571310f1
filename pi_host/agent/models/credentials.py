"""auth.json: keys and sign-ins that only their owner can read, and that several processes share."""

import asyncio
import os
from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from typing import Any

from pi_host.config.places import Places
from pi_sdk.errors import PiError
from pi_sdk.files import (
    STALE_LOCK_SECONDS,
    editing_json,
    format_json,
    locked,
    read_json,
    write_atomically,
)
from pi_sdk.messages import now
from pi_sdk.secrets import reveal

PRIVATE = 0o600
EXPIRY_MARGIN_MS = 60_000
REFRESH_SECONDS = 30

Credential = dict[str, Any]
Refresh = Callable[[Credential], Awaitable[Credential]]
Judge = Callable[[str, Credential], str | None]


class Credentials:
    def __init__(self, places: Places, why_unusable: Judge = lambda name, entry: None) -> None:
        self.path, self._env = places.agent_dir / "auth.json", places.env
        self._why_unusable = why_unusable
        self._from_commands: dict[str, str] = {}

    def written(self, name: str) -> Credential:
        """What is in the file now, perhaps from another process. Empty if nothing is."""
        entry = read_json(self.path).get(name)
        if entry is not None and not _is_credential(entry):
            example = '{"type": "api_key", "key": "..."}'
            raise PiError(f'{self.path}: "{name}" is not a credential', f"Write it as {example}.")
        return entry or {}

    def stored(self, name: str) -> Credential:
        """The same, but of an entry that cannot be used only its variables."""
        entry = self.written(name)
        return {"env": entry.get("env", {})} if entry and self._why_unusable(name, entry) else entry

    def unusable(self) -> dict[str, str]:
        """The entries that are passed over, each with a sentence that says why. Pi writes some such."""
        entries = {name: entry for name, entry in read_json(self.path).items() if isinstance(entry, dict)}
        return {
            name: f"The entry for {name} in {self.path} cannot be used: {why}"
            for name, entry in entries.items()
            if _is_credential(entry) and (why := self._why_unusable(name, entry))
        }

    def environment(self, entry: Credential) -> Mapping[str, str]:
        return ChainMap(entry.get("env", {}), self._env)  # type: ignore[arg-type]

    def store(self, name: str, credential: Credential) -> None:
        _check(name, credential)
        with editing_json(self.path, PRIVATE) as entries:
            kept = entries[name].get("env") if isinstance(entries.get(name), dict) else None
            entries[name] = {**credential, "env": kept} if kept else credential

    def remove(self, name: str) -> bool:
        """Whether there was anything to remove."""
        if name not in read_json(self.path):
            return False
        with editing_json(self.path, PRIVATE) as entries:
            return entries.pop(name, None) is not None

    async def secret(
        self, name: str, entry: Credential, refresh: Refresh | None, margin_ms: int = EXPIRY_MARGIN_MS
    ) -> str | None:
        """An entry's key, or its access token, renewed if it expires within the margin."""
        if entry.get("type") == "oauth":
            if refresh and is_expiring(entry, margin_ms):
                # A refresh token may work only once, so an abort must not lose its replacement.
                entry = await asyncio.shield(self._renew(name, refresh, margin_ms))
            return str(entry["access"])
        if not (key := entry.get("key")):
            return None
        if key in self._from_commands:
            return self._from_commands[key]
        secret = await reveal(key, self.environment(entry), f"the key of {name} in {self.path}")
        if key.startswith("!"):
            self._from_commands[key] = secret
        return secret

    async def _renew(self, name: str, refresh: Refresh, margin_ms: int) -> Credential:
        with ExitStack() as held:
            await asyncio.to_thread(held.enter_context, locked(self.path))
            entry = self.stored(name)
            if entry.get("type") != "oauth":
                raise PiError(f"You were signed out of {name}", f"Run `pi auth login {name}`.")
            if is_expiring(entry, margin_ms):  # or another process has just renewed it
                entry = {**entry, **await self._keeping_lock(name, refresh(entry))}
                _check(name, entry)
                write_atomically(self.path, format_json({**read_json(self.path), name: entry}), PRIVATE)
            return entry

    async def _keeping_lock(self, name: str, work: Awaitable[Credential]) -> Credential:
        task = asyncio.ensure_future(asyncio.wait_for(work, REFRESH_SECONDS))
        while not (await asyncio.wait([task], timeout=STALE_LOCK_SECONDS / 4))[0]:
            os.utime(f"{self.path}.lock")
        try:
            return task.result()
        except TimeoutError:
            raise PiError(f"Renewing the sign-in to {name} timed out") from None


def is_expiring(entry: Credential, margin_ms: int) -> bool:
    return bool(entry.get("expires", float("inf")) < now() + margin_ms)


def _is_credential(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    env = entry.get("env", {})
    if not isinstance(env, dict) or not all(isinstance(value, str) for value in env.values()):
        return False
    if entry.get("type") == "oauth":
        return isinstance(entry.get("access"), str) and isinstance(entry.get("expires", 0), int | float)
    return isinstance(entry.get("key", ""), str)


def _check(name: str, credential: Credential) -> None:
    if not _is_credential(credential):
        raise PiError(f"The provider {name} returned a credential without `access`, or with a bad `expires`")
