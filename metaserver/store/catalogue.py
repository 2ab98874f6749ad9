"""catalogue.db: the index of targets. Other tables of this file have modules of their own."""

from __future__ import annotations

from pathlib import Path

from metaserver.store.database import Database
from metaserver.store.layout import CATALOGUE
from metaserver.store.records import Summary, TargetRecord


class Catalogue:
    def __init__(self, data: Path) -> None:
        self.database = Database(data / CATALOGUE, "catalogue")

    def targets(self) -> list[tuple[TargetRecord, Summary]]:
        with self.database.transaction() as db, self.database.decoding():
            rows = db.execute("SELECT record, coalesce(summary, '{}') FROM targets ORDER BY rowid").fetchall()
            return [
                (TargetRecord.model_validate_json(record), Summary.model_validate_json(summary))
                for record, summary in rows
            ]

    def save_record(self, record: TargetRecord) -> None:
        with self.database.transaction() as db:
            db.table("targets").upsert({"id": record.id, "record": record.model_dump_json()}, pk="id")

    def save_summary(self, target_id: str, summary: Summary) -> None:
        with self.database.transaction() as db:
            db.table("targets").update(target_id, {"summary": summary.model_dump_json()})
