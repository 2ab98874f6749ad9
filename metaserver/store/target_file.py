"""targets/<id>.db: all of one target, so that one file can be copied to a colleague."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path

import zstandard

from metaserver.errors import Conflict
from metaserver.runtime.clock import now
from metaserver.store.database import UNREADABLE, DamagedFile, Database
from metaserver.store.packing import (
    Row,
    bare_prediction,
    pack_model,
    pack_prediction,
    pack_score_file,
    unpack_model,
    unpack_prediction,
    unpack_score_file,
)
from metaserver.store.records import TargetRecord
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction, digest_of
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.reading import READER_VERSION
from metaserver.structures.target import Subunit, Target


@dataclass(frozen=True)
class HistoryRow:
    """The leaders at one moment, as (number, score), best first."""

    time: datetime
    method: str
    models: int
    leaders: list[tuple[int, float]]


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
            file.save_reader_version(READER_VERSION)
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
            for table in ("models", "blocks", "column_blocks", "qualities", "failed_models"):
                db.table(table).delete_where()

    def reader_version(self) -> str | None:
        """Of the reader that mapped the stored models; None for format 1."""
        with self.database.transaction() as db:
            return next(
                (value for (value,) in db.execute("SELECT value FROM facts WHERE name = 'reader'")), None
            )

    def save_reader_version(self, version: str) -> None:
        self._save_fact("reader", version)

    def predictions(self, score_files: Iterable[ScoreFile]) -> list[Prediction]:
        by_number = {file.number: file for file in score_files}
        with self.database.transaction() as db, self.database.decoding():
            rows = db.table("predictions").rows_where(order_by="id")
            return [unpack_prediction(row, partial(self.text, row["id"]), by_number) for row in rows]

    def intact_and_damaged_predictions(
        self, score_files: Iterable[ScoreFile]
    ) -> tuple[list[Prediction], list[Prediction]]:
        """Of the damaged, only what their other columns tell."""
        by_number, intact, damaged = {file.number: file for file in score_files}, [], []
        query = "SELECT id, server, path, digest, received, CAST(details AS BLOB) AS details FROM predictions"
        with self.database.transaction() as db, self.database.decoding():
            for row in db.query(query):
                read = partial(self.text, row["id"])
                try:
                    intact.append(unpack_prediction(row, read, by_number))
                except UNREADABLE:
                    damaged.append(bare_prediction(row, read))
        return intact, damaged

    def add_prediction(self, prediction: Prediction) -> Prediction:
        """Returns it with its number, and reading its text from here."""
        text, received = prediction.read(), now()
        row = pack_prediction(prediction) | {"digest": digest_of(text), "received": received.isoformat()}
        with self.database.transaction():
            number = self._insert("predictions", row)
            self.save_text(number, text)
        read = partial(self.text, number)
        return replace(prediction, number=number, digest=row["digest"], received=received, read=read)

    def update_predictions(
        self, predictions: Iterable[Prediction], stored: Mapping[int, Prediction] | None = None
    ) -> None:
        """With what is `stored`, by number, it is quick for the thousands whose rank a new seed shifts."""
        whole = "UPDATE predictions SET server = :server, details = :details WHERE id = :id"
        only_order = """UPDATE predictions SET details = json_set(details, '$.order', ?)
            WHERE id = ? AND json_valid(details)"""
        rows, orders = [], []
        for one in predictions:
            if stored and vars(stored[one.number]) | {"order": one.order} == vars(one):
                orders.append((one.order, one.number))
            else:
                rows.append(pack_prediction(one) | {"id": one.number})
        with self.database.transaction() as db:
            db.conn.executemany(whole, rows)
            db.conn.executemany(only_order, orders)

    def save_text(self, number: int, text: bytes) -> None:
        with self.database.transaction() as db:
            db.execute("REPLACE INTO texts VALUES (?, ?)", [number, _compressed(text)])

    def text(self, number: int) -> bytes:
        return self._content("SELECT zstd FROM texts WHERE prediction = ?", number)

    def score_files(self) -> list[ScoreFile]:
        with self.database.transaction() as db, self.database.decoding():
            rows = db.query("SELECT id, sender, path, scores, digest FROM score_files ORDER BY id")
            return list(map(self._score_file, rows))

    def damaged_score_files(self) -> list[ScoreFile]:
        """Those whose scores can't be unpacked, without any."""
        query, damaged = (
            "SELECT id, sender, path, CAST(scores AS BLOB) AS scores, digest FROM score_files",
            [],
        )
        with self.database.transaction() as db:
            for row in db.query(query):
                try:
                    self._score_file(row)
                except UNREADABLE:
                    damaged.append(self._score_file(row | {"scores": "{}"}))
        return damaged

    def update_score_file(self, file: ScoreFile) -> None:
        with self.database.transaction() as db:
            db.execute(
                "UPDATE score_files SET scores = ? WHERE id = ?",
                [pack_score_file(file)["scores"], file.number],
            )

    def add_score_file(self, file: ScoreFile) -> ScoreFile:
        content = file.read()
        row = pack_score_file(file) | {"digest": digest_of(content), "received": now().isoformat()}
        return self._score_file(
            row | {"id": self._insert("score_files", row | {"zstd": _compressed(content)})}
        )

    def excluded(self) -> set[int]:
        with self.database.transaction() as db:
            return {number for (number,) in db.execute("SELECT id FROM predictions WHERE excluded")}

    def set_excluded(self, number: int, excluded: bool) -> None:
        with self.database.transaction() as db:
            db.table("predictions").update(number, {"excluded": excluded})

    def models(self, predictions: Iterable[Prediction]) -> list[Model]:
        """In order of position."""
        by_number, target = {one.number: one for one in predictions}, self.target()
        with self.database.transaction() as db, self.database.decoding():
            rows = db.table("models").rows_where(order_by="position")
            return [unpack_model(row, by_number[row["prediction"]], target) for row in rows]

    def damaged_models(self, predictions: Iterable[Prediction]) -> dict[int, Prediction]:
        """Those whose row can't be unpacked, by position."""
        by_number, target, damaged = {one.number: one for one in predictions}, self.target(), {}
        query = """SELECT position, prediction, CAST(details AS BLOB) AS details,
            CAST(residues AS BLOB) AS residues, CAST(source_rows AS BLOB) AS source_rows FROM models"""
        with self.database.transaction() as db, self.database.decoding():
            for row in db.query(query):
                prediction = by_number[row["prediction"]]
                try:
                    unpack_model(row, prediction, target)
                except UNREADABLE:
                    damaged[row["position"]] = prediction
        return damaged

    def drop_model(self, position: int) -> None:
        """It leaves a gap, so `start_over` must follow."""
        with self.database.transaction() as db:
            db.execute("DELETE FROM models WHERE position = ?", [position])

    def add_models(self, models: Sequence[Model]) -> None:
        with self.database.transaction() as db:
            self.update_models(dict(enumerate(models, db.table("models").count)))

    def update_models(self, models: Mapping[int, Model]) -> None:
        """By position."""
        with self.database.transaction() as db:
            rows = ({"position": position} | pack_model(model) for position, model in models.items())
            db.table("models").insert_all(rows, replace=True)

    def receipts(self) -> list[tuple[datetime, Receipt]]:
        """Newest first."""
        return self._receipts("1")

    def unaccepted(self, except_with: str) -> list[tuple[datetime, Receipt]]:
        """Each file's last receipt, if it was refused or set aside, unless its detail has this text."""
        later = "SELECT 1 FROM receipts WHERE (server, path) = (own.server, own.path) AND id > own.id"
        where = f"status IN ('refused', 'set aside') AND NOT instr(detail, ?) AND NOT EXISTS ({later})"
        return self._receipts(where, except_with)

    def add_receipts(self, receipts: Iterable[Receipt]) -> None:
        """A receipt that is issued again replaces its twin, so a repeating partner can't fill the disk."""
        time = now().isoformat()
        with self.database.transaction() as db:
            db.table("receipts").insert_all(
                (vars(receipt) | {"time": time} for receipt in receipts), replace=True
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

    def rename_attachment(self, name: str, new_name: str) -> None:
        with self.database.transaction() as db:
            db.execute("UPDATE OR REPLACE attachments SET name = ? WHERE name = ?", [new_name, name])

    def history(self, last: int = -1, *, strict: bool = False) -> list[HistoryRow]:
        """Oldest first. A damaged row is skipped, unless `strict`."""
        query = "SELECT time, method, models, CAST(leaders AS BLOB) FROM history ORDER BY id DESC LIMIT ?"
        with self.database.transaction() as db:
            rows, history = db.execute(query, [last]).fetchall(), []
        for time, method, models, packed in reversed(rows):
            try:
                leaders = [(number, score) for number, score in json.loads(packed)]
                history.append(HistoryRow(datetime.fromisoformat(time), method, models, leaders))
            except UNREADABLE as error:
                if strict:
                    raise DamagedFile.at(self.database.path, error) from error
        return history

    def add_history(self, row: HistoryRow) -> None:
        with self.database.transaction() as db:
            db.table("history").insert(asdict(row))

    def _receipts(self, where: str, *values: str) -> list[tuple[datetime, Receipt]]:
        columns = "time, path, server, status, detail, duplicate_of"
        with self.database.transaction() as db, self.database.decoding():
            rows = db.execute(f"SELECT {columns} FROM receipts AS own WHERE {where} ORDER BY id DESC", values)
            return [(datetime.fromisoformat(time), Receipt(*fields)) for time, *fields in rows]

    def _insert(self, table: str, row: Row) -> int:
        query = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        with self.database.transaction() as db:
            return db.execute(query, list(row.values())).lastrowid or 0

    def _content(self, query: str, number: int) -> bytes:
        with self.database.decoding():
            with self.database.transaction() as db:
                (packed,) = db.execute(query, [number]).fetchone()
            return zstandard.decompress(packed)

    def _score_file(self, row: Row) -> ScoreFile:
        return unpack_score_file(
            row, partial(self._content, "SELECT zstd FROM score_files WHERE id = ?", row["id"])
        )

    def _fact(self, name: str) -> str:
        with self.database.transaction() as db:
            row = db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        if row is None:
            raise DamagedFile.at(self.database.path, "it holds no target")
        return row[0]

    def _save_fact(self, name: str, value: str) -> None:
        with self.database.transaction() as db:
            db.table("facts").insert({"name": name, "value": value}, replace=True)
