"""Opening the database, migrating it, and its kinds of transaction."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Table, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, InterfaceError, OperationalError

from nightrounds.errors import InputError, UnavailableError

WRITER_LOCK = 0x6E726E64  # any number that all replicas share


class Database:
    """`durable=False` is for emulation only: a power cut may then lose acknowledged writes."""

    def __init__(self, location: Path | str, *, durable: bool = True) -> None:
        url = _url(location)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._writing = threading.Lock()  # spares this process's threads SQLite's sleep-and-retry
        if self.is_sqlite:
            Path(url.database or "").touch(mode=0o600)
            options = {"timeout": 30, "check_same_thread": False, "isolation_level": None}
            self.engine = create_engine(url, connect_args=options, hide_parameters=True, max_overflow=40)
            pragmas = f"journal_mode=WAL synchronous={'FULL' if durable else 'OFF'} foreign_keys=ON secure_delete=ON"

            @event.listens_for(self.engine, "connect")
            def configure(connection: Any, _: Any) -> None:
                for pragma in pragmas.split():
                    connection.execute(f"PRAGMA {pragma}")

        else:
            self.engine = create_engine(url, pool_pre_ping=True, hide_parameters=True)
        self._migrate()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (OperationalError, InterfaceError) as error:
            raise UnavailableError(f"The database is unavailable: {str(error.orig).splitlines()[0]}") from error

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Every read sees the same moment, while writers go on."""
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One writer at a time, across every process that shares the database."""
        with self._writing, self.read() as connection:
            lock = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({WRITER_LOCK})"
            connection.exec_driver_sql(lock)
            yield connection
            connection.commit()

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An insert that can say what to do on a conflict."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def scrub(self) -> None:
        """Empties SQLite's write-ahead log, which still holds copies of deleted rows."""
        if self.is_sqlite:
            with self._writing, self.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _migrate(self) -> None:
        with self.write() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "nightrounds_server.storage:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise InputError(f"This database was written by a later release ({error}). Upgrade.") from None


def _url(location: Path | str) -> URL:
    if isinstance(location, Path):
        return URL.create("sqlite", database=str(location))
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError("The database's URL must look like postgresql://user@host/name.")
    return url.set(drivername="postgresql+psycopg")
