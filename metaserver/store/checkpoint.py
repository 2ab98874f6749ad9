"""Keeps the scores of a pool that no daemon holds, so that an interrupted command goes on where it was."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from metaserver.store.database import Database
from metaserver.store.scores import ScoreStore
from metaserver.structures.model import Model
from metaserver.structures.target import Target


def open_checkpoint(folder: Path, target: Target, models: Sequence[Model]) -> ScoreStore:
    """The file is named after the models in it, so a changed pool never meets stale values."""
    digest = hashlib.sha256(repr(target.subunits).encode())
    for model in models:
        digest.update(model.ca.tobytes() + model.prediction.read())
    name = digest.hexdigest()[:32]
    folder.mkdir(parents=True, exist_ok=True)
    database = Database(folder / f"pool-{name}.db", "target")
    with database.transaction() as db:
        db.table("facts").insert({"name": "mapping", "value": name}, replace=True)
    return ScoreStore(database, name)
