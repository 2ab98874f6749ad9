"""The catalogue's table of what each evaluated target has shown."""

from __future__ import annotations

from metaserver.store.database import Database


def delete_outcome(catalogue: Database, target_id: str) -> None:
    with catalogue.transaction() as db:
        db.execute("DELETE FROM evaluations WHERE target = ?", [target_id])


def save_outcome(catalogue: Database, target_id: str, outcome: str) -> None:
    with catalogue.transaction() as db:
        db.table("evaluations").insert({"target": target_id, "outcome": outcome}, replace=True)
