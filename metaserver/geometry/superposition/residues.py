"""Matched residues as rows of a table, and the sums over them that a fit needs.

A row holds 1, the mobile position, the fixed position and their nine products, so the moments of any
weighted choice of residues are a weighted sum of rows.
"""

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Matrix, Moments, Motion, Point, dot
from metaserver.geometry.lanes import LANES, Vector, load, splat, store

Table = NDArray[np.float32]

MOBILE, FIXED, PRODUCTS, COLUMNS = 1, 4, 7, 16


@inlined
def match_residues(mobile: Table, fixed: Table, a, b, rows: Table) -> Table:
    """Fill `rows` with the residues that both models have; return the part filled."""
    count = np.uintp(0)
    for residue in range(np.uintp(len(mobile))):
        here = mobile[residue, 0] - a[0], mobile[residue, 1] - a[1], mobile[residue, 2] - a[2]
        there = fixed[residue, 0] - b[0], fixed[residue, 1] - b[1], fixed[residue, 2] - b[2]
        if np.isnan(here[0] + there[0]):
            continue
        rows[count, 0] = 1
        for axis in range(3):
            rows[count, MOBILE + axis] = here[axis]
            rows[count, FIXED + axis] = there[axis]
            for other in range(3):
                rows[count, PRODUCTS + 3 * axis + other] = here[axis] * there[other]
        count += np.uintp(1)
    return rows[:count]


@inlined
def merge_into_beads(residues: Table, bead_size: int, rows: Table) -> Table:
    """Fill `rows` with the mean of each run of residues. A fit on beads is a fit on all their residues."""
    count = max(len(residues) // bead_size, 1)
    start = 0
    for bead in range(count):
        stop = start + bead_size if bead < count - 1 else len(residues)
        for column in range(0, COLUMNS, LANES):
            total = splat(0)
            for residue in range(start, stop):
                total += load(residues, residue, column)
            store(rows, bead, column, total / (stop - start))
        start = stop
    return rows[:count]


@inlined
def squared_distance(rows: Table, row: int, motion: Motion) -> Vector:
    """Between a row's two positions, once each lane's motion has moved the mobile one."""
    mobile, fixed = _position(rows, row, MOBILE), _position(rows, row, FIXED)
    rotation, translation = motion
    gap = Point(
        translation.x - fixed.x + dot(rotation.x, mobile),
        translation.y - fixed.y + dot(rotation.y, mobile),
        translation.z - fixed.z + dot(rotation.z, mobile),
    )
    return dot(gap, gap)


@inlined
def _position(rows: Table, row: int, column: int) -> Point:
    row = np.uintp(row)  # unsigned indexes spare Numba's test for negative ones
    return Point(rows[row, column], rows[row, column + 1], rows[row, column + 2])


@inlined
def weighted_moments(rows: Table, weights: Table) -> Moments:
    """`weights[row]` holds a row's weight in each lane."""
    # Two passes, since sixteen sums at once would not fit in AVX2's registers.
    sums = _weighted_sums(rows, weights, 0) + _weighted_sums(rows, weights, COLUMNS // 2)
    products = Matrix(Point(*sums[7:10]), Point(*sums[10:13]), Point(*sums[13:16]))
    return Moments(sums[0], Point(*sums[1:4]), Point(*sums[4:7]), products)


@inlined
def _weighted_sums(rows: Table, weights: Table, column: int) -> tuple[Vector, ...]:
    """Of eight columns, from `column` on."""
    zero = splat(0)
    sums = (zero, zero, zero, zero, zero, zero, zero, zero)
    for row in range(np.uintp(len(rows))):
        weight = load(weights, row, 0)
        sums = _add_four(sums[:4], weight, rows[row], column) + _add_four(
            sums[4:], weight, rows[row], column + 4
        )
    return sums


@inlined
def _add_four(sums: tuple[Vector, ...], weight: Vector, row: Table, column: int) -> tuple[Vector, ...]:
    return (
        sums[0] + weight * row[column],
        sums[1] + weight * row[column + 1],
        sums[2] + weight * row[column + 2],
        sums[3] + weight * row[column + 3],
    )
