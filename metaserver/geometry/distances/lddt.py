"""The local distance difference test (Mariani et al. 2013, Bioinformatics 29:2722) on Cα atoms.

A *local distance* joins two residues of the reference, in any chains, less than 15 Å apart. The model keeps
it at a threshold if its own distance differs by less than that. One that the model lacks is lost.
"""

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.compiling import njit
from metaserver.geometry.distances.blocks import (
    Cells,
    all_blocks,
    blocks_of_residue,
    measure_block,
    plan_cells,
)
from metaserver.geometry.distances.local import LocalDistances, count_cell, list_local, room_for_lists
from metaserver.geometry.distances.thresholds import THRESHOLDS
from metaserver.geometry.simd import LANES, load, store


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
    kept, totals = np.zeros((len(cells.groups), LANES), np.float32), np.zeros(len(cells.coordinates) * LANES)
    _add_up(cells, blocks, room_for_lists(len(cells.coordinates)), kept, totals)
    with np.errstate(invalid="ignore"):
        return (
            kept.take(cells.pair_places)
            / (len(THRESHOLDS) * totals).astype(np.float32)[cells.pair_references]
        )


@njit
def _add_up(cells: Cells, blocks: Indexes, lists: LocalDistances, kept: Floats, totals: Doubles) -> None:
    """Add up what each cell keeps, once for every threshold, and each model's local distances."""
    for block in range(len(blocks)):
        for group in range(len(cells.coordinates)):
            size = measure_block(cells.coordinates[group], blocks[block], cells.tables[group])
            list_local(cells.tables[group], size, group, lists, totals)
        for cell, group in enumerate(cells.groups):
            if lists.counts[cells.references[cell]]:
                found = count_cell(cells.tables, group, lists, cells.references[cell], 0)
                store(kept, cell, 0, load(kept, cell, 0) + found)
