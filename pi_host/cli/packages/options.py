"""What the package commands share: their flags, and how they open the manager."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import click

from pi_host.cli.output import note
from pi_host.config.places import Places
from pi_host.packages.manager import Manager, ManagerOptions, managing
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.web.network import offline_by_default
from pi_sdk.errors import PiError
from pi_sdk.text import printable

F = TypeVar("F", bound=Callable[..., Any])

local_option = click.option("-l", "--local", is_flag=True, help="Use this project's scope, in .pi.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
approve_option = click.option(
    "-a/-na", "--approve/--no-approve", default=None, help="Trust this project, or do not, for this command."
)


def source_options(command: F) -> F:
    """The flags that `open_manager` takes."""
    options = [
        click.option("--offline", is_flag=True, help="Use only what is in the store."),
        click.option("--index", "indexes", multiple=True, metavar="[NAME=]URL", help="Ask this index first."),
        approve_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def open_manager(offline: bool = False, **flags: Any) -> Iterator[Manager]:
    bars = _Bars()
    progress = bars.update if sys.stderr.isatty() else None
    options = ManagerOptions(
        offline or offline_by_default(),
        tell=lambda each: note(str(each)),
        progress=progress,
        renews_policy=True,
        **flags,
    )
    with bars.shown, managing(Places.find(), options) as manager:
        click.get_current_context().meta["bars"] = bars.shown
        yield manager


def stop_progress() -> None:
    """Clear the bars away, before results or a question."""
    click.get_current_context().meta["bars"].close()


def complete_names(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    names: set[str] = set()
    with suppress(PiError):
        for scope in ("user", "project"):
            installed = ScopeFiles.of(Places.find(), scope).state().now.packages
            names |= {table["pin"]["name"] for table in installed.values()}
    return sorted(name for name in names if name.startswith(start))


def columns(rows: list[list[str]]) -> str:
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class _Bars:
    """A bar for each download. rich is imported when the first one starts."""

    def __init__(self) -> None:
        self.shown = ExitStack()
        self._progress: Any = None
        self._tasks: dict[str, Any] = {}
        self._guard = threading.Lock()

    def update(self, label: str, done: int, total: int | None) -> None:
        with self._guard:
            if self._progress is None:
                from rich.console import Console
                from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

                parts = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
                self._progress = self.shown.enter_context(
                    Progress(*parts, console=Console(stderr=True), transient=True)
                )
            if label not in self._tasks:
                self._tasks[label] = self._progress.add_task(printable(label), total=total)
            self._progress.update(self._tasks[label], completed=done, total=total, visible=done != total)
