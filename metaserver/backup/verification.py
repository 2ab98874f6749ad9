"""Checks a copy against all the checksums and records that metaserver writes. SQLite checks none of them."""

from __future__ import annotations

import json
import shutil
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard
from pydantic import TypeAdapter

from metaserver.errors import InputError
from metaserver.evaluation.outcome import Outcome
from metaserver.runtime.health import HealthRecord
from metaserver.scoring.calibration.json_files import JsonFile, read_json_file
from metaserver.scoring.calibration.profile import CalibrationProfile
from metaserver.scoring.calibration.track_records import Results
from metaserver.store.database import UNREADABLE, DamagedFile, Database
from metaserver.store.jobs import JOB_JSON
from metaserver.store.layout import CATALOGUE, PROFILE, TRACK_RECORDS
from metaserver.store.outbox import Alert, Message
from metaserver.store.packing import without_checksum
from metaserver.store.queries import Query
from metaserver.store.records import Summary, TargetRecord
from metaserver.store.target_file import TargetFile
from metaserver.structures.prediction import Prediction, digest_of
from metaserver.structures.predictors.score_files import ScoreFile

Check = Callable[[Any], object]  # raises if the value is damaged
JSON_FILES: dict[str, type[JsonFile]] = {PROFILE: CalibrationProfile, TRACK_RECORDS: Results}

# Every table is here, even one with nothing to check: a test compares the list with the schema.
# A column called `zstd` needs no entry, since it is checked in any table.
CHECKS: dict[str, Mapping[str, Check]] = {
    # The catalogue
    "targets": {"record": TargetRecord.model_validate_json, "summary": Summary.model_validate_json},
    "jobs": {"record": JOB_JSON.validate_json},
    "partners": {"health": HealthRecord.model_validate_json},
    "job_mails": {},
    "mailbox": {},
    "queries": {"record": Query.model_validate_json},
    "alerts": {"record": Alert.model_validate_json},
    "letters": {"record": TypeAdapter(Message).validate_json},
    "letter_contents": {},
    "evaluations": {"outcome": Outcome.model_validate_json},
    "unreadable_rows": {},
    "upgrade": {"at": lambda text: datetime.fromisoformat(text.decode())},
    # A target's file, whose records `_read_target` also reads as the daemon does
    "facts": {},
    "predictions": {"details": json.loads},
    "texts": {},
    "models": {"details": json.loads, "residues": without_checksum, "source_rows": without_checksum},
    "score_files": {"scores": json.loads},
    "receipts": {},
    "attachments": {},
    "history": {"leaders": json.loads},
    "blocks": {"pairs": without_checksum},
    "column_blocks": {"columns": without_checksum, "pairs": without_checksum},
    "qualities": {"per_residue": without_checksum, "per_chain_pair": without_checksum},
    "failed_models": {},
    "collected": {},
}
# The daemon computes these again, so damage to one is only left out of the copy.
DERIVED = {
    ("blocks", "pairs"): "DELETE FROM blocks WHERE rowid = ?",
    ("column_blocks", "columns"): "DELETE FROM column_blocks WHERE rowid = ?",
    ("column_blocks", "pairs"): "DELETE FROM column_blocks WHERE rowid = ?",
    ("qualities", "per_residue"): "DELETE FROM qualities WHERE rowid = ?",
    ("qualities", "per_chain_pair"): "DELETE FROM qualities WHERE rowid = ?",
    ("evaluations", "outcome"): "DELETE FROM evaluations WHERE rowid = ?",
    ("targets", "summary"): "UPDATE targets SET summary = NULL WHERE rowid = ?",
}


def verify(copy: Path, original: Path) -> None:
    """DamagedFile, which names the original, if the copy would not serve in its place."""
    try:
        if original.name in JSON_FILES:
            read_json_file(copy, JSON_FILES[original.name])
        else:
            _check_tables(copy)
            _open_as_the_daemon_does(copy, original)
    except (*UNREADABLE, InputError) as error:
        raise DamagedFile.at(original, str(error).removeprefix(f"{copy}: ").partition(";")[0]) from error


def _check_tables(copy: Path) -> None:
    with closing(sqlite3.connect(copy, isolation_level=None)) as db:
        (result,) = db.execute("PRAGMA integrity_check(1)").fetchone()
        if result != "ok" or not db.execute("PRAGMA user_version").fetchone()[0]:
            raise ValueError("it fails its integrity check")
        db.text_factory = bytes.decode  # so that bytes which are no text raise a ValueError
        for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            columns = db.execute("SELECT name FROM pragma_table_info(?)", [table]).fetchall()
            for (column,) in columns:
                check = _decompress if column == "zstd" else CHECKS.get(table, {}).get(column)
                _check_column(db, table, column, check)


def _check_column(db: sqlite3.Connection, table: str, column: str, check: Check | None) -> None:
    damaged = []
    query = (
        f'SELECT rowid, typeof("{column}"), CAST("{column}" AS BLOB) FROM "{table}" WHERE "{column}" NOTNULL'
    )
    for row, kind, value in db.execute(query):
        try:
            if kind == "text":
                value.decode()
            if check:
                check(value)
        except UNREADABLE as error:
            if (table, column) not in DERIVED:
                raise ValueError(f"row {row} of {table} fails its check") from error
            damaged.append(row)
    for row in damaged:
        db.execute(DERIVED[table, column], [row])


def _decompress(packed: bytes) -> None:
    """In small steps, since a score file may unpack to hundreds of megabytes."""
    frame = zstandard.ZstdDecompressor().decompressobj()
    for start in range(0, len(packed), 1 << 16):
        frame.decompress(packed[start : start + (1 << 16)])
    if not frame.eof:
        raise ValueError("it is cut short")


def _open_as_the_daemon_does(copy: Path, original: Path) -> None:
    """On a second copy, since opening migrates a file and the backup must stay as it was."""
    with TemporaryDirectory(dir=copy.parent, suffix=".unfinished") as folder:
        scratch = Path(shutil.copyfile(copy, Path(folder, original.name)))
        with closing(
            sqlite3.connect(scratch)
        ) as db:  # or opening it would make this change, and wait for the disk
            db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")
        if original.name == CATALOGUE:
            with closing(Database(scratch, "catalogue", create=False)) as catalogue, catalogue.transaction():
                return
        with closing((file := TargetFile(scratch)).database):
            _read_target(file)


def _read_target(file: TargetFile) -> None:
    file.target(), file.mapping(), file.receipts(), file.history(strict=True)
    file.models(predictions := file.predictions(score_files := file.score_files()))
    stored: list[Prediction | ScoreFile] = [*predictions, *score_files]
    for one in stored:
        if digest_of(one.read()) != one.digest:
            raise ValueError(f"{one.path} does not match its checksum")
