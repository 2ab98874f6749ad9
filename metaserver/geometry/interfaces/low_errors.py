"""Sums over the low values in a block of a PAE, for ipSAE and LIS."""

import numpy as np

from metaserver.geometry.arrays import Floats
from metaserver.geometry.compiling import njit_in_place

_SHORTEST_FOR_D0 = 27  # residues; TM-score's formula gives about 1 Å there
_ZERO = np.float32(0)


@njit_in_place
def best_tm_score(errors: Floats, cutoff: np.float32, least_d0: float) -> float:
    """Of any row, over its errors below the cutoff, with the d0 for that many residues."""
    best, (rows, columns) = 0.0, errors.shape
    for row in range(rows):
        count, total = 0, _ZERO
        for column in range(columns):
            count += errors[row, column] < cutoff
        squared_d0 = np.float32(max(1.24 * np.cbrt(max(count, _SHORTEST_FOR_D0) - 15) - 1.8, least_d0) ** 2)
        for column in range(columns):
            error = errors[row, column]
            total += squared_d0 / (squared_d0 + error * error) if error < cutoff else _ZERO
        best = max(best, float(total) / max(count, 1))
    return best


@njit_in_place
def mean_margin(errors: Floats, cutoff: np.float32) -> float:
    """How far the errors up to the cutoff are below it, as a share of it; 0 if there are none."""
    count, total, (rows, columns) = 0, 0.0, errors.shape
    for row in range(rows):
        for column in range(columns):
            margin = cutoff - errors[row, column]
            count += margin >= 0
            total += float(margin) if margin >= 0 else 0.0
    return total / float(cutoff) / max(count, 1)
