"""Describing what a release offers, for its page. The host's own readers read it, and none of it is run."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import yaml
from packaging.metadata import parse_email

from pi_common.analysis.behaviour import EDITION, Behaviour
from pi_common.declared import Setting
from pi_common.layouts.interface import Contents
from pi_common.left_out import in_words
from pi_common.other_agents.known import command_format
from pi_common.permissions import table_of
from pi_common.runnable import CommandHook
from pi_registry.inspection import behaviour_tables
from pi_registry.inspection.analysing import Unpacked, analyse_release
from pi_registry.inspection.theme_colours import palette
from pi_sdk.errors import PiError
from pi_sdk.text import printable

Kind = Literal["extension", "skill", "prompt", "theme", "provider", "bundle", "plugin", "server", "library"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Entries = Iterator[tuple[str, dict[str, Any]]]  # each with the name of the list that it belongs in
FORMAT = 5  # of a description; an older one is made again when it is next wanted
MAX_MEMBER_BYTES = 1 << 20
_MAX_SHOWN = 200  # in each list
_MAX_COMMAND_CHARS = 2000
_MAX_READ_BYTES = 2 << 20  # of skills, prompts, subagents and themes together; the rest is not described
_LISTS = "tools commands hooks skills prompts themes servers hookCommands pluginCommands agents"
_WORD_LISTS = (
    "undescribed",
    "madeAtRunTime",
    "layouts",
    "leftOut",
    "dependencies",
    "npmDependencies",
    "terms",
)
_FRONTMATTER = re.compile(r"\s*---[ \t]*\r?\n(.{0,8000}?)^---", re.DOTALL | re.MULTILINE)
_UNREADABLE = (
    SyntaxError,
    ValueError,
    RecursionError,
    MemoryError,
    TypeError,
    AttributeError,
    KeyError,
    PiError,
)


def read_member(path: Path) -> bytes:
    """Read a file of an unpacked archive. Raises ValueError if it is too large."""
    if path.stat().st_size > MAX_MEMBER_BYTES:
        raise ValueError(f"{path.name} is over the limit of {MAX_MEMBER_BYTES >> 20} MiB")
    return path.read_bytes()


def describe_contents(release: Unpacked, archive: str) -> dict[str, Any]:
    """Describe the unpacked file named `archive` as the JSON that is stored with its release.

    `undescribed` names the files that were too large or too odd to be listed in full. This can take many
    seconds, so call it in a thread, and with no transaction open.
    """
    top, package = release.top, release.contents()
    behaviour = analyse_release(release, package)
    lists = _Lists(top, {each.file for each in behaviour.suspicions if each.kind == "hidden-unicode"})
    for hook in package.hooks:
        lists.add("hookCommands", _hook_entry(hook), hook.file)
    for server in package.servers:
        lists.add("servers", {"name": server.name, "command": server.line}, server.file)
    for file, read in _files_to_read(package):
        lists.add_from_file(file, read)
    made = _add_offers(lists, package, behaviour, archive)
    found = lists.found
    hooks = {hook["name"] for hook in found["hooks"]}
    made |= {kind for kind in ("tools", "commands") if f"pi_{kind}" in hooks and not found[kind]}
    return found | {
        "format": FORMAT,
        "edition": EDITION,
        "behaviour": behaviour_tables.stored_form(behaviour, archive),
        "archive": archive,
        "root": printable(package.root),
        "kinds": _kinds(package, found),
        "hasCode": package.has_code,
        "isLoadable": package.is_package,
        "layouts": list(package.laid_out_for),
        "leftOut": [printable(part[:500]) for part in in_words(package.left_out)[:_MAX_SHOWN]],
        "madeAtRunTime": sorted(made),
        "undescribed": list(lists.undescribed)[:_MAX_SHOWN],
        "settings": [_setting_entry(name, setting) for name, setting in package.settings.items()],
        "dependencies": _dependencies(top),
        "npmDependencies": _npm_dependencies(top / package.root / "package.json"),
        "permissions": table_of(package.permissions),
        "packages": [printable(source[:200]) for source in package.packages[:_MAX_SHOWN]],
        "terms": [
            printable(f"{source}: {json.dumps(terms, sort_keys=True)}")
            for source, terms in package.terms.items()
        ],
    }


def with_other_wheel(description: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """Add to a release's description what only another of its wheels holds, needs, does or runs."""
    joined = dict(description)
    for key in _WORD_LISTS:
        joined[key] = list(dict.fromkeys([*description.get(key, ()), *other[key]]))
    for key in (*_LISTS.split(), "settings"):
        listed = description.get(key, [])
        known = list(map(_without_place, listed))
        more = [
            each | {"archive": other["archive"]} for each in other[key] if _without_place(each) not in known
        ]
        joined[key] = [*listed, *more]
        if key != "settings":
            joined["undescribed"] += sorted({each["path"] for each in joined[key][_MAX_SHOWN:]})
            del joined[key][_MAX_SHOWN:]
    joined["undescribed"] = list(dict.fromkeys(joined["undescribed"]))[:_MAX_SHOWN]
    for key in ("hasCode", "isLoadable"):
        joined[key] = description.get(key) or other[key]
    kinds = {*description["kinds"], *other["kinds"]} - ({"library"} if joined["isLoadable"] else set())
    joined["kinds"] = [kind for kind in KINDS if kind in kinds]
    joined["behaviour"] = behaviour_tables.merged(description["behaviour"], other["behaviour"])
    joined["edition"] = min(description["edition"], other["edition"])  # replicas may differ in an upgrade
    return joined


def _without_place(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in ("archive", "path", "line")}


class _Lists:
    """The lists of a description, kept within their limits as they are filled."""

    def __init__(self, top: Path, with_hidden_text: Collection[str]) -> None:
        self._top = top
        self._with_hidden_text = with_hidden_text  # paths
        self._bytes_left = _MAX_READ_BYTES
        self.found: dict[str, list[Any]] = {name: [] for name in _LISTS.split()}
        self.undescribed: dict[str, None] = {}  # paths, in order

    def add(self, name: str, entry: dict[str, Any], file: str) -> None:
        if len(self.found[name]) < _MAX_SHOWN:
            self.found[name].append(_trimmed(entry) | {"path": printable(file)})
        else:
            self.undescribed[printable(file)] = None

    def add_from_file(self, file: str, read: Callable[[Path], Entries]) -> None:
        path = self._top / file
        if not path.is_file():
            return
        size = path.stat().st_size
        if size > min(self._bytes_left, MAX_MEMBER_BYTES):
            self.undescribed[printable(file)] = None
            return
        self._bytes_left -= size
        try:
            for name, entry in read(path):
                self.add(name, entry | {"hidden": file in self._with_hidden_text}, file)
        except _UNREADABLE:
            self.undescribed[printable(file)] = None


def _add_offers(lists: _Lists, package: Contents, behaviour: Behaviour, archive: str) -> set[str]:
    """List what its extensions declare, once each. Return the kinds of which some have computed names."""
    computed: set[str] = set()
    if not (package.modules or package.resources.get("extensions")):
        return computed
    listed, scripts = set[tuple[str, str]](), set(behaviour.scripts)
    for offer in (each for each in behaviour.offers if each.file not in scripts):
        if not offer.name:
            computed.add(offer.kind)
        elif (offer.kind, offer.name) not in listed:
            listed.add((offer.kind, offer.name))
            entry: dict[str, Any] = {"name": offer.name, "description": offer.description}
            if offer.kind == "tools" and offer.file.endswith(".py"):
                entry["parameters"] = [name[:100] for name in offer.parameters]
            lists.add(offer.kind, entry | {"line": offer.line, "archive": archive}, offer.file)
    return computed


def _kinds(package: Contents, found: Mapping[str, list[Any]]) -> list[Kind]:
    hooks = {hook["name"] for hook in found["hooks"]}
    is_plugin = package.plugin is not None
    has_extension = bool(package.modules or package.resources.get("extensions"))
    is_kind = {
        "extension": (has_extension and hooks != {"pi_providers"}) or (package.servers and not is_plugin),
        "skill": found["skills"],
        "prompt": found["prompts"],
        "theme": found["themes"],
        "provider": "pi_providers" in hooks,
        "bundle": package.packages,
        "plugin": is_plugin,
        "server": False,  # which only a mirrored release can be
        "library": not package.is_package,
    }
    return [kind for kind in KINDS if is_kind[kind]]


def _setting_entry(name: str, setting: Setting) -> dict[str, Any]:
    entry = {
        "name": name,
        "description": setting["description"],
        "type": setting["type"],
        "required": setting["required"],
    }
    for key in ("default", "choices"):
        if key in setting:
            entry[key] = json.dumps(setting[key])[:500]
    return _trimmed(entry)


def _hook_entry(hook: CommandHook) -> dict[str, Any]:
    if hook.adds_programs:
        return {"name": hook.name, "description": "Puts the programs in bin/ on the PATH of the bash tool."}
    name = f"{hook.name} {hook.matcher}".strip()
    return {"name": f"{name} if {hook.condition}" if hook.condition else name, "command": hook.line}


def _files_to_read(package: Contents) -> Iterator[tuple[str, Callable[[Path], Entries]]]:
    """Yield each file that has something to list, with the function that reads it."""
    for file in package.resources.get("skills", ()):
        yield file, partial(_text_entry, "skills", None, file in package.shell_lines)
    for file in package.resources.get("prompts", ()):
        if file in package.commands:
            yield (
                file,
                partial(_text_entry, "pluginCommands", package.commands[file], file in package.shell_lines),
            )
        else:
            yield file, partial(_text_entry, "prompts", Path(file).stem, False)
    for file in package.agents:
        yield file, partial(_text_entry, "agents", None, False)
    for file in package.resources.get("themes", ()):
        yield file, _theme_entry


def _theme_entry(path: Path) -> Entries:
    theme = json.loads(path.read_bytes().decode("utf-8-sig"))
    yield (
        "themes",
        {"name": theme["name"], "description": theme.get("appearance", ""), "colors": palette(theme)},
    )


def _text_entry(list_name: str, name: str | None, has_shell_lines: bool, path: Path) -> Entries:
    """Describe a skill, prompt, command or subagent. With no `name`, it gives its own or has its file's."""
    text = path.read_bytes().decode("utf-8-sig")
    read_fields = command_format(path).read_fields
    fields = read_fields(path) if read_fields else _frontmatter(text)
    name_of_file = path.parent.name if path.name == "SKILL.md" else path.stem
    entry = {
        "name": name or fields.get("name", name_of_file),
        "description": fields.get("description", ""),
        "hasShellLines": has_shell_lines,
    }
    yield list_name, entry


def _frontmatter(text: str) -> dict[str, str]:
    match = _FRONTMATTER.match(text)
    block = match[1] if match else ""
    try:
        fields = yaml.load(block, yaml.BaseLoader) or {}
    except yaml.YAMLError:  # such as an unquoted colon, which the host accepts
        fields = dict(re.findall(r"^(\w+):(.*)", block, re.MULTILINE))
    return {key.lower(): value for key, value in fields.items() if isinstance(value, str)}


def _trimmed(entry: dict[str, Any]) -> dict[str, Any]:
    words = " ".join(str(entry.get("description", ""))[:500].split())
    trimmed = {"name": printable(str(entry["name"]).strip()[:100]), "description": printable(words)}
    if "command" in entry:
        trimmed["command"] = printable(entry["command"][:_MAX_COMMAND_CHARS])
        if len(entry["command"]) > _MAX_COMMAND_CHARS:
            trimmed["command"] += " … (cut short; see the file)"
    return entry | trimmed


def _dependencies(top: Path) -> list[str]:
    metadata = [parse_email(read_member(file))[0] for file in top.glob("*.dist-info/METADATA")]
    return [printable(text[:200]) for each in metadata for text in each.get("requires_dist", [])[:_MAX_SHOWN]]


def _npm_dependencies(path: Path) -> list[str]:
    with suppress(OSError, *_UNREADABLE):
        about = json.loads(read_member(path))
        wanted = about.get("dependencies", {}) | about.get("optionalDependencies", {})
        return [printable(f"npm:{name}@{want}"[:200]) for name, want in wanted.items()][:_MAX_SHOWN]
    return []
