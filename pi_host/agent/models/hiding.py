"""Taking secrets out of a provider's error, which may quote what it was sent.

The built-in providers hide a whole key. This is stricter, and holds for any provider.
"""

import re
from urllib.parse import urlsplit

from pi_sdk.providers import Access

_WORD = re.compile(r"[^\s\"'`,;:=&?@\\()<>{}\[\]]+")
_TELLING_LENGTH = 8  # a word that shares this many characters in a row with a secret is hidden


def without_secrets(text: str, access: Access) -> str:
    """Replace each word that holds a key, a header's value or a password, or a part of one."""
    urls = [urlsplit(url) for url in (access["baseUrl"], access.get("proxy") or "")]
    values = [access["apiKey"], *access["headers"].values(), *access["env"].values()]
    values += [part for url in urls for part in (url.username, url.password, url.query)]
    secrets = {word for value in values if value for word in _WORD.findall(value)}
    pieces = {piece for secret in secrets for piece in _pieces(secret)}

    def shown(word: re.Match[str]) -> str:
        is_secret = word[0].rstrip(".") in secrets or not pieces.isdisjoint(_pieces(word[0]))
        return "[secret]" if is_secret else word[0]

    return _WORD.sub(shown, text)


def _pieces(word: str) -> list[str]:
    return [word[start : start + _TELLING_LENGTH] for start in range(len(word) - _TELLING_LENGTH + 1)]
