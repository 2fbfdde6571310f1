"""How commands speak: results on stdout, all else on stderr, and strangers' text only as text."""

import json
from typing import Any

import click

from pi_sdk.text import printable


def result(text: str) -> None:
    click.echo(printable(text))


def result_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def warn(text: str) -> None:
    note(f"warning: {text}")
