"""A device's durable store: one SQLite file, which a host app and the training service may share."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nightrounds.bundle import Floats
from nightrounds.errors import InputError, UnavailableError
from nightrounds.messages import Band, Message, News, Obstacle, Terms

FORMAT = 1
FILE_NAME = "device.db"
DATA_TABLES = ("events", "records", "embeddings", "outbox")
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS memory (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS events (
    participant TEXT, day INTEGER, logged INTEGER NOT NULL DEFAULT 0, imported INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (participant, day)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS records (participant TEXT NOT NULL, x BLOB NOT NULL, label INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS embeddings (
    purpose TEXT, participant TEXT, numbers BLOB NOT NULL, PRIMARY KEY (purpose, participant)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS outbox (round TEXT PRIMARY KEY, body BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Memory(Message):
    """All that a device remembers besides its participants' data."""

    url: str | None = None
    token: str | None = None
    authority: str | None = None
    """A private certificate authority, in PEM."""
    terms: Terms | None = None
    news: News | None = None
    synced_at: float = 0
    trains: bool = False
    shares_risk: bool = False
    may_be_listed: bool = False
    """The coordinator may hold a risk, so the end of that consent has still to reach it."""
    withdrawing: bool = False
    spent: int = 0
    """Uploads ever made, counted before each is sent."""
    finished: str | None = None
    statistics_session: int = -1
    night: int = 0
    uploads_tonight: int = 0
    obstacles: tuple[Obstacle, ...] = ()
    failures: int = 0
    band: Band | None = None


_parsed = lru_cache(maxsize=8)(Memory.model_validate_json)


class Store:
    """With no folder the store is in memory, for emulation."""

    def __init__(self, folder: Path | None) -> None:
        path = ":memory:" if folder is None else folder / FILE_NAME
        if isinstance(path, Path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        self._lock = threading.RLock()
        self._db = sqlite3.connect(path, timeout=30, check_same_thread=False, isolation_level=None)
        ((found,),) = self._run("PRAGMA user_version")
        if found > FORMAT:
            raise InputError(f"{path} has format {found}, and this release reads {FORMAT}. Upgrade.")
        # The rollback journal, unlike a write-ahead log, keeps no copy of what was erased.
        self._run("PRAGMA synchronous = EXTRA")
        self._run("PRAGMA secure_delete = ON")
        if not found:
            self._db.executescript("PRAGMA page_size = 1024;" + SCHEMA)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self._run("BEGIN IMMEDIATE")
            try:
                yield
                self._run("COMMIT")
            finally:
                self._db.rollback()

    def memory(self) -> Memory:
        found = self._run("SELECT json FROM memory")
        return _parsed(found[0][0]) if found else Memory()

    def remember(self, **changes: Any) -> Memory:
        with self.transaction():
            before = self.memory()
            if all(getattr(before, name) == value for name, value in changes.items()):
                return before  # spares a Pi's memory card
            after = before.model_copy(update=changes)
            self._run("REPLACE INTO memory VALUES (1, ?)", after.model_dump_json())
        return after

    def add_event(self, participant: str, day: int) -> None:
        upsert = "INSERT INTO events VALUES (?, ?, 1, 0) ON CONFLICT DO UPDATE SET logged = logged + 1"
        self._run(upsert, participant, day)

    def import_events(self, participant: str, events_by_day: Mapping[int, int]) -> None:
        upsert = "INSERT INTO events VALUES (?, ?, 0, ?) ON CONFLICT DO UPDATE SET imported = excluded.imported"
        self._run_many(upsert, ((participant, day, events) for day, events in events_by_day.items()))

    def events(self, participant: str) -> NDArray[np.int64]:
        """[day, events]. A history may overlap what was logged, so a day counts the larger of the two."""
        found = self._run("SELECT day, max(logged, imported) FROM events WHERE participant = ?", participant)
        return np.array(found, np.int64).reshape(-1, 2)

    def add_records(self, participant: str, x: Floats, labels: Iterable[int]) -> None:
        rows = ((participant, row.astype("<f4").tobytes(), label) for row, label in zip(x, labels, strict=True))
        self._run_many("INSERT INTO records VALUES (?, ?, ?)", rows)

    def records(self, participant: str) -> tuple[Floats, NDArray[np.int64]]:
        found = self._run("SELECT x, label FROM records WHERE participant = ? ORDER BY rowid", participant)
        x = np.frombuffer(b"".join(row[0] for row in found), "<f4").reshape(len(found), -1)
        return x, np.array([row[1] for row in found], np.int64)

    def participants(self, task: str) -> list[str]:
        table = "events" if task == "dropout" else "records"
        return [name for (name,) in self._run(f"SELECT DISTINCT participant FROM {table} ORDER BY 1")]

    def embeddings(self, purpose: str, participants: list[str], width: int) -> Floats | None:
        """[people, width], with zeros for newcomers; None if nobody has one of this width."""
        query = "SELECT participant, numbers FROM embeddings WHERE purpose = ? AND length(numbers) = ?"
        found = dict(self._run(query, purpose, 4 * width)) if width else {}
        if not found:
            return None
        return np.stack([np.frombuffer(found.get(name, bytes(4 * width)), "<f4") for name in participants])

    def save_embeddings(self, purpose: str, participants: list[str], embeddings: Floats | None) -> None:
        if embeddings is not None:
            pairs = zip(participants, embeddings.astype("<f4"), strict=True)
            self._run_many("REPLACE INTO embeddings VALUES (?, ?, ?)", ((purpose, p, e.tobytes()) for p, e in pairs))

    def pending_upload(self) -> tuple[str, bytes] | None:
        return next(iter(self._run("SELECT round, body FROM outbox")), None)

    def save_upload(self, round_id: str, body: bytes) -> None:
        self._run("INSERT INTO outbox VALUES (?, ?)", round_id, body)

    def drop_upload(self, round_id: str | None = None) -> None:
        self._run("DELETE FROM outbox WHERE round = coalesce(?, round)", round_id)

    def erase_participant(self, participant: str) -> None:
        with self.transaction():
            for table in DATA_TABLES[:-1]:
                self._run(f"DELETE FROM {table} WHERE participant = ?", participant)
            self.drop_upload()

    def erase(self, **kept: Any) -> None:
        """Erases everything, except that the memory starts again from these fields."""
        with self.transaction():
            for table in (*DATA_TABLES, "memory"):
                self._run(f"DELETE FROM {table}")
            self.remember(**kept)

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock, _explained():
            return self._db.execute(statement, values).fetchall()

    def _run_many(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self.transaction(), _explained():
            self._db.executemany(statement, rows)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise UnavailableError(f"The device's store cannot be used: {error}.") from error
