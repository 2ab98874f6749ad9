"""Who votes on which model, and with how much of a vote."""

from collections.abc import Iterator
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from metaserver.hookspecs import Evidence, Floats

Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

FULL_ENTRY = 5  # the models that CASP asks of a server
FEWEST_INDEPENDENT = 3  # two families that judge only each other favour the more scattered one
FEW_FAMILIES = 4  # with no more than these, consensus alone picks badly
UNOPPOSED = 0.5  # the consensus on a lone model: no news either way
CELLS_AT_ONCE = 250_000  # keeps the temporaries of a large pool small


class Electorate:
    """A family's references share one vote. Given enough others, they have no say on their own family."""

    def __init__(self, evidence: Evidence) -> None:
        self.references = evidence.references
        family = np.unique(evidence.families, return_inverse=True)[1]
        sizes = np.bincount(family[self.references])
        self.families = int(np.count_nonzero(sizes))
        self.is_independent = self.families >= FEWEST_INDEPENDENT
        self._blocs = family if self.is_independent else np.arange(len(family))

        # A family that sent fewer models than is usual here gets that much less of a vote.
        usual = min(median_low(sizes[sizes > 0].tolist()), FULL_ENTRY)
        shares = 1 / np.maximum(sizes[family[self.references]], usual)
        self.votes: Doubles = shares / shares.sum()

    @property
    def scarcity(self) -> float:
        """1 where there are too few families to rely on consensus, falling towards 0 in a crowd."""
        return min(1, FEW_FAMILIES / self.families) ** 2

    def mean(self, values: Doubles) -> float:
        """Of (N,) values, over the references that have one, by their votes; NaN if none has."""
        known = ~np.isnan(values[self.references])
        if not known.any():
            return np.nan
        return float(self.votes[known] @ values[self.references][known] / self.votes[known].sum())

    def poll(self, similarity: Floats, weights: Doubles) -> Doubles:
        """(N,) each model's weighted mean similarity to the references that have a say on it."""
        means = np.full(len(similarity), UNOPPOSED)
        for rows, has_say in self._ballots():
            totals = np.einsum("mr,r->m", similarity[rows] * has_say, weights)
            say = np.einsum("mr,r->m", has_say, weights)
            np.divide(totals, say, out=means[rows], where=say > 0)
        return means

    def of_closest(self, similarity: Floats, values: Doubles) -> Doubles:
        """(R,) for each reference, the value of the most similar one that has a say on it. Ties share."""
        closest = np.empty(len(similarity))
        for rows, has_say in self._ballots():
            candidates = similarity[rows] * has_say
            is_closest = candidates == candidates.max(axis=1, keepdims=True)
            closest[rows] = np.einsum("mr,r->m", is_closest, values) / is_closest.sum(axis=1)
        return closest[self.references]

    def _ballots(self) -> Iterator[tuple[slice, Mask]]:
        voters = self._blocs[self.references]
        height = max(1, CELLS_AT_ONCE // len(voters))
        for start in range(0, len(self._blocs), height):
            rows = slice(start, start + height)
            yield rows, self._blocs[rows, None] != voters
