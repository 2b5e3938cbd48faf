"""The tables of a broker's database, and how it is opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

FORMAT = 2
BUSY_SECONDS = 5

# A row holds many records of one write. The thread has to reacquire the GIL after each row, so a row for
# each record would take far longer than the disk does.
CHUNKS_TABLE = """CREATE TABLE chunks (
    first INTEGER PRIMARY KEY, count INTEGER, size INTEGER, stored_at REAL, records BLOB, checksums BLOB)"""

DELIVERY_TABLES = (
    # `cursor` is the reader's next position. Before `swept`, the log has only what `waiting` refers to.
    "CREATE TABLE log_state (cursor INTEGER, swept INTEGER)",
    "INSERT INTO log_state VALUES (1, 1)",
    # The reader offers a trigger the events from `first` on.
    "CREATE TABLE triggers (name TEXT UNIQUE, first INTEGER, removed_at REAL)",
    # Parts of the log that the reader passed without a trigger. A removed trigger's gap has no `end` yet.
    "CREATE TABLE gaps (trigger TEXT, start INTEGER, end INTEGER)",
    """CREATE TABLE waiting (
        position INTEGER, trigger TEXT, size INTEGER, due REAL, progress TEXT, parked_at REAL, reason TEXT,
        PRIMARY KEY (position, trigger)) WITHOUT ROWID""",
    "CREATE INDEX waiting_in_order ON waiting (trigger, position, due) WHERE due IS NOT NULL",
    "CREATE INDEX waiting_by_due ON waiting (trigger, due) WHERE due IS NOT NULL",
    "CREATE INDEX parked_by_time ON waiting (parked_at) WHERE due IS NULL",
    f"PRAGMA user_version = {FORMAT}",
)


def connect(path: Path | None) -> sqlite3.Connection:
    """Open a database with our settings. A newer format is refused before anything is written."""
    db = sqlite3.connect(path or ":memory:", isolation_level=None, timeout=BUSY_SECONDS)
    try:
        if (version := version_of(db)) > FORMAT:
            raise sqlite3.OperationalError(
                f"{path} has format {version}, and this version reads {FORMAT}. Upgrade it."
            )
        db.executescript(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA fullfsync = ON; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
            f"PRAGMA journal_size_limit = {8 << 20};"
        )
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """Read a database that is open elsewhere, with no lock that holds up its writer.

    Keep the block short. Until it ends, the write-ahead log grows.
    """
    with closing(
        sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
    ) as db:
        # Mapping the file would be quicker, but an error in reading it would then kill the process.
        db.executescript("PRAGMA temp_store = MEMORY; BEGIN")
        yield db


def create_tables(db: sqlite3.Connection) -> None:
    for statement in (CHUNKS_TABLE, *DELIVERY_TABLES):
        db.execute(statement)


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    except BaseException:
        db.rollback()
        raise
