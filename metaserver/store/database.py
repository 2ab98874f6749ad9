"""One SQLite file: its connection, its transactions and the version of its schema."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlite_utils

from metaserver.errors import StoreError

# schema/<kind>/<version>-<topic>.sql. A released version's files never change: add the next version.
SCHEMAS = Path(__file__).with_name("schema")


class Database:
    """Connects on first use, and again after `close`. Threads take turns, so there is one writer."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.kind = path, kind
        self._connection: sqlite_utils.Database | None = None
        self._turn = threading.RLock()

    @contextmanager
    def transaction(self) -> Iterator[sqlite_utils.Database]:
        """What was written inside is on disk when the block ends, or else none of it is."""
        with self._turn:
            try:
                if self._connection is None:
                    self._connection = self._connect()
                with self._connection.atomic():
                    yield self._connection
            except sqlite3.Error as error:
                raise StoreError(f"{self.path.name}: {error}") from error

    def close(self) -> None:
        with self._turn:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _connect(self) -> sqlite_utils.Database:
        connection = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
        try:
            scripts = self._missing_scripts(connection.execute("PRAGMA user_version").fetchone()[0])
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            if scripts:
                statements = "\n".join(script.read_text() for script in scripts)
                version = _version_of(scripts[-1])
                connection.executescript(f"BEGIN; {statements}; PRAGMA user_version = {version}; COMMIT;")
        except BaseException:
            connection.close()
            raise
        return sqlite_utils.Database(connection, execute_plugins=False)

    def _missing_scripts(self, stored_version: int) -> list[Path]:
        scripts = sorted(
            (SCHEMAS / self.kind).glob("*.sql"), key=lambda script: (_version_of(script), script)
        )
        known = _version_of(scripts[-1])
        if stored_version > known:
            raise StoreError(
                f"{self.path.name} was written by a newer metaserver (format {stored_version}; "
                f"this one reads up to {known}) and is left untouched"
            )
        return [script for script in scripts if _version_of(script) > stored_version]


def _version_of(script: Path) -> int:
    return int(script.name.partition("-")[0])
