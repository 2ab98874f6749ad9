"""All that one similarity plugin has computed for a pool, and computing the rest."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Generic

import numpy as np

from metaserver.errors import PluginFailed
from metaserver.hookspecs import Similarity
from metaserver.scoring.chain_mappings import ChainMappings
from metaserver.scoring.engine import Engine, Progress
from metaserver.scoring.failed_models import FailedModels
from metaserver.scoring.pair_table import PairTable
from metaserver.scoring.pair_tasks import Pairs, PairTasks
from metaserver.scoring.runners import Label
from metaserver.store.scores import Block, ScoreStore
from metaserver.structures.model import Floats, Indexes, Model
from metaserver.structures.target import Target

SMALL_POOL = 2000  # up to here it costs little to keep measures that no one has asked for yet


@dataclass
class _Job(Generic[Label]):
    label: Label
    keys: Indexes  # of its pairs, ascending
    values: dict[str, Floats]
    remaining: int


def _keys(first: Indexes, second: Indexes) -> Indexes:
    return first << 32 | second


class PairScores:
    """Every measure goes to the store, if there is one. Memory holds only those in use."""

    def __init__(
        self,
        similarity: Similarity,
        target: Target,
        models: Sequence[Model],
        engine: Engine,
        store: ScoreStore | None,
        chain_mappings: ChainMappings,
    ) -> None:
        self.similarity, self.target, self.engine, self.store = similarity, target, engine, store
        self.models = models  # the pool's own list, which grows
        self.failed_models = FailedModels(similarity.name, similarity.version, store)
        self._chain_mappings = chain_mappings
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
            tasks, blocks = self._plan(measure)
            jobs = ((block, np.argwhere(block.mask()) + np.array(block.corner)) for block in blocks)
            for block, values in self._compute(tasks, jobs, progress):
                self._keep(block, values)

    def _plan(self, measure: str) -> tuple[PairTasks, list[Block]]:
        with self._lock:
            if self.store is None and len(self.models) <= SMALL_POOL:
                for sibling in self.similarity.measures:
                    self._table(sibling.name)
            table = self._table(measure)
            tasks = self._tasks(table.missing_pairs())
            return tasks, table.missing_blocks(tasks.pairs_each())

    def _tasks(self, count: int) -> PairTasks:
        registry, runner = self.engine.registry, self.engine.runner
        return PairTasks(
            registry, runner, self.target, self.models, count, known_mappings=self._chain_mappings
        )

    def _compute(
        self, tasks: PairTasks, jobs: Iterable[tuple[Label, Indexes]], progress: Progress
    ) -> Iterator[tuple[Label, dict[str, Floats]]]:
        """Each job's values, once it has them all. A job is (P, 2) positions in ascending order."""

        def usable(label: Label, pairs: Indexes) -> tuple[_Job[Label], Pairs]:
            usable_pairs = Pairs(*pairs[self.failed_models.unaffected(pairs)].T.copy())
            values = {each.name: np.full(len(pairs), np.nan, np.float32) for each in self.similarity.measures}
            return _Job(label, _keys(*pairs.T), values, len(usable_pairs)), usable_pairs

        calls = [self.engine.comparison(self.similarity)]
        for job, pairs, finished in tasks.run(starmap(usable, jobs), calls):
            try:
                found = finished.result()
            except PluginFailed as failure:
                positions = np.column_stack([pairs.first, pairs.second])
                found = self.failed_models.bisect(
                    failure, positions, partial(self._attempt, tasks), len(self.models)
                )
            places = np.searchsorted(job.keys, _keys(pairs.first, pairs.second))
            for name, values in found.items():
                job.values[name][places] = values
            job.remaining -= len(pairs)
            if not job.remaining:
                yield job.label, job.values
                progress(len(job.keys))

    def _attempt(self, tasks: PairTasks, pairs: Indexes) -> Mapping[str, Floats]:
        """They are from one task, so they fit in one."""
        calls = [self.engine.comparison(self.similarity)]
        ((*_, finished),) = tasks.run([(None, Pairs(*pairs.T.copy()))], calls)
        return finished.result()

    def _keep(self, block: Block, values: Mapping[str, Floats]) -> None:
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
