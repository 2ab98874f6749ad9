"""catalogue.db: the index of targets. Other tables of this file have modules of their own."""

from __future__ import annotations

import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from metaserver.errors import StoreError
from metaserver.store.database import UNREADABLE, Database
from metaserver.store.layout import CATALOGUE
from metaserver.store.records import Summary, TargetRecord

log = logging.getLogger(__name__)
Record = TypeVar("Record")


class Catalogue:
    def __init__(self, data: Path) -> None:
        self.database = Database(data / CATALOGUE, "catalogue")

    def targets(self) -> list[tuple[TargetRecord, Summary | None]]:
        """A summary that is missing or unreadable is None. A target's own file has its record too."""
        records = readable_rows(self.database, "targets", "record", TargetRecord)
        summaries = dict(readable_rows(self.database, "targets", "summary", Summary, is_derived=True))
        return [(record, summaries.get(record.id)) for _, record in records]

    def upgraded(self) -> datetime | None:
        """When the season was taken over from a version that skipped nucleic acids, if it was."""
        with self.database.transaction() as db, self.database.decoding():
            return next((datetime.fromisoformat(at) for (at,) in db.execute("SELECT at FROM upgrade")), None)

    def save_record(self, record: TargetRecord) -> None:
        with self.database.transaction() as db:
            db.table("targets").upsert({"id": record.id, "record": record.model_dump_json()}, pk="id")

    def save_summary(self, target_id: str, summary: Summary) -> None:
        with self.database.transaction() as db:
            db.table("targets").update(target_id, {"summary": summary.model_dump_json()})


@dataclass(frozen=True)
class UnreadableRow:
    id: int
    source: str  # its table
    name: str  # its first column


def readable_rows(
    database: Database, table: str, column: str, kind: type[Record], is_derived: bool = False
) -> list[tuple[str, Record]]:
    """Each row's first column and its record, oldest first. One damaged row must not stop the daemon.

    It moves to `unreadable_rows`. A value that `is_derived` is only skipped, for the caller to rebuild.
    """
    with database.transaction() as db:
        key = db.table(table).columns[0].name
        query = (
            f"SELECT rowid, CAST({key} AS BLOB), CAST({column} AS BLOB) FROM {table} WHERE {column} NOTNULL"
        )
        rows = db.execute(f"{query} ORDER BY rowid").fetchall()
    records, adapter = [], TypeAdapter(kind)
    for row, name, content in rows:
        try:
            records.append((name.decode(), adapter.validate_json(content)))
        except UNREADABLE:
            name = name.decode(errors="replace")
            log.error("The %s of %s in the catalogue's table %s is damaged", column, name, table)
            if not is_derived:
                _set_aside(database, table, row, name, content)
    return records


def unreadable_rows(database: Database) -> list[UnreadableRow]:
    with database.transaction() as db:
        return [UnreadableRow(*row) for row in db.execute("SELECT id, source, name FROM unreadable_rows")]


def _set_aside(database: Database, table: str, row: int, name: str, content: bytes) -> None:
    with suppress(StoreError), database.transaction() as db:  # on a full disk, the next start does it
        db.execute("INSERT INTO unreadable_rows VALUES (NULL, ?, ?, ?)", [table, name, content])
        db.execute(f"DELETE FROM {table} WHERE rowid = ?", [row])
