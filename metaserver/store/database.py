"""One SQLite file: its connection, its transactions and the version of its schema."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlite_utils
import zstandard

from metaserver.errors import StoreError

# schema/<kind>/<version>-<topic>.sql. A released version's files never change: add the next version.
SCHEMAS = Path(__file__).with_name("schema")
LARGEST_IDLE_LOG = 64 << 20  # bytes; one large upload would otherwise leave its size behind in the WAL
NO_ROOM_FOR_INDEX = (sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_SHMOPEN)
# What unpacking a damaged value raises.
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, zstandard.ZstdError)
REASONS = {
    sqlite3.SQLITE_FULL: "the disk is full, so nothing was stored",
    sqlite3.SQLITE_IOERR_WRITE: "the disk is full, over its quota or failing, so nothing was stored",
}


class DamagedFile(StoreError):
    """Waiting won't mend it."""

    @classmethod
    def at(cls, path: Path, sign: object) -> DamagedFile:
        first_line = str(sign).partition("\n")[0]
        return cls(f"{path.name} is damaged ({first_line}); restore it from a backup")

    @classmethod
    def missing(cls, path: Path) -> DamagedFile:
        return cls(f"{path.name} is missing; restore it from a backup")


class NewerFile(StoreError):
    """A later version wrote it."""


class Database:
    """Connects on first use, and again after `close`. Threads take turns, so there is one writer."""

    def __init__(self, path: Path, kind: str, create: bool = True) -> None:
        self.path, self.kind, self._create = path, kind, create
        self._connection: sqlite_utils.Database | None = None
        self._turn = threading.RLock()

    @contextmanager
    def transaction(self) -> Iterator[sqlite_utils.Database]:
        """What was written inside is on disk when the block ends, or else none of it is."""
        with self._turn, explaining(self.path), self._connected() as connection, connection.atomic():
            yield connection

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """SQLite checks its own structure only, so damage to a value shows when that is unpacked."""
        try:
            yield
        except UNREADABLE as error:
            raise DamagedFile.at(self.path, error) from error

    def close(self) -> None:
        with self._turn:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite_utils.Database]:
        is_exclusive = False
        if self._connection is None:
            try:
                self._connection = self._connect("NORMAL")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode not in NO_ROOM_FOR_INDEX:
                    raise
                # The disk is full. Alone with the file, SQLite keeps the WAL's index in memory instead.
                self._connection, is_exclusive = self._connect("EXCLUSIVE"), True
        try:
            yield self._connection
        finally:
            if is_exclusive:
                self.close()

    def _connect(self, locking_mode: str) -> sqlite_utils.Database:
        if not self._create and not self.path.exists():
            raise DamagedFile.missing(self.path)
        connection = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
        try:
            connection.execute(f"PRAGMA locking_mode = {locking_mode}")
            scripts = self._missing_scripts(connection.execute("PRAGMA user_version").fetchone()[0])
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute(f"PRAGMA journal_size_limit = {LARGEST_IDLE_LOG}")
            if scripts:
                statements = "\n".join(script.read_text(encoding="utf-8") for script in scripts)
                version = _version_of(scripts[-1])
                connection.executescript(f"BEGIN; {statements}\n; PRAGMA user_version = {version}; COMMIT;")
        except BaseException:
            connection.close()
            raise
        return sqlite_utils.Database(connection, execute_plugins=False)

    def _missing_scripts(self, stored_version: int) -> list[Path]:
        scripts = sorted(
            (SCHEMAS / self.kind).glob("*.sql"), key=lambda script: (_version_of(script), script)
        )
        known = _version_of(scripts[-1])
        if stored_version == 0 and not self._create:
            raise DamagedFile.at(self.path, "it is empty, or another program's")
        if stored_version > known:
            raise NewerFile(
                f"{self.path.name} was written by a newer metaserver (format {stored_version}; "
                f"this one reads up to {known}) and is left untouched"
            )
        return [script for script in scripts if _version_of(script) > stored_version]


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the file and say what to do."""
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0)
        if str(error).startswith("Could not decode"):  # Python's own error, which has no code
            raise DamagedFile.at(path, "a text is not UTF-8") from error
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedFile.at(path, error) from error
        raise StoreError(f"{path.name}: {REASONS.get(code, error)}") from error


def _version_of(script: Path) -> int:
    return int(script.name.partition("-")[0])
