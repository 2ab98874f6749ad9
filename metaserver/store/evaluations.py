"""The catalogue's table of what each evaluated target has shown."""

from __future__ import annotations

from metaserver.store.database import Database


def outcomes(catalogue: Database) -> dict[str, str]:
    """JSON, by target."""
    with catalogue.transaction() as db:
        return dict(db.execute("SELECT target, outcome FROM evaluations ORDER BY target").fetchall())


def save_outcome(catalogue: Database, target_id: str, outcome: str) -> None:
    with catalogue.transaction() as db:
        db.table("evaluations").insert({"target": target_id, "outcome": outcome}, replace=True)
