"""Which references count for which model, and with what weight."""

from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from metaserver.hookspecs import Evidence, Floats, similarity_sums

Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

MODELS_PER_SERVER = 5  # the models that CASP asks of a server
FEWEST_INDEPENDENT = 3  # two families that judge only each other favour the more scattered one
FEW_FAMILIES = 4  # with no more than these, consensus alone picks badly
LONE_MODEL_CONSENSUS = 0.5  # the consensus on a lone model: no news either way
CELLS_AT_ONCE = 250_000  # keeps the temporaries of a large pool small


class References:
    """Each family has the same total weight. Given enough families, none counts for its own models."""

    def __init__(self, evidence: Evidence) -> None:
        self.rows, self.sample, self._columns = evidence.references, evidence.sample, evidence.columns
        family = np.unique(evidence.families, return_inverse=True)[1]
        sizes = np.bincount(family[self.rows])
        self.families = int(np.count_nonzero(sizes))
        self.is_independent = self.families >= FEWEST_INDEPENDENT
        self._groups = family if self.is_independent else np.arange(len(family))

        # A family that sent fewer models than is usual here gets that much less weight.
        usual = min(median_low(sizes[sizes > 0].tolist()), MODELS_PER_SERVER)
        shares = 1 / np.maximum(sizes[family[self.rows]], usual)
        self.family_weights: Doubles = shares / shares.sum()
        # A family with many models has tried more poses. It gets up to the weight of two others.
        own = sizes[family[self.rows]]
        shares *= np.maximum(2 * own / (own + MODELS_PER_SERVER), 1)
        self.pose_weights: Doubles = shares / shares.sum()

    @property
    def small_pool_factor(self) -> float:
        """1 where there are too few families to rely on consensus, falling towards 0 in a large pool."""
        return min(1, FEW_FAMILIES / self.families) ** 2

    def mean(self, values: Doubles) -> float:
        """Of (N,) values, over the references that have one, by family weight; NaN if none has."""
        known = ~np.isnan(values[self.rows])
        if not known.any():
            return np.nan
        return float(self.family_weights[known] @ values[self.rows][known] / self.family_weights[known].sum())

    def mean_similarity(self, similarity: Floats, weights: Doubles) -> Doubles:
        """(N,) each model's weighted mean similarity to the references that count for it."""
        totals = similarity_sums(similarity, self.rows, weights, self._groups, self.sample)
        own = np.bincount(self._groups[self.rows], weights, self._groups.max() + 1)
        # Summed from both ends, since subtracting a group's own weight could leave only rounding errors.
        before, after = np.cumsum(np.append(0, own[:-1])), np.cumsum(np.append(0, own[:0:-1]))[::-1]
        others = (before + after)[self._groups]
        return np.divide(totals, others, out=np.full(len(totals), LONE_MODEL_CONSENSUS), where=others > 0)

    def of_closest(self, similarity: Floats, values: Doubles) -> Doubles:
        """(R,) for each reference, the value of the most similar one that counts for it. Ties share."""
        columns = self._columns
        by_column = np.bincount(self.rows, values, len(similarity))[columns]
        closest = np.empty(len(similarity))
        for rows in np.array_split(np.arange(len(similarity)), 1 + similarity.size // CELLS_AT_ONCE):
            candidates = similarity[rows] * (self._groups[rows, None] != self._groups[columns])
            is_closest = candidates == candidates.max(axis=1, keepdims=True)
            closest[rows] = np.einsum("mr,r->m", is_closest, by_column) / is_closest.sum(axis=1)
        return closest[self.rows]
