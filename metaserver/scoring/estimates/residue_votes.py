"""A residue's expected lDDT as a weighted vote.

The model's own pLDDT is one vote, and its lDDT against each reference is another. lDDT depends on which of
two models is taken as the truth, so both directions count, each by the weight of its truth.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Doubles
from metaserver.scoring.calibration.estimators import ResidueVote
from metaserver.structures.arrays import Floats, Indexes, Mask

LEAST_STANDING = 0.01  # so that no weight is zero
MOST_OF_ONE = 2  # times the weight of all other voters together, for one reference
# From pLDDT to the most that a residue can get. Under 50 pLDDT means disorder, and from 70 on confidence.
CEILING = (0, 0.5, 0.7), (0, 0.5, 1)


class Terms(NamedTuple):
    """What the constants apply to. Each is (V, N), with the model itself in the last row."""

    onward: Floats  # the lDDT if the reference is the truth; in the last row, the model's pLDDT
    back: Floats  # the same if the model is the truth
    share: Floats  # 0 where the voter has nothing to say
    standing: Floats  # its mean pLDDT times its mean agreement
    doubt: Floats  # of a reference: 1 - its pLDDT
    is_unchecked: Mask  # a sample of the model's own source, without pLDDT


@dataclass(frozen=True)
class Votes:
    """All that bears on N residues of one model. The last of the V voters is the model itself."""

    lddt: Floats  # (2, V - 1, N) against each reference: onward and back
    plddt: Floats  # (V, N), NaN without one
    mean_plddt: Floats  # (V,) over all its residues
    agreement: Floats  # (V,) its mean lDDT against the references
    shares: Floats
    is_sibling: Mask  # (V,) whether it is a reference from the model's own source
    predictors: tuple[str, ...]

    def at(self, residues: Indexes) -> Votes:
        return replace(self, lddt=self.lddt[..., residues], plddt=self.plddt[:, residues])

    def standing(self, lifts: Mapping[str, float]) -> Floats:
        """(V,) mean pLDDT times agreement. Without pLDDT, a voter is as confident as others bear it out."""
        plddt = 1 - self._kept(lifts) * (1 - self.mean_plddt)
        return np.fmax(np.where(np.isnan(plddt), self.agreement, plddt) * self.agreement, LEAST_STANDING)

    def terms(self, lifts: Mapping[str, float]) -> Terms:
        doubt = self._kept(lifts)[:, None] * (1 - self.plddt)
        onward, back = (np.vstack([one_way, 1 - doubt[-1:]]) for one_way in self.lddt)
        is_unchecked = self.is_sibling[:, None] & np.isnan(doubt)
        doubt[-1] = 0
        return Terms(
            onward=np.nan_to_num(onward),
            back=np.nan_to_num(back),
            share=self.shares[:, None] * ~np.isnan(onward),
            standing=np.broadcast_to(self.standing(lifts)[:, None], onward.shape),
            doubt=np.nan_to_num(doubt),
            is_unchecked=is_unchecked,
        )

    def _kept(self, lifts: Mapping[str, float]) -> Floats:
        return np.asarray(1 - np.array([lifts.get(name, 0) for name in self.predictors]), np.float32)


def tally(terms: Terms, constants: ResidueVote) -> Doubles:
    """(N,) from 0 to 1; NaN where nobody votes."""
    trust = terms.standing.astype(float) ** constants.power
    values = (trust * terms.onward + trust[-1] * terms.back) / (trust + trust[-1])
    weights = terms.share * trust
    weights[-1] *= constants.own_weight
    if len(weights) > 2:
        heaviest = weights[:-1].argmax(axis=0), np.arange(weights.shape[1])
        most, weights[heaviest] = weights[heaviest], 0
        rest = weights.sum(axis=0)
        weights[heaviest] = np.where(rest > 0, np.minimum(most, MOST_OF_ONE * rest), most)
    discounts = constants.doubt * terms.doubt.astype(float) + constants.sibling * terms.is_unchecked
    with np.errstate(invalid="ignore"):
        voted = (weights * values * (1 - discounts)).sum(axis=0) / weights.sum(axis=0)
        plddt_of_references = 1 - (weights * terms.doubt)[:-1].sum(axis=0) / weights[:-1].sum(axis=0)
    # Extended coils agree locally, so agreement can't lift a residue that the model and its references doubt.
    return np.asarray(np.minimum(voted, np.interp(np.fmax(terms.onward[-1], plddt_of_references), *CEILING)))
