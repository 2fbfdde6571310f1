"""Git repositories: a tag, branch or commit, and perhaps one folder of it."""

import base64
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_host.packages.lock import Pin
from pi_host.packages.sources.interface import Source, key_of
from pi_host.packages.store.artefacts import PackageStore
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.candidate import Candidate
from pi_host.security.gate.decide import decide
from pi_host.security.gate.rules import Rules
from pi_host.security.signatures.verification import Evidence
from pi_host.web.network import Network
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.records import record

if TYPE_CHECKING:
    from pi_host.packages.sources.git.repository import Repository
    from pi_host.security.audit.advisories import Advisory

# Hosts of open-source repositories, and where each serves them without a login.
PUBLIC_HOSTS = {
    host: f"https://{host}" for host in ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org")
}


@record
class Fetched:
    """A commit that is at hand, in a repository of its own."""

    repository: "Repository"
    follows: str
    commit: str
    objects: list[bytes]  # the tag, if it is annotated, and the commit
    may_have_submodules: bool = True


class GitRepositories:
    """The `Origin` of git sources."""

    def __init__(self, network: Network, store: PackageStore, rules: Rules) -> None:
        self._network, self._store, self._rules = network, store, rules
        self.left_out: dict[str, list[str]] = {}  # by id: each submodule that was not fetched, and why
        self._trees: dict[str, str] = {}  # by key: the commit's tree, with its submodules in place
        self._fetched: dict[tuple[str, str], Fetched] = {}

    def accepts(self, source: Source, pin: Pin) -> bool:
        """Say whether a pin is of the ref or commit that the source asks for."""
        if pin.follows == "commit" or re.fullmatch(r"[0-9a-fA-F]{40}", source.want):
            return len(source.want) >= 7 and (pin.commit or "").startswith(source.want.lower())
        return (pin.ref or "") == source.want

    def key(self, pin: Pin) -> str:
        """Return a commit's key in the store. A tag is part of it, as a tag may be signed."""
        submodules = (f"{path} {pinned}" for path, pinned in sorted(pin.submodules.items()))
        return key_of(
            pin.id, pin.commit, pin.ref if pin.follows == "tag" else None, *submodules, *pin.siblings
        )

    def choose(
        self, sources: Sequence[Source], locked: Collection[Pin] = (), preferred: str = ""
    ) -> Pin | None:
        """Fetch the ref that the sources ask for and pin its commit, or return None if they disagree."""
        source = min(sources, key=lambda source: source.want)
        fetched = self._fetch(source, source.want)
        if preferred not in ("", fetched.commit) and fetched.follows == "branch":
            with suppress(PiError):  # as when it was made in Pi's clone, and never pushed
                fetched = replace(self._fetch(source, preferred), follows="branch")
        self._fetched[source.id, fetched.commit] = fetched
        pin = self._pin(source, fetched.follows, fetched.commit)
        if not all(self.accepts(other, pin) for other in sources):
            return None
        same = next((old for old in locked if old.commit == pin.commit), pin)
        return self._with_other_parts(source, replace(pin, submodules=same.submodules), fetched, may_add=True)

    def _pin(self, source: Source, follows: str, commit: str) -> Pin:
        url = None if source.location.startswith("file:") else redact(source.location)
        ref = None if follows == "commit" else source.want or None
        return Pin(source.name, source.id, url=url, ref=ref, follows=follows, commit=commit)

    def completed(self, source: Source, pin: Pin) -> Pin:
        """Return the pin of a tag or commit with any submodules or siblings that it lacks and can now get."""
        record = self._store.record(self.key(pin))
        is_part = source.subfolder or source.plugin  # whose own files do not show what its repository has
        if record is None or not (is_part or ".gitmodules" in record.files):
            return pin
        try:
            whole = self._with_other_parts(source, pin, self._pinned(source, pin), may_add=True)
        except PiError:  # what is pinned needs no server, so one that is gone stops no update
            return pin
        return pin if whole == pin else replace(whole, digest=None)

    def _with_other_parts(self, source: Source, pin: Pin, fetched: Fetched, *, may_add: bool) -> Pin:
        """Gather the submodules and workspaces that a pin names. If it `may_add`, add any others to it."""
        from pi_host.packages.sources.git.marketplace import plugin_folder
        from pi_host.packages.sources.git.submodules import Submodules
        from pi_host.packages.sources.git.workspaces import siblings_of, with_siblings

        folder: str | None = source.subfolder
        if source.plugin:
            folder = plugin_folder(fetched.repository, fetched.commit, source.plugin)
        tree = fetched.commit
        if folder is not None:
            submodules = Submodules(fetched.repository, folder, self._screen, pin.submodules, may_add)
            tree = submodules.graft(fetched.commit, source.location)
            pin, self.left_out[pin.id] = replace(pin, submodules=submodules.pins), submodules.left_out
        if folder and may_add:
            pin = replace(pin, siblings=siblings_of(fetched.repository, tree, folder))
        if folder:
            tree = with_siblings(fetched.repository, tree, folder, pin.siblings)
        self._trees[self.key(pin)] = tree
        return pin

    def _screen(self, submodule: Source) -> None:
        decide(Candidate.source(submodule.name, None, [submodule.origin]), self._rules).raise_if_refused()

    def spelt_out(self, source: Source) -> str:
        """Turn an address from a browser into a source. Its server says where a branch's name ends."""
        path = f"{source.want}/{source.subfolder}/"
        refs = [ref for ref in self._refs(source) if path.startswith(f"{ref}/")]
        ref = max(refs, key=len, default=source.want)
        folder = path.removeprefix(ref).strip("/")
        return f"git:{source.location}@{ref}" + (f"#subdirectory={folder}" if folder else "")

    def download(self, source: Source, pin: Pin, into: Path) -> Path:
        """Write an archive of the pinned commit, or of the folder or plugin in it that is asked for."""
        fetched = self._pinned(source, pin)
        tree = self._tree(source, pin, fetched)
        if source.plugin:
            from pi_host.packages.sources.git.marketplace import plugin_archive

            return plugin_archive(fetched.repository, tree, source.plugin, into)
        return fetched.repository.archive(tree, source.subfolder, into)

    def pack(self, source: Source, pin: Pin, into: Path) -> Path:
        """Write the pinned commit's git objects, for an export."""
        fetched = self._pinned(source, pin)
        self._tree(source, pin, fetched)
        commits = [fetched.commit, *(pinned.rpartition("@")[2] for pinned in pin.submodules.values())]
        return fetched.repository.pack(commits, into)

    def _tree(self, source: Source, pin: Pin, fetched: Fetched) -> str:
        if not (pin.submodules or pin.siblings or fetched.may_have_submodules):
            return fetched.commit
        tree = self._trees.get(self.key(pin))
        if not (tree and fetched.repository.objects(tree)[0]):
            self._with_other_parts(source, pin, fetched, may_add=False)
        return self._trees[self.key(pin)]

    def use_pack(self, source: Source, pin: Pin, pack: Path) -> None:
        """Take the pinned commit from an export's pack, in place of its server."""
        commit = pin.commit or ""
        self._fetched[source.id, commit] = self._from_pack(pack, commit, "the export", "Export it again.")

    def _from_pack(self, pack: Path, commit: str, holder: str, remedy: str | None = None) -> Fetched:
        from pi_host.packages.sources.git.repository import Repository

        repository = Repository(self._store.scratch(), "", self._network.rules)
        try:
            repository.add_pack(pack)
        except PiError:
            raise PiError(f"its git objects in {holder} are damaged", remedy) from None
        if not repository.objects(commit)[0]:
            raise PiError(f"{holder} does not hold its commit {commit}", remedy)
        return Fetched(repository, "commit", commit, [])

    def catalogue(self, source: Source) -> dict[str, Any]:
        """Fetch and read the marketplace that a repository holds."""
        from pi_host.packages.sources.git.marketplace import read_marketplace

        fetched = self._fetch(source, source.want)
        return read_marketplace(fetched.repository, fetched.commit)

    def evidence(self, source: Source, pin: Pin) -> list[Evidence]:
        """Return the tag and the commit, where they are signed."""
        from pi_host.security.signatures.git import split_signature

        signed = [raw for raw in self._pinned(source, pin).objects if split_signature(raw)[1]]
        return [{"git": base64.b64encode(raw).decode()} for raw in signed]

    def latest(self, source: Source) -> str | None:
        """Return the highest tag that looks like a version."""
        tags = [tag for tag in self._tags(source) if re.fullmatch(r"v?\d{1,18}(\.\d{1,18})*", tag)]
        return max(tags, key=lambda tag: [int(part) for part in tag.lstrip("v").split(".")], default=None)

    def notices(self, source: Source, pin: Pin) -> list[Finding]:
        """Return nothing, as git has no yanks."""
        return []

    def advisories(self, source: Source, pin: Pin) -> "list[Advisory]":
        """Return nothing, as git publishes no advisories."""
        return []

    def is_private(self, pin: Pin) -> bool:
        """Say yes, unless a public host gives the repository to anyone, however the user reaches it."""
        host, _, path = pin.id.removeprefix("git:").partition("#")[0].partition("/")
        if not pin.url or host not in PUBLIC_HOSTS:
            return True
        url = f"{PUBLIC_HOSTS[host]}/{path}.git/info/refs?service=git-upload-pack"
        return self._network.status(url, {}) != 200

    def _pinned(self, source: Source, pin: Pin) -> Fetched:
        commit = pin.commit or ""
        if (source.id, commit) not in self._fetched:
            fetched = None
            if pin.follows == "tag":  # for the tag's signature, unless it has been moved or deleted
                with suppress(PiError):
                    fetched = self._fetch(source, pin.ref or "")
            is_pinned = fetched and fetched.commit == commit
            self._fetched[source.id, commit] = (
                fetched if fetched and is_pinned else self._fetch(source, commit)
            )
        return self._fetched[source.id, commit]

    def _fetch(self, source: Source, ref: str) -> Fetched:
        repository = self._open(source)
        self._network.progress(source.name, 0, None)
        try:
            object_id, is_tag = repository.fetch(ref or "HEAD")
            follows = "commit" if object_id == ref.lower() else "branch"
            if is_tag:
                follows = "tag"
        except PiError:
            if not re.fullmatch(r"[0-9a-fA-F]{7,40}", ref):
                raise
            repository.fetch_history()  # a short id, or a server that sends only what its refs name
            object_id, follows = ref, "commit"
        named, commit, gitmodules = repository.objects(
            object_id, f"{object_id}^{{commit}}", f"{object_id}:.gitmodules"
        )
        if not named or not commit or (len(ref) == 40 and follows == "commit" and commit[0] != ref.lower()):
            raise PiError(f"{redact(source.location)} has no commit {ref}", f"Run `pi update {source.name}`.")
        self._network.progress(source.name, 1, 1)
        objects = list(dict.fromkeys([named[1], commit[1]]))
        return Fetched(repository, follows, commit[0], objects, gitmodules is not None)

    def _refs(self, source: Source) -> list[str]:
        return self._open(source).refs()

    def _tags(self, source: Source) -> list[str]:
        return self._open(source).tags()

    def _open(self, source: Source) -> "Repository":
        if not source.location.startswith("file:"):
            self._network.require(source.spec)
        from pi_host.packages.sources.git.repository import Repository

        return Repository(self._store.scratch(), source.location, self._network.rules)
