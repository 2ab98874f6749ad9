"""Computed values in a target file. Each is keyed by its plugin's version."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from metaserver.errors import TargetRemapped
from metaserver.store.packing import sealed, unsealed
from metaserver.structures.model import Floats

if TYPE_CHECKING:
    import sqlite_utils

    from metaserver.store.database import Database

TILE = 256  # columns in a block; part of the stored format


class Block(NamedTuple):
    """Some rows of a similarity matrix, against one tile of its columns up to the diagonal."""

    first_row: int
    stop_row: int
    tile: int

    @property
    def rows(self) -> range:
        return range(self.first_row, self.stop_row)

    @property
    def columns(self) -> range:
        return range(self.tile * TILE, min((self.tile + 1) * TILE, self.stop_row))

    @property
    def corner(self) -> tuple[int, int]:
        return self.first_row, self.columns.start

    def mask(self) -> np.ndarray:
        """Which cells of rows by columns belong to the block."""
        return np.tri(len(self.rows), len(self.columns), self.first_row - self.columns.start, dtype=bool)


@dataclass(frozen=True)
class ScoreStore:
    database: Database
    mapping: str  # once the target is mapped anew, positions mean other models and late results must not land
    region: str = ""

    def within(self, region: str) -> ScoreStore:
        return replace(self, region=region)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite_utils.Database]:
        with self.database.transaction() as db:
            if db.execute("SELECT value FROM facts WHERE name = 'mapping'").fetchone() != (self.mapping,):
                raise TargetRemapped
            yield db

    def blocks(self, measure: str, version: str) -> Iterator[tuple[Block, Floats]]:
        query = (
            "SELECT first_row, stop_row, tile, pairs FROM blocks WHERE (measure, version, region) = (?, ?, ?)"
        )
        with self._transaction() as db:
            for *place, pairs in db.execute(query, [measure, version, self.region]):
                with suppress(ValueError):  # a damaged block counts as missing, and is computed again
                    yield Block(*place), np.frombuffer(unsealed(pairs), "<f4")

    def add_block(self, block: Block, values: Mapping[str, Floats], version: str) -> None:
        with self._transaction() as db:
            for measure, pairs in values.items():
                row = [measure, version, self.region, *block, sealed(pairs.astype("<f4").tobytes())]
                db.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def qualities(self, name: str, version: str) -> dict[int, float]:
        with self._transaction() as db:
            query = "SELECT position, value FROM qualities WHERE (name, version) = (?, ?)"
            return dict(db.execute(query, [name, version]).fetchall())

    def add_qualities(self, name: str, version: str, values: Mapping[int, float]) -> None:
        with self._transaction() as db:
            for position, value in values.items():
                db.execute(
                    "INSERT OR REPLACE INTO qualities VALUES (?, ?, ?, ?)", [name, version, position, value]
                )

    def failed_models(self, plugin: str, version: str) -> dict[int, str]:
        with self._transaction() as db:
            query = "SELECT position, reason FROM culprits WHERE (plugin, version) = (?, ?)"
            return dict(db.execute(query, [plugin, version]).fetchall())

    def add_failed_model(self, plugin: str, version: str, position: int, reason: str) -> None:
        with self._transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO culprits VALUES (?, ?, ?, ?)", [plugin, version, position, reason]
            )


class ReadOnlyScores(ScoreStore):
    """Offers what is stored, and keeps nothing new."""

    def add_block(self, *block: object, **named: object) -> None:
        pass

    add_qualities = add_failed_model = add_block
