"""Fetching a commit's submodules, and grafting their files into its tree."""

import posixpath
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pi_common.archives import MAX_FILES
from pi_common.modules import is_inner_path
from pi_host.packages.sources.git.repository import Repository
from pi_host.packages.sources.git.source import GitSource
from pi_host.packages.sources.interface import Source
from pi_host.web.network import MAX_DOWNLOAD_BYTES
from pi_sdk.errors import PiError

MAX_SUBMODULES = 100


@dataclass
class Submodules:
    """Gathers the submodules that one folder of a commit has, or lies inside."""

    repository: Repository
    folder: str
    screen: Callable[[Source], None]  # raises if a repository may not be fetched
    locked: Mapping[str, str]  # those that must arrive
    may_add: bool  # whether any others are fetched
    pins: dict[str, str] = field(default_factory=dict)  # as `Pin.submodules`
    left_out: list[str] = field(default_factory=list)

    def graft(self, commit: str, url: str) -> str:
        """Fetch them, and return a tree that has their files in place. `url` is the repository's own."""
        tree, pending = commit, [("", commit, url)]
        for prefix, parent, parents_url in pending:
            for path, (wanted, address) in self.repository.submodules(parent).items():
                path = prefix + path
                if not self._concerns(path):
                    continue
                try:
                    source = self._fetch(path, wanted, address, parents_url)
                    tree = self._within_limits(self.repository.graft(tree, path, wanted))
                except PiError as error:
                    if path in self.locked:
                        raise PiError(f"its submodule {path}: {error.message}", error.hint) from None
                    self.left_out.append(f"its submodule {path} was left out: {error.message}")
                    continue
                self.pins[path] = f"{source.id}@{wanted}"
                pending.append((f"{path}/", wanted, source.location))
        if not self.may_add and self.pins != self.locked:
            raise PiError("the lock names other submodules than its commit has", "Run `pi update`.")
        return tree

    def _concerns(self, path: str) -> bool:
        shorter, longer = sorted([f"{path}/", f"{self.folder}/" if self.folder else ""], key=len)
        return longer.startswith(shorter)

    def _fetch(self, path: str, commit: str, address: str, parents_url: str) -> Source:
        if not self.may_add and path not in self.locked:
            raise PiError("the lock does not hold it. `pi update` adds it")
        if len(self.pins) + len(self.left_out) >= MAX_SUBMODULES:
            raise PiError(f"it is past the limit of {MAX_SUBMODULES} submodules")
        if not address or not is_inner_path(path):
            raise PiError(".gitmodules gives no address for it, or says not to fetch it")
        source = _source_at(address, parents_url)
        self.screen(source)
        if not self.repository.objects(f"{commit}^{{commit}}")[0]:  # an export has brought it
            self.repository.fetch_commit(source.location, commit)
        return source

    def _within_limits(self, tree: str) -> str:
        sizes = self.repository.file_sizes(tree)
        if len(sizes) > MAX_FILES or sum(sizes) > MAX_DOWNLOAD_BYTES:
            raise PiError(f"it takes the package past {MAX_FILES} files or {MAX_DOWNLOAD_BYTES >> 30} GiB")
        return tree


def _source_at(address: str, parents_url: str) -> Source:
    """Read a submodule's address. A relative one counts from the repository's own, as in git."""
    if address.startswith(("./", "../")):
        scheme, separator, rest = parents_url.partition("://")
        if separator:
            host, _, path = rest.partition("/")
            address = f"{scheme}://{host}{posixpath.normpath(f'/{path}/{address}')}"
        else:
            host, _, path = parents_url.partition(":")
            address = f"{host}:{posixpath.normpath(f'{path}/{address}')}"
    source = None
    with suppress(PiError):  # whose message would repeat the address, and any password in it
        source = GitSource.parse(f"git:{address}", Path("/"))
    if source is None:
        raise PiError(".gitmodules gives an address for it that cannot be fetched")
    if source.location.startswith("file:") and not parents_url.startswith("file:"):
        raise PiError("its address is a folder on this machine")
    return source
