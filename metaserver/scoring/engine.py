"""Plugins and a place to run them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from metaserver.hookspecs import Floats, Model, Similarity, Target
from metaserver.registry import Registry
from metaserver.scoring.calls import compare_pairs
from metaserver.scoring.pair_tasks import Call, Pairs, PairTasks
from metaserver.scoring.runners import Runner, Task
from metaserver.scoring.stack import Stack

Details = Callable[..., Floats]
Progress = Callable[[int], None]  # told how many more pairs are done


def ignore_progress(pairs: int) -> None:
    pass


@dataclass(frozen=True)
class Engine:
    registry: Registry
    runner: Runner

    def pae_of(self, model: Model) -> Floats | None:
        """Read by the runner, since that takes a kernel, which the daemon's own process need not load."""
        if not model.prediction.pae_file:
            return None
        read = partial(attrgetter("pae"), model.with_only({"pae"}))
        return self.runner.submit(Task(read, "reading a PAE")).result()

    def comparison(self, similarity: Similarity, against_native: bool = False) -> tuple[Similarity, Call]:
        """For `PairTasks.run`. Its results are the values of each measure."""
        compare = partial(compare_pairs, self.registry, similarity.name)

        def call(stack: Stack, pairs: Pairs, _: Pairs) -> Callable[[], dict[str, Floats]]:
            return partial(compare, stack, pairs.first, pairs.second, against_native, pairs.mappings)

        return similarity, call

    def details(
        self, compare: Details, measure: str, against_native: bool = False
    ) -> tuple[Similarity, Call]:
        """The same for `compare_residues` or `compare_chain_pairs`, which give a row for each pair."""

        def call(stack: Stack, pairs: Pairs, _: Pairs) -> Callable[[], Floats]:
            arguments = pairs.first, pairs.second, pairs.mappings, against_native
            return partial(compare, self.registry, measure, stack, *arguments)

        return self.registry.source_of(measure), call

    def compare(
        self,
        target: Target,
        rows: Sequence[Model],
        columns: Sequence[Model],
        measures: Sequence[str],
        *,
        against_native: bool = False,
        is_matched: bool = False,
        progress: Progress = ignore_progress,
    ) -> dict[str, Floats]:
        """A rows by columns matrix for each measure, computed afresh and stored nowhere."""
        matrices = {name: np.full((len(rows), len(columns)), np.nan, np.float32) for name in measures}
        applicable = [name for name in matrices if self.registry.measures.named(name).applies_to(target)]
        similarities = {each.name: each for each in map(self.registry.source_of, applicable)}
        if not similarities:
            return matrices
        models, count = [*columns, *rows], len(rows) * len(columns)
        tasks = PairTasks(
            self.registry, self.runner, target, models, count, against_native, is_matched=is_matched
        )
        calls = [self.comparison(similarity, against_native) for similarity in similarities.values()]
        jobs, is_symmetric = tasks.grids(len(columns)), rows is columns and not against_native
        if is_symmetric:
            halves = (pairs[np.flatnonzero(pairs.first - len(columns) >= pairs.second)] for _, pairs in jobs)
            jobs = ((None, half) for half in halves if len(half))
        for _, pairs, finished in tasks.run(jobs, calls):
            for name, values in finished.result().items():
                if name in applicable:
                    matrices[name][pairs.first - len(columns), pairs.second] = values
                    if is_symmetric:
                        matrices[name][pairs.second, pairs.first - len(columns)] = values
            progress(len(pairs))
        return matrices
