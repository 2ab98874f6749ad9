"""The compiled entry points: the search over a batch of pairs, and distances under its results."""

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.fitting import Matrix, Point, dot, minus, rotated, scaled
from metaserver.geometry.superposition.goals import GOALS
from metaserver.geometry.superposition.moments import is_present, match_residues, position
from metaserver.geometry.superposition.refinement import refine
from metaserver.geometry.superposition.seeding import fit_seeds, select_seeds
from metaserver.geometry.superposition.settings import SearchSettings
from metaserver.geometry.superposition.tables import TRANSFORM_ROWS, Table, best_column, new_workspace


@njit
def search_pairs(
    models: Floats,
    pairs: Indexes,
    d0: Floats,
    chosen: Indexes,
    settings: SearchSettings,
    sums: Doubles,
    transforms: Doubles,
) -> None:
    """For the `chosen` pairs, improve on `sums` (P, GOALS) and, unless empty, `transforms` (P, GOALS, 4, 3).

    A transform is a rotation's three rows, then a translation.
    """
    space = new_workspace(models.shape[1], settings)
    origins = _origins(models, pairs, chosen)
    for pair in chosen:
        mobile, fixed = pairs[pair, 0], pairs[pair, 1]
        mobile_origin, fixed_origin = position(origins, mobile), position(origins, fixed)
        residues = match_residues(models[mobile], mobile_origin, models[fixed], fixed_origin, space.residues)
        if len(residues) == 0:
            continue
        fit_seeds(residues, settings, space)
        select_seeds(settings, space)
        refine(residues, d0[pair], settings, space)
        for goal in range(GOALS):
            best = best_column(space.scores, goal)
            if space.scores[goal, best] <= sums[pair, goal]:
                continue
            sums[pair, goal] = space.scores[goal, best]
            if len(transforms):
                _export_transform(space.candidates, best, mobile_origin, fixed_origin, transforms[pair, goal])


@inlined
def _origins(models: Floats, pairs: Indexes, chosen: Indexes) -> Floats:
    """(M, 3) the centre of each model in use. The search measures from there, to spare float32's digits."""
    origins = np.zeros((len(models), 3), np.float32)
    done = np.zeros(len(models), np.bool_)
    for pair in chosen:
        for model in pairs[pair, 0], pairs[pair, 1]:
            if not done[model]:
                origins[model, 0], origins[model, 1], origins[model, 2] = _centre(models[model])
                done[model] = True
    return origins


@inlined
def _centre(model: Table) -> Point:
    total, count = Point(0.0, 0.0, 0.0), 0
    for residue in range(len(model)):
        point = position(model, residue)
        if is_present(point):
            total = Point(total.x + point.x, total.y + point.y, total.z + point.z)
            count += 1
    return scaled(total, 1 / max(count, 1))


@inlined
def _export_transform(
    candidates: Table, column: int, mobile_origin: Point, fixed_origin: Point, transform: Doubles
) -> None:
    """Copy a candidate out, for coordinates that are not measured from the models' centres."""
    for row in range(TRANSFORM_ROWS):
        transform[row // 3, row % 3] = candidates[row, column]
    for axis in range(3):
        transform[3, axis] += fixed_origin[axis] - dot(position(transform, axis), mobile_origin)


@njit
def measure_pairs(models: Floats, pairs: Indexes, transforms: Doubles, squares: Floats) -> None:
    """Fill in `squares` (P, L) with each residue's squared distance under its pair's transform (P, 4, 3)."""
    for pair in range(len(pairs)):
        mobile, fixed, transform = models[pairs[pair, 0]], models[pairs[pair, 1]], transforms[pair]
        rotation = Matrix(position(transform, 0), position(transform, 1), position(transform, 2))
        for residue in range(len(mobile)):
            aim = minus(position(fixed, residue), position(transform, 3))
            gap = minus(rotated(position(mobile, residue), rotation), aim)
            squares[pair, residue] = dot(gap, gap)
