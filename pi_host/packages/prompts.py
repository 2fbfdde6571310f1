"""Asking about a change of packages in the terminal."""

import sys
from collections.abc import Mapping

import click


def has_terminal() -> bool:
    """Say whether there is a terminal to ask in."""
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def choose(question: str, others: Mapping[str, str], *, default: bool) -> str:
    """Ask until the answer is yes, no or a letter of `others`, and return its first letter."""
    offered = [f"{letter} {words}" for letter, words in others.items()]
    prompt = f"{question} {'[Y/n]' if default else '[y/N]'}"
    prompt += f" or {', '.join(offered)}" if offered else ""
    words = {"yes", "no", *(each.split()[1] for each in others.values())}
    while True:
        answer = line(prompt).strip().lower() or ("y" if default else "n")
        if answer in words or answer in ("y", "n", *others):
            return answer[0]
        *first, last = ["y", "n", *others]
        click.echo(f"Type {', '.join(first)} or {last}.", err=True)


def line(prompt: str) -> str:
    """Return one line that the user types, which may be empty."""
    return str(click.prompt(prompt, default="", show_default=False, err=True))
