"""The contract of a similarity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from metaserver.hookspecs import Floats, Measure, Model, Similarity
from metaserver.registry import Registry
from metaserver.scoring.calls import ROUNDING, compare_chain_pairs, compare_pairs, compare_residues
from metaserver.scoring.stack import Stack
from metaserver.structures.arrays import Indexes
from metaserver.testing.checks.rules import (
    Speed,
    Trial,
    check_purity,
    check_threads,
    declared,
    declared_measures,
    engine_with,
    timed,
)
from metaserver.testing.checks.samples import Sample, samples

RESULTS = (
    "`compare` returns a dict with one (P,) array for each measure, within its range. "
    "Rows of `batch.ca` are NaN for missing residues, and two models may share none."
)


def check_similarity(similarity: Similarity, *, tolerance: float = 0.02, slowest: float = 0.1) -> Speed:
    """Check the common rules, symmetry, a score of 1 for identical models, and that moving a model changes
    nothing.

    `tolerance`, on the scale of 0 to 1, allows for a search that isn't exact. `slowest` is in seconds a pair.
    """
    trial = declared(similarity, Similarity, "version")
    measures = declared_measures(trial, similarity)
    trial.require(
        all(measure.is_fraction or measure.to_similarity for measure in measures),
        "declarations",
        "a `Measure` that does not rise from 0 to 1 needs `to_similarity`.",
    )
    with engine_with(similarity) as engine:
        registry = engine.registry
    comparisons = [
        _Comparison(registry, similarity, measure, sample)
        for sample in samples(measures)
        for measure in measures
        if measure.applies_to(sample.target)
    ]
    for comparison in comparisons:
        comparison.check(tolerance)
    calls = [partial(each.values, each.stack) for each in comparisons]
    check_threads(similarity.name, calls)
    usual = comparisons[0]
    per = f"pair of {usual.sample.target.length} residues"
    return timed(similarity.name, calls[0], len(usual.first), per, slowest)


class _Comparison:
    """One measure on all pairs of one sample, each model with itself too."""

    def __init__(self, registry: Registry, similarity: Similarity, measure: Measure, sample: Sample) -> None:
        self.registry, self.similarity, self.measure, self.sample = registry, similarity, measure, sample
        self.trial = Trial(measure.name, sample.situation)
        self.first, self.second = np.triu_indices(len(sample.models))
        names = sample.names
        self.labels = [f"{names[a]} with {names[b]}" for a, b in zip(self.first, self.second, strict=True)]
        self.stack = self._stacked(sample.models)

    def values(
        self, stack: Stack, pairs: tuple[Indexes, Indexes] | None = None, native: bool = False
    ) -> Floats:
        first, second = pairs or (self.first, self.second)
        with self.trial.calling(RESULTS):
            results = compare_pairs(self.registry, self.similarity.name, stack, first, second, native)
            values, rescaled = results[self.measure.name], self.measure.to_similarity
            return np.asarray(rescaled(values, stack.target.length)) if rescaled else values

    def check(self, tolerance: float) -> None:
        check_purity(self.trial, self.values, self.stack, self.labels)
        values = self.values(self.stack)
        self._check_scale(values, tolerance)

        def require_same(rule: str, others: Floats, advice: str, slack: float = tolerance) -> None:
            self.trial.require_same(rule, (values, others), self.labels, advice, slack)

        require_same(
            "order",
            self._in_two_batches(),
            "A pair's value must not depend on the other pairs in its batch.",
            ROUNDING,
        )
        require_same(
            "symmetry",
            self.values(self.stack, (self.second, self.first)),
            "Only one direction of a pair is computed, so return the mean of both.",
        )
        require_same(
            "rigid motion",
            self.values(self._stacked(self.sample.moved)),
            "Models come in any position: superpose them, or compare distances within each.",
        )
        self.values(self.stack, (self.second, np.zeros_like(self.second)), native=True)
        if self.measure.per_residue:
            with self.trial.calling("`per_residue` returns a (P, L) array from 0 to 1, or NaN."):
                compare_residues(self.registry, self.measure.name, self.stack, self.first, self.second)
        if self.measure.per_chain_pair and self.sample.target.is_complex:
            with self.trial.calling(
                "`per_chain_pair` returns a (P, K) array in the measure's range, or NaN."
            ):
                compare_chain_pairs(self.registry, self.measure.name, self.stack, self.first, self.second)

    def _check_scale(self, values: Floats, tolerance: float) -> None:
        outside = (values < -ROUNDING) | (values > 1 + ROUNDING)
        self.trial.require(not outside.any(), "range", "`to_similarity` must return values from 0 to 1.")
        self.trial.require(
            not values[0] < 1 - tolerance,  # it may be blank
            "identity",
            f"{self.labels[0]} gave {values[0]:.4f}, where 1 means identical. "
            "For a distance, give the `Measure` a `to_similarity`.",
        )

    def _in_two_batches(self) -> Floats:
        """Backwards, and with the pairs of the first model apart from the rest."""
        parts = np.split(np.arange(len(self.first))[::-1], [-len(self.sample.models)])
        values = [self.values(self.stack, (self.first[part], self.second[part])) for part in parts]
        return np.concatenate(values)[::-1]

    def _stacked(self, models: Sequence[Model]) -> Stack:
        # With equal fingerprints, the core leaves each pair in the order given.
        return replace(
            Stack.of(self.sample.target, models, self.similarity.needs),
            fingerprints=np.zeros(len(models), np.intp),
        )
