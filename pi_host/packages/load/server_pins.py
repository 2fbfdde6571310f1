"""The pins of one MCP server. They are cached by the lock's content, since every start asks for them."""

import hashlib
from contextlib import suppress

from pi_host.config.cache import Cache
from pi_host.packages.lock import VERSION, Pin, parse_lock, pins_for
from pi_host.packages.scopes.files import ScopeFiles
from pi_sdk.errors import PiError


def pins_of_server(scope: ScopeFiles, lock_text: str, server: str) -> list[Pin]:
    """Return what a scope's lock pins for a server. Raises if the lock has a mistake anywhere."""
    cache = Cache(scope.places.cache_dir / "server-pins" / scope.state_path.name, str(VERSION))
    stamp = hashlib.sha256(lock_text.encode(errors="surrogatepass")).hexdigest()
    if isinstance(tables := cache.get(server, stamp), list):
        with suppress(PiError):  # the cache is damaged
            return [Pin.from_table(table, str(scope.lock_path)) for table in tables]
    pins = pins_for(parse_lock(lock_text, scope.lock_path), server)
    cache.put(server, stamp, [pin.table() for pin in pins])
    cache.save()
    return pins
