"""What is stored of evaluated targets: their truth in the target's file, their outcome in the catalogue."""

from __future__ import annotations

import zstandard

from metaserver.store.database import Database
from metaserver.store.scores import ScoreStore
from metaserver.structures.model import RawFile


class ReadOnlyScores(ScoreStore):
    """Offers what is stored, and keeps nothing new."""

    def add_block(self, *block: object, **named: object) -> None:
        pass

    add_qualities = add_culprit = add_block


def attachments(target: Database, prefixes: tuple[str, ...]) -> dict[str, RawFile]:
    with target.transaction() as db:
        rows = db.execute("SELECT name, path, zstd FROM attachments ORDER BY name").fetchall()
    return {
        name: RawFile(path, zstandard.decompress(packed))
        for name, path, packed in rows
        if name.startswith(prefixes)
    }


def outcomes(catalogue: Database) -> dict[str, str]:
    """JSON, by target."""
    with catalogue.transaction() as db:
        return dict(db.execute("SELECT target, outcome FROM evaluations ORDER BY target").fetchall())


def save_outcome(catalogue: Database, target_id: str, outcome: str) -> None:
    with catalogue.transaction() as db:
        db.table("evaluations").insert({"target": target_id, "outcome": outcome}, replace=True)
