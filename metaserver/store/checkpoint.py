"""Keeps the scores of a pool that no daemon holds, so that an interrupted command goes on where it was."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path

from metaserver.hookspecs import Similarity
from metaserver.store.database import Database
from metaserver.store.scores import ScoreStore
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction, digest_of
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


def forget_changed(
    store: ScoreStore, models: Sequence[Model], similarities: Collection[Similarity], with_pae: bool
) -> None:
    """Forget what was computed from a model whose name, server or score files were different then."""
    for fact, digest in [("details", _details_digest), *([("pae", _pae_digest)] if with_pae else [])]:
        now = [digest(model.prediction) for model in models]
        with store.database.transaction() as db:
            stored = db.execute("SELECT value FROM facts WHERE name = ?", [fact]).fetchone()
            before = json.loads(stored[0]) if stored else now
            store.forget([place for place, each in enumerate(now) if each != before[place]], similarities)
            db.table("facts").insert({"name": fact, "value": json.dumps(now)}, replace=True)


def _details_digest(prediction: Prediction) -> str:
    return digest_of(repr(prediction.plugin_details).encode())[:16]


def _pae_digest(prediction: Prediction) -> str:
    file = prediction.pae_file
    return (file.digest or digest_of(file.read()))[:16] if file else ""
