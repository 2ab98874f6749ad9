"""Finding the residues of one chain that lie near another.

Chains are cut into blocks of LANES residues, and blocks whose bounding spheres are far apart are skipped.
A *strip* is one residue against one block of another chain: the unit that a vector handles.
"""

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Floats, Indexes
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.simd import LANES, Vector, if_less, load, splat, store

INTERFACE_CUTOFF = 8.0  # Å between Cβ atoms, as CASP defines an interface residue


def in_blocks(points: Floats, chain_starts: Indexes) -> tuple[Floats, Indexes, Indexes]:
    """(M, L, 3) points as (M, 3, columns), each chain padded with NaN to whole blocks.

    Also returns each chain's first column, (C + 1,), and each residue's column, (L,).
    """
    lengths = np.diff(chain_starts)
    starts = np.concatenate([[0], np.cumsum(-(-lengths // LANES) * LANES)])
    columns = np.arange(chain_starts[-1]) + np.repeat(starts[:-1] - chain_starts[:-1], lengths)
    return _spread(points, columns, starts[-1]), starts, columns


def interface_residues(cb: Floats, chain_starts: Indexes) -> NDArray[np.bool_]:
    """(M, L) whether each residue lies within 8 Å of another chain."""
    models, starts, columns = in_blocks(cb, chain_starts)
    return _touching(models, starts)[:, columns]


@njit
def _spread(points: Floats, columns: Indexes, width: int) -> Floats:
    models = np.full((len(points), 3, width), np.nan, np.float32)
    for model in range(len(points)):
        for residue, column in enumerate(columns):
            for axis in range(3):
                models[model, axis, column] = points[model, residue, axis]
    return models


@njit
def _touching(models: Floats, starts: Indexes) -> NDArray[np.bool_]:
    touching = np.zeros((len(models), models.shape[2]), np.bool_)
    for index in range(len(models)):
        model = models[index]
        spheres = bounding_spheres(model)
        for chain in range(len(starts) - 1):
            for other in range(len(starts) - 1):
                if other != chain:
                    for column, _ in near_strips(model, spheres, starts, chain, other, INTERFACE_CUTOFF):
                        touching[index, column] = True
    return touching


@inlined
def bounding_spheres(model: Floats) -> Floats:
    """(blocks, 4): centre and radius. An empty block's centre is NaN, so nothing is near it."""
    spheres = np.zeros((model.shape[1] // LANES, 4), np.float32)
    for block, sphere in enumerate(spheres):
        columns, count = range(block * LANES, (block + 1) * LANES), 0
        for column in columns:
            if not np.isnan(model[0, column]):
                count += 1
                for axis in range(3):
                    sphere[axis] += model[axis, column]
        for axis in range(3):
            sphere[axis] /= count
        for column in columns:
            distance = _distance(sphere, model[:, column])
            if distance > sphere[3]:
                sphere[3] = distance
    return spheres


@inlined
def near_strips(
    model: Floats, spheres: Floats, starts: Indexes, chain: int, other: int, cutoff: float
) -> list[tuple[int, int]]:
    """Each (column of `chain`, first column of a block of `other`) with two residues nearer than `cutoff`."""
    strips = []
    nearest = np.empty((1, LANES), np.float32)
    for block in range(starts[chain], starts[chain + 1], LANES):
        for other_block in range(starts[other], starts[other + 1], LANES):
            sphere, other_sphere = spheres[block // LANES], spheres[other_block // LANES]
            if _distance(sphere, other_sphere) < sphere[3] + other_sphere[3] + cutoff:
                store(nearest, 0, 0, _nearest_squared(model, block, other_block))
                for lane in range(LANES):
                    if nearest[0, lane] < cutoff * cutoff:
                        strips.append((block + lane, other_block))
    return strips


@inlined
def squared_distances(model: Floats, column: int, block: int) -> Vector:
    """From one residue to each residue of a block; NaN where either is missing."""
    x = load(model, 0, block) - model[0, column]
    y = load(model, 1, block) - model[1, column]
    z = load(model, 2, block) - model[2, column]
    return x * x + y * y + z * z


@inlined
def _nearest_squared(model: Floats, block: int, other_block: int) -> Vector:
    nearest = splat(np.inf)
    for column in range(other_block, other_block + LANES):
        squared = squared_distances(model, column, block)
        nearest = if_less(squared, nearest, squared, nearest)
    return nearest


@inlined
def _distance(point: Floats, other: Floats) -> float:
    x, y, z = point[0] - other[0], point[1] - other[1], point[2] - other[2]
    return np.sqrt(x * x + y * y + z * z)
