"""Six scores from one search for the best superpositions of a pair. docs/kernel.md defines them."""

from collections.abc import Mapping
from math import inf

import numpy as np

from metaserver.contract.similarity import Measure, PairBatch, Similarity
from metaserver.structures.model import Floats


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
        from metaserver.geometry.superposition import Goal, best_sums  # loads Numba

        lengths = batch.normalising_lengths()
        sums = best_sums(batch.ca, batch.first, batch.second, lengths, thorough=batch.against_native).T
        shares = sums / np.maximum(lengths, 1)
        scores = {
            "gdt-ts": shares[[Goal.WITHIN_1, Goal.WITHIN_2, Goal.WITHIN_4, Goal.WITHIN_8]].mean(axis=0),
            "gdt-ha": shares[[Goal.WITHIN_HALF, Goal.WITHIN_1, Goal.WITHIN_2, Goal.WITHIN_4]].mean(axis=0),
            "tm-score": shares[Goal.TM],
            "maxsub": shares[Goal.MAXSUB],
            "s-score": shares[Goal.S],
            "jury-count": sums[Goal.WITHIN_3_5],
        }
        return {name: values.astype(np.float32) for name, values in scores.items()}

    def per_residue(self, batch: PairBatch, measure: str) -> Floats:
        """Each residue's term in the score, under the superposition that is best for that score."""
        from metaserver.geometry.superposition import Goal, best_superpositions

        goal = {"s-score": Goal.S, "jury-count": Goal.WITHIN_3_5}[measure]
        found = best_superpositions(
            batch.ca, batch.first, batch.second, batch.normalising_lengths(), thorough=batch.against_native
        )
        first = batch.ca[batch.first]
        moved = first @ found.rotations[:, goal].mT + found.translations[:, goal, None]
        squares = np.nan_to_num(np.square(moved - batch.ca[batch.second]).sum(axis=2), nan=inf)
        terms = 1 / (1 + squares / 5) if goal == Goal.S else squares < 3.5**2
        return np.where(np.isnan(first[:, :, 0]), np.nan, terms).astype(np.float32)


SIMILARITIES = [Superposition()]
