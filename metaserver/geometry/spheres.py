"""Bounding spheres, with which a search for neighbours skips whole runs of points.

Points are the columns of a (3, N) array, NaN where missing, so that one vector holds LANES of them.
"""

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes
from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Point, dot, minus, plus, scaled
from metaserver.geometry.simd import LANES, Vector, less_bits, load, load_one, lowest_bit, maximum


@inlined
def squared_distances(own: Floats, column: int, points: Floats, block: int) -> Vector:
    """From one point to each of the LANES points from column `block` on; NaN where either is missing."""
    x = load(points, 0, block) - load_one(own, 0, column)
    y = load(points, 1, block) - load_one(own, 1, column)
    z = load(points, 2, block) - load_one(own, 2, column)
    return x * x + y * y + z * z


@inlined
def enclose(points: Floats, starts: Indexes, spheres: Floats) -> None:
    """Fill (4, runs + LANES) with each run's centre and radius. An empty run is NaN: nothing is near it."""
    for run in range(len(starts) - 1):
        columns = range(np.uintp(starts[run]), np.uintp(starts[run + 1]))
        total, count, farthest = Point(0.0, 0.0, 0.0), 0, 0.0
        for column in columns:
            if not np.isnan(points[0, column]):
                total, count = plus(total, _point(points, column)), count + 1
        x, y, z = centre = scaled(total, 1 / count)
        for column in columns:
            gap = minus(_point(points, column), centre)
            farthest = maximum(dot(gap, gap), farthest)
        spheres[0, run], spheres[1, run], spheres[2, run], spheres[3, run] = x, y, z, np.sqrt(farthest)


@inlined
def _point(points: Floats, column: int) -> Point:
    return Point(points[0, column], points[1, column], points[2, column])


@inlined
def near_spheres(
    own: Floats, run: int, spheres: Floats, start: int, stop: int, cutoff: float, found: Indexes
) -> int:
    """Fill `found` with those of `spheres[:, start:stop]` within `cutoff` of `own[:, run]`; count them."""
    count = 0
    for block in range(start, stop, LANES):
        near = near_bits(own, run, spheres, block, stop, cutoff)
        while near:
            found[count] = block + lowest_bit(near)
            near, count = near & (near - 1), count + 1
    return count


@inlined
def near_bits(own: Floats, run: int, spheres: Floats, block: int, stop: int, cutoff: float) -> int:
    """The same for one vector of spheres, with a bit for each."""
    limit = load(spheres, 3, block) + (load_one(own, 3, run) + cutoff)
    near = less_bits(squared_distances(own, run, spheres, block), limit * limit)
    return near & ((1 << min(LANES, stop - block)) - 1)
