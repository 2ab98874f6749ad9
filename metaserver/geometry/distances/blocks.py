"""Distances within models, with one model in each lane. The Q-score and lDDT on atoms compare them so too.

LANES neighbouring models form a *group*. A *cell* is one reference model against one group, and yields
LANES pairs' sums at once. Residue pairs are taken in small *blocks*, so a group's distances stay in the
fastest cache and no distance matrix is ever held. A lane's arithmetic depends on its own two models
alone, so a pair's value is the same in any batch.
"""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes, aligned_zeros
from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Point, dot, load_points, minus
from metaserver.geometry.simd import LANES, Vector, sqrt, store

BLOCK_ROWS, BLOCK_COLUMNS = 16, 32
BLOCK_SIZE = BLOCK_ROWS * BLOCK_COLUMNS


class Cells(NamedTuple):
    """The cells that a list of (reference, model) pairs needs, group by group."""

    coordinates: Floats  # as `in_lanes` gives them
    tables: Floats  # (groups, BLOCK_SIZE, LANES): room for the distances of one block
    groups: Indexes  # (cells,)
    references: Indexes  # (cells,) as group * LANES + lane
    pair_references: Indexes  # (P,) likewise
    pair_places: Indexes  # (P,) where each pair lies in a flattened (cells, LANES) result


def plan_cells(ca: Floats, references: Indexes, others: Indexes) -> Cells:
    """Lay out those models of an (M, L, 3) stack that the pairs use."""
    used = np.zeros(len(ca), bool)
    used[references] = used[others] = True
    place = np.cumsum(used) - 1
    coordinates = in_lanes(ca[used])
    group_count, model_count = len(coordinates), len(coordinates) * LANES

    references = place[references]
    keys = (place // LANES * model_count)[others] + references
    needed = np.zeros(group_count * model_count, bool)
    needed[keys] = True
    cell_keys = np.flatnonzero(needed)
    cell_starts = np.empty(len(needed), np.intp)
    cell_starts[cell_keys] = np.arange(len(cell_keys)) * LANES
    return Cells(
        coordinates,
        aligned_zeros(group_count, BLOCK_SIZE, LANES),
        cell_keys // model_count,
        cell_keys % model_count,
        references,
        cell_starts[keys] + (place % LANES)[others],
    )


def in_lanes(ca: Floats) -> Floats:
    """(groups, 3 L, LANES): x, y and z of each residue in turn, NaN in the lanes that are left over."""
    models = ca.reshape(len(ca), 3 * ca.shape[1])
    coordinates = aligned_zeros(-(-len(models) // LANES), models.shape[1], LANES)
    coordinates[-1:] = np.nan
    for group, vectors in enumerate(coordinates):
        members = models[group * LANES : (group + 1) * LANES]
        vectors[:, : len(members)] = members.T
    return coordinates


def all_blocks(length: int) -> Indexes:
    """Blocks that hold every residue pair once. Each is (first row, end row, first column, end column)."""
    row_starts, column_starts = np.arange(0, length, BLOCK_ROWS), np.arange(0, length, BLOCK_COLUMNS)
    row, column = np.nonzero(row_starts[:, None] < column_starts + BLOCK_COLUMNS)
    rows, columns = row_starts[row], column_starts[column]
    return np.column_stack([rows, rows + BLOCK_ROWS, columns, columns + BLOCK_COLUMNS]).clip(max=length)


@inlined
def measure_block(coordinates: Floats, block: Indexes, table: Floats) -> int:
    """Fill `table` with one group's distances above the diagonal, NaN for gaps. Returns how many."""
    size = 0
    for row in range(block[0], block[1]):
        here = position(coordinates, row)
        for column in range(max(block[2], row + 1), block[3]):
            store(table, size, 0, distance(position(coordinates, column), here))
            size += 1
    return size


@inlined
def position(coordinates: Floats, point: int) -> Point:
    return load_points(coordinates, 3 * point, 0)


@inlined
def squared_distance(one: Point, other: Point) -> Vector:
    gap = minus(one, other)
    return dot(gap, gap)


@inlined
def distance(one: Point, other: Point) -> Vector:
    return sqrt(squared_distance(one, other))
