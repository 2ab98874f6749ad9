"""The best superpositions of pairs of models, for GDT, TM-score, MaxSub and the S-score at once.

Coordinates are in Å, with NaN where a model lacks the residue. Row i of one model faces row i of the other.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from metaserver.geometry.superposition.goals import GOALS, Goal, tm_scale
from metaserver.geometry.superposition.plans import QUICK, THOROUGH
from metaserver.geometry.superposition.search import search_pairs

__all__ = ["Goal", "Superpositions", "best_sums", "best_superpositions", "superpose"]

Doubles = NDArray[np.float64]


class Superpositions(NamedTuple):
    """For each pair and `Goal`. The first model lands on the second at `first @ rotation.T + translation`."""

    sums: Doubles  # (P, GOALS)
    rotations: Doubles  # (P, GOALS, 3, 3)
    translations: Doubles  # (P, GOALS, 3)


def best_sums(
    ca: ArrayLike, first: ArrayLike, second: ArrayLike, lengths: ArrayLike, *, thorough: bool = False
) -> Doubles:
    """(P, GOALS) the highest sum found for each goal, for P pairs among the models `ca` (M, L, 3).

    `lengths` (P,) sets TM-score's d0. A pair's result depends on nothing else in the batch.
    """
    return _search(ca, first, second, lengths, thorough, keep_motions=False).sums


def best_superpositions(
    ca: ArrayLike, first: ArrayLike, second: ArrayLike, lengths: ArrayLike, *, thorough: bool = False
) -> Superpositions:
    """`best_sums`, with the superposition that gives each."""
    return _search(ca, first, second, lengths, thorough, keep_motions=True)


def superpose(mobile: ArrayLike, fixed: ArrayLike) -> tuple[Doubles, Doubles]:
    """The rotation and translation with the best TM-score, for two (L, 3) arrays.

    Apply them as `mobile @ rotation.T + translation`. Models that share no residue stay where they are.
    """
    ca = np.stack([mobile, fixed])
    found = best_superpositions(ca, [0], [1], [ca.shape[1]], thorough=True)
    return found.rotations[0, Goal.TM], found.translations[0, Goal.TM]


def _search(
    ca: ArrayLike, first: ArrayLike, second: ArrayLike, lengths: ArrayLike, thorough: bool, keep_motions: bool
) -> Superpositions:
    models = _read_only(ca, np.float32)
    pairs = _read_only(np.stack([first, second], axis=1), np.intp)
    scales = _read_only(tm_scale(lengths), np.float32)
    # The kernel checks no bounds.
    if models.ndim != 3 or models.shape[2] != 3 or scales.shape != (len(pairs),):
        raise ValueError("expected coordinates of shape (models, residues, 3) and one length for each pair")
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < len(models):
        raise IndexError(f"a pair names a model outside the {len(models)} given")

    sums = np.zeros((len(pairs), GOALS))
    motions = np.tile(np.eye(4, 3), (len(pairs) if keep_motions else 0, GOALS, 1, 1))
    search_pairs(models, pairs, scales, *(THOROUGH if thorough else QUICK), sums, motions)
    return Superpositions(sums, motions[:, :, :3], motions[:, :, 3])


def _read_only(values: ArrayLike, dtype: DTypeLike) -> NDArray[np.generic]:
    """In one layout whatever came in, since Numba would compile the kernel again for each other."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
