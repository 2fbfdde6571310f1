"""Which of a repository's commits came before which, for advisories that give a range of commits."""

import re
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from pi_host.packages.sources.interface import key_of
from pi_host.packages.store.artefacts import PackageStore
from pi_host.web.network import Network
from pi_sdk.errors import PiError
from pi_sdk.files import write_atomically

if TYPE_CHECKING:
    from pi_host.packages.sources.git.repository import Repository

_ANSWERS = {"yes": True, "no": False}


class Histories:
    """Answers which commit came before which.

    Answers never change, so a history is fetched only for a new one.
    """

    def __init__(self, network: Network, store: PackageStore, *, may_fetch: bool = True) -> None:
        self._network, self._store, self._may_fetch = network, store, may_fetch
        self._fetched: dict[str, Repository | None] = {}  # by URL; none if it could not be fetched
        self._asking = threading.Lock()

    def is_ancestor(self, url: str, older: str, newer: str) -> bool:
        """Say whether a commit is another, or is in its history. Raises ValueError if that cannot be told."""
        if not all(re.fullmatch(r"[0-9a-fA-F]{7,40}", each) for each in (older, newer)):
            raise ValueError("has a range of commits with something else in it")
        path = self._store.cache_dir / "ancestry" / key_of(url, older, newer)
        with suppress(OSError, KeyError, UnicodeError):
            return _ANSWERS[path.read_text()]
        with self._asking:
            answer = self._ask(url, older, newer)
        with suppress(OSError):
            write_atomically(path, b"yes" if answer else b"no")
        return answer

    def _ask(self, url: str, older: str, newer: str) -> bool:
        if not self._may_fetch:
            raise ValueError("gives a range of commits, and policy's `mirror` keeps no history")
        if url not in self._fetched:
            self._fetched[url] = self._fetch(url)
        repository = self._fetched[url]
        if repository is None:
            raise ValueError("gives a range of commits, and the repository's history could not be fetched")
        try:
            return repository.is_ancestor(older, newer)
        except PiError:
            raise ValueError("cannot be placed, since no branch or tag has one of the commits") from None

    def _fetch(self, url: str) -> "Repository | None":
        if self._network.offline or ":" not in url:  # the lock has only a name for one on this machine
            return None
        from pi_host.packages.sources.git.repository import Repository

        repository = Repository(self._store.scratch(), url, self._network.rules)
        try:
            repository.fetch_history()
        except PiError:
            return None
        return repository
