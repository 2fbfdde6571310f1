"""A repository's marketplace file: the plugins that it lists, and the archive of one."""

import io
import json
import os
import tarfile
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pi_common.limits import storable
from pi_common.other_agents.claude_code import ENTRY
from pi_common.other_agents.known import MARKETPLACES
from pi_host.packages.sources.git.repository import Repository
from pi_sdk.errors import PiError
from pi_sdk.files import parse_json
from pi_sdk.text import MAX_FILE_BYTES

_PARTS = ("skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "outputStyles")


def read_marketplace(repository: Repository, commit: str) -> dict[str, Any]:
    """Read and check the marketplace file of a commit."""
    for name, found in zip(
        MARKETPLACES, repository.objects(*(f"{commit}:{n}" for n in MARKETPLACES)), strict=True
    ):
        if found:
            if len(found[1]) > MAX_FILE_BYTES:
                raise PiError(f"{name}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
            market = storable(parse_json(found[1].decode("utf-8-sig", errors="replace"), Path(name)), name)
            plugins = market.get("plugins")
            if not isinstance(plugins, list) or not all(
                isinstance(each, dict) and isinstance(each.get("name"), str) for each in plugins
            ):
                raise PiError(f"{name}: `plugins` must be a list of objects, each with a `name`")
            return market
    raise PiError(f"it is no marketplace: it has no {' or '.join(MARKETPLACES)}")


def plugin_archive(repository: Repository, commit: str, name: str, into: Path) -> Path:
    """Write an archive of one plugin: its folder, with its entry in the marketplace.

    A plugin that is kept in another repository, or on npm, becomes a bundle of that one source.
    """
    market = read_marketplace(repository, commit)
    entries = {each["name"]: each for each in market["plugins"]}
    if name not in entries:
        near = ", ".join(get_close_matches(name, entries))
        raise PiError(f"its marketplace lists no plugin {name}", f"Is it {near}?" if near else None)
    source, own = _source_of(entries[name]), {k: v for k, v in entries[name].items() if k in _PARTS}
    if isinstance(source, str):
        repository.archive(commit, _folder(market, source), into)
        files = {ENTRY: json.dumps({"name": name, **own})}
    else:
        entry = {"name": f"{name}@{market.get('name')}", "notApplied": sorted(own)}
        files = {ENTRY: json.dumps(entry), "pi.toml": f"packages = [{json.dumps(_elsewhere(source))}]\n"}
    with tarfile.open(into, "a") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(data := text.encode())
            archive.addfile(member, io.BytesIO(data))
    return into


def plugin_folder(repository: Repository, commit: str, name: str) -> str | None:
    """Return the folder of a plugin, or None if it is not listed or is kept elsewhere."""
    market = read_marketplace(repository, commit)
    source = _source_of({each["name"]: each for each in market["plugins"]}.get(name, {}))
    return _folder(market, source) if isinstance(source, str) else None


def _source_of(entry: dict[str, Any]) -> Any:
    """Return where an entry's plugin is: a path in this repository, or else the source as it is written."""
    source = entry.get("source")
    return source.get("path") if isinstance(source, dict) and source.get("source") == "local" else source


def _folder(market: dict[str, Any], source: str) -> str:
    about = market.get("metadata")
    base = about.get("pluginRoot", "") if isinstance(about, dict) and not source.startswith(".") else ""
    folder = os.path.normpath(os.path.join(str(base), source))
    if folder.split("/")[0] in ("..", ""):
        raise PiError(f"its marketplace names {source}, which is outside the repository")
    return "" if folder == "." else folder


def _elsewhere(source: Any) -> str:
    match source:
        case {"source": "npm", "package": str(package)} if "registry" not in source:
            return f"npm:{package}" + (f"@{source['version']}" if source.get("version") else "")
        case {"source": "github", "repo": str(url)} | {"source": "url" | "git-subdir", "url": str(url)}:
            ref, folder = source.get("sha") or source.get("ref"), source.get("path")
            url = url if ":" in url else f"github.com/{url}"
            return f"git:{url}{f'@{ref}' if ref else ''}{f'#subdirectory={folder}' if folder else ''}"
    raise PiError("its marketplace gives a source of a kind that cannot be locked: only git and npm can")
