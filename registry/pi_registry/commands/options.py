"""The options that the operator's commands share. Each can also be set as PI_REGISTRY_ and its name."""

import functools
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from sqlalchemy import URL
from sqlalchemy.exc import ArgumentError, DBAPIError

from pi_registry.storage.database import Database
from pi_sdk.errors import PiError

_Command = Callable[..., None]
COUNT = click.IntRange(0)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


class _Option(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        """A file of variables saved with CRLF leaves a CR on each. A folder made under such a name stays."""
        value = super().resolve_envvar_value(ctx) or ""
        return value if os.path.exists(value) else value.strip() or None


def option(flag: str, *more: str, **fields: Any) -> Callable[[_Command], _Command]:
    """Declare an option that can also be set as PI_REGISTRY_ and its name."""
    variable = f"PI_REGISTRY_{flag[2:].upper().replace('-', '_')}"
    return click.option(flag, *more, cls=_Option, envvar=variable, show_default=flag != "--data", **fields)


def with_storage(command: _Command) -> _Command:
    """Add the options that say where the registry's data is.

    The command's first two arguments are then the migrated database, and the place of the files.
    """

    @option(
        "--data",
        type=click.Path(file_okay=False, path_type=Path),
        default=lambda: click.get_app_dir("pi-registry"),
        help="Holds the SQLite database and the files. [default: pi-registry in your configuration folder]",
    )
    @option("--database", metavar="URL", help="Use this PostgreSQL database instead.")
    @option("--files", metavar="DIR|s3://BUCKET/PREFIX", help="Keep the files here instead.")
    @functools.wraps(command)
    def opened(data: Path, database: str | None, files: str | None, **options: Any) -> None:
        if not database:
            data.mkdir(0o700, parents=True, exist_ok=True)
        try:
            db = Database(database or URL.create("sqlite", database=str(data / "registry.db")))
        except (ArgumentError, ValueError):
            raise PiError("--database is not a URL such as postgresql://USER@HOST/NAME") from None
        try:
            with closing(db):
                db.migrate()
                command(db, files or str(data / "files"), **options)
        except DBAPIError as error:
            raise PiError(f"the database failed: {error.orig}") from None

    return opened
