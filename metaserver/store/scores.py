"""Computed values in a target file. Each is keyed by its plugin's version."""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from math import inf, isqrt, nan
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metaserver.errors import TargetRemapped
from metaserver.hookspecs import Indexes, Measurement, Similarity
from metaserver.store.packing import with_checksum, without_checksum
from metaserver.structures.arrays import Floats

if TYPE_CHECKING:
    import sqlite_utils

    from metaserver.store.database import Database

TILE = 256  # columns in a block; part of the stored format
FORGOTTEN = inf  # in a block, for the pairs of a revised model; no plugin may return it
QUALITY_PREFIX = "quality "  # among the names of failed plugins, since a similarity may have the same one

Measurements = Mapping[str, Measurement]  # of one model, by measure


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

    def pairs(self) -> Indexes:
        """(P, 2) positions, in the order of the block's values."""
        return np.argwhere(self.mask()) + np.array([self.first_row, self.columns.start])

    def mask(self) -> np.ndarray:
        """Which cells of rows by columns belong to the block."""
        return np.tri(len(self.rows), len(self.columns), self.first_row - self.columns.start, dtype=bool)


class ColumnBlock(NamedTuple):
    """Some rows of a similarity matrix, against some models of a very large pool's sample."""

    first_row: int
    stop_row: int
    columns: Indexes  # ascending

    def pairs(self) -> Indexes:
        """(P, 2) positions, in the order of the block's values."""
        rows = np.arange(self.first_row, self.stop_row)
        return np.column_stack([rows.repeat(len(self.columns)), np.tile(self.columns, len(rows))])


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

    def first_code(self, plugin: str, digest: str) -> str:
        """The digest of the code that a plugin had when it first met this file, which may be now."""
        with self._transaction() as db:
            if row := db.execute("SELECT value FROM facts WHERE name = ?", [f"code of {plugin}"]).fetchone():
                return str(row[0])
        self.note_code(plugin, digest)
        return digest

    def note_code(self, plugin: str, digest: str) -> None:
        with self._transaction() as db:
            db.execute("INSERT OR IGNORE INTO facts VALUES (?, ?)", [f"code of {plugin}", digest])

    def blocks(self, measure: str, version: str) -> Generator[tuple[Block, Floats]]:
        """The file is locked until the last one, so close the generator if anything may fail."""
        query = (
            "SELECT first_row, stop_row, tile, pairs FROM blocks WHERE (measure, version, region) = (?, ?, ?)"
        )
        with self._transaction() as db:
            for *place, pairs in db.execute(query, [measure, version, self.region]):
                with suppress(ValueError):  # a damaged block counts as missing, and is computed again
                    yield Block(*place), _unpacked(pairs)

    def add_block(self, block: Block, values: Mapping[str, Floats], version: str) -> None:
        with self._transaction() as db:
            for measure, pairs in values.items():
                row = [measure, version, self.region, *block, _packed(pairs)]
                db.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def column_blocks(self, measure: str, version: str) -> Generator[tuple[ColumnBlock, Floats]]:
        """To be closed, as `blocks` is."""
        query = (
            "SELECT first_row, stop_row, columns, pairs FROM column_blocks "
            "WHERE (measure, version, region) = (?, ?, ?)"
        )
        with self._transaction() as db:
            for first, stop, columns, pairs in db.execute(query, [measure, version, self.region]):
                with suppress(ValueError):  # as for a block
                    yield (
                        ColumnBlock(first, stop, np.frombuffer(without_checksum(columns), "<i4")),
                        _unpacked(pairs),
                    )

    def add_column_block(self, block: ColumnBlock, values: Mapping[str, Floats], version: str) -> None:
        place = block.first_row, block.stop_row, with_checksum(block.columns.astype("<i4").tobytes())
        with self._transaction() as db:
            for measure, pairs in values.items():
                row = [measure, version, self.region, *place, _packed(pairs)]
                db.execute("INSERT INTO column_blocks VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def replace_pairs(
        self, position: int, others: Indexes, values: Mapping[str, Floats], version: str
    ) -> None:
        """Of one model with others, within the blocks that are stored."""
        with self._transaction() as db:
            for measure, pairs in values.items():
                where = "(measure, version, region) = (?, ?, ?)"
                _set_pairs(
                    db,
                    where,
                    [measure, version, self.region],
                    position,
                    dict(zip(others.tolist(), pairs.tolist(), strict=True)),
                )

    def forget(self, positions: Collection[int], similarities: Iterable[Similarity]) -> None:
        """Some models' quality scores, and their pairs under similarities that need PAE, in every region."""
        similarities = [similarity for similarity in similarities if "pae" in similarity.needs]
        with self._transaction() as db:
            for position in positions:
                db.execute("DELETE FROM qualities WHERE position = ?", [position])
                query = "DELETE FROM failed_models WHERE position = ? AND plugin GLOB ?"
                db.execute(query, [position, f"{QUALITY_PREFIX}*"])
                for similarity in similarities:
                    query = "DELETE FROM failed_models WHERE (position, plugin) = (?, ?)"
                    db.execute(query, [position, similarity.name])
                    for measure in similarity.measures:
                        _set_pairs(db, "measure = ?", [measure.name], position, None)
                        db.execute("DELETE FROM column_blocks WHERE measure = ?", [measure.name])

    def has_qualities(self, name: str) -> bool:
        with self._transaction() as db:
            return bool(db.execute("SELECT 1 FROM qualities WHERE name = ?", [name]).fetchone())

    def qualities(self, name: str, version: str) -> dict[int, Measurements]:
        columns = "position, measure, value, per_residue, per_chain_pair"
        query = f"SELECT {columns} FROM qualities WHERE (name, version) = (?, ?)"
        found: dict[int, dict[str, Measurement]] = {}
        with self._transaction() as db:
            for position, measure, value, *details in db.execute(query, [name, version]):
                with suppress(ValueError):  # as for a block
                    by_residue, by_pair = (None if each is None else _unpacked(each) for each in details)
                    if by_pair is not None:
                        by_pair = by_pair.reshape(isqrt(len(by_pair)), -1)
                    measurement = Measurement(nan if value is None else value, by_residue, by_pair)
                    found.setdefault(position, {})[measure] = measurement
        return dict(found)

    def add_qualities(self, name: str, version: str, values: Mapping[int, Measurements]) -> None:
        with self._transaction() as db:
            for position, measurements in values.items():
                for measure, (value, *details) in measurements.items():
                    packed = [None if each is None else _packed(each) for each in details]
                    row = [name, version, position, measure, value, *packed]  # SQLite stores NaN as NULL
                    db.execute("INSERT OR REPLACE INTO qualities VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def failed_models(self, plugin: str, version: str) -> dict[int, str]:
        with self._transaction() as db:
            query = "SELECT position, reason FROM failed_models WHERE (plugin, version) = (?, ?)"
            return dict(db.execute(query, [plugin, version]).fetchall())

    def add_failed_model(self, plugin: str, version: str, position: int, reason: str) -> None:
        with self._transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO failed_models VALUES (?, ?, ?, ?)",
                [plugin, version, position, reason],
            )


class ReadOnlyScores(ScoreStore):
    """Offers what is stored, and keeps nothing new."""

    def add_block(self, *block: object, **named: object) -> None:
        pass

    note_code = add_column_block = add_qualities = add_failed_model = replace_pairs = forget = add_block


def _packed(values: ArrayLike) -> bytes:
    return with_checksum(np.asarray(values, "<f4").tobytes())


def _unpacked(blob: bytes) -> Floats:
    return np.frombuffer(without_checksum(blob), "<f4")


def _set_pairs(
    db: sqlite_utils.Database,
    where: str,
    keys: list[str],
    position: int,
    by_partner: Mapping[int, float] | None,
) -> None:
    """Rewrite one model's pairs in the blocks that hold them. Without values, they are forgotten."""
    query = (
        f"SELECT rowid, first_row, stop_row, tile, pairs FROM blocks WHERE {where} "
        "AND stop_row > ? AND (first_row <= ? OR tile = ?)"
    )
    for rowid, *place, blob in db.execute(query, [*keys, position, position, position // TILE]).fetchall():
        with suppress(ValueError):  # it is damaged
            block, values = Block(*place), _unpacked(blob).copy()
            pairs = block.pairs()
            for cell in np.flatnonzero((pairs == position).any(axis=1)):
                partner = int(pairs[cell].sum()) - position
                values[cell] = FORGOTTEN if by_partner is None else by_partner.get(partner, values[cell])
            db.execute("UPDATE blocks SET pairs = ? WHERE rowid = ?", [_packed(values), rowid])
