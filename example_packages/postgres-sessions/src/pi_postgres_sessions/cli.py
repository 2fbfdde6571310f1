"""`pi postgres-sessions`."""

import json
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from pi_postgres_sessions.store import Postgres
from pi_sdk import PiError
from pi_sdk.text import printable


@click.group()
@click.pass_context
def sessions(context: click.Context) -> None:
    """Look after the sessions in the database that `sessionStore` names."""
    if not (url := context.obj.settings.get("sessionStore")):
        raise PiError("there is no sessionStore in the settings")
    context.obj = context.with_resource(closing(Postgres(url)))


@sessions.command("list")
@click.pass_obj
def list_command(store: Postgres) -> None:
    """List yours, oldest first. The first use of a database also makes its tables."""
    for each in sorted(store.list(None), key=lambda each: each.modified):
        click.echo(f"{datetime.fromtimestamp(each.modified, UTC):%Y-%m-%d %H:%M}  {printable(each.key)}")


@sessions.command("import")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.pass_obj
def import_command(store: Postgres, files: tuple[Path, ...]) -> None:
    """Copy session files in, byte for byte."""
    keys = {each.header: each.key for each in store.list(None)}
    for file in files:
        data = file.read_bytes()
        key = keys.get(data.partition(b"\n")[0] + b"\n") or _key(file, data)
        with closing(store.claim(key)) as turn:
            if not data.startswith(stored := store.read(key)):
                raise PiError(f"{file}: the database has more of that session, or other entries")
            if data != stored:
                turn.append(data[len(stored) :])


@sessions.command("export")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.pass_obj
def export_command(store: Postgres, folder: Path) -> None:
    """Copy all of yours out, byte for byte, laid out as in ~/.pi/agent/sessions."""
    for each in store.list(None):
        file, data = (folder / each.key).resolve(), store.read(each.key)
        if not file.is_relative_to(folder.resolve()) or (
            file.exists() and not data.startswith(file.read_bytes())
        ):
            raise PiError(f"{file} is in the way, or outside {folder}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
        file.write_bytes(data)


@sessions.command("prune")
@click.option("--days", required=True, type=click.FloatRange(0, 36500), help="Unchanged for this long.")
@click.pass_obj
def prune_command(store: Postgres, days: float) -> None:
    """Delete your old sessions, but for those that are open."""
    click.echo(f"Deleted {store.prune(timedelta(days=days))}.")


def _key(file: Path, data: bytes) -> str:
    try:
        header = json.loads(data.partition(b"\n")[0])
    except ValueError:
        header = None
    match header:
        case {"type": "session", "version": 3, "id": str(id_), "cwd": str(cwd), "timestamp": str(stamp)}:
            folder = re.sub(r"[/\\:]", "-", cwd.removeprefix("/"))
            return f"--{folder}--/{re.sub('[:./]', '-', stamp)}_{id_.replace('/', '-')}.jsonl"
    raise PiError(f"{file}:1: not the header of a session of version 3", "Opening an older one upgrades it.")
