"""Six scores from one search for the best superpositions of a pair. docs/methods.md defines them."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from metaserver.hookspecs import Floats, Measure, PairBatch, Similarity

# Geometry loads Numba, so it is imported only to score.
if TYPE_CHECKING:
    from metaserver.geometry.superposition import PairSearch


class Superposition(Similarity):
    name = "superposition"
    measures = (
        Measure("gdt-ts", "Mean share of Cα atoms that superpose within 1, 2, 4 and 8 Å"),
        Measure("gdt-ha", "Mean share of Cα atoms that superpose within 0.5, 1, 2 and 4 Å"),
        Measure("tm-score", "Closeness of superposed Cα atoms, on a scale that grows with the length"),
        Measure("maxsub", "Closeness of the Cα atoms that superpose within 3.5 Å"),
        Measure("s-score", "Closeness of superposed Cα atoms, on Pcons's scale of √5 Å", per_residue=True),
        Measure(
            "jury-count",
            "Number of Cα atoms that superpose within 3.5 Å, as in 3D-Jury",
            high=inf,
            to_similarity=lambda counts, length: counts / np.float32(length),
            per_residue=True,
        ),
    )

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        from metaserver.geometry.superposition import Goal

        sums = _search(batch).sums().T
        in_both = sums[Goal.WITHIN_1] + sums[Goal.WITHIN_2] + sums[Goal.WITHIN_4]
        totals = {
            "gdt-ts": (in_both + sums[Goal.WITHIN_8]) / 4,
            "gdt-ha": (in_both + sums[Goal.WITHIN_HALF]) / 4,
            "tm-score": sums[Goal.TM],
            "maxsub": sums[Goal.MAXSUB],
            "s-score": sums[Goal.S],
        }
        lengths = np.maximum(batch.normalising_lengths(), 1)
        # Rounding can carry a perfect sum a hair past the length.
        shares = {name: np.minimum(total / lengths, 1, dtype=np.float32) for name, total in totals.items()}
        counts = sums[Goal.WITHIN_3_5]
        if batch.target.interface:  # so that a small interface can clear 3D-Jury's cutoff
            counts = counts * batch.target.length / lengths
        return shares | {"jury-count": counts.astype(np.float32)}

    def per_residue(self, batch: PairBatch, measure: str) -> Floats:
        """Each residue's term in the score, under the superposition that is best for that score."""
        from metaserver.geometry.superposition.goals import CUTOFFS, S_SCALE, Goal

        goal = {"s-score": Goal.S, "jury-count": Goal.WITHIN_3_5}[measure]
        squares = np.fmin(_search(batch).squared_distances(goal), inf)  # a gap is infinitely far
        terms = 1 / (1 + squares / S_SCALE**2) if goal == Goal.S else squares < CUTOFFS[goal] ** 2
        return np.where(np.isnan(batch.ca[batch.first, :, 0]), np.float32("nan"), terms)


def _search(batch: PairBatch) -> PairSearch:
    from metaserver.geometry.superposition import PairSearch

    lengths = batch.normalising_lengths()
    return PairSearch(
        batch.ca,
        batch.first,
        batch.second,
        lengths,
        thorough=batch.against_native and not batch.target.interface,
        nucleic=batch.target.is_mostly_nucleic,
    )


SIMILARITIES = [Superposition()]
