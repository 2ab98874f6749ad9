"""Sums over all of a pool's references, also where only a sample of its models was compared with all."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metaserver.structures.arrays import Floats, Indexes

CELLS_AT_ONCE = 250_000  # keeps the temporaries of a large pool small


@dataclass(frozen=True)
class Sample:
    """The K models of a very large pool that were compared with all. Its similarities are then (N, K)."""

    rows: Indexes  # (K,) the model of each column
    stand_ins: Indexes  # (N,) for each model, the column that is most like its own would be
    distances: Floats  # (N,) how unlike the two columns are; 0 for the sample itself

    def expanded(self, similarity: Floats, references: Indexes) -> Floats:
        """(N, R) in which each reference has its stand-in's column, and the sample's own rows are exact."""
        whole = similarity.take(self.stand_ins[references], axis=1)
        whole[self.rows] = similarity[references].T
        return whole


def similarity_sums(
    similarity: Floats,
    references: Indexes,
    weights: NDArray[np.floating],
    groups: Indexes | None = None,
    sample: Sample | None = None,
) -> NDArray[np.float64]:
    """(N,) each model's similarities to the references, times their (R,) weights, summed.

    `groups` numbers the N models, and the references in a model's own group are left out. With a `sample`,
    the sums of its own models are exact and the others are estimates.
    """
    own, theirs = (
        (np.ones(len(similarity), np.intp), np.zeros(len(references), np.intp))
        if groups is None
        else (groups, groups[references])
    )
    if sample is None:
        return _exact_sums(similarity, weights, own, theirs)

    columns, stand_ins = np.arange(len(sample.rows)), sample.stand_ins
    left_out = np.zeros((max(own.max(), theirs.max()) + 1, len(columns)), np.float32)
    np.add.at(left_out, (theirs, stand_ins[references]), weights)
    counted = left_out.sum(axis=0) - left_out
    sums = np.einsum("mk,mk->m", similarity, counted[own]).astype(float)

    # A model is more like itself than like those that it stands for, so its own column is left to them.
    to_stand_in = similarity[np.arange(len(similarity)), stand_ins]
    to_itself, fellows = to_stand_in[sample.rows], np.bincount(stand_ins) - 1
    to_fellows = (np.bincount(stand_ins, to_stand_in) - to_itself) / np.maximum(fellows, 1)
    sums[sample.rows] -= (to_itself - to_fellows) * counted[own[sample.rows], columns] * (fellows > 0)

    # Similar models are misjudged alike, so each is corrected by the known error of its stand-in.
    exact = _exact_sums(similarity[references].T, weights, own[sample.rows], theirs)
    sums += (exact - sums[sample.rows])[stand_ins]
    sums[sample.rows] = exact
    return sums.clip(0)


def _exact_sums(
    similarity: Floats, weights: NDArray[np.floating], own: Indexes, theirs: Indexes
) -> NDArray[np.float64]:
    height = max(1, CELLS_AT_ONCE // max(1, len(theirs)))
    blocks = (slice(top, top + height) for top in range(0, len(similarity), height))
    return np.concatenate(
        [np.einsum("mr,r->m", similarity[rows] * (own[rows, None] != theirs), weights) for rows in blocks],
        dtype=float,
    )
