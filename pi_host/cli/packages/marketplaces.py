"""`pi marketplace`: catalogues of other agents' plugins. Each that it lists is installed as a git source."""

import re
from pathlib import Path
from typing import Any

import click

from pi_host.cli.output import note, result, result_json
from pi_host.cli.packages.options import columns, json_option, open_manager
from pi_host.config.places import Places
from pi_host.packages.marketplaces import marketplaces_path, plugins_with, read_marketplaces
from pi_host.packages.sources.parsing import parse_source
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json

_NONE = "There is no marketplace. Add one with `pi marketplace add SOURCE`."


@click.group("marketplace")
def marketplace_command() -> None:
    """Add and search marketplaces of Claude Code's and Codex's plugins."""


@marketplace_command.command()
@click.argument("source")
def add(source: str) -> None:
    """Add a repository, as a git source or GitHub's OWNER/REPO."""
    if Path(source).is_dir():
        source = f"git:{Path(source).resolve()}"
    _read(f"github:{source}" if re.fullmatch(r"[\w-]+/[\w.-]+(@\S+)?", source) else source)


@marketplace_command.command()
@click.argument("names", nargs=-1)
def update(names: tuple[str, ...]) -> None:
    """Read again what these list, or all. `pi update` moves the plugins themselves."""
    problems = []
    if not (chosen := {name: _market(name) for name in names} or _markets()):
        note(_NONE)
    for name, market in chosen.items():
        try:
            _read(market["source"])
        except PiError as error:
            problems.append(f"{name} was not updated: {error.message}")
    if problems:
        raise PiError("\n".join(problems))


@marketplace_command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Forget one. What was installed from it stays."""
    _market(name)
    with editing_json(_path()) as markets:
        del markets[name]


@marketplace_command.command("list")
@json_option
def list_markets(as_json: bool) -> None:
    """Show those that were added."""
    rows = [
        {"name": name, "source": m["source"], "plugins": len(m["plugins"])} for name, m in _markets().items()
    ]
    _print(rows, as_json, _NONE)


@marketplace_command.command()
@click.argument("words", nargs=-1)
@json_option
def search(words: tuple[str, ...], as_json: bool) -> None:
    """Show the plugins that have all these words or, with none, all. Needs no network."""
    rows = [plugin._asdict() for plugin in plugins_with(" ".join(words), Places.find())]
    _print(rows, as_json, "No plugin matches." if _markets() else _NONE)


def _read(text: str) -> None:
    with open_manager() as manager:
        source, fetcher = parse_source(text, manager.places.cwd), manager.fetcher(manager.user)
        if source.kind != "git" or source.subfolder or source.plugin:
            raise PiError(f"{source.spec} is not a whole git repository, as a marketplace is")
        fetcher.screen(source.name, None, [source.origin, f"{source.origin}#plugin="])
        market = fetcher.git.catalogue(source)
    name = str(market.get("name") or source.name)
    if (old := _markets().get(name)) and parse_source(old["source"], Path("/")).id != source.id:
        raise PiError(f"the marketplace {name} is already {old['source']}", "Remove that one first.")
    plugins = {each["name"]: str(each.get("description") or "") for each in market["plugins"]}
    with editing_json(_path()) as markets:
        markets[name] = {"source": source.spec, "plugins": plugins}
    note(f"{name} lists {len(plugins)} plugins. See them with `pi marketplace search`.")


def _print(rows: list[dict[str, Any]], as_json: bool, otherwise: str) -> None:
    if as_json:
        result_json(rows)
    elif rows:
        result(columns([[str(v)[: 80 if k == "summary" else None] for k, v in row.items()] for row in rows]))
    else:
        note(otherwise)


def _market(name: str) -> Any:
    if name not in (markets := _markets()):
        raise PiError(f"there is no marketplace {name}", "`pi marketplace list` shows them.")
    return markets[name]


def _markets() -> dict[str, Any]:
    return read_marketplaces(Places.find())


def _path() -> Path:
    return marketplaces_path(Places.find())
