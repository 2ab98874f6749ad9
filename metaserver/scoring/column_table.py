"""Whole columns of one measure's matrix, for the sample of a very large pool."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from metaserver.scoring.pair_table import runs
from metaserver.store.scores import ColumnBlock
from metaserver.structures.arrays import Floats, Indexes

UNKNOWN = np.inf  # no plugin may return it


class ColumnTable:
    """A column holds one model's pairs with every model, and grows with the pool."""

    def __init__(self) -> None:
        self._places: dict[int, int] = {}  # by position, in `_values`
        self._values = np.empty((0, 0), np.float32)  # columns by models

    def put(self, block: ColumnBlock, pairs: Floats) -> None:
        places = self._room_for(block.columns, block.stop_row)
        self._values[places, block.first_row : block.stop_row] = pairs.reshape(-1, len(places)).T

    def among(self, rows: Indexes, columns: Indexes) -> Floats:
        places = self._room_for(columns, rows.max(initial=0) + 1)
        return np.ascontiguousarray(self._values[places].take(rows, axis=1).T)

    def missing_blocks(self, columns: Indexes, size: int) -> Iterator[ColumnBlock]:
        """Columns that lack the same rows share a block."""
        lacking: dict[tuple[int, int], list[int]] = defaultdict(list)
        places = self._room_for(columns, size)
        for column, is_unknown in zip(columns.tolist(), self._values[places, :size] == UNKNOWN, strict=True):
            for rows in runs(is_unknown) if is_unknown.any() else ():
                lacking[rows].append(column)
        return (ColumnBlock(*rows, np.sort(own)) for rows, own in lacking.items())

    def _room_for(self, columns: Indexes, size: int) -> Indexes:
        places = [self._places.setdefault(column, len(self._places)) for column in columns.tolist()]
        height, width = self._values.shape
        if len(self._places) > height or size > width:
            room = [
                now if needed <= now else needed * 5 // 4
                for needed, now in ((len(self._places), height), (size, width))
            ]
            larger = np.full(room, UNKNOWN, np.float32)
            larger[:height, :width] = self._values
            self._values = larger
        return np.array(places, np.intp)
