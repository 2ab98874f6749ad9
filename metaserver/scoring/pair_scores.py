"""All that one similarity plugin has computed for a pool, and computing the rest."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from metaserver.errors import PluginFailed
from metaserver.hookspecs import Similarity
from metaserver.scoring.engine import Engine, Progress
from metaserver.scoring.failed_models import FailedModels
from metaserver.scoring.pair_table import PairTable
from metaserver.scoring.runners import Priority, Task, priority_for, run_all
from metaserver.scoring.stack import Stack
from metaserver.store.scores import Block, ScoreStore
from metaserver.structures.model import Floats, Indexes, Model
from metaserver.structures.target import Target

SMALL_POOL = 2000  # up to here it costs little to keep measures that no one has asked for yet


class PairScores:
    """Every measure goes to the store, if there is one. Memory holds only those in use."""

    def __init__(
        self,
        similarity: Similarity,
        target: Target,
        models: Sequence[Model],
        engine: Engine,
        store: ScoreStore | None,
    ) -> None:
        self.similarity, self.target, self.engine, self.store = similarity, target, engine, store
        self.models = models  # the pool's own list, which grows
        self.failed_models = FailedModels(similarity.name, similarity.version, store)
        self._tables: dict[str, PairTable] = {}
        self._lock = threading.RLock()
        self._filling = threading.Lock()

    def known(self, measure: str) -> Indexes:
        """The positions among which every pair is known."""
        with self._lock:
            return np.flatnonzero(self._table(measure).complete_rows())

    def pending(self, measure: str) -> int:
        with self._lock:
            return self._table(measure).missing_pairs()

    def among(self, measure: str, rows: Indexes, columns: Indexes) -> Floats:
        with self._lock:
            return self._table(measure).among(rows, columns)

    def fill(self, measure: str, progress: Progress) -> None:
        """Each block is stored as it finishes, so an interruption loses little."""
        with self._filling:
            blocks, priority = self._plan(measure)
            tasks = (self._block_task(block, priority) for block in blocks)
            for (block, pairs, spared), finished in run_all(self.engine.runner, tasks):
                try:
                    found = finished.result()
                except PluginFailed as failure:
                    attempt = partial(self._attempt, priority)
                    found = self.failed_models.bisect(failure, pairs[spared], attempt, len(self.models))
                self._keep(block, len(pairs), spared, found)
                progress(len(pairs))

    def _plan(self, measure: str) -> tuple[list[Block], Priority]:
        with self._lock:
            if self.store is None and len(self.models) <= SMALL_POOL:
                for sibling in self.similarity.measures:
                    self._table(sibling.name)
            table = self._table(measure)
            work = table.missing_pairs(), self.target.length
            return table.missing_blocks(self.engine.pairs_per_task(*work)), priority_for(*work)

    def _block_task(self, block: Block, priority: Priority) -> tuple[tuple[Block, Indexes, Indexes], Task]:
        pairs = np.argwhere(block.mask()) + np.array([block.first_row, block.columns.start])
        spared = self.failed_models.spared(pairs)
        return (block, pairs, spared), self._task(priority, pairs[spared])

    def _task(self, priority: Priority, pairs: Indexes) -> Task[dict[str, Floats]]:
        if not len(pairs):
            return Task(dict, self.similarity.name)
        involved = np.bincount(pairs.ravel()) > 0
        first, second = (np.cumsum(involved) - 1)[pairs.T.copy()]
        stack = Stack.of(
            self.target, [self.models[position] for position in np.flatnonzero(involved).tolist()]
        )
        return self.engine.comparison(self.similarity.name, stack, first, second, priority)

    def _attempt(self, priority: Priority, pairs: Indexes) -> Mapping[str, Floats]:
        return self.engine.runner.submit(self._task(priority, pairs)).result()

    def _keep(self, block: Block, size: int, spared: Indexes, found: Mapping[str, Floats]) -> None:
        values = {measure.name: np.full(size, np.nan, np.float32) for measure in self.similarity.measures}
        for name in found:
            values[name][spared] = found[name]
        if self.store:
            self.store.add_block(block, values, self.similarity.version)
        with self._lock:
            for name in values.keys() & self._tables.keys():
                self._table(name).put(block, values[name])

    def _table(self, measure: str) -> PairTable:
        if measure not in self._tables:
            table = PairTable()
            table.grow_to(len(self.models))
            for block, pairs in self.store.blocks(measure, self.similarity.version) if self.store else ():
                table.put(block, pairs)
            self._tables[measure] = table
        self._tables[measure].grow_to(len(self.models))
        return self._tables[measure]
