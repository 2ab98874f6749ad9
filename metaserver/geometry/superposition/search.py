"""The compiled entry points: the search over a batch of pairs, and distances under its results."""

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.compiling import inlined, njit_in_place
from metaserver.geometry.fitting import Matrix, Point, Transform, dot, position
from metaserver.geometry.superposition.goals import GOALS
from metaserver.geometry.superposition.refinement import refine, start_from_best, start_from_seeds
from metaserver.geometry.superposition.residues import (
    Layouts,
    Pair,
    lay_out_model,
    match_residues,
    squared_gap,
)
from metaserver.geometry.superposition.scores import best_so_far
from metaserver.geometry.superposition.seeding import fit_seeds
from metaserver.geometry.superposition.settings import SearchSettings
from metaserver.geometry.superposition.tables import PAIRS_AT_ONCE, TRANSFORM_FIELDS, Table, Workspace, place


@njit_in_place
def search_pairs(
    models: Floats,
    pairs: Indexes,
    d0: Floats,
    chosen: Indexes,
    settings: SearchSettings,
    layouts: Layouts,
    space: Workspace,
    sums: Doubles,
    transforms: Doubles,
) -> None:
    """For the `chosen` pairs, improve on `sums` (P, GOALS) and, unless empty, `transforms` (P, GOALS, 4, 3).

    The pairs are taken a few at a time: first their refinements from seeds, then those from their best fits.
    A transform is a rotation's three rows, then a translation.
    """
    for start in range(0, len(chosen), PAIRS_AT_ONCE):
        some, first = chosen[start : start + PAIRS_AT_ONCE], 0
        for is_seeded in True, False:
            count = 0
            for slot, index in enumerate(some):
                if is_seeded:
                    pair = _begin(models, pairs[index], d0[index], slot, settings, layouts, space)
                    if pair.residues:
                        count = start_from_seeds(
                            slot, fit_seeds(pair, settings, space), count, settings, space
                        )
                elif space.pairs[slot].residues:
                    count = start_from_best(slot, first, count, settings, space)
            first = refine(layouts.points, first, count, settings, space)
        for slot, index in enumerate(some):
            origins = position(layouts.origins, pairs[index, 0]), position(layouts.origins, pairs[index, 1])
            for goal in range(GOALS):
                total, best = best_so_far(slot, goal, space)
                if len(transforms) and total > sums[index, goal]:
                    _export_transform(space.candidates, best, *origins, transforms[index, goal])
                sums[index, goal] = max(sums[index, goal], total)


@inlined
def _begin(
    models: Floats,
    both: Indexes,
    d0: float,
    slot: int,
    settings: SearchSettings,
    layouts: Layouts,
    space: Workspace,
) -> Pair:
    for model in both:
        lay_out_model(models, model, settings, layouts)
    pair, kept = match_residues(models, both[0], both[1], slot, settings, layouts), space.pairs[slot]
    kept.mobile, kept.fixed, kept.residues, kept.d0 = pair.mobile, pair.fixed, pair.residues, d0
    for goal in range(GOALS):
        space.best[slot, goal] = 0
    return pair


@inlined
def _export_transform(
    candidates: Table, record: int, mobile_origin: Point, fixed_origin: Point, transform: Doubles
) -> None:
    """Copy a candidate out, for coordinates that are not measured from the models' centres."""
    for field in range(TRANSFORM_FIELDS):
        transform[field // 3, field % 3] = candidates[place(record, field)]
    for axis in range(3):
        transform[3, axis] += fixed_origin[axis] - dot(position(transform, axis), mobile_origin)


@njit_in_place
def measure_pairs(models: Floats, pairs: Indexes, transforms: Doubles, squares: Floats) -> None:
    """Fill in `squares` (P, L) with each residue's squared distance under its pair's transform (P, 4, 3)."""
    for pair in range(len(pairs)):
        mobile, fixed, transform = models[pairs[pair, 0]], models[pairs[pair, 1]], transforms[pair]
        rotation = Matrix(position(transform, 0), position(transform, 1), position(transform, 2))
        moving = Transform(rotation, position(transform, 3))
        for residue in range(len(mobile)):
            squares[pair, residue] = squared_gap(position(mobile, residue), position(fixed, residue), moving)
