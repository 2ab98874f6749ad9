"""All that one similarity plugin has computed for a pool, and computing the rest."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Generic

import numpy as np

from metaserver.errors import PluginFailed
from metaserver.hookspecs import Similarity
from metaserver.scoring.chain_mappings import ChainMappings
from metaserver.scoring.column_table import ColumnTable
from metaserver.scoring.engine import Engine, Progress
from metaserver.scoring.failed_models import FailedModels
from metaserver.scoring.pair_table import PairTable
from metaserver.scoring.pair_tasks import Pairs, PairTasks
from metaserver.scoring.plugin_code import stored_version
from metaserver.scoring.revised_models import RevisedModels
from metaserver.scoring.runners import Label
from metaserver.store.scores import Block, ColumnBlock, ScoreStore
from metaserver.structures.arrays import Floats, Indexes
from metaserver.structures.model import Model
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


def _cut(block: ColumnBlock, pairs_each: int) -> Iterator[ColumnBlock]:
    height = max(1, pairs_each // len(block.columns))
    for top in range(block.first_row, block.stop_row, height):
        yield ColumnBlock(top, min(top + height, block.stop_row), block.columns)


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
        revised: RevisedModels,
    ) -> None:
        self.similarity, self.target, self.engine, self.store = similarity, target, engine, store
        self.models = models  # the pool's own list, which grows
        self._version = stored_version(
            similarity, engine.registry.similarities.providers[similarity.name], store
        )
        self.failed_models = FailedModels(similarity.name, self._version, store)
        self._chain_mappings, self._revised = chain_mappings, revised
        self._needs_pae = "pae" in similarity.needs
        self._tables: dict[str, PairTable] = {}
        self._columns: dict[str, ColumnTable] = {}
        self._lock = threading.RLock()
        self._filling, self._filling_columns = threading.Lock(), threading.Lock()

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
            while self.pending(measure) and not self._fill_once(measure, progress):
                pass

    def columns(
        self, measures: Sequence[str], rows: Indexes, columns: Indexes, progress: Progress
    ) -> dict[str, Floats]:
        """A few models' pairs with all. They are kept, though the rest of the matrix may never be."""
        with self._filling_columns:
            while True:
                mark = self._revised.mark()
                with self._lock:
                    blocks = self._missing_column_blocks(measures, columns, int(rows.max()) + 1)
                    if not blocks:
                        return {name: self._columns[name].among(rows, columns) for name in measures}
                tasks = self._tasks(
                    sum(len(block.columns) * (block.stop_row - block.first_row) for block in blocks)
                )
                parts = (part for block in blocks for part in _cut(block, tasks.pairs_each()))
                for part, values in self._compute(tasks, ((part, part.pairs()) for part in parts), progress):
                    if not self._unless_revised(mark, partial(self._keep_columns, part, values)):
                        break

    def forget(self, positions: Collection[int]) -> None:
        """The models were revised, which matters only to a similarity that needs PAE."""
        if self._needs_pae:
            with self._lock:
                for table in self._tables.values():
                    table.forgotten |= {position for position in positions if position < table.size}
                if positions:
                    self._columns = {}
            self.failed_models.forget(positions)

    def _fill_once(self, measure: str, progress: Progress) -> bool:
        """False if a revision cut it short."""
        mark = self._revised.mark()
        tasks, blocks, size = self._plan(measure)
        jobs = ((block, block.pairs()) for block in blocks)
        for block, values in self._compute(tasks, jobs, progress):
            if not self._unless_revised(mark, partial(self._keep, block, values)):
                return False
        with self._lock:
            forgotten = sorted(self._table(measure).forgotten)
        for turn, position in enumerate(forgotten):
            others = np.setdiff1d(np.arange(size), forgotten[turn + 1 :])
            pairs = np.column_stack([np.maximum(others, position), np.minimum(others, position)])
            for _, values in self._compute(tasks, [(None, pairs)], progress):
                if not self._unless_revised(mark, partial(self._keep_again, position, others, values)):
                    return False
        return True

    def _unless_revised(self, mark: int, keep: Callable[[], None]) -> bool:
        with self._revised.lock if self._needs_pae else nullcontext():
            if self._needs_pae and self._revised.since(mark):
                return False
            keep()
            return True

    def _plan(self, measure: str) -> tuple[PairTasks, list[Block], int]:
        with self._lock:
            if self._needs_pae or (self.store is None and len(self.models) <= SMALL_POOL):
                for sibling in self.similarity.measures:
                    self._table(sibling.name)
            table = self._table(measure)
            tasks = self._tasks(table.missing_pairs())
            return tasks, table.missing_blocks(tasks.pairs_each()), table.size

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
            self.store.add_block(block, values, self._version)
        with self._lock:
            for name in values.keys() & self._tables.keys():
                self._table(name).put(block, values[name])

    def _keep_columns(self, block: ColumnBlock, values: Mapping[str, Floats]) -> None:
        if self.store:
            self.store.add_column_block(block, values, self._version)
        with self._lock:
            for name in values.keys() & self._columns.keys():
                self._columns[name].put(block, values[name])

    def _missing_column_blocks(
        self, measures: Sequence[str], columns: Indexes, size: int
    ) -> list[ColumnBlock]:
        """Those of the first measure that lacks any. What the whole matrix has is copied from there."""
        tables = [(self._column_table(name), self._table(name)) for name in measures]
        for table, whole in tables:
            known = int(np.append(whole.complete_rows(), False).argmin())
            for first, stop, own in table.missing_blocks(columns[columns < known], min(known, size)):
                table.put(ColumnBlock(first, stop, own), whole.among(np.arange(first, stop), own))
            if missing := list(table.missing_blocks(columns, size)):
                return missing
        return []

    def _column_table(self, measure: str) -> ColumnTable:
        if measure not in self._columns:
            table = ColumnTable()
            if self.store:
                with closing(self.store.column_blocks(measure, self._version)) as blocks:
                    for block, pairs in blocks:
                        table.put(block, pairs)
            self._columns[measure] = table
        return self._columns[measure]

    def _keep_again(self, position: int, others: Indexes, values: Mapping[str, Floats]) -> None:
        if self.store:
            self.store.replace_pairs(position, others, values, self._version)
        with self._lock:
            for name, pairs in values.items():
                self._table(name).put_again(position, others, pairs)

    def _table(self, measure: str) -> PairTable:
        if measure not in self._tables:
            table = PairTable()
            table.grow_to(len(self.models))
            if self.store:
                with closing(self.store.blocks(measure, self._version)) as blocks:
                    table.load(blocks)
            self._tables[measure] = table
        self._tables[measure].grow_to(len(self.models))
        return self._tables[measure]
