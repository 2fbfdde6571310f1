"""`pi.toml`: what a package says about itself, read without running any of it."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

import orjson

from pi_common.permissions import AGENT_PERMISSIONS, LIST_KEYS, Permissions
from pi_sdk.errors import PiError
from pi_sdk.parsing import check_permissions_key
from pi_sdk.records import record
from pi_sdk.text import read_text

API = 1
MAX_TOML_BYTES = 1 << 20  # tomllib takes seconds, and hundreds of MiB, for ten times as much
MAX_KEY_PARTS = 64  # it takes the square of their number
MAX_DOTS = 50_000  # in all of a file's names. A lock has up to four for a package
_LONG_KEY = rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{MAX_KEY_PARTS}}}"
_TEXT = (  # a string of each kind, or a comment. One that is not closed matches too, so none is read twice
    r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?|'
    r"'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#.*"
)
_FILTERS = ("extensions", "skills", "prompts", "themes")


@record
class Manifest:
    """What a `pi.toml` says. The defaults are those of a package that has none."""

    api: int = API
    packages: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    permissions: Permissions | None = None  # None is full access
    terms: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # of a member, by its source
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def read_manifest(root: Path) -> Manifest:
    """Read the `pi.toml` in a folder. The file is optional."""
    path = root / "pi.toml"
    return parse_manifest(read_text(path), str(path)) if path.exists() else Manifest()


def parse_manifest(text: str, where: str = "pi.toml") -> Manifest:
    """Check the text of a `pi.toml`, and return what it says. Errors begin with `where`."""
    table = parse_toml(text, where)
    api = table.get("api", API)
    if type(api) is not int or api < 1:
        raise PiError(f"{where}: `api` must be a whole number, such as {API}")
    if api > API:
        raise PiError(
            f"{where}: written for extension api {api}, and this pi-host has api {API}",
            "Upgrade pi-host, or use an older version of the package.",
        )
    check_keys(table, ("api", "packages", "requires", "permissions", "settings"), where)
    permissions = parse_permissions(table["permissions"], where) if "permissions" in table else None
    members = _members(table.get("packages", []), where)
    terms = {source: each for source, each in members.items() if each}
    settings = _settings(table["settings"], where) if "settings" in table else {}
    return Manifest(api, tuple(members), strings(table, "requires", where), permissions, terms, settings)


def _members(entries: object, where: str) -> dict[str, dict[str, Any]]:
    """Map each source of a bundle to the bundle's terms for it: filters, `permissions` and `config`."""
    members: dict[str, dict[str, Any]] = {}
    for entry in entries if isinstance(entries, list) else [None]:
        terms = dict(entry) if isinstance(entry, dict) else {"source": entry}
        source = terms.pop("source", None)
        if not isinstance(source, str) or not source.strip():
            raise PiError(
                f'{where}: `packages` must be a list of strings, such as ["a", "b"], or tables with `source`'
            )
        source = source.strip()
        about = f"{where}: {source}"
        check_keys(terms, (*_FILTERS, "permissions", "config"), about)
        terms |= {kind: list(strings(terms, kind, about)) for kind in _FILTERS if kind in terms}
        if "permissions" in terms:
            terms["permissions"] = parse_permissions(terms["permissions"], about).table()
        config = terms.get("config", {})
        if not isinstance(config, dict) or not _is_json(config):
            raise PiError(f"{about}: `config` must be a table of what JSON can hold")
        if members.setdefault(source, terms) != terms:
            raise PiError(f"{about} is listed twice")
    return members


def _is_json(value: object) -> bool:
    try:
        return bool(orjson.loads(orjson.dumps(value)) == value)
    except orjson.JSONEncodeError:
        return False


def _settings(tables: object, where: str) -> dict[str, Mapping[str, Any]]:
    from pi_common import declared

    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise PiError(f"{where}: each setting is a table of its own, such as [settings.site]")
    if len(tables) > declared.MAX_SETTINGS:
        raise PiError(f"{where}: more than the limit of {declared.MAX_SETTINGS} settings")
    found = {}
    for name, table in tables.items():
        about = f"{where}: [settings.{name}]"
        check_keys(table, declared.KEYS, about)
        found[name] = declared.parse_setting(name, table, about)
    return found


def permissions_in(entry: Mapping[str, Any], where: str) -> Permissions | None:
    """Read the `permissions` of an entry for a package or server. None if it has none."""
    check_permissions_key(entry, where)
    return None if entry.get("permissions") is None else parse_permissions(entry["permissions"], where)


def parse_permissions(table: object, where: str) -> Permissions:
    """Check a table of permissions that a person wrote. An unknown key is an error."""
    if not isinstance(table, dict):
        raise PiError(f"{where}: `permissions` must be a table")
    check_keys(table, (*LIST_KEYS, "process"), f"{where}: [permissions]")
    if not isinstance(table.get("process", False), bool):
        raise PiError(f"{where}: `process` must be true or false")
    lists = {key: sorted(set(strings(table, key, where))) for key in LIST_KEYS}
    check_keys(lists["agent"], AGENT_PERMISSIONS, f"{where}: `agent`")
    for entry in lists["network"]:
        if entry.startswith("$") and not re.fullmatch(r"\$([A-Za-z_]\w*|--\w[\w-]*)", entry):
            raise PiError(f"{where}: `network` has `{entry}`", 'Write "$VARIABLE" or "$--flag".')
    return Permissions.from_table({**lists, "process": table.get("process", False)})


def parse_words(words: Iterable[str], where: str) -> Permissions:
    """Check permissions that a person typed, as KIND=VALUE words. An error says what was meant."""
    from pi_sdk.permission_words import table_of_words

    return parse_permissions(table_of_words(words), where)


def parse_toml(text: str, where: str, max_bytes: int = MAX_TOML_BYTES) -> dict[str, Any]:
    """Parse a stranger's TOML, within limits that keep the parser from taking too long."""
    import tomllib  # a start that reads a policy, and no manifest, has no use for it

    if len(text.encode(errors="replace")) > max_bytes:
        raise PiError(f"{where}: larger than the limit of {max_bytes >> 20} MiB")
    bare = re.sub(_TEXT, lambda found: "_" + "\n" * found[0].count("\n"), text)
    if bare.count(".") > MAX_DOTS:
        raise PiError(f"{where}: its names have more than the limit of {MAX_DOTS:,} dots")
    if key := re.search(_LONG_KEY, bare):
        line = bare.count("\n", 0, key.start()) + 1
        raise PiError(f"{where}:{line}: a dotted name has more than the limit of {MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise PiError(f"{where}: not valid TOML: {error}") from None
    except RecursionError:
        raise PiError(f"{where}: the TOML is nested too deeply") from None


def strings(table: Mapping[str, Any], key: str, where: str) -> tuple[str, ...]:
    """Return the list of strings under a key, stripped, and empty if it is absent. Raises for all else."""
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) and item.strip() for item in value):
        raise PiError(f'{where}: `{key}` must be a list of strings, such as ["a", "b"]')
    return tuple(item.strip() for item in value)


def check_keys(found: Iterable[str], known: Collection[str], where: str) -> None:
    """Refuse a name that is not known: a misspelt limit must never mean no limit."""
    for key in found:
        if key not in known:
            near = difflib.get_close_matches(key.lower(), known, 1)
            hint = f"Did you mean `{near[0]}`?" if near else f"Known: {', '.join(known)}."
            raise PiError(f"{where}: unknown name `{key}`", hint)
