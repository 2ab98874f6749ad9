"""Predictions, score files and models as table rows, and back."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from metaserver.structures.files import Receipt
from metaserver.structures.model import Model
from metaserver.structures.prediction import FileFacts, Prediction
from metaserver.structures.predictors.naming import model_name
from metaserver.structures.predictors.score_files import ReportedScores, ScoreFile
from metaserver.structures.target import Target

Row = dict[str, Any]

RESIDUE = np.dtype(
    [("ca", "<f4", 3), ("cb", "<f4", 3), ("confidence", "<f4"), ("numbers", "<i4"), ("insertion_codes", "S1")]
)
ARRAYS = RESIDUE.names or ()
MODEL_DETAILS = ("chain_ids", "file_chain_ids", "copies", "notes")


def with_checksum(numbers: bytes) -> bytes:
    """Any bytes are valid numbers, so without a checksum damage would pass for coordinates or scores."""
    return numbers + zlib.crc32(numbers).to_bytes(4, "little")


def without_checksum(blob: bytes) -> memoryview:
    numbers = memoryview(blob)[:-4]
    if zlib.crc32(numbers).to_bytes(4, "little") != blob[-4:]:
        raise ValueError("a checksum does not match")
    return numbers


def pack_prediction(prediction: Prediction) -> Row:
    details = {
        "name": prediction.name,
        "family": prediction.family,
        "grouped_by": prediction.grouped_by,
        "given": [prediction.was_regrouped, prediction.given_server, prediction.given_source],
        "order": prediction.order,
        "confidence_unit": prediction.confidence_unit,
        "reported": vars(prediction.reported),
        "facts": vars(prediction.facts) | {"shape": prediction.facts.shape.hex()},
        "score_files": [file.number for file in prediction.score_files],
        "pae_file": prediction.pae_file and prediction.pae_file.number,
        "unused": prediction.unused and vars(prediction.unused),
    }
    return {"server": prediction.server, "path": prediction.path, "details": json.dumps(details)}


def unpack_prediction(
    row: Row, read: Callable[[], bytes], score_files: Mapping[int, ScoreFile]
) -> Prediction:
    details = json.loads(row["details"])
    facts = details["facts"]
    was_regrouped, given_server, given_source = details.get("given", (False, "", ""))
    return Prediction(
        name=details["name"],
        path=row["path"],
        read=read,
        facts=FileFacts(**facts | {"shape": bytes.fromhex(facts.get("shape", ""))}),
        server=row["server"],
        family=details.get("family", ""),
        grouped_by=details.get("grouped_by", ""),
        was_regrouped=was_regrouped,
        given_server=given_server,
        given_source=given_source,
        order=details["order"],
        reported=_scores(details["reported"]),
        score_files=tuple(score_files[number] for number in details.get("score_files", ())),
        pae_file=score_files[number] if (number := details.get("pae_file")) else None,
        confidence_unit=details["confidence_unit"],
        unused=Receipt(**unused) if (unused := details.get("unused")) else None,
        number=row["id"],
        digest=row["digest"],
        received=datetime.fromisoformat(row["received"]),
    )


def bare_prediction(row: Row, read: Callable[[], bytes]) -> Prediction:
    """From a row whose details are damaged."""
    file, mark, block = row["path"].rpartition("#")
    is_block = mark and block.isdecimal()
    facts = FileFacts(file=file, block=int(block)) if is_block else FileFacts(file=row["path"])
    return Prediction(
        name=model_name(facts.file) + (mark + block if is_block else ""),
        path=row["path"],
        read=read,
        facts=facts,
        server=row["server"],
        number=row["id"],
        digest=row["digest"],
        received=datetime.fromisoformat(row["received"]),
    )


def pack_score_file(file: ScoreFile) -> Row:
    scores = {model: vars(scores) for model, scores in file.scores.items()}
    return {"sender": file.sender, "path": file.path, "scores": json.dumps(scores)}


def unpack_score_file(row: Row, read: Callable[[], bytes]) -> ScoreFile:
    scores = {model: _scores(values) for model, values in json.loads(row["scores"]).items()}
    return ScoreFile(row["path"], scores, read, row["sender"], row["id"], row["digest"])


def _scores(values: Row) -> ReportedScores:
    pairs = values.get("chain_pair_iptm")
    return replace(ReportedScores(**values), chain_pair_iptm=pairs and tuple(map(tuple, pairs)))


def pack_model(model: Model) -> Row:
    residues = np.empty(len(model.ca), RESIDUE)
    for name in ARRAYS:
        array = getattr(model, name)
        residues[name] = np.nan if array is None else array
    return {
        "prediction": model.prediction.number,
        "details": json.dumps({name: getattr(model, name) for name in MODEL_DETAILS}),
        "residues": with_checksum(residues.tobytes()),
        "source_rows": with_checksum(model.source_rows.astype("<i4").tobytes()),
    }


def unpack_model(row: Row, prediction: Prediction, target: Target) -> Model:
    residues = np.frombuffer(without_checksum(row["residues"]), RESIDUE)
    values: dict[str, Any] = {name: residues[name].copy() for name in ARRAYS}
    if np.isnan(values["confidence"]).all():
        values["confidence"] = None
    values |= {name: tuple(value) for name, value in json.loads(row["details"]).items()}
    blob = row["source_rows"]
    source_rows = (
        np.frombuffer(without_checksum(blob), "<i4") if blob else np.full(len(residues), -1, np.int32)
    )
    return Model(prediction=prediction, target=target, source_rows=source_rows, **values)
