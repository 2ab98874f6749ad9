"""Similarities: how alike two models are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metaserver.structures.model import Floats, Indexes
from metaserver.structures.target import Target


@dataclass(frozen=True)
class Measure:
    """One named value of a pair. The defaults describe a score from 0 to 1, 1 being identical."""

    name: str
    description: str
    low: float = 0.0
    high: float = 1.0
    higher_is_better: bool = True
    # Values and the target's length -> 0 to 1. Needed by any measure with another range or direction.
    to_similarity: Callable[[Floats, int], Floats] | None = None
    shared_residues_only: bool = False  # blind to missing residues; as a similarity it is scaled by coverage
    complexes_only: bool = False
    may_be_blank: bool = False  # whether NaN means "does not apply to this pair"; otherwise it is a fault
    per_residue: bool = False  # whether `Similarity.per_residue` offers it

    def __post_init__(self) -> None:
        if self.to_similarity is None and (self.low, self.high, self.higher_is_better) != (0, 1, True):
            raise ValueError(f"{self.name} does not rise from 0 to 1, so it needs `to_similarity`")

    def applies_to(self, target: Target) -> bool:
        return target.is_complex or not self.complexes_only


@dataclass(frozen=True, kw_only=True)
class PairBatch:
    """P pairs among M models of L residues. Equal chains are already matched: row i faces row i."""

    target: Target
    ca: Floats  # (M, L, 3) in Å, NaN where a model lacks the residue
    cb: Floats  # (M, L, 3)
    first: Indexes  # (P,)
    second: Indexes  # (P,)
    # The second model is the truth: divide by its length, not the target's, and spare no effort.
    against_native: bool = False

    def normalising_lengths(self) -> NDArray[np.intp]:
        """(P,) the residue count that a perfect score stands for."""
        if self.against_native:
            return np.count_nonzero(~np.isnan(self.ca[:, :, 0]), axis=1)[self.second]
        return np.full(len(self.first), self.target.length)


class Similarity(ABC):
    """One computation on pairs, yielding one measure or several. Several threads may call it at once."""

    name: str
    measures: Sequence[Measure]
    version = "1"  # change it when values change: stored ones are then computed again

    @abstractmethod
    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        """A (P,) array for each measure's name."""

    def per_residue(self, batch: PairBatch, measure: str) -> Floats:
        """(P, L) from 0 to 1: how well the second model bears out each residue of the first.

        It is 0 where only the second lacks the residue, and NaN where the first lacks it or the
        measure says nothing about it.
        """
        raise NotImplementedError
