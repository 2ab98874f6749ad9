"""The best superpositions of pairs of models, for GDT, TM-score, MaxSub and the S-score at once.

Coordinates are in Å, with NaN where a model lacks the residue. Row i is the same residue in every model.

`seeding` fits stretches of the chain. `refinement` improves the best of those fits that differ, and then each
goal's best once more, for as long as there is something to gain. Each score is the best that any fit reaches.

Arithmetic is float32. A residue within 0.0001 Å of a cutoff may fall on either side, and a straight tail
beyond about 4,000 Å begins to blur the fit of the domain at its end. Swapping or moving the models, or
another kind of processor, changes the rounding and now and then the seed that wins.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metaserver.geometry.arrays import Doubles, Floats, read_only
from metaserver.geometry.superposition.goals import GOALS, Goal, tm_scale
from metaserver.geometry.superposition.residues import new_layouts
from metaserver.geometry.superposition.search import measure_pairs, search_pairs
from metaserver.geometry.superposition.settings import choose_passes
from metaserver.geometry.superposition.tables import new_workspace

__all__ = ["Goal", "PairSearch", "Superpositions", "superpose"]


class Superpositions(NamedTuple):
    """For each pair and `Goal`. The first model lands on the second at `first @ rotation.T + translation`."""

    sums: Doubles  # (P, GOALS)
    rotations: Doubles  # (P, GOALS, 3, 3)
    translations: Doubles  # (P, GOALS, 3)


class PairSearch:
    """P pairs among the models `ca` (M, L, 3). A pair's results depend on nothing else in the batch.

    `lengths` (P,) and `nucleic` set TM-score's d0. A `thorough` search takes some fifty times as long.
    """

    def __init__(
        self,
        ca: ArrayLike,
        first: ArrayLike,
        second: ArrayLike,
        lengths: ArrayLike,
        *,
        thorough: bool = False,
        nucleic: bool = False,
    ) -> None:
        self._models = models = read_only(ca, np.float32)
        self._pairs = pairs = read_only(np.stack([first, second], axis=1), np.intp)
        self._d0 = read_only(tm_scale(lengths, nucleic), np.float32)
        # The kernels check no bounds.
        if models.shape[2:] != (3,) or self._d0.shape != (len(pairs),):
            raise ValueError("expected coordinates of shape (models, residues, 3) and a length for each pair")
        if pairs.size and not 0 <= pairs.min() <= pairs.max() < len(models):
            raise IndexError(f"a pair names a model outside the {len(models)} given")
        self._length = models.shape[1]
        self._passes = choose_passes(self._length, thorough)

    def sums(self) -> Doubles:
        """(P, GOALS) the highest found for each goal."""
        return self._search(keep_transforms=False)[0]

    def superpositions(self) -> Superpositions:
        """The sums, and the superposition that gives each."""
        sums, transforms = self._search(keep_transforms=True)
        return Superpositions(sums, transforms[:, :, :3], transforms[:, :, 3])

    def squared_distances(self, goal: Goal) -> Floats:
        """(P, L) in Å² under the goal's best superposition; NaN where either model lacks the residue."""
        _, transforms = self._search(keep_transforms=True)
        squares = np.empty((len(self._pairs), self._length), np.float32)
        measure_pairs(self._models, self._pairs, transforms[:, goal].copy(), squares)
        return squares

    def _search(self, keep_transforms: bool) -> tuple[Doubles, Doubles]:
        count = len(self._pairs)
        sums = np.zeros((count, GOALS))
        transforms = np.full((count if keep_transforms else 0, GOALS, 4, 3), np.eye(4, 3))
        for settings, max_close_residues in self._passes:
            poor_fits = np.flatnonzero(sums[:, Goal.WITHIN_4] < max_close_residues)
            if len(poor_fits):
                room = new_layouts(len(self._models), self._length), new_workspace(self._length, settings)
                search_pairs(
                    self._models, self._pairs, self._d0, poor_fits, settings, *room, sums, transforms
                )
        return sums, transforms


def superpose(mobile: ArrayLike, fixed: ArrayLike) -> tuple[Doubles, Doubles]:
    """The rotation and translation with the best TM-score, for two (L, 3) arrays.

    Apply them as `mobile @ rotation.T + translation`. Models that share no residue stay where they are.
    """
    ca = np.stack([mobile, fixed])
    found = PairSearch(ca, [0], [1], [ca.shape[1]], thorough=True).superpositions()
    return found.rotations[0, Goal.TM], found.translations[0, Goal.TM]
