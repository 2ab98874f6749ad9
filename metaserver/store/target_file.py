"""targets/<id>.db: all of one target, so that one file can be copied to a colleague."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import zstandard

from metaserver.errors import StoreError
from metaserver.store.database import Database
from metaserver.store.packing import (
    Arrival,
    number_of,
    pack_model,
    pack_prediction,
    unpack_model,
    unpack_prediction,
)
from metaserver.store.records import TargetRecord, now
from metaserver.structures.model import Model, Prediction, RawFile, Receipt
from metaserver.structures.target import Subunit, Target


@dataclass(frozen=True)
class Snapshot:
    """The leaders at one moment, as (number, score), best first."""

    time: datetime
    method: str
    models: int
    leaders: list[tuple[int, float]]


def digest_of(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()


def target_path(data: Path, target_id: str) -> Path:
    return data / "targets" / f"{target_id}.db"


class TargetFile:
    """Each method is a transaction; nest several in `database.transaction()` to make them one."""

    def __init__(self, path: Path) -> None:
        self.database = Database(path, "target")

    @classmethod
    def create(cls, path: Path, record: TargetRecord) -> TargetFile:
        file = cls(path)
        with file.database.transaction():
            file.save_record(record)
            file.start_over(record.declared)
        return file

    def record(self) -> TargetRecord:
        return TargetRecord.model_validate_json(self._fact("record"))

    def save_record(self, record: TargetRecord) -> None:
        self._save_fact("record", record.model_dump_json())

    def target(self) -> Target:
        """What the stored models are mapped onto."""
        return Target(self.record().id, tuple(Subunit(**unit) for unit in json.loads(self._fact("subunits"))))

    def mapping(self) -> str:
        """A token that changes whenever the models are mapped anew."""
        return self._fact("mapping")

    def start_over(self, target: Target) -> None:
        """Drop all that follows from the former target. What was received stays."""
        with self.database.transaction() as db:
            self._save_fact("subunits", json.dumps([asdict(subunit) for subunit in target.subunits]))
            self._save_fact("mapping", uuid.uuid4().hex)
            for table in ("models", "blocks", "qualities", "culprits"):
                db.table(table).delete_where()

    def arrivals(self) -> list[Arrival]:
        with self.database.transaction() as db:
            return [self._arrival(row) for row in db.table("predictions").rows_where(order_by="id")]

    def add_prediction(self, prediction: Prediction) -> Arrival:
        text = prediction.read()
        row = pack_prediction(prediction) | {"digest": digest_of(text), "received": now().isoformat()}
        with self.database.transaction() as db:
            number = db.execute(
                "INSERT INTO predictions (server, path, details, digest, received)"
                " VALUES (:server, :path, :details, :digest, :received)",
                row,
            ).lastrowid
            db.execute("INSERT INTO texts VALUES (?, ?)", [number, zstandard.compress(text, 1)])
        return self._arrival(row | {"id": number})

    def text(self, number: int) -> bytes:
        with self.database.transaction() as db:
            (packed,) = db.execute("SELECT zstd FROM texts WHERE prediction = ?", [number]).fetchone()
        return zstandard.decompress(packed)

    def excluded(self) -> set[int]:
        with self.database.transaction() as db:
            return {number for (number,) in db.execute("SELECT id FROM predictions WHERE excluded")}

    def set_excluded(self, number: int, excluded: bool) -> None:
        with self.database.transaction() as db:
            db.table("predictions").update(number, {"excluded": excluded})

    def models(self, arrivals: Iterable[Arrival]) -> list[Model]:
        """In order of position."""
        predictions = {arrival.number: arrival for arrival in arrivals}
        with self.database.transaction() as db:
            rows = db.table("models").rows_where(order_by="position")
            return [unpack_model(row, predictions[row["prediction"]]) for row in rows]

    def add_models(self, models: Sequence[Model]) -> None:
        with self.database.transaction() as db:
            first = db.table("models").count
            db.table("models").insert_all(
                {"position": position, "prediction": number_of(model)} | pack_model(model)
                for position, model in enumerate(models, first)
            )

    def receipts(self) -> list[tuple[datetime, Receipt]]:
        """Newest first."""
        with self.database.transaction() as db:
            rows = db.execute("SELECT time, path, server, status, detail FROM receipts ORDER BY id DESC")
            return [(datetime.fromisoformat(time), Receipt(*fields)) for time, *fields in rows]

    def add_receipts(self, receipts: Iterable[Receipt]) -> None:
        """A receipt that is issued again replaces its twin, so a repeating partner can't fill the disk."""
        time = now().isoformat()
        with self.database.transaction() as db:
            db.table("receipts").insert_all(
                (asdict(receipt) | {"time": time} for receipt in receipts), replace=True
            )

    def attachment(self, name: str) -> RawFile | None:
        with self.database.transaction() as db:
            row = db.execute("SELECT path, zstd FROM attachments WHERE name = ?", [name]).fetchone()
        return RawFile(row[0], zstandard.decompress(row[1])) if row else None

    def attach(self, name: str, file: RawFile) -> None:
        row = {"name": name, "path": file.path, "zstd": zstandard.compress(file.content)}
        with self.database.transaction() as db:
            db.table("attachments").insert(row, replace=True)

    def history(self, last: int = -1) -> list[Snapshot]:
        """Oldest first."""
        with self.database.transaction() as db:
            query = "SELECT time, method, models, leaders FROM history ORDER BY id DESC LIMIT ?"
            rows = db.execute(query, [last]).fetchall()
        return [
            Snapshot(
                datetime.fromisoformat(time), method, models, [tuple(pair) for pair in json.loads(leaders)]
            )
            for time, method, models, leaders in reversed(rows)
        ]

    def add_snapshot(self, snapshot: Snapshot) -> None:
        with self.database.transaction() as db:
            db.table("history").insert(asdict(snapshot))

    def _arrival(self, row: dict) -> Arrival:
        return unpack_prediction(row, partial(self.text, row["id"]))

    def _fact(self, name: str) -> str:
        with self.database.transaction() as db:
            row = db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        if row is None:
            raise StoreError(f"{self.database.path.name} holds no target")
        return row[0]

    def _save_fact(self, name: str, value: str) -> None:
        with self.database.transaction() as db:
            db.table("facts").insert({"name": name, "value": value}, replace=True)
