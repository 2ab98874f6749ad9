"""Matched residues as rows of a table, and the sums over them that a fit needs.

A row is the outer product of (1, mobile x, y, z) and (1, fixed x, y, z). It holds 1, both positions and their
nine products, so the moments of any weighted choice of residues are a weighted sum of rows.
"""

import numpy as np

from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Matrix, Moments, Point, Transform, dot, minus
from metaserver.geometry.simd import LANES, Vector, load, splat, store
from metaserver.geometry.superposition.tables import ROW_SIZE, Table

_MAX_COORDINATE = 1e7  # in Å

# Row k of each marks the columns in which element k of (1, x, y, z) is a factor.
_MOBILE_FACTORS = np.repeat(np.eye(4, dtype=np.float32), 4, axis=1)
_FIXED_FACTORS = np.tile(np.eye(4, dtype=np.float32), 4)

Four = tuple[Vector, Vector, Vector, Vector]


@inlined
def match_residues(
    mobile: Table, mobile_origin: Point, fixed: Table, fixed_origin: Point, rows: Table
) -> Table:
    """Fill `rows` with the residues that both models have, and return the part filled."""
    count = 0
    for residue in range(len(mobile)):
        here = minus(position(mobile, residue), mobile_origin)
        there = minus(position(fixed, residue), fixed_origin)
        if is_present(here) and is_present(there):
            for column in range(0, ROW_SIZE, LANES):
                products = _spread(here, _MOBILE_FACTORS, column) * _spread(there, _FIXED_FACTORS, column)
                store(rows, count, column, products)
            count += 1
    return rows[:count]


@inlined
def position(points: Table, row: int) -> Point:
    return Point(points[row, 0], points[row, 1], points[row, 2])


@inlined
def is_present(point: Point) -> bool:
    """Not NaN, nor so far out that its products would swamp those of every other residue."""
    return dot(point, point) < _MAX_COORDINATE**2


@inlined
def _spread(point: Point, factors: Table, column: int) -> Vector:
    """In each lane, the element of (1, x, y, z) that is a factor of that column."""
    axes = Point(load(factors, 1, column), load(factors, 2, column), load(factors, 3, column))
    return load(factors, 0, column) + dot(axes, point)


@inlined
def merge_into_segments(residues: Table, segment_size: int, rows: Table) -> Table:
    """Fill `rows` with the mean of each run of residues, and return the part filled.

    A segment keeps its residues' products, so even a fit on a single segment has a sense of direction.
    """
    count = (len(residues) + segment_size - 1) // segment_size
    for segment in range(count):
        start = max(
            min(segment * segment_size, len(residues) - segment_size), 0
        )  # the last may overlap the one before
        stop = min(start + segment_size, len(residues))
        for column in range(0, ROW_SIZE, LANES):
            total = splat(0)
            for residue in range(start, stop):
                total += load(residues, residue, column)
            store(rows, segment, column, total / (stop - start))
    return rows[:count]


@inlined
def squared_distance(rows: Table, row: int, transform: Transform) -> Vector:
    """Between a row's two positions, once each lane's transform has moved the mobile one."""
    mobile = Point(rows[row, 4], rows[row, 8], rows[row, 12])
    offset = minus(transform.translation, Point(rows[row, 1], rows[row, 2], rows[row, 3]))
    rotation = transform.rotation
    gap = Point(
        offset.x + dot(rotation.x, mobile),
        offset.y + dot(rotation.y, mobile),
        offset.z + dot(rotation.z, mobile),
    )
    return dot(gap, gap)


@inlined
def weighted_moments(rows: Table, weights: Table) -> Moments:
    """`weights[row]` holds that row's weight in each lane."""
    # Two passes, since sixteen running sums would not fit in AVX2's registers.
    by_one, by_x = _weighted_sums(rows, weights, 0)
    by_y, by_z = _weighted_sums(rows, weights, ROW_SIZE // 2)
    products = Matrix(Point(*by_x[1:]), Point(*by_y[1:]), Point(*by_z[1:]))
    return Moments(by_one[0], Point(by_x[0], by_y[0], by_z[0]), Point(*by_one[1:]), products)


@inlined
def _weighted_sums(rows: Table, weights: Table, column: int) -> tuple[Four, Four]:
    """Of the eight columns from `column` on."""
    zero = splat(0)
    left = right = (zero, zero, zero, zero)
    for row in range(len(rows)):
        weight = load(weights, row, 0)
        left = _add_weighted(left, weight, rows, row, column)
        right = _add_weighted(right, weight, rows, row, column + 4)
    return left, right


@inlined
def _add_weighted(sums: Four, weight: Vector, rows: Table, row: int, column: int) -> Four:
    return (
        sums[0] + weight * rows[row, column],
        sums[1] + weight * rows[row, column + 1],
        sums[2] + weight * rows[row, column + 2],
        sums[3] + weight * rows[row, column + 3],
    )
