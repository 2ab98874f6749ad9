"""The search's second stage: each climber improves a seed by weighing the residues anew and fitting again."""

from typing import NamedTuple

from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Motion, fit
from metaserver.geometry.lanes import LANES, Vector, if_less, load, rough_reciprocal, store
from metaserver.geometry.superposition.moments import squared_distance, weighted_moments
from metaserver.geometry.superposition.plans import Plan
from metaserver.geometry.superposition.scores import record_counts, record_smooth_sums
from metaserver.geometry.superposition.tables import Table, Workspace, load_motion, store_motion


class Pull(NamedTuple):
    """A residue at squared distance s weighs 1 / (s + reach)², plus `base + slope * s` if s is within reach.

    A fit on the first term alone never lowers a sum like TM-score's. The second serves the counts: it
    favours residues near the cutoff, which are the ones to win or lose.
    """

    reach: Vector  # in Å²
    base: Vector
    slope: Vector


@inlined
def climb(residues: Table, d0: float, plan: Plan, space: Workspace) -> None:
    """From the first round's candidates, fill in each later round's, and the scores of them all."""
    rounds, climbers = plan.radii.shape
    for step in range(rounds):
        for climber in range(0, climbers, LANES):
            column = step * climbers + climber
            _weigh(residues, load_motion(space.candidates, column), _pull(plan, step, climber, d0), space)
            store_motion(space.candidates, column + climbers, fit(weighted_moments(residues, space.weights)))
            record_counts(len(residues), space, column)
    # Counts come and go, but smooth sums rise from round to round, so only the last are worth taking.
    for column in range(rounds * climbers, (rounds + 1) * climbers, LANES):
        record_smooth_sums(residues, d0, space, column)
        record_counts(len(residues), space, column)


@inlined
def _pull(plan: Plan, step: int, climber: int, d0: float) -> Pull:
    radius = load(plan.radii, step, climber) + load(plan.radii_in_d0, step, climber) * d0
    reach = radius * radius
    unit = 1 / (reach * reach)  # the smooth term at distance 0
    centre_grip, rim_grip = load(plan.grips, 0, climber), load(plan.grips, 1, climber)
    return Pull(reach, centre_grip * unit, (rim_grip - centre_grip) * unit / reach)


@inlined
def _weigh(residues: Table, motion: Motion, pull: Pull, space: Workspace) -> None:
    """Fill in each residue's weight and squared distance."""
    for row in range(len(residues)):
        square = squared_distance(residues, row, motion)
        closeness = rough_reciprocal(square + pull.reach)
        grip = if_less(square, pull.reach, pull.base + pull.slope * square, 0)
        store(space.weights, row, 0, closeness * closeness + grip)
        store(space.squares, row, 0, square)
