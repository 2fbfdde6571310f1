"""Working out which releases a source, a server or a lock comes to. None is installed, and none is run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pi_common.ranges import specifier
from pi_host.packages.lock import Pin, pins_for
from pi_host.packages.resolve.fetcher import Fetcher, naming
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.resolve.planner import Planner
from pi_host.packages.resolve.resolver import NotAPackage, Resolution, Resolver, StaleLock
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.packages.sources.git.source import is_page
from pi_host.packages.sources.interface import RuledOut, Source
from pi_host.packages.sources.parsing import parse_source
from pi_host.packages.sources.ranges import is_exact, npm_exact
from pi_host.security.gate.decision import Refused
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.files import read_json


@dataclass(frozen=True)
class Gathered:
    """One package or server that is in the store, and all that is locked with it."""

    node: GraphNode
    libraries: Sequence[Pin]  # its Python dependencies, for every platform
    followed: str | None = None  # the source to ask for newer releases; none for what another brings
    is_tree_fixed: bool = False  # these very dependencies are wanted, even if the mirror has it with others


def gather_source(fetcher: Fetcher, source: Source, *, as_server: bool = False) -> list[Gathered]:
    """Resolve a source with its members and servers. One with nothing for the agent is taken for a server."""
    if source.is_local:
        raise PiError(f"{source.spec} is on this machine, so it has no source to mirror", "`pi publish` it.")
    if is_page(source):
        source = parse_source(fetcher.git.spelt_out(source), Path("/"))
    if as_server and not source.has_releases:
        raise PiError(f"{source.spec} is no MCP server, which comes from npm or an index")
    if as_server:
        return _of_server(fetcher, [source], [], is_fixed=bool(source.extras))
    try:
        resolution = Resolver(fetcher, [], {}).resolve([source])
    except (Refused, RuledOut):
        raise
    except PiError as error:
        # A Python server need not fit the host's libraries, and so may fail before its content is known.
        if not (source.kind == "index" or (source.has_releases and isinstance(error, NotAPackage))):
            raise
        alone = _of_server(fetcher, [source], [], is_fixed=bool(source.extras))
        if alone[0].node.facts.is_package:
            raise
        return alone
    if _is_npm_server(fetcher, resolution.nodes[source.id]):
        return _of_server(fetcher, [source], [], is_fixed=False)
    return list(_of_packages(fetcher, resolution, [], is_fixed=bool(source.extras)))


def gather_successor(
    fetcher: Fetcher, id_: str, followed: str, kind: str, private_origin: str | None
) -> list[Gathered]:
    """Resolve the newest release of something that is mirrored, whose `kind` is `server`, `tag` or other.

    A tag is followed by the highest tag that looks like a version.
    """
    source = parse_source(followed, Path("/"))
    if source.id != id_:  # a reviewer has approved that id, and no other address
        raise PiError(f"{id_} is not followed, since its source in the registry is another package's")
    if private_origin and not _comes_from(fetcher, source, private_origin):  # a namesake is no successor
        raise PiError(
            f"{id_} was mirrored from {private_origin}, and this machine would get that name elsewhere",
            "Name that place in your `packageIndexes` or .npmrc, or pass -l in a project that does.",
        )
    if kind == "tag":
        with naming(source):
            newest = fetcher.git.latest(source) or source.want
        spec = re.sub(rf"(?<=[@#]){re.escape(source.want)}(?=#|$)", newest, source.spec, count=1)
        source = replace(source, want=newest, spec=spec)
    return gather_source(fetcher, source, as_server=kind == "server")


def gather_server(planner: Planner, entry: ServerEntry) -> list[Gathered]:
    """Resolve an entry of `mcp.json`, keeping what the scope has locked for it."""
    if not entry.download:
        raise PiError(
            f"the MCP server {entry.name} is not started by npx or uvx, so nothing is fetched for it"
        )
    locked = pins_for(planner.served, entry.key)
    return _of_server(planner.fetcher, entry.download.sources, locked, is_fixed=True)


def gather_lock(planner: Planner) -> list[Gathered]:
    """List just what a scope's lock holds: its packages, their servers and its own."""
    requested = {pin.id for pin in planner.locked if pin.requested}
    listed = [item for item in planner.listed if item.source and item.source.id in requested]
    sources = [item.source for item in listed if item.source and not item.is_delta]
    overrides = [item.source for item in listed if item.source and item.overrides]
    try:
        resolver = Resolver(planner.fetcher, planner.locked, {}, frozen=True, overrides=overrides)
        resolution = resolver.resolve(sources)
    except StaleLock as error:
        message = f"{planner.scope.lock_path} does not agree with the settings: {error.message}"
        raise PiError(message, "Run `pi install --lock-only` where no policy has `mirror`.") from None
    found = list(_of_packages(planner.fetcher, resolution, planner.served, is_fixed=True))
    for entry in servers_of(planner.scope):
        if pins_for(planner.served, entry.key):
            found += gather_server(planner, entry)
    return found


def _comes_from(fetcher: Fetcher, source: Source, origin: str) -> bool:
    """Say whether this machine takes a name from that index or npm registry."""
    if source.kind == "npm":
        return redact(fetcher.npm.config.registry(source.name)) == origin
    is_known = origin in [index.url for index in fetcher.python.indexes.ordered]
    return is_known and fetcher.python.first_with(source.name).url == origin


def _is_npm_server(fetcher: Fetcher, node: GraphNode) -> bool:
    """Say whether an npm package is an MCP server that passes for an extension only by its `index.js`."""
    resources = [file for files in node.facts.resources.values() for file in files]
    if node.pin.kind != "npm" or not node.artefact or resources != ["index.js"]:
        return False
    manifest = read_json(fetcher.store.tree(node.artefact.record.key) / "package.json")
    about = str([manifest.get(key) for key in ("name", "keywords", "dependencies")]).lower()
    speaks_mcp = "mcpName" in manifest or "mcp" in about or "modelcontextprotocol" in about
    return speaks_mcp and "bin" in manifest and "pi" not in manifest


def _of_packages(
    fetcher: Fetcher, resolution: Resolution, served: Sequence[Pin], *, is_fixed: bool
) -> Iterator[Gathered]:
    for id_, node in resolution.nodes.items():
        if node.pin.library:
            continue
        libraries = _libraries_of(id_, resolution.pins)
        if node.pin.is_remote or node.pin.commit:
            followed = _followed(node.source) if node.demand.role == "requested" else None
            yield Gathered(node, libraries, followed, is_fixed)
        else:  # a folder or a wheel on this machine, of which only the libraries are fetched
            for library in (resolution.nodes[each] for each in sorted(node.needs)):
                if library.pin.library:
                    yield Gathered(library, _libraries_of(library.pin.id, resolution.pins), None, is_fixed)
        for name, fields in node.facts.server_entries.items():
            entry = ServerEntry(name, fields, id_)
            if entry.download:
                server = _of_server(fetcher, entry.download.sources, pins_for(served, entry.key), is_fixed)
                yield from (replace(each, followed=None) for each in server)


def _of_server(
    fetcher: Fetcher, sources: Sequence[Source], locked: Sequence[Pin], is_fixed: bool
) -> list[Gathered]:
    resolution = Resolver(fetcher, locked, {}, alone=True).resolve(sources)
    own = resolution.nodes[sources[0].id]
    libraries = [pin for pin in resolution.pins if pin.index and pin.id != own.pin.id]
    return [Gathered(own, libraries, _followed(own.source), is_fixed)]


def _libraries_of(id_: str, pins: Sequence[Pin]) -> list[Pin]:
    """List the libraries that a package needs. A package among its dependencies brings its own."""
    found: list[Pin] = []
    pending = [pin for pin in pins if pin.id == id_]
    for pin in pending:
        new = [each for each in pins if each.id in pin.dependencies and each.library and each not in found]
        found += new
        pending += new
    return found


def _followed(source: Source) -> str:
    """Return the source that has a release's successors. An exact version stands for all that come later."""
    if not source.has_releases:
        return source.spec
    is_one = npm_exact(source.want) or is_exact(specifier(source.want) if source.kind == "index" else "")
    return f"{source.id}{source.extras}" if is_one else source.spec
