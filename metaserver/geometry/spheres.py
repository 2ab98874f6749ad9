"""Bounding spheres, with which a search for neighbours skips whole runs of points.

Points are the columns of a (3, N) array, NaN where missing, so that one vector holds LANES of them.
"""

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes
from metaserver.geometry.compiling import inlined
from metaserver.geometry.simd import LANES, Vector, less_bits, load, lowest_bit


@inlined
def squared_distances(points: Floats, column: int, block: int) -> Vector:
    """From one point to each of the LANES points from column `block` on; NaN where either is missing."""
    x = load(points, 0, block) - points[0, column]
    y = load(points, 1, block) - points[1, column]
    z = load(points, 2, block) - points[2, column]
    return x * x + y * y + z * z


@inlined
def bounding_spheres(points: Floats, starts: Indexes) -> Floats:
    """(4, runs + LANES): x, y, z and radius of each run. An empty run is NaN, so nothing is near it."""
    spheres = np.full((4, len(starts) - 1 + LANES), np.nan, np.float32)
    for run in range(len(starts) - 1):
        x = y = z = count = farthest = 0.0
        for column in range(starts[run], starts[run + 1]):
            if not np.isnan(points[0, column]):
                x, y, z, count = (
                    x + points[0, column],
                    y + points[1, column],
                    z + points[2, column],
                    count + 1,
                )
        x, y, z = x / count, y / count, z / count
        for column in range(starts[run], starts[run + 1]):
            squared = (
                (points[0, column] - x) ** 2 + (points[1, column] - y) ** 2 + (points[2, column] - z) ** 2
            )
            if squared > farthest:
                farthest = squared
        spheres[0, run], spheres[1, run], spheres[2, run], spheres[3, run] = x, y, z, np.sqrt(farthest)
    return spheres


@inlined
def near_spheres(
    own: Floats, run: int, spheres: Floats, start: int, stop: int, cutoff: float, found: Indexes
) -> int:
    """Fill `found` with those of `spheres[:, start:stop]` within `cutoff` of `own[:, run]`; count them."""
    count, margin = 0, own[3, run] + np.float32(cutoff)
    for block in range(start, stop, LANES):
        x, y = load(spheres, 0, block) - own[0, run], load(spheres, 1, block) - own[1, run]
        z, limit = load(spheres, 2, block) - own[2, run], load(spheres, 3, block) + margin
        near = less_bits(x * x + y * y + z * z, limit * limit) & ((1 << min(LANES, stop - block)) - 1)
        while near:
            found[count] = block + lowest_bit(near)
            near, count = near & (near - 1), count + 1
    return count
