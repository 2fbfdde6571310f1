"""Finding the MCP servers, hooks and other things that run in another agent's files of settings."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pi_common.other_agents.writing import Listing
from pi_host.packages.elsewhere.items import Inventory, Item, Site
from pi_host.packages.elsewhere.wrappers import is_gated_hook, is_gated_server
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.files import parse_jsonc
from pi_sdk.mcp_entries import in_our_spelling, is_comment
from pi_sdk.text import read_text

MAX_ENTRIES = 300  # of servers, or of hooks, in one file
MAX_ENTRY_CHARS = 16_000
# The keys under which a hook has a command line, for any system or for one.
_LINE_KEYS = ("command", "bash", "powershell", "linux", "osx", "windows", "commandWindows", "command_windows")
# With one of these, a setting chooses which `pi-host` runs or what it obeys, or has any program load code.
_STEERS_PROGRAMS = re.compile(
    r"PATH|HOME|PI_\w+|PYTHON\w+|NODE_OPTIONS|BASH_ENV|ENV|LD_\w+|DYLD_\w+|\w+_SHELL\w*"
)


def parse_settings(text: str, path: Path) -> dict[str, Any]:
    """Parse TOML, or JSON that may have comments."""
    if path.suffix.lower() == ".toml":
        from pi_common.manifest import parse_toml

        return parse_toml(text, str(path))
    return parse_jsonc(text, path)


class SettingsFile:
    """One file of settings. What is wrong with it goes to the inventory, and the rest is still read."""

    def __init__(self, path: Path, site: Site, inventory: Inventory) -> None:
        self._path, self._site, self._inventory = path, site, inventory
        self._text = ""
        self._whole: dict[str, Any] = {}
        if inventory.can_open(site, path):
            try:
                self._text = read_text(path)
                self._whole = parse_settings(self._text, path)
            except PiError as error:
                inventory.skip(site, path, error.message)

    def servers(self, listing: Listing) -> Iterator[Item]:
        """Yield the servers that it lists, except those that start through the gate."""
        for name, written in self._within_limits(self._table(listing).items()):
            if is_comment(name, written):
                continue
            if not isinstance(written, dict):
                self._misshapen(f"the MCP server {name}")
            elif entry := server_entry(written):
                yield Item("server", name, self._site, self._path, self._line_of(*listing.keys, name), entry)

    def hooks(self, listing: Listing) -> Iterator[Item]:
        """Yield the hooks that it lists, except those that run through the gate."""
        for event, hook in self._within_limits(hooks_in(self._table(listing))):
            if not is_gated_hook(hook):
                words = re.findall(r"[\w./-]+", " ".join(command_lines(hook))[:2000])
                line = self._line_of(*listing.keys, event, max(words, key=len, default=""))
                yield Item("hook", event, self._site, self._path, line, hook)

    def programs(self, listing: Listing) -> Iterator[Item]:
        """Yield a setting that names a command, if it is set."""
        for name, value in self._setting(listing):
            entry = value if isinstance(value, dict) else {"command": value}
            yield Item("setting", name, self._site, self._path, self._line_of(*listing.keys), entry)

    def variables(self, listing: Listing) -> Iterator[Item]:
        """Yield the variables that it sets and that decide what code runs."""
        for name in filter(_STEERS_PROGRAMS.fullmatch, self._table(listing)):
            line = self._line_of(*listing.keys, name)
            yield Item("setting", ".".join([*listing.keys, name]), self._site, self._path, line, {})

    def packages(self, listing: Listing) -> Iterator[Item]:
        """Yield the plugins that it has an agent fetch from npm, or load from a path."""
        listed = [each for _, value in self._setting(listing) if isinstance(value, list) for each in value]
        for each in listed:
            name = each[0] if isinstance(each, list) and each else each  # its options may follow
            if not isinstance(name, str):
                why = f"{self._path}: a plugin under `{'.'.join(listing.keys)}` is not given by name"
                self._inventory.skip(self._site, self._path, why)
                continue
            spec = redact(name)
            source = "" if spec.startswith((".", "/", "~")) or ":" in spec else f"npm:{spec}"
            yield Item(
                "plugin", spec, self._site, self._path, self._line_of(*listing.keys, spec), source=source
            )

    def _setting(self, listing: Listing) -> Iterator[tuple[str, Any]]:
        """Yield the name and value of one setting, if it is set."""
        if value := self._table(listing._replace(keys=listing.keys[:-1])).get(listing.keys[-1]):
            yield from self._within_limits([(".".join(listing.keys), value)])

    def _table(self, listing: Listing) -> dict[str, Any]:
        table = self._whole
        for key in listing.keys:
            inner = table.get(key) or {}
            if not isinstance(inner, dict):
                self._misshapen(f"`{key}`")
                return {}
            table = inner
        return table

    def _within_limits(self, entries: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        for number, (name, entry) in enumerate(entries):
            if number == MAX_ENTRIES:
                why = f"{self._path} has over {MAX_ENTRIES} entries, and the rest were not read"
                self._inventory.skip(self._site, self._path, why)
                return
            if _is_too_long(entry):
                why = f"{self._path}: the entry of {name} is too long to be read"
                self._inventory.skip(self._site, self._path, why)
            else:
                yield name, entry

    def _misshapen(self, what: str) -> None:
        self._inventory.skip(self._site, self._path, f"{self._path}: {what} is not a table")

    def _line_of(self, *words: str) -> int:
        """Return the line of the last of these words, where each is looked for after the one before."""
        position = 0
        for word in (each[:200] for each in words if each):
            pattern = re.compile(rf"(?<![\w-]){re.escape(word)}(?![\w-])")
            key = re.compile(rf"""{pattern.pattern}["']?\s*[:=.\]]""")
            found = key.search(self._text, position) or pattern.search(self._text, position)
            position = found.end() if found else position
        return self._text.count("\n", 0, position) + 1


def _is_too_long(entry: object) -> bool:
    """Say whether an entry is past the limit, or nested too deeply to be measured."""
    try:
        return len(repr(entry)) > MAX_ENTRY_CHARS
    except RecursionError:
        return True


def server_entry(written: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return a server's entry in our spelling, or None if it is our wrapper or only has switches."""
    if is_gated_server(written):
        return None
    entry = in_our_spelling(written)
    arguments = entry.get("args") or []
    words = _as_list(entry.get("command") or []) + _as_list(arguments)
    shaped: dict[str, Any] = {"enabled": entry.get("enabled") is not False}
    if entry.get("command"):
        shaped |= {"command": words[0], "args": words[1:]}
    if entry.get("url"):
        shaped["url"] = str(entry["url"])
    for key, ours in (("env", "env"), ("environment", "env"), ("headers", "headers"), ("oauth", "oauth")):
        if isinstance(entry.get(key), dict):
            shaped[ours] = shaped.get(ours, {}) | {name: str(value) for name, value in entry[key].items()}
    # Some agents merge entries of one name, so even a part of one can change what runs.
    return shaped if len(shaped) > 1 or entry.get("args") or entry.get("cwd") else None


def hooks_in(table: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each hook with its event, in a group or not. Agents keep switches in the same table."""
    for event, listed in table.items():
        if isinstance(listed, dict) and not listed.keys() & {"hooks", *_LINE_KEYS}:
            continue
        for each in _tables_in(listed):
            if "hooks" not in each or command_lines(each):
                yield event, each
            yield from ((event, hook) for hook in _tables_in(each.get("hooks")))


def command_lines(hook: Mapping[str, Any]) -> list[str]:
    """List a hook's command lines. One that asks a model or an address has none."""
    lines = []
    for value in filter(None, map(hook.get, _LINE_KEYS)):
        if isinstance(value, list) or hook.get("args"):
            lines.append(shlex.join(_as_list(value) + _as_list(hook.get("args") or [])))
        if not isinstance(value, list):
            lines.append(str(value))
    return lines


def _tables_in(value: object) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _as_list(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
