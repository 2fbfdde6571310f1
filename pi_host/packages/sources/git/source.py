"""`git:host/owner/repo@ref`, or a URL."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from pi_common.layouts.interface import Contents
from pi_host.packages.lock import Pin
from pi_host.packages.sources.interface import Source, disguise, invalid
from pi_host.web.urls import file_path, redact

_GIT = re.compile(
    r"(?:(?P<scheme>https?|ssh|git|file)://(?:[^/-][^/]*@)?(?P<host>\w[\w.-]*|\[[\w:]+\]|)(?P<port>:\d+)?/"
    r"|\w[\w.-]*@(?P<scp>\w[\w.-]*):|(?P<short>(?:\w[\w-]*(?:\.[\w-]+)+|localhost)(?::\d+)?)/)"
    r"(?P<path>[^@#?-][^@#?]*)(?:[@#](?!subdirectory=|plugin=)(?P<ref>[^#]+))?"
    r"(?:#subdirectory=(?P<folder>.+)|#plugin=(?P<plugin>\w[\w.-]*))?",
    re.A,
)
# A page of GitHub, GitLab, Gitea or Bitbucket that shows a folder or a file.
_PAGE = re.compile(
    r"(?P<repository>(?:https?://)?(?:[^/@]+@)?(?:bitbucket\.org/[^/]+/[^/]+(?=/src/)|[^/@]+(?:/[^/@#]+){2,}?))"
    r"(?:/-)?/(?:tree|blob|src/(?:branch|tag|commit)|(?P<plain>src))/(?P<ref>[^/?#]+)(?P<path>[^?#]*)(?:[?#].*)?"
)
_REF = re.compile(r"(?!.*\.\.)\w[\w./+@-]*")


class GitSource(Source):
    """A git repository, perhaps with a ref, and perhaps one folder or plugin in it."""

    kind = "git"

    @classmethod
    def parse(cls, text: str, base: Path) -> Source | None:
        """Read any spelling of a git source, or return None for other text."""
        prefix, colon, rest = text.partition(":")
        prefix, rest = prefix.lower() if colon else "", rest.strip()
        if prefix == "github":
            return _parse(text, f"github.com/{rest}")
        if rest.startswith("//") and (prefix != "file" or _is_repository_url(text)):
            return _parse(text, f"{prefix.removeprefix('git+')}:{rest}")
        if prefix == "git" and rest:
            return _parse(text, f"file://{rest}" if rest[0] == "/" else rest)
        return _parse(text, text) if re.match(r"git@[\w.-]+:", text) else None

    @classmethod
    def spec_of(cls, pin: Pin) -> str | None:
        """Return the source of a pin, unless its repository is on this machine."""
        if not pin.url:
            return None
        spec = f"git:{pin.url}"
        ref = pin.commit if pin.follows == "commit" else pin.ref
        if ref:
            spec += f"@{ref}"
        part = pin.id.partition("#")[2]
        if part:
            spec += f"#{part}" if part.startswith("plugin=") else f"#subdirectory={part}"
        return spec

    @classmethod
    def package_url(cls, pin: Pin) -> str:
        """Return a package URL that names the commit and the repository."""
        return super().package_url(pin) + (f"?vcs_url={quote(f'git+{pin.url}', safe='')}" if pin.url else "")

    @classmethod
    def advisory_subjects(cls, pin: Pin, contents: Contents | None) -> list[tuple[Any, ...]]:
        """Ask about the commit and, if it holds a Python distribution, about that too."""
        own = ("GIT", pin.url or pin.name, pin.ref if pin.follows == "tag" else None, pin.commit, pin.id)
        if contents and contents.import_root and contents.name and contents.version:
            return [own, ("PyPI", contents.name, contents.version)]
        return [own]

    @classmethod
    def unpinned(cls, pin: Pin) -> str | None:
        """Say so if it follows a branch."""
        if pin.follows != "branch":
            return None
        return f"it follows {pin.ref or 'the default branch'}; the lock holds one commit until `pi update`"

    @cached_property
    def origin(self) -> str:
        """Its id or, for a repository on this machine, its whole URL."""
        if self.location.startswith("file:"):
            return f"git:{self.location}{''.join(self.id.partition('#')[1:])}"
        return self.id

    @property
    def portable(self) -> str:
        """Its spec, with the path of a repository on this machine left out."""
        if self.location.startswith("file:"):
            return f"{self.id}@{self.want}" if self.want else self.id
        return self.spec

    @property
    def is_beyond_pi(self) -> bool:
        """Whether it names a part of a repository, or its ref in a way that Pi does not read."""
        return not self.location.startswith("file:") and (bool(re.search("[#?]", self.spec)) or is_page(self))

    def neighbour(self, member: Source) -> Source:
        """Return a bundle's member that is another folder of the same commit."""
        folder = os.path.normpath(os.path.join(self.subfolder, member.spec))
        repository = f"{self.location}@{self.want}" if self.want else self.location
        url = f"{repository}#subdirectory={folder}"
        return _parse(f"git:{url}", url)


def _parse(spec: str, text: str) -> GitSource:
    match = _GIT.fullmatch(_from_page(re.sub(r"\?tab=.*", "", text)))
    text = match.string if match else text
    if not match or (match["scheme"] not in (None, "file") and not match["host"]):
        raise invalid(spec)
    path, ref = match["path"].strip("/").removesuffix(".git"), match["ref"] or ""
    folder = os.path.normpath(match["folder"] or ".").strip("/")
    folder = "" if folder == "." else folder
    if ".." in unquote(f"{path}/{folder}").split("/") or (ref and not _REF.fullmatch(ref)):
        raise invalid(spec)
    url = ("https://" if match["short"] else "") + text[: match.end("path")].rstrip("/")
    host = (match["scp"] or match["short"] or f"{match['host']}{match['port'] or ''}").lower()
    place = disguise(f"/{path}") if match["scheme"] == "file" else f"{host}/{path}"
    if plugin := match["plugin"]:
        return GitSource(redact(spec), f"git:{place}#plugin={plugin}", plugin, ref, url, plugin=plugin)
    name = os.path.basename(folder or path)
    id_ = f"git:{place}#{folder}" if folder else f"git:{place}"
    return GitSource(redact(spec), id_, name, ref, url, folder)


def is_page(source: Source) -> bool:
    """Say whether a source is the address of a page that shows a repository's folder or file."""
    address = re.sub(r"^git:(?!//)", "", source.spec)
    return source.kind == "git" and _from_page(address) != address


def _from_page(text: str) -> str:
    """Turn a page's address into a source, taking its ref to have no slash. Leave other text as it is."""
    page = _PAGE.fullmatch(text)
    if not page or (page["plain"] and "bitbucket.org/" not in text):
        return text
    path = unquote(page["path"]).strip("/")
    if re.search(
        r"/blob/|\.(md|json)$", text.removeprefix(page["repository"])
    ):  # a file stands for its folder
        path = os.path.dirname(path)
    return f"{page['repository']}@{unquote(page['ref'])}" + (f"#subdirectory={path}" if path else "")


def _is_repository_url(url: str) -> bool:
    """Say whether a file URL means a repository, or has a ref.

    If not it is a folder, as it always is to Pi.
    """
    path = file_path(url)
    return not os.path.exists(path) or any(os.path.exists(f"{path}/{name}") for name in (".git", "HEAD"))
