"""What the commands that talk to a registry share."""

from pathlib import Path

import click

from pi_host.config.places import Places
from pi_host.packages.registry_client import Registry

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
    name, _, version = text.replace("==", "@").partition("@")
    if version_needed and not version:
        raise click.UsageError("say which release: NAME@VERSION.")
    return name, version
