"""What a user is shown of a package before agreeing to it."""

import json
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from pi_common.analysis import wording
from pi_common.analysis.behaviour import Behaviour, Suspicion
from pi_common.layouts.interface import Contents
from pi_common.layouts.resources import KINDS
from pi_common.left_out import in_words
from pi_common.modules import modules_of
from pi_common.other_agents.set_up import table_at
from pi_host.packages.notes import Note
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.known_names import KnownNames
from pi_host.packages.resolve.plan import ConsentRequest, Plan
from pi_host.packages.scopes.behaviour import behaviour_of, prepare
from pi_host.packages.scopes.candidates import installed_candidate
from pi_host.packages.scopes.installation import Installation, all_installations
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.security.gate.candidate import Inspection
from pi_host.security.gate.decide import decide
from pi_host.security.gate.grants import Grant, wishes_in_words
from pi_sdk.errors import PiError
from pi_sdk.text import first_few

_MAX_NAMES = 12


class Consent(NamedTuple):
    """One request, with all that its package is seen to do."""

    request: ConsentRequest
    behaviour: Behaviour
    access: Sequence[tuple[str, str]] = ()  # rows in place of its grant's, where that is still to be settled
    entry: Sequence[tuple[str, str]] = ()  # rows on what a project's files give it

    @property
    def is_alarming(self) -> bool:
        """Whether it is an update that reaches further, or a package with a grave finding."""
        is_grave = any(each.severity in ("high", "critical") for each in self.behaviour.suspicions)
        return is_grave or bool(self.request.news)

    @property
    def summary(self) -> str:
        """What a user needs to know before agreeing."""
        return _describe(self.request, self.behaviour, self.access, self.entry)

    @property
    def details(self) -> str:
        """Each finding and use with its place or, for an update that reaches further, each new one."""
        pin = self.request.installation.pin
        rows = wording.details(self.request.news or self.behaviour) or [("", wording.NOTHING_SEEN)]
        return in_rows(f"{pin.name} {pin.release}", rows)


def consents_of(plan: Plan) -> tuple[list[Consent], list[Note]]:
    """Analyse each package that a plan asks about. The notes say what could not be checked."""
    if not (plan.fetcher and plan.requests):
        return [], []
    after, names = all_installations(plan.after), KnownNames(plan.fetcher)
    prepare([request.installation for request in plan.requests], after, plan.fetcher.behaviours)
    consents = []
    for request in plan.requests:
        item = request.installation
        behaviour = behaviour_of(item, after, plan.fetcher.behaviours)
        if item.pin.slot not in plan.state.now.packages and (alike := names.lookalike(item.pin)):
            behaviour = behaviour.with_suspicions(alike)
            _check_name(item, alike, plan.fetcher)
        names.add(item.pin.name)
        consents.append(Consent(request, behaviour, entry=_entry_rows(item, plan)))
    return consents, names.notes


def _entry_rows(item: Installation, plan: Plan) -> list[tuple[str, str]]:
    """Show what a project's files give a server or package, as this consent lets other agents run it so.

    No variable's or setting's value is shown, since one may be a secret.
    """
    if plan.scope.name != "project":
        return []
    if not item.pin.server:
        config = table_at(plan.scope.settings(plan.state), "packageConfig", item.pin.name)
        return [("project sets", ", ".join(config))]
    try:
        entries = [entry for entry in servers_of(plan.scope) if entry.name == item.pin.server]
    except PiError:  # which the plan has a note on
        return []
    given = [name for entry in entries for name in entry.variables_set]
    read = [name for entry in entries for name in entry.variables_read]
    words = [word for entry in entries if entry.download for word in entry.download.arguments]
    return [
        ("arguments", shlex.join(words)),
        ("starts in", ", ".join(str(entry.fields["cwd"]) for entry in entries if "cwd" in entry.fields)),
        ("entry sets", ", ".join(given)),
        ("entry reads", ", ".join(f"${name}" for name in read)),
    ]


def _check_name(item: Installation, alike: Sequence[Suspicion], fetcher: Fetcher) -> None:
    """Hold a new package's name to `blockFindings`. What is installed later does not take it away again."""
    inspection = Inspection(alike, fetcher.behaviours.digest(item.key) if item.key else "")
    candidate = installed_candidate(item)._replace(inspect=lambda places: inspection)
    if refusal := decide(candidate, fetcher.rules).refusal_by("blockFindings"):
        raise refusal


def in_rows(title: str, rows: Iterable[tuple[str, str]]) -> str:
    """Lay out labels and values. A value is kept to its line, so that a package cannot write a row itself."""
    return "\n".join([title, *(f"  {label:<13}{' '.join(value.split())}" for label, value in rows if value)])


def labelled(label: str, lines: Iterable[str]) -> list[tuple[str, str]]:
    """Make a row of each line, with the label on the first alone."""
    return [("" if number else label, line) for number, line in enumerate(lines)]


def access_in_words(grant: Grant, scripts: Sequence[str]) -> str:
    """Say what a package may touch. No grant holds the scripts of its skills, which the agent's tools run."""
    if not scripts:
        return str(grant)
    carried = f"{len(scripts)} script{'s' if len(scripts) > 1 else ''}"
    if not grant.has_code:
        return f"its skills carry {carried}, which would run with your access"
    return f"{grant}; its skills' {carried} would run with your access" if grant.enforced else str(grant)


def _describe(
    request: ConsentRequest,
    behaviour: Behaviour,
    access: Sequence[tuple[str, str]],
    entry: Sequence[tuple[str, str]],
) -> str:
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
        *labelled("now also", wording.in_lines(request.news)),
        ("source", " from ".join([item.spec, *index])),
        ("MCP server", item.pin.server or ""),
        *entry,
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
        *(_behaviour_rows(behaviour) if not request.news else ()),
    ]
    if not access:
        rows.append(("permissions", access_in_words(item.grant, behaviour.scripts)))
        rows += [("", line) for line in item.grant.explained()]
        if request.news and item.grant.enforced is not None and not request.reasons:
            rows.append(
                ("", "These stay as they are. What it now needs beyond them is refused, or asked about.")
            )
    elif behaviour.scripts:
        rows.append(("scripts", f"{len(behaviour.scripts)} in its skills, which would run with your access"))
    rows += access
    return in_rows(f"{item.pin.name} {item.pin.release}", rows)


def _behaviour_rows(behaviour: Behaviour) -> list[tuple[str, str]]:
    tools = [each.name for each in behaviour.offers if each.kind == "tools" and each.name]
    return [
        ("tools", first_few(list(dict.fromkeys(tools)), 6)),
        *wording.summary(replace(behaviour, scripts=())),
    ]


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
