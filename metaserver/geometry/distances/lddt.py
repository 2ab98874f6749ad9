"""The local distance difference test (Mariani et al. 2013, Bioinformatics 29:2722) on Cα atoms.

A *local distance* joins two residues of the reference, in any chains, less than 15 Å apart. The model keeps
it at a threshold if its own distance differs by less than that. One that the model lacks is lost.
"""

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Floats, Indexes
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.distances.blocks import (
    BLOCK_SIZE,
    Cells,
    all_blocks,
    blocks_of_residue,
    measure_block,
    plan_cells,
)
from metaserver.geometry.distances.thresholds import RADIUS, THRESHOLDS, count_kept, total_kept
from metaserver.geometry.simd import LANES, Vector, if_less, load, splat, store

_LIST_SIZE = BLOCK_SIZE + 16  # not a power of two, or all models' lists would compete for the same cache sets


def lddt(ca: Floats, references: Indexes, models: Indexes) -> Floats:
    """(P,) the share of each reference's local distances that its model keeps; NaN if it has none."""
    return _share_kept(plan_cells(ca, references, models), all_blocks(ca.shape[1]))


def lddt_per_residue(ca: Floats, references: Indexes, models: Indexes) -> Floats:
    """(P, L) the same over the local distances of each residue."""
    cells, length = plan_cells(ca, references, models), ca.shape[1]
    shares = np.empty((length, len(references)), np.float32)
    for residue in range(length):
        shares[residue] = _share_kept(cells, blocks_of_residue(residue, length))
    return shares.T


def _share_kept(cells: Cells, blocks: Indexes) -> Floats:
    model_count = len(cells.coordinates) * LANES
    kept = np.zeros((len(cells.groups), LANES), np.float32)
    local_totals = np.zeros(model_count, np.float32)
    _add_up(
        cells.coordinates,
        cells.tables,
        blocks,
        cells.groups,
        cells.references,
        np.empty((len(cells.coordinates), LANES), np.float32),
        np.empty((model_count, _LIST_SIZE), np.uint16),
        np.empty((model_count, _LIST_SIZE), np.float32),
        kept,
        local_totals,
    )
    with np.errstate(invalid="ignore"):
        return kept.take(cells.pair_places) / (len(THRESHOLDS) * local_totals)[cells.pair_references]


@njit
def _add_up(
    coordinates: Floats,
    tables: Floats,
    blocks: Indexes,
    groups: Indexes,
    references: Indexes,
    counts: Floats,
    local_rows: NDArray[np.uint16],
    local_distances: Floats,
    kept: Floats,
    local_totals: Floats,
) -> None:
    """Add up each cell's kept local distances, once for every threshold, and each model's local distances.

    `counts` and the two lists are room for one block: for each model, how many local distances it
    has there, their rows in the tables and their lengths.
    """
    for block in range(len(blocks)):
        for group in range(len(coordinates)):
            table = tables[group]
            size = measure_block(coordinates[group], blocks[block], table)
            store(counts, group, 0, _count_local(table, size))
            for lane in range(LANES):
                if counts[group, lane]:
                    model = group * LANES + lane
                    local_totals[model] += counts[group, lane]
                    _list_local(table, size, lane, local_rows[model], local_distances[model])
        for cell in range(len(groups)):
            model = references[cell]
            count = int(counts[model // LANES, model % LANES])
            if count:
                found = _compare(tables[groups[cell]], count, local_rows[model], local_distances[model])
                store(kept, cell, 0, load(kept, cell, 0) + found)


@inlined
def _count_local(table: Floats, size: int) -> Vector:
    count = splat(0)
    for row in range(size):
        count = if_less(load(table, row, 0), RADIUS, count + 1, count)
    return count


@inlined
def _list_local(table: Floats, size: int, lane: int, rows: NDArray[np.uint16], distances: Floats) -> None:
    count = np.uintp(0)
    for row in range(size):
        # Always writing, and advancing only on a local distance, spares a branch that nothing could predict.
        distance = table[row, lane]
        rows[count], distances[count] = row, distance
        count += np.uintp(distance < RADIUS)


@inlined
def _compare(table: Floats, count: int, rows: NDArray[np.uint16], distances: Floats) -> Vector:
    counter = splat(0)
    for index in range(count):
        counter = count_kept(counter, load(table, rows[index], 0) - distances[index])
    return total_kept(counter, count)
