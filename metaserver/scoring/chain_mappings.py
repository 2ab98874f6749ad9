"""How the equal chains of a pool's pairs are matched, kept so that all similarities share one search."""

from __future__ import annotations

import threading
from collections import defaultdict

import numpy as np

from metaserver.scoring.runners import Priority
from metaserver.scoring.stack import inverted_where
from metaserver.structures.arrays import Indexes


class ChainMappings:
    """By position in the pool. An external model's position is negative, and nothing is kept for it."""

    def __init__(self, chains: int) -> None:
        # The lower triangle, row by row. Chains count from 1 here, so that 0 can mean unknown.
        self._table = np.zeros((0, chains), np.min_scalar_type(chains))
        self._lock = threading.Lock()
        # Whoever matches holds one, so that a second similarity waits for the result. A page never waits
        # for bulk work.
        self.matching: dict[Priority, threading.Lock] = defaultdict(threading.Lock)

    def get(self, first: Indexes, second: Indexes) -> Indexes:
        """(P, chains), with -1 in the rows that are unknown."""
        table, cells = self._table, _cells(first, second)
        inside = np.flatnonzero((cells >= 0) & (cells < len(table)))
        mappings = np.full((len(cells), table.shape[1]), -1, np.intp)
        with self._lock:
            mappings[inside] += table[cells[inside]]
        mappings[(first == second) & (cells >= 0)] = np.arange(table.shape[1])
        return inverted_where((first < second) & (mappings[:, 0] >= 0), mappings)

    def put(self, first: Indexes, second: Indexes, mappings: Indexes) -> None:
        cells, mappings = _cells(first, second), inverted_where(first < second, mappings)
        with self._lock:
            if cells.max() >= len(self._table):
                larger = np.zeros((cells.max() * 5 // 4 + 1, self._table.shape[1]), self._table.dtype)
                larger[: len(self._table)] = self._table
                self._table = larger
            self._table[cells[cells >= 0]] = mappings[cells >= 0] + 1


def _cells(first: Indexes, second: Indexes) -> Indexes:
    later, earlier = np.maximum(first, second), np.minimum(first, second)
    return np.where(earlier < 0, -1, later * (later + 1) // 2 + earlier)
