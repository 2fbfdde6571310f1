"""Filling in the entry of a package's MCP server: its folders, its settings and the variables it may see."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pi_common.layouts.plugins.commands import plugin_variables, with_variables
from pi_common.runnable import LITERAL_KEY
from pi_host.packages.load.package import InstalledPackage
from pi_host.packages.load.plugin_options import option_variables
from pi_host.security.sandbox.commands import PackageCommands
from pi_sdk.mcp_entries import VARIABLE, values_used

_SECRET_FIELDS = ("env", "headers", "oauth")


def entry_of(package: InstalledPackage, name: str, commands: PackageCommands) -> dict[str, Any]:
    """Return a package's server as an entry of `mcp.json`.

    If confined it sees only the variables granted, and no `!command`.
    """
    written = package.parts["servers"][name]
    if written.get(LITERAL_KEY):
        return _literal_entry(written, package.root, commands.home)
    folders, known = plugin_variables(package.root, commands.home, commands.places.cwd), commands.variables
    is_pis = commands.permissions is None and package.parts["plugin"] is None

    def filled(value: Any, field: str) -> Any:
        if isinstance(value, dict):
            return {key: filled(each, field or key) for key, each in value.items()}
        if isinstance(value, list):
            return [filled(each, field) for each in value]
        if not isinstance(value, str):
            return value
        value, values = with_variables(value, folders), _settings_in(field, package)
        is_secret = field in _SECRET_FIELDS
        if is_secret and is_pis:
            return VARIABLE.sub(lambda use: _for_the_start(use, values, known), value)
        if is_secret:
            value = re.sub(r"^\$(\w+)$", r"${\1}", value)
        value = VARIABLE.sub(lambda use: values.get(use[1]) or known.get(use[1]) or use[2] or "", value)
        return _escaped(value) if is_secret else value

    entry: dict[str, Any] = filled(written, "")
    if isinstance(headers := entry.get("headers"), dict):  # one whose variable is unset says nothing
        entry["headers"] = {k: v for k, v in headers.items() if str(v).strip() not in ("", "Bearer")}
    for key in ("command", "cwd"):
        if str(entry.get(key)).startswith("./") and (package.root / entry[key]).exists():
            entry[key] = str(package.root / entry[key])
    if isinstance(entry.get("args"), list) and package.parts["plugin"] is None:
        entry["args"] = [_in_package(package.root, word) for word in entry["args"]]
    return {key: value for key, value in entry.items() if key != "permissions"}


def secrets_in(package: InstalledPackage, name: str, commands: PackageCommands) -> dict[str, str]:
    """Return what no error of a package's server may show: its secrets, and the variables that it names."""
    return values_used(package.parts["servers"][name], commands.variables) | dict(package.secrets)


def own_secrets(package: InstalledPackage) -> dict[str, str]:
    """Return the secrets that a package's `pi.toml` declares, which go by their own names."""
    return {name: each for name, each in package.secrets.items() if "variable" not in package.settings[name]}


def _settings_in(field: str, package: InstalledPackage) -> dict[str, str]:
    """Return what stands for each setting in one field of an entry. Others can read a command line."""
    values = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in package.config.items()
        if name in package.settings and "variable" not in package.settings[name]
    }
    options = option_variables(package, with_secrets=True)
    if field in _SECRET_FIELDS:
        return values | options | own_secrets(package)
    if field == "url":
        return values | options
    # Where a plugin asks for a secret there all the same, it is put in only as the server starts.
    for_later = {variable: f"${{{variable}}}" for variable in options}
    return values | for_later | option_variables(package, with_secrets=False)


def _for_the_start(use: re.Match[str], values: Mapping[str, str], known: Mapping[str, str]) -> str:
    """Fill in a setting or a default, and leave any other variable for when the server starts."""
    if use[1] in values:
        return _escaped(values[use[1]])
    if use[2] is None or use.string.startswith("!"):  # which is a command, for a shell to fill in
        return use[0]
    return f"${{{use[1]}}}" if known.get(use[1]) else _escaped(use[2])


def _literal_entry(written: Mapping[str, Any], root: Path, data: Path) -> dict[str, Any]:
    """Return the entry of a server in which only the plugin's two folders are filled in."""

    def filled(text: str) -> str:
        return re.sub(r"\$\{PLUGIN_(ROOT|DATA)\}", lambda use: str(root if use[1] == "ROOT" else data), text)

    entry = {key: written[key] for key in ("type", "url") if key in written}
    if "url" in written:
        return entry | {
            "headers": {name: _escaped(each) for name, each in written.get("headers", {}).items()}
        }
    command = written["command"]
    return entry | {
        "command": str(root / command) if command.startswith("./") else command,
        "args": list(map(filled, written.get("args", ()))),
        "env": {name: _escaped(filled(each)) for name, each in written.get("env", {}).items()},
        "cwd": filled(written["cwd"]),
    }


def with_secret_options(package: InstalledPackage, words: Sequence[str]) -> list[str]:
    """Put in the secrets that a plugin asks for in its server's arguments."""
    options = option_variables(package, with_secrets=True)
    return [VARIABLE.sub(lambda use: options.get(use[1], use[0]), word) for word in words]


def _escaped(text: str) -> str:
    return re.sub(r"^!|\$", r"$\g<0>", text)


def _in_package(root: Path, word: Any) -> Any:
    is_own = isinstance(word, str) and not os.path.isabs(word) and os.path.isfile(root / word)
    return str(root / word) if is_own else word
