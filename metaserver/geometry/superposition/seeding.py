"""The search's first stage: many rough superpositions, found cheaply on beads of several residues."""

from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Motion, fit
from metaserver.geometry.lanes import LANES, absolute, if_less, load, maximum, rough_reciprocal, splat, store
from metaserver.geometry.superposition.moments import merge_into_beads, squared_distance, weighted_moments
from metaserver.geometry.superposition.plans import RATING_SCALES, Plan, Rating
from metaserver.geometry.superposition.tables import (
    MOTION_ROWS,
    Table,
    Workspace,
    best_column,
    load_motion,
    store_motion,
)

_SMALLEST_BEAD, _LARGEST_BEAD, _SHORTEST_WINDOW = 2, 12, 4  # in residues
_GROWTH_SCALE = 2.8  # in Å: about how near a bead must come to join a seed's second fit
_TWIN_LIKENESS, _TWIN_PENALTY = 0.9985, 0.75  # factors on a rating


@inlined
def sow(residues: Table, plan: Plan, space: Workspace) -> None:
    """Fill in a seed for each of the plan's windows, and its ratings."""
    bead_size = min(max(len(residues) // plan.bead_count, _SMALLEST_BEAD), _LARGEST_BEAD)
    beads = merge_into_beads(residues, bead_size, space.beads)
    seeds, weights = space.seeds, space.weights
    # Three loops rather than one, so that the processor starts on the next vector while a fit finishes.
    for column in range(0, seeds.shape[1], LANES):
        _weigh_windows(len(beads), max(_SHORTEST_WINDOW / bead_size, 1), plan.windows, column, weights)
        store_motion(seeds, column, fit(weighted_moments(beads, weights)))
    for column in range(0, seeds.shape[1], LANES):
        _weigh_by_closeness(beads, load_motion(seeds, column), weights)
        store_motion(seeds, column, fit(weighted_moments(beads, weights)))
    for column in range(0, seeds.shape[1], LANES):
        _rate(beads, load_motion(seeds, column), space.ratings, column)


@inlined
def _weigh_windows(bead_count: int, fewest_beads: float, windows: Table, column: int, weights: Table) -> None:
    """1 for the beads in each lane's stretch of the chain, and 0 for the others."""
    size = maximum(load(windows, 0, column) * bead_count, fewest_beads)
    middle = load(windows, 1, column) * (bead_count - size) + (size - 1) / 2
    for bead in range(bead_count):
        store(weights, bead, 0, if_less(size / 2, absolute(middle - bead), 0, 1))


@inlined
def _weigh_by_closeness(beads: Table, motion: Motion, weights: Table) -> None:
    """Draws in whatever else a window's superposition happens to bring near."""
    for bead in range(len(beads)):
        closeness = rough_reciprocal(squared_distance(beads, bead, motion) + _GROWTH_SCALE**2)
        store(weights, bead, 0, closeness * closeness)


@inlined
def _rate(beads: Table, motion: Motion, ratings: Table, column: int) -> None:
    tight_scale, medium_scale, loose_scale = RATING_SCALES
    tight = medium = loose = splat(0)
    for bead in range(len(beads)):
        square = squared_distance(beads, bead, motion)
        tight += rough_reciprocal(square + tight_scale**2)
        medium += rough_reciprocal(square + medium_scale**2)
        loose += rough_reciprocal(square + loose_scale**2)
    store(ratings, Rating.TIGHT.value, column, tight)
    store(ratings, Rating.MEDIUM.value, column, medium)
    store(ratings, Rating.LOOSE.value, column, loose)


@inlined
def shortlist(plan: Plan, space: Workspace) -> None:
    """Fill in the first round's candidates: for each climber in turn, the best seed by its own rating."""
    ratings = space.ratings
    for climber, rating in enumerate(plan.ratings):
        seed = best_column(ratings, rating)
        for row in range(MOTION_ROWS):
            space.candidates[row, climber] = space.seeds[row, seed]
        # Seeds rated all but equally are as a rule the same superposition, so they step back with this one.
        twin_rating = ratings[rating, seed] * _TWIN_LIKENESS
        for column in range(0, ratings.shape[1], LANES):
            values = load(ratings, rating, column)
            store(ratings, rating, column, if_less(values, twin_rating, values, values * _TWIN_PENALTY))
