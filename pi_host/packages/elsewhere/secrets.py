"""Keeping the secrets in another agent's entry for a server out of reports, and saying where some are."""

import re
from collections.abc import Mapping
from typing import Any

from pi_host.builtin.mcp.kept_secrets import PREFIX
from pi_host.builtin.mcp.placeholders import without_secrets
from pi_host.builtin.mcp.secret_signs import has_named_secret, looks_random, names_a_secret, split_login
from pi_host.packages.elsewhere.items import Item
from pi_host.packages.scopes.servers import ServerEntry

_HIDDEN = re.compile(rf"\$\{{{PREFIX}\w+\}}")
# Any agent's way to have a value filled in, such as `${env:NAME}`, `{file:PATH}` or `$NAME`.
_REFERENCE = re.compile(r"\$\{[^{}]*\}+|\{(?:env|file):[^{}]*\}|\$[A-Z_]\w*|%[A-Z_]{3,}%")
_PASSWORD_IN_URL = re.compile(r"[^:]*:(?!(?:password|postgres|pass|root|secret)$).{6,}", re.IGNORECASE)


def fit_to_show(server: Item) -> ServerEntry:
    """Return a server's entry with `…` for all that is not plainly harmless."""
    assert server.entry
    hidden, _ = without_secrets("", server.entry, is_private=True)
    fields: dict[str, Any] = {
        key: _HIDDEN.sub("…", hidden[key]) for key in ("command", "url") if key in hidden
    }
    arguments = [_HIDDEN.sub("…", word) for word in hidden.get("args", ())]
    return ServerEntry(server.name, {**fields, "args": arguments})


def has_written_secret(entry: Mapping[str, Any]) -> bool:
    """Say whether an entry holds what is both named as a secret and looks like one, or a URL's password."""
    _, taken = without_secrets("", entry, is_private=False)
    for variable, value in taken.items():
        name, text = variable.removeprefix(PREFIX), _REFERENCE.sub("", value)
        login = text if name == "URL_LOGIN" else split_login(text.partition("://")[2])[0]
        if _PASSWORD_IN_URL.fullmatch(login):
            return True
        if (names_a_secret(name, text) or has_named_secret(text)) and _looks_like_a_key(text):
            return True
    return False


def _looks_like_a_key(text: str) -> bool:
    """Whether a text has a random run with a digit, which `YOUR_API_KEY_HERE` or a path has not."""
    runs = re.findall(r"[A-Za-z0-9]{12,}", text)
    return any(looks_random(run) and re.search(r"\d", run) for run in runs)
