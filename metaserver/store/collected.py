"""The table in a target's file that lists what each partner has delivered."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from metaserver.store.database import DamagedFile, Database, explaining


def read_collected(file: Path, partner: str | None = None) -> dict[str, str]:
    """Item -> version, of one partner or of all. It migrates nothing, so the target need not be loaded."""
    if not file.exists():
        raise DamagedFile.missing(file)
    with explaining(file), closing(sqlite3.connect(file, timeout=30)) as db:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}
        if "facts" not in tables:
            raise DamagedFile.at(file, "it holds no target")
        if "collected" not in tables:
            return {}
        query = "SELECT item, version FROM collected WHERE partner = coalesce(?, partner)"
        return dict(db.execute(query, [partner]))


def add_collected(database: Database, partner: str, versions: Mapping[str, str]) -> None:
    with database.transaction() as db:
        db.conn.executemany(
            "REPLACE INTO collected VALUES (?, ?, ?)", [(partner, *each) for each in versions.items()]
        )
