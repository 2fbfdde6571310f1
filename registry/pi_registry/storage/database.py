"""SQLite or PostgreSQL, with one writer at a time across all replicas."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, make_url, select, update

from pi_registry.storage.tables import state
from pi_sdk.errors import PiError

_MIGRATION_LOCK = 0x70695F72
_GENERATION = select(state.c.generation)


def now() -> int:
    """Return the time as the database keeps it: whole seconds since the epoch."""
    return int(time.time())


def timestamp(seconds: int) -> str:
    """Write a time of the database in ISO 8601, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Database:
    """The registry's database. It counts its changes, so that a replica can tell when its cache is stale."""

    def __init__(self, url: str | URL) -> None:
        address = make_url(url)
        self._is_sqlite = address.get_backend_name() == "sqlite"
        if address.drivername in ("postgres", "postgresql"):
            address = address.set(drivername="postgresql+psycopg")
        self._engine = create_engine(
            address,
            connect_args={"timeout": 30} if self._is_sqlite else {},
            pool_pre_ping=not self._is_sqlite,
            hide_parameters=True,
        )

    def close(self) -> None:
        """Close every connection."""
        self._engine.dispose()

    def migrate(self) -> None:
        """Bring the schema up to date. Replicas that start together take turns."""
        with self._engine.begin() as connection:
            lock = f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self._is_sqlite else lock)
            config = Config(attributes={"connection": connection})
            folder = str(Path(__file__).with_name("migrations"))
            config.set_main_option("script_location", folder.replace("%", "%%"))
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise PiError(
                    f"the database is from a newer registry: {error}", "Upgrade this one."
                ) from None

    def reading(self) -> Connection:
        """Return a connection for queries."""
        return self._engine.connect()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Begin a transaction that changes what the registry offers.

        It first raises the generation, which locks out other writers, so what is checked in it stays true.
        """
        with self._engine.begin() as connection:
            connection.execute(update(state).values(generation=state.c.generation + 1))
            yield connection

    def noting(self) -> AbstractContextManager[Connection]:
        """Begin a transaction for a change that no cached answer depends on, such as a count of downloads."""
        return self._engine.begin()

    def generation(self) -> int:
        """Return how many times `writing` has changed the database."""
        with self.reading() as connection:
            generation: int = connection.execute(_GENERATION).scalar_one()
            return generation
