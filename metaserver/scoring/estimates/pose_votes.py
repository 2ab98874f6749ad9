"""Whose poses count for a model's interface, and how much."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles
from metaserver.hookspecs import Floats, Indexes, Sample, similarity_sums
from metaserver.scoring.sources import FULL_SOURCE

LEAST_WEIGHT = 0.001


class Jury(NamedTuple):
    """What stands behind each model's agreement."""

    own_share: Doubles  # of the vote, which its own source has; 1 for a lone model
    probability: Doubles  # the mean of the other references, by their own scores; NaN for a lone model
    sources: int


class PoseVotes:
    """A reference has its share of its source's vote, times the probability that its own scores give it.

    Other sources come first. A model's fellow samples fill in only for the weight that those lack beside its
    own source's, and their agreement is squared, since samples of one run agree more readily.
    """

    def __init__(self, sources: NDArray[np.str_], references: Indexes, own_probabilities: Doubles) -> None:
        self._codes, self._references = np.unique(sources, return_inverse=True)[1], references
        voters = self._codes[references]
        sizes = np.bincount(voters)[voters]
        # A source with many models has tried more poses, and gets up to twice the weight.
        self._shares = 1 / np.maximum((sizes + FULL_SOURCE) / 2, FULL_SOURCE)
        self._weights = np.maximum(own_probabilities[references], LEAST_WEIGHT) * self._shares
        own = np.bincount(voters, self._weights, self._codes.max() + 1)[self._codes]
        self._others = (self._weights.sum() - own).round(12)
        self._samples = (own - self._by_row(self._weights)).round(12)
        self._lacking = np.maximum(own - self._others, 0) * (self._samples > 0)

    def weights(self, rows: Indexes, columns: Indexes) -> Doubles:
        """(2, ...) of the references in `columns` for the models in `rows`: as others, and as samples."""
        references = self._references[columns]
        is_other = self._codes[rows] != self._codes[references]
        return np.array([is_other, ~is_other & (rows != references)]) * self._weights[columns]

    def sums(self, pose: Floats, sample: Sample | None) -> Doubles:
        """(2, N) of pose similarity by those weights, over all references."""
        of_others, of_all = (
            similarity_sums(pose, self._references, self._weights, groups, sample)
            for groups in (self._codes, np.arange(len(pose)))
        )
        return np.array([of_others, np.maximum(of_all - of_others, 0)])

    def support(self, pose: Floats, sample: Sample | None, factors: NDArray[Any]) -> Doubles:
        """(N,) the sum of pose similarity to all other references, by their weights times (N,) factors."""
        weights = self._weights * factors[self._references]
        return similarity_sums(pose, self._references, weights, np.arange(len(pose)), sample)

    def agreement(self, rows: Indexes, sums: Doubles) -> Doubles:
        """From (2, rows, ...) sums of pose similarity by those weights. NaN for a model that is alone."""
        lacking, (from_others, from_samples) = self._lacking[rows], sums.swapaxes(1, -1)
        with np.errstate(invalid="ignore", divide="ignore"):
            filled = lacking * np.fmin(from_samples / self._samples[rows], 1) ** 2
            return np.asarray((from_others + filled) / (self._others[rows] + lacking)).swapaxes(0, -1)

    def jury(self, rows: Indexes) -> Jury:
        with np.errstate(invalid="ignore"):
            own_share = np.nan_to_num(self._lacking / (self._others + self._lacking), nan=1)
            probability = (self._others + self._samples) / (self._shares.sum() - self._by_row(self._shares))
        return Jury(own_share[rows], probability[rows], len(set(self._codes[self._references])))

    def _by_row(self, of_references: Doubles) -> Doubles:
        """(N,) with 0 for a model that is no reference."""
        return np.bincount(self._references, of_references, len(self._codes)).astype(float)
