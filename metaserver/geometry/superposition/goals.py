"""What the search maximises: nine sums over residues, each under a superposition of its own."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from metaserver.geometry.arrays import Doubles


class Goal(IntEnum):
    """With d for a residue's distance in Å between the two models."""

    WITHIN_HALF = 0  # the count of d < 0.5
    WITHIN_1 = 1
    WITHIN_2 = 2
    WITHIN_3_5 = 3
    WITHIN_4 = 4
    WITHIN_8 = 5
    TM = 6  # the sum of 1 / (1 + (d / d0)²)
    MAXSUB = 7  # the sum of 1 / (1 + (d / 3.5)²) over d < 3.5
    S = 8  # the sum of 1 / (1 + d² / 5)


GOALS = len(Goal)
CUTOFFS = (0.5, 1.0, 2.0, 3.5, 4.0, 8.0)  # of the counts, in Goal's order
MAXSUB_CUTOFF = 3.5
S_SCALE = 5**0.5


def tm_scale(length: ArrayLike, nucleic: bool = False) -> Doubles:
    """TM-score's d0 in Å for a protein of this length (Zhang and Skolnick 2004), or US-align's for RNA."""
    if nucleic:
        in_steps = 0.3 + 0.1 * np.digitize(np.asarray(length), [12, 16, 20, 24])
        return np.where(np.less(length, 30), in_steps, 0.6 * np.sqrt(np.maximum(length, 1) - 0.5) - 2.5)
    return np.maximum(1.24 * np.cbrt(np.subtract(length, 15)) - 1.8, 0.5)
