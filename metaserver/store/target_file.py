"""targets/<id>.db: all of one target, so that one file can be copied to a colleague."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import zstandard

from metaserver.errors import Conflict
from metaserver.store.database import DamagedFile, Database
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


def _compressed(text: bytes) -> bytes:
    return zstandard.ZstdCompressor(1, write_checksum=True).compress(text)


class TargetFile:
    """Each method is a transaction; nest several in `database.transaction()` to make them one."""

    def __init__(self, path: Path, create: bool = False) -> None:
        self.database = Database(path, "target", create)

    @classmethod
    def create(cls, path: Path, record: TargetRecord) -> TargetFile:
        """The file may be left from a creation that was cut short, but models in it are never lost."""
        file = cls(path, create=True)
        with closing(file.database), file.database.transaction() as db:
            if db.table("predictions").count:
                raise Conflict(f"{path.name} is in the data folder already; restart to have it listed")
            file.save_record(record)
            file.start_over(record.declared)
        return cls(path)

    def record(self) -> TargetRecord:
        with self.database.decoding():
            return TargetRecord.model_validate_json(self._fact("record"))

    def save_record(self, record: TargetRecord) -> None:
        self._save_fact("record", record.model_dump_json())

    def target(self) -> Target:
        """What the stored models are mapped onto."""
        with self.database.decoding():
            return Target(
                self.record().id, tuple(Subunit(**unit) for unit in json.loads(self._fact("subunits")))
            )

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
        with self.database.transaction() as db, self.database.decoding():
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
            db.execute("INSERT INTO texts VALUES (?, ?)", [number, _compressed(text)])
        return self._arrival(row | {"id": number})

    def text(self, number: int) -> bytes:
        with self.database.decoding():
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
        with self.database.transaction() as db, self.database.decoding():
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
        with self.database.transaction() as db, self.database.decoding():
            rows = db.execute("SELECT time, path, server, status, detail FROM receipts ORDER BY id DESC")
            return [(datetime.fromisoformat(time), Receipt(*fields)) for time, *fields in rows]

    def add_receipts(self, receipts: Iterable[Receipt]) -> None:
        """A receipt that is issued again replaces its twin, so a repeating partner can't fill the disk."""
        time = now().isoformat()
        with self.database.transaction() as db:
            db.table("receipts").insert_all(
                (asdict(receipt) | {"time": time} for receipt in receipts), replace=True
            )

    def attachments(self) -> dict[str, RawFile]:
        """The native, the table of scores and rivals' QA files, by name."""
        with self.database.transaction() as db, self.database.decoding():
            rows = db.execute("SELECT name, path, zstd FROM attachments ORDER BY name")
            return {name: RawFile(path, zstandard.decompress(packed)) for name, path, packed in rows}

    def attach(self, name: str, file: RawFile) -> None:
        row = {"name": name, "path": file.path, "zstd": _compressed(file.content)}
        with self.database.transaction() as db:
            db.table("attachments").insert(row, replace=True)

    def history(self, last: int = -1) -> list[Snapshot]:
        """Oldest first."""
        query = "SELECT time, method, models, leaders FROM history ORDER BY id DESC LIMIT ?"
        with self.database.transaction() as db, self.database.decoding():
            return [
                Snapshot(datetime.fromisoformat(time), method, models, list(map(tuple, json.loads(leaders))))
                for time, method, models, leaders in reversed(db.execute(query, [last]).fetchall())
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
            raise DamagedFile.at(self.database.path, "it holds no target")
        return row[0]

    def _save_fact(self, name: str, value: str) -> None:
        with self.database.transaction() as db:
            db.table("facts").insert({"name": name, "value": value}, replace=True)
