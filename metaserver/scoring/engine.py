"""Plugins and a place to run them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from metaserver.registry import Registry
from metaserver.scoring import calls
from metaserver.scoring.runners import Priority, Runner, Task, priority_for, run_all
from metaserver.scoring.stack import Stack
from metaserver.store.scores import TILE
from metaserver.structures.model import Floats, Indexes, Model
from metaserver.structures.target import Target

Progress = Callable[[int], None]  # told how many more pairs are done

# A task's size, in pairs times residues: worth sending, yet done in about a second.
LEAST_WORK, MOST_WORK = 200_000, 20_000_000
TASKS_PER_THREAD = 6  # enough for threads to finish together


def ignore_progress(pairs: int) -> None:
    pass


@dataclass(frozen=True)
class Engine:
    registry: Registry
    runner: Runner

    def pairs_per_task(self, pairs: int, residues: int) -> int:
        share = pairs * residues // (self.runner.width * TASKS_PER_THREAD)
        return max(1, min(max(share, LEAST_WORK), MOST_WORK) // residues)

    def comparison(
        self,
        name: str,
        stack: Stack,
        first: Indexes,
        second: Indexes,
        priority: Priority,
        against_native: bool = False,
    ) -> Task[dict[str, Floats]]:
        call = partial(calls.compare_pairs, self.registry, name, stack, first, second, against_native)
        return Task(call, name, self.registry.similarities.providers[name], priority, is_block=True)

    def compare(
        self,
        target: Target,
        rows: Sequence[Model],
        columns: Sequence[Model],
        measures: Sequence[str],
        *,
        against_native: bool = False,
        progress: Progress = ignore_progress,
    ) -> dict[str, Floats]:
        """A rows by columns matrix for each measure, computed afresh and stored nowhere."""
        matrices = {name: np.full((len(rows), len(columns)), np.nan, np.float32) for name in measures}
        applicable = [name for name in measures if self.registry.measures.named(name).applies_to(target)]
        pairs = len(rows) * len(columns)
        priority = priority_for(pairs, target.length)

        def task(plugin: str, cells: tuple[slice, slice]) -> Task[dict[str, Floats]]:
            some_rows, some_columns = rows[cells[0]], columns[cells[1]]
            first, second = grid_pairs(len(some_rows), len(some_columns))
            stack = Stack.of(target, [*some_columns, *some_rows])
            return self.comparison(plugin, stack, first, second, priority, against_native)

        for plugin in dict.fromkeys(self.registry.source_of(name).name for name in applicable):
            tiles = rectangles(len(rows), len(columns), self.pairs_per_task(pairs, target.length))
            for cells, finished in run_all(self.runner, ((cells, task(plugin, cells)) for cells in tiles)):
                for name, values in finished.result().items():
                    if name in applicable:
                        matrices[name][cells] = values.reshape(matrices[name][cells].shape)
                progress(len(values))
        return matrices


def rectangles(rows: int, columns: int, pairs_each: int) -> list[tuple[slice, slice]]:
    width = max(1, min(columns, TILE, pairs_each))
    height = max(1, min(TILE, pairs_each // width))
    return [
        (slice(top, top + height), slice(left, left + width))
        for top in range(0, rows, height)
        for left in range(0, columns, width)
    ]


def grid_pairs(rows: int, columns: int) -> tuple[Indexes, Indexes]:
    """Every row with every column, in a stack that holds the columns and then the rows."""
    return np.repeat(np.arange(rows) + columns, columns), np.tile(np.arange(columns), rows)
