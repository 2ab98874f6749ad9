"""The pairs of one model's residues that lie near each other."""

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes, read_only
from metaserver.geometry.compiling import njit
from metaserver.geometry.simd import LANES, less_bits, lowest_bit
from metaserver.geometry.spheres import squared_distances


def close_pairs(points: Floats, firsts: Indexes, cutoff: float) -> Indexes:
    """(N, 2) rows of (L, 3) points that are nearer than the cutoff. A missing point is NaN.

    Each point is tried against all from its row in `firsts` on. Even at 20,000 residues that is no slower
    than building a tree.
    """
    columns = np.full((3, len(points) + LANES), np.nan, np.float32)
    columns[:, : len(points)] = points.T
    return _close_pairs(columns, read_only(firsts), np.float32(cutoff) ** 2)


@njit
def _close_pairs(points: Floats, firsts: Indexes, limit: float) -> Indexes:
    found = []
    for one, first in enumerate(firsts):
        for block in range(first, len(firsts), LANES):
            near = less_bits(squared_distances(points, one, points, block), limit)
            while near:
                found.append(one)
                found.append(block + lowest_bit(near))
                near &= near - 1
    return np.array(found).reshape(-1, 2)
