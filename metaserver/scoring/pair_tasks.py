"""Cuts pairs of models into tasks: small enough in time and in memory, and with their chains matched."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from metaserver.hookspecs import Indexes, Model, Need, Similarity, Target
from metaserver.registry import Registry
from metaserver.scoring.chain_mappings import ChainMappings
from metaserver.scoring.runners import Label, Priority, Runner, Task, priority_for, run_all, tasks_at_once
from metaserver.scoring.stack import Stack, models_at_once
from metaserver.store.scores import TILE

# Of all models in one task. A kernel's lists of contacts take far more memory than the coordinates do.
COMPLEX_RESIDUES_AT_ONCE = 500_000
# A task's size, in pairs times residues: worth sending, yet done in about a second.
LEAST_WORK, MOST_WORK = 200_000, 20_000_000
TASKS_PER_THREAD = 6  # enough for threads to finish together
MOST_VALUES = 2_000_000  # in one task, since they are all held at once


@dataclass(frozen=True)
class Pairs:
    first: Indexes
    second: Indexes
    mappings: Indexes | None = None  # (P, chains), once a target's equal chains are matched

    @classmethod
    def grid(cls, rows: Indexes, columns: Indexes) -> Pairs:
        return cls(np.repeat(rows, len(columns)), np.tile(columns, len(rows)))

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, some: Indexes) -> Pairs:
        return Pairs(
            self.first[some], self.second[some], None if self.mappings is None else self.mappings[some]
        )


# From a stack, some pairs as numbered in it, and the same as numbered in their job: what the task calls.
Call = Callable[[Stack, Pairs, Pairs], Callable[[], Any]]


@dataclass(frozen=True)
class PairTasks:
    """One piece of work on `count` pairs. It comes as jobs: labelled pairs, about `pairs_each` to a job."""

    registry: Registry
    runner: Runner
    target: Target
    models: Sequence[Model]  # which the pairs index
    count: int
    against_native: bool = False
    known_mappings: ChainMappings | None = None
    # Of the models in the pool whose mappings those are, unless they are that pool.
    positions: Indexes | None = None
    is_matched: bool = False  # whether chain i of each model already goes with chain i of the others

    @property
    def priority(self) -> Priority:
        return priority_for(self.count, self.target.length)

    def pairs_each(self, values_per_pair: int = 1) -> int:
        residues = self.target.length
        share = self.count * residues // (self.runner.width * TASKS_PER_THREAD)
        return max(1, min(min(max(share, LEAST_WORK), MOST_WORK) // residues, MOST_VALUES // values_per_pair))

    def grids(self, columns: int, values_per_pair: int = 1) -> Iterator[tuple[None, Pairs]]:
        """The jobs that compare each of the first models, the columns, with each of the others, the rows."""
        pairs_each, numbers = self.pairs_each(values_per_pair), np.arange(len(self.models))
        width = max(1, min(columns, TILE, pairs_each))
        height = max(1, min(TILE, pairs_each // width))
        for top in range(columns, len(numbers), height):
            for left in range(0, columns, width):
                yield None, Pairs.grid(numbers[top : top + height], numbers[:columns][left : left + width])

    def run(
        self, jobs: Iterable[tuple[Label, Pairs]], calls: Sequence[tuple[Similarity, Call]]
    ) -> Iterator[tuple[Label, Pairs, Future[Any]]]:
        """Make each call on each job. A job whose models don't fit in memory together comes in parts.

        As each finishes, yield its job's label, its pairs and its result.
        """
        tasks = (
            ((label, part), self._task(similarity, call, part))
            for label, pairs in self._matched(jobs)
            for similarity, call in calls
            for part in self._parts(pairs, similarity.needs)
        )
        needs = {need for similarity, _ in calls for need in similarity.needs}
        at_once = tasks_at_once(self.runner, self.target, needs)
        for (label, part), finished in run_all(self.runner, tasks, at_once):
            yield label, part, finished

    def _parts(self, pairs: Pairs, needs: Collection[Need]) -> list[Pairs]:
        most = models_at_once(self.target, needs)
        if self.target.is_complex:
            most = min(most, max(2, COMPLEX_RESIDUES_AT_ONCE // self.target.length))
        if not (needs or self.target.is_complex) or len(np.union1d(pairs.first, pairs.second)) <= most:
            return [pairs]
        rows, columns = (np.unique(side, return_inverse=True)[1] for side in (pairs.first, pairs.second))
        height = min(rows.max() + 1, most // 2)
        squares = rows // height * len(pairs) + columns // (most - height)
        order = np.argsort(squares, kind="stable")
        return [pairs[part] for part in np.split(order, np.flatnonzero(np.diff(squares[order])) + 1)]

    def _task(self, similarity: Similarity, call: Call, pairs: Pairs) -> Task[Any]:
        if not len(pairs):
            return Task(dict, similarity.name)
        provider = self.registry.similarities.providers[similarity.name]
        stack, within = self._stacked(pairs, similarity.needs)
        return Task(call(stack, within, pairs), similarity.name, provider, self.priority, is_block=True)

    def _stacked(self, pairs: Pairs, needs: Collection[Need] = ()) -> tuple[Stack, Pairs]:
        both = np.stack([pairs.first, pairs.second])
        involved = np.bincount(both.ravel()) > 0
        first, second = (np.cumsum(involved) - 1)[both]
        models = [self.models[number] for number in np.flatnonzero(involved).tolist()]
        return Stack.of(self.target, models, needs), replace(pairs, first=first, second=second)

    def _matched(self, jobs: Iterable[tuple[Label, Pairs]]) -> Iterator[tuple[Label, Pairs]]:
        """A few jobs at a time, so that all threads are busy and the first results still come early."""
        waiting = iter(jobs)
        if not self.target.has_equal_chains:
            yield from waiting
        while some := list(islice(waiting, 2 * self.runner.width)):
            with self.known_mappings.matching[self.priority] if self.known_mappings else nullcontext():
                some = [(label, replace(pairs, mappings=self._known(pairs))) for label, pairs in some]
                self._match([pairs for _, pairs in some])
            yield from some

    def _known(self, pairs: Pairs) -> Indexes:
        if self.is_matched:
            return np.tile(np.arange(len(self.target.chains)), (len(pairs), 1))
        if self.known_mappings:
            return self.known_mappings.get(*self._positions_of(pairs))
        return np.full((len(pairs), len(self.target.chains)), -1, np.intp)

    def _positions_of(self, pairs: Pairs) -> tuple[Indexes, Indexes]:
        if self.positions is None:
            return pairs.first, pairs.second
        return self.positions[pairs.first], self.positions[pairs.second]

    def _match(self, jobs: Sequence[Pairs]) -> None:
        """Fill in the mappings that are unknown."""

        def tasks() -> Iterator[tuple[tuple[Pairs, Indexes, Indexes], Task[Indexes]]]:
            for pairs in jobs:
                assert pairs.mappings is not None
                if len(unknown := np.flatnonzero(pairs.mappings[:, 0] < 0)):
                    stack, within = self._stacked(pairs[unknown])
                    call = partial(stack.chain_mappings, within.first, within.second, self.against_native)
                    task = Task(call, "chain matching", priority=self.priority, is_block=True)
                    yield (pairs, pairs.mappings, unknown), task

        for (pairs, mappings, unknown), finished in run_all(self.runner, tasks()):
            mappings[unknown] = finished.result()
            if self.known_mappings:
                self.known_mappings.put(*self._positions_of(pairs[unknown]), mappings[unknown])
