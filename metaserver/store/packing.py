"""Predictions and models as table rows, and back."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import numpy as np

from metaserver.structures.model import Model, Prediction

RESIDUE = np.dtype(
    [("ca", "<f4", 3), ("cb", "<f4", 3), ("confidence", "<f4"), ("numbers", "<i4"), ("insertion_codes", "S1")]
)
ARRAYS = RESIDUE.names or ()


@dataclass(frozen=True, kw_only=True)
class Arrival(Prediction):
    """A stored prediction."""

    number: int  # never changes, so links use it
    digest: str
    received: datetime


def number_of(model: Model) -> int:
    """The number of a model from the store."""
    assert isinstance(model.prediction, Arrival)
    return model.prediction.number


def sealed(numbers: bytes) -> bytes:
    """Any bytes are valid numbers, so without a checksum damage would pass for coordinates or scores."""
    return numbers + zlib.crc32(numbers).to_bytes(4, "little")


def unsealed(blob: bytes) -> memoryview:
    numbers = memoryview(blob)[:-4]
    if zlib.crc32(numbers).to_bytes(4, "little") != blob[-4:]:
        raise ValueError("a checksum does not match")
    return numbers


def _details(item: Model | Prediction, *left_out: str) -> str:
    return json.dumps(
        {field.name: getattr(item, field.name) for field in fields(item) if field.name not in left_out}
    )


def pack_prediction(prediction: Prediction) -> dict[str, Any]:
    details = _details(prediction, "server", "path", "read")
    return {"server": prediction.server, "path": prediction.path, "details": details}


def unpack_prediction(row: dict[str, Any], read: Callable[[], bytes]) -> Arrival:
    return Arrival(
        number=row["id"],
        server=row["server"],
        path=row["path"],
        digest=row["digest"],
        received=datetime.fromisoformat(row["received"]),
        read=read,
        **json.loads(row["details"]),
    )


def pack_model(model: Model) -> dict[str, Any]:
    residues = np.empty(len(model.ca), RESIDUE)
    for name in ARRAYS:
        array = getattr(model, name)
        residues[name] = np.nan if array is None else array
    return {"details": _details(model, "prediction", *ARRAYS), "residues": sealed(residues.tobytes())}


def unpack_model(row: dict[str, Any], prediction: Prediction) -> Model:
    residues = np.frombuffer(unsealed(row["residues"]), RESIDUE)
    values: dict[str, Any] = {name: residues[name].copy() for name in ARRAYS}
    if np.isnan(values["confidence"]).all():
        values["confidence"] = None
    for name, value in json.loads(row["details"]).items():
        values[name] = tuple(value) if isinstance(value, list) else value
    return Model(prediction=prediction, **values)
