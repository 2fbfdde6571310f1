"""What a user is shown of a package before agreeing to it."""

import json
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from pi_common.layouts.interface import Contents
from pi_common.layouts.resources import KINDS
from pi_common.left_out import in_words
from pi_host.packages.modules import modules_of
from pi_host.packages.resolve.plan import ConsentRequest
from pi_host.packages.scopes.servers import ServerEntry
from pi_host.security.gate.grants import wishes_in_words
from pi_sdk.text import first_few

_MAX_NAMES = 12


def describe_request(request: ConsentRequest) -> str:
    """Lay out all that a user needs to know of one package before agreeing to it."""
    item, node = request.installation, request.node
    facts = Contents() if item.pin.server else node.facts
    index = [origin.removeprefix("index:") for origin in item.origins[1:]][-1:]
    modules = modules_of(item.pin.modules)
    direct = [module.name for module in modules if "direct" in module.notes]
    settings = [
        f"{name} (secret)" if each["type"] == "secret" else name for name, each in facts.settings.items()
    ]
    rows = [
        ("now asks for", wishes_in_words(request.reasons)),
        ("source", " from ".join([item.spec, *index])),
        ("MCP server", item.pin.server or ""),
        ("brought by", node.demand.parent.chain if node.demand.parent else ""),
        ("signer", _signer_row(request)),
        *((kind, _some(names)) for kind, names in resource_names(facts).items()),
        *(("hook", f"{hook.name} {hook.matcher}: {hook.line}") for hook in facts.hooks),
        *(("server", f"{server.name}: {server.line}") for server in facts.servers),
        ("settings", _some(settings)),
        *(("bundle sets", json.dumps(terms, ensure_ascii=False)) for terms in _shown_terms(item.terms)),
        ("libraries", _some([need.removeprefix("pypi:") for need in item.needs])),
        ("from npm", f"{len(modules)} packages, for {_some(direct)}" if modules else ""),
        ("submodules", _some([each.rpartition("@")[0] for each in item.pin.submodules.values()])),
        ("built", _some([label.rpartition("@")[0] for label in item.built])),
        ("permissions", str(item.grant)),
        *(("", line) for line in item.grant.explained()),
    ]
    # A value is kept to its line, so that a package cannot write a row of its own.
    lines = [f"  {label:<13}{' '.join(value.split())}" for label, value in rows if value]
    return "\n".join([f"{item.pin.name} {item.pin.release}", *lines])


def _signer_row(request: ConsentRequest) -> str:
    item, artefact = request.installation, request.node.artefact
    if item.signer:
        return signer_in_words(item.signer, request.level)
    if item.pin.id.startswith("example:"):
        return "none: it comes with pi-host"
    return f"unverified: {artefact.doubt}" if artefact and artefact.doubt else item.signed_by


def signer_in_words(signer: object, level: str) -> str:
    """Say who signed a package, and what policy makes of them."""
    if level != "untrusted":
        return f"{signer} ({level})"
    return f"{signer}, whom your policy does not list" if signer else "unsigned"


def resource_names(facts: Contents) -> dict[str, list[str]]:
    """Return the short names of what a package offers, by kind."""
    names: dict[str, list[str]] = {kind: [] for kind in KINDS}
    names["extensions"] += facts.modules
    for kind, files in facts.resources.items():
        for file in map(PurePosixPath, files):
            name = (
                file.parent.name
                if file.name == "SKILL.md" or file.stem in ("__init__", "index")
                else file.stem
            )
            name = "" if name in ("src", "dist", "bundle", "lib", "extensions") else name
            names[kind].append(facts.commands.get(str(file)) or name or facts.name or file.stem)
    more = {
        "shell lines": [facts.commands[file] for file in facts.shell_lines],
        "agents": [PurePosixPath(file).stem.removesuffix(".agent") for file in facts.agents],
        "context": list(facts.context),
        "servers": list(facts.server_entries),
        "hooks": list(dict.fromkeys(hook.name for hook in facts.hooks)),
    }
    return names | {kind: found for kind, found in more.items() if found}


def _shown_terms(terms: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return what bundles set, less the permissions, which have a row of their own."""
    shown = ({k: v for k, v in each.items() if k not in ("bundle", "permissions")} for each in terms)
    return list(filter(None, shown))


def _some(names: list[str]) -> str:
    return first_few(names, _MAX_NAMES)


def left_out(facts: Contents, installed: Collection[str]) -> list[str]:
    """What of it does not carry over, beside the packages of these names."""
    return in_words(part for part in facts.left_out if part.needed_package not in installed)


def servers_without_programs(facts: Contents) -> Iterator[str]:
    """Name each server whose program is not on this machine. One that is locked needs no runner."""
    for entry in (ServerEntry(server.name, server.entry) for server in facts.servers):
        program = entry.words[0]
        is_needed = entry.is_enabled and not entry.download and re.fullmatch(r"[\w.+-]+", program)
        if is_needed and not shutil.which(program):
            yield f"its MCP server {entry.name} does not start until the program {program} is installed"
