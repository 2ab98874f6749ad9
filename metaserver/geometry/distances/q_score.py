"""The Q-score's sum: exp(-(d - d')²) over all pairs of Cα atoms that two models share, d in Å."""

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.compiling import inlined, njit_in_place
from metaserver.geometry.distances.blocks import all_blocks, measure_block, plan_cells
from metaserver.geometry.exponential import exp_minus
from metaserver.geometry.simd import LANES, Vector, if_less, load, splat, store

_NEGLIGIBLE = 16  # exp(-16) is below float32's resolution at 1


def q_sums(ca: Floats, first: Indexes, second: Indexes) -> Doubles:
    """(P,) sums over residue pairs, each counted once."""
    # Either model can be the reference. The one in more pairs fills more lanes.
    pair_counts = np.bincount(first, minlength=len(ca)) + np.bincount(second, minlength=len(ca))
    priority = pair_counts * len(ca) + np.arange(len(ca))
    references = np.where(priority[first] > priority[second], first, second)
    cells = plan_cells(ca, references, first + second - references)
    sums = np.zeros((len(cells.groups), LANES))
    _add_up(
        cells.coordinates,
        cells.tables,
        all_blocks(ca.shape[1]),
        cells.groups,
        cells.references,
        np.empty((1, LANES), np.float32),
        sums,
    )
    return sums.take(cells.pair_places)


@njit_in_place
def _add_up(
    coordinates: Floats,
    tables: Floats,
    blocks: Indexes,
    groups: Indexes,
    references: Indexes,
    block_sums: Floats,
    sums: Doubles,
) -> None:
    for block in range(len(blocks)):
        size = 0
        for group in range(len(coordinates)):
            size = measure_block(coordinates[group], blocks[block], tables[group])
        for cell in range(len(groups)):
            model = references[cell]
            store(
                block_sums, 0, 0, _compare(tables[groups[cell]], tables[model // LANES], model % LANES, size)
            )
            # Millions of terms would drown in a float32 total.
            for lane in range(LANES):
                sums[cell, lane] += block_sums[0, lane]


@inlined
def _compare(table: Floats, reference_table: Floats, reference_lane: int, size: int) -> Vector:
    total = splat(0)
    for row in range(size):
        error = load(table, row, 0) - reference_table[row, reference_lane]
        squared = error * error
        total = if_less(squared, _NEGLIGIBLE, total + exp_minus(squared), total)
    return total
