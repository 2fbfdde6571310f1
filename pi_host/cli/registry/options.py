"""What the commands that talk to a registry share."""

import re
from pathlib import Path

import click

from pi_host.config.places import Places
from pi_host.packages.registry_client import Registry
from pi_host.packages.sources.parsing import parse_source

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
index_option = click.option(
    "--index", metavar="URL|NAME", help="The registry. [default: the one that you logged in to]"
)
public_key_option = click.option(
    "--public-key", type=FILE, help="For a signature by a key that is not P-256."
)


def find_registry(index: str | None) -> Registry:
    return Registry.find(Places.find(), index)


def split_release(text: str, *, version_needed: bool = True) -> tuple[str, str]:
    """Split NAME@VERSION. NAME may be the id or the source of a package from elsewhere."""
    if text.startswith("git:") and (found := re.fullmatch(r"([^@]+(?:#[^@]+|~[0-9a-f]{12}))@(.+)", text)):
        name, version = found.groups()  # as the registry writes it, with the version after the folder
        name = package_name(name)
    elif text.startswith("git:") and "@" not in text:
        name, version = package_name(text), ""
    elif ":" in text and not text.startswith("pypi:"):
        source = parse_source(text, Path.cwd())
        name, version = source.id, source.want
    else:
        name, _, version = text.replace("==", "@").partition("@")
    if version_needed and not version:
        raise click.UsageError("say which release: NAME@VERSION.")
    return name, version


def package_name(text: str) -> str:
    """Return a name or an id as it is, and turn any other spelling of a source into its id."""
    is_git_id = re.fullmatch(r"git:[^/:@#][^:@#]*(:\d+/[^:@#]+)?(?<!\.git)(#(?!subdirectory=).+)?", text)
    return text if is_git_id or ":" not in text else parse_source(text, Path.cwd()).id
