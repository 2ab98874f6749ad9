"""One measure's matrix, filled block by block while models keep arriving."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from metaserver.store.scores import FORGOTTEN, TILE, Block
from metaserver.structures.arrays import Floats, Indexes


class PairTable:
    """Row i owns its pairs with models 0 to i, so a new model adds one row and disturbs no other."""

    def __init__(self) -> None:
        self.size = 0
        self.forgotten: frozenset[int] = frozenset()  # models whose pairs are to be computed again
        self._reach = 0  # no row from here on has a value, and so none takes up memory
        self._values = np.empty((0, 0), np.float32)
        self._missing = np.empty((0, 0), bool)  # rows by tiles

    def grow_to(self, size: int) -> None:
        if size > len(self._values):
            room = max(size, len(self._values) * 5 // 4 + 16)
            values = np.empty((room, room), np.float32)
            values[: self._reach, : self._reach] = self._values[: self._reach, : self._reach]
            missing = np.arange(room)[:, None] >= np.arange(0, room, TILE)
            missing[: self.size, : self._missing.shape[1]] = self._missing[: self.size]
            self._values, self._missing = values, missing
        self.size = size

    def put(self, block: Block, pairs: Floats) -> None:
        rows, columns = (slice(span.start, span.stop) for span in (block.rows, block.columns))
        cells = block.mask()
        self._values[rows, columns][cells] = pairs
        self._values.T[rows, columns][cells] = pairs
        self._missing[rows, block.tile] = False
        self._reach = max(self._reach, block.stop_row)

    def load(self, blocks: Iterable[tuple[Block, Floats]]) -> None:
        """From the store, where some models' pairs may be marked as forgotten."""
        marked = [np.empty((0, 2), np.intp)]
        for block, pairs in blocks:
            if block.stop_row > self.size:  # from a pool that has taken this one's place, and has grown
                continue
            self.put(block, pairs)
            if (is_marked := pairs == FORGOTTEN).any():
                marked.append(block.pairs()[is_marked])
        later, earlier = np.concatenate(marked).T
        revised = later[later == earlier]
        # A model's pair with itself tells which of the two was revised, unless that block was never stored.
        unexplained = ~(np.isin(later, revised) | np.isin(earlier, revised))
        self.forgotten = frozenset([*revised.tolist(), *earlier[unexplained].tolist()])

    def put_again(self, position: int, others: Indexes, pairs: Floats) -> None:
        """The pairs of a model that was forgotten."""
        self._values = self._values.copy()  # someone may hold a view
        self._values[position, others] = self._values[others, position] = pairs
        self.forgotten -= {position}

    def complete_rows(self) -> NDArray[np.bool_]:
        """Every pair among these models is known."""
        complete = np.logical_not(self._missing[: self.size].any(axis=1))
        complete[list(self.forgotten)] = False
        return complete

    def missing_pairs(self) -> int:
        rows, tiles = np.nonzero(self._missing[: self.size])
        forgotten = sum(self.size - earlier for earlier in range(len(self.forgotten)))
        return int(np.minimum(rows + 1 - tiles * TILE, TILE).sum()) + forgotten

    def missing_blocks(self, pairs_each: int) -> list[Block]:
        """Early rows come first, so the ranking grows while the rest is computed."""
        height = min(TILE, max(1, pairs_each // min(TILE, max(1, self.size))))
        return sorted(
            Block(start, min(start + height, stop), tile)
            for tile, column in enumerate(self._missing[: self.size].T)
            for first, stop in runs(column)
            for start in range(first, stop, height)
        )

    def among(self, rows: Indexes, columns: Indexes) -> Floats:
        """Known cells never change, so where a view will do it is safe, and it spares memory."""
        if all(np.array_equal(side, np.arange(len(side))) for side in (rows, columns)):
            view = self._values[: len(rows), : len(columns)]
            view.flags.writeable = False
            return view
        return self._values[np.ix_(rows, columns)]


def runs(flags: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """The (start, stop) of each stretch of set flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)
