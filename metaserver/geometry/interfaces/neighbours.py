"""Finding the residues of one chain that lie near another.

Chains are cut into blocks of LANES residues, and blocks whose bounding spheres are far apart are skipped.
A *strip* is one residue against one block of another chain: the unit that a vector handles.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.simd import LANES, Vector, if_less, lane_value, splat
from metaserver.geometry.spheres import enclose, near_spheres, squared_distances


def in_blocks(points: Floats, chain_starts: Indexes) -> tuple[Floats, Indexes, Indexes]:
    """(M, L, 3) points as (M, 3, columns), each chain padded with NaN to whole blocks.

    Also returns each chain's first column, (C + 1,), and each residue's column, (L,).
    """
    lengths = np.diff(chain_starts)
    starts = np.concatenate([[0], np.cumsum(-(-lengths // LANES) * LANES)])
    columns = np.arange(chain_starts[-1]) + np.repeat(starts[:-1] - chain_starts[:-1], lengths)
    return _spread(points, columns, starts[-1]), starts, columns


def interface_residues(
    cb: Floats, chain_starts: Indexes, cutoffs: Doubles, sides: Sequence[Sequence[int]] | None = None
) -> NDArray[np.bool_]:
    """(M, L) whether each residue is near another chain or, given two sides, near the other side.

    `cutoffs` (C, C) says how near, for each two chains.
    """
    models, starts, columns = in_blocks(cb, chain_starts)
    are_opposite = np.zeros(cutoffs.shape, bool) if sides else ~np.eye(len(cutoffs), dtype=bool)
    if sides:
        are_opposite[np.ix_(*sides)] = True
    return _touching(models, starts, cutoffs * (are_opposite | are_opposite.T))[:, columns]


@njit
def _spread(points: Floats, columns: Indexes, width: int) -> Floats:
    models = np.full((len(points), 3, width), np.nan, np.float32)
    for model in range(len(points)):
        for residue, column in enumerate(columns):
            for axis in range(3):
                models[model, axis, column] = points[model, residue, axis]
    return models


@njit
def _touching(models: Floats, starts: Indexes, cutoffs: Doubles) -> NDArray[np.bool_]:
    touching = np.zeros((len(models), models.shape[2]), np.bool_)
    for index in range(len(models)):
        model = models[index]
        spheres = block_spheres(model)
        for chain in range(len(starts) - 1):
            for other in range(len(starts) - 1):
                cutoff = cutoffs[chain, other]
                if cutoff > 0:
                    for column, _ in near_strips(model, spheres, starts, chain, other, cutoff):
                        touching[index, column] = True
    return touching


@inlined
def block_spheres(model: Floats) -> Floats:
    spheres = np.empty((4, model.shape[1] // LANES + LANES), np.float32)
    enclose(model, np.arange(0, model.shape[1] + 1, LANES), spheres)
    return spheres


@inlined
def near_strips(
    model: Floats, spheres: Floats, starts: Indexes, chain: int, other: int, cutoff: float
) -> list[tuple[int, int]]:
    """Each (column of `chain`, first column of a block of `other`) with two residues nearer than `cutoff`."""
    strips = []
    first, last = starts[other] // LANES, starts[other + 1] // LANES
    near = np.empty(last - first, np.intp)
    for block in range(starts[chain], starts[chain + 1], LANES):
        for index in range(near_spheres(spheres, block // LANES, spheres, first, last, cutoff, near)):
            nearest = _nearest_squared(model, block, near[index] * LANES)
            for lane in range(LANES):
                if lane_value(nearest, lane) < cutoff * cutoff:
                    strips.append((block + lane, near[index] * LANES))
    return strips


@inlined
def _nearest_squared(model: Floats, block: int, other_block: int) -> Vector:
    nearest = splat(np.inf)
    for column in range(other_block, other_block + LANES):
        squared = squared_distances(model, column, model, block)
        nearest = if_less(squared, nearest, squared, nearest)
    return nearest
