"""Describing a gathered release to a registry, and fetching each file that the description names."""

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from pi_common.mirrors import MirroredRelease, file_key, index_key, kept_modules, kept_wheels
from pi_common.modules import Module, modules_of
from pi_host.packages.lock import Pin
from pi_host.packages.mirroring.gathering import Gathered
from pi_host.packages.resolve.fetcher import Fetcher, check_file
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.parsing import kind_of
from pi_host.packages.store.artefacts import file_hash
from pi_host.web.urls import redact
from pi_sdk.errors import PiError


class Upload(NamedTuple):
    """A file that the registry may ask for."""

    name: str
    fetch: Callable[[], Path]  # which also checks its hash


Files = Mapping[str, Upload]  # by `file_key`


@dataclass
class Describer:
    """Describes one release. `files` then has all that the registry may ask for."""

    fetcher: Fetcher
    registry_url: str
    gathered: Gathered
    files: dict[str, Upload] = field(default_factory=dict)
    _wheels: dict[str, Pin] = field(default_factory=dict)  # by a file's name: the release that it is of

    def outline(self) -> MirroredRelease | None:
        """Return enough for the registry to say whether it has the release, and which files it lacks.

        Return None for one of the registry's own that needs nothing from elsewhere.
        """
        node, pin = self.gathered.node, self.gathered.node.pin
        if self._is_registrys(pin) and not (self._libraries or pin.modules):
            return None
        self.files |= files_of_modules(self.fetcher, modules_of(pin.modules))
        own = {"npm": self._of_npm, "git": self._of_git, "index": self._of_index}[pin.kind](node)
        whole = {
            "id": pin.id,
            "source": kind_of(pin).spec_of(pin) or node.source.spec,
            "followed": self.gathered.followed,
            "is_server": node.demand.is_alone,
            "modules": pin.modules,
            "links": pin.links,
            "distributions": [
                *own.pop("distributions", ()),
                *in_parallel(self._distribution, self._libraries),
            ],
        }
        return _checked(whole | own)

    def in_full(self, outline: MirroredRelease) -> MirroredRelease:
        """Add what takes a request for each file or name: wheels' signatures, and which names are public."""
        names = list(self._wheels)
        found = in_parallel(
            lambda name: self.fetcher.python.evidence_of_file(self._wheels[name], name), names
        )
        signatures, whole = dict(zip(names, found, strict=True)), outline.model_dump()
        for file in (
            *whole["archives"],
            *(file for each in whole["distributions"] for file in each["files"]),
        ):
            file["signatures"] = signatures.get(file["name"], file["signatures"])
        modules = [Pin(each.name, f"npm:{each.name}", each.version) for each in outline.npm_dependencies]
        return _checked(
            whole | {"public": self._public([self.gathered.node.pin, *self._libraries, *modules])}
        )

    @property
    def _libraries(self) -> list[Pin]:
        return [each for each in self.gathered.libraries if not self._is_registrys(each)]

    def _of_npm(self, node: GraphNode) -> dict[str, Any]:
        pin, npm = node.pin, self.fetcher.npm
        [(name, hash_)] = pin.files.items()
        self.files[file_key(hash_)] = Upload(name, partial(self._archive_of, node))
        archive = {
            "name": name,
            "hash": hash_,
            "published": npm.published(node.source.name, pin.version or ""),
            "signatures": npm.evidence(node.source, pin),
        }
        notices = [each.message.removeprefix("deprecated: ") for each in npm.notices(node.source, pin)]
        return {
            "version": pin.version,
            "origin": redact(npm.config.registry(node.source.name)),
            "deprecated": " ".join(notices[0].split())[:500] if notices else None,
            "archives": [archive],
            "refs": {pin.ref: {}} if pin.ref else {},
        }

    def _of_git(self, node: GraphNode) -> dict[str, Any]:
        pin, git = node.pin, self.fetcher.git
        archive, pack = self._archive_of(node), git.pack(node.source, pin, self.fetcher.store.scratch())
        archive_hash, pack_hash = file_hash(archive), file_hash(pack)
        self.files[file_key(archive_hash)] = Upload("the archive of its files", lambda: archive)
        self.files[file_key(pack_hash)] = Upload("the pack of its whole commit", lambda: pack)
        signed = git.evidence(node.source, pin)
        of_tag = [each for each in signed if base64.b64decode(each["git"]).startswith(b"object ")]
        name = re.sub(r"[^A-Za-z0-9_]+", "-", node.source.name).strip("-")[:100] or "package"
        of_commit = [each for each in signed if each not in of_tag]
        ref = {"follows": pin.follows, "signatures": of_tag}
        return {
            "commit": pin.commit,
            "digest": pin.digest,
            "origin": redact(node.source.location),
            "archives": [{"name": f"{name}.tar", "hash": archive_hash, "signatures": of_commit}],
            "pack": pack_hash,
            "refs": {} if pin.follows == "commit" else {pin.ref or "": ref},
            "submodules": pin.submodules,
            "siblings": pin.siblings,
        }

    def _of_index(self, node: GraphNode) -> dict[str, Any]:
        pin = node.pin
        distribution = self._distribution(pin)
        kept = kept_wheels(pin.files)
        return {
            "version": pin.version,
            "origin": self.fetcher.python.listing(pin, kept[0])[0].url,
            "archives": [each for each in distribution["files"] if each["name"] in kept],
            "distributions": [] if self._is_registrys(pin) else [distribution],
        }

    def _distribution(self, pin: Pin) -> dict[str, Any]:
        """List every file of a Python release, so that a lock comes out the same. Offer the usable ones."""
        python, kept, files = self.fetcher.python, kept_wheels(pin.files), list[dict[str, Any]]()
        index, _ = python.listing(pin, kept[0])
        dates = {file.name: file.published for file in python.page(index, pin.id[5:]).files}
        for name, hash_ in pin.files.items():
            files.append({"name": name, "hash": hash_, "published": dates.get(name)})
            if name in kept:
                self.files[file_key(hash_)] = Upload(name, partial(self._wheel, pin, name))
                self._wheels[name] = pin
        return {"name": pin.id[5:], "version": pin.version, "index": index_key(index.url), "files": files}

    def _wheel(self, pin: Pin, name: str) -> Path:
        path = self.fetcher.python.download_file(pin, name, self.fetcher.store.scratch())
        check_file(name, pin.files[name], path)
        return path

    def _archive_of(self, node: GraphNode) -> Path:
        assert node.artefact
        return self.fetcher.store.archive(node.artefact.record.key)

    def _is_registrys(self, pin: Pin) -> bool:
        index = self.fetcher.python.indexes.named(pin.index) if pin.index else None
        return index is not None and index.is_on(self.registry_url)

    def _public(self, pins: Sequence[Pin]) -> list[str]:
        def is_public(pin: Pin) -> bool:
            if pin.kind == "npm" and self.fetcher.npm.needs_no_login(pin.id.removeprefix("npm:")):
                return True
            with suppress(PiError):  # in doubt, it is private
                return not self.fetcher.origins[pin.kind].is_private(pin)
            return False

        distinct = list({pin.id: pin for pin in pins}.values())
        return [
            pin.id for pin, answer in zip(distinct, in_parallel(is_public, distinct), strict=True) if answer
        ]


def files_of_modules(fetcher: Fetcher, modules: Sequence[Module]) -> Files:
    """Offer the archives of those npm modules that a mirror keeps."""
    return {
        file_key(each.hash): Upload(each.label, partial(fetcher.trees.archive, each))
        for each in kept_modules(modules)
    }


def _checked(described: dict[str, Any]) -> MirroredRelease:
    try:
        return MirroredRelease.model_validate(described)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise PiError(f"a mirror cannot hold it, for its `{place}`: {first['msg']}") from None
