"""The search's second stage: each seed is improved by weighing the residues anew and fitting again."""

from typing import NamedTuple

from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Transform, fit
from metaserver.geometry.simd import LANES, Vector, if_less, load, rough_reciprocal, store
from metaserver.geometry.superposition.moments import squared_distance, weighted_moments
from metaserver.geometry.superposition.scores import record_counts, record_smooth_sums
from metaserver.geometry.superposition.settings import SearchSettings
from metaserver.geometry.superposition.tables import Table, Workspace, load_transform, store_transform


class Weighting(NamedTuple):
    """A residue at squared distance s weighs 1 / (s + radius²)², plus `base + slope * s` within the radius.

    A fit on the first term alone never lowers a sum like TM-score's. The second serves the counts: it
    favours residues near the cutoff, which are the ones to win or lose.
    """

    squared_radius: Vector  # in Å²
    base: Vector
    slope: Vector


@inlined
def refine(residues: Table, d0: float, settings: SearchSettings, space: Workspace) -> None:
    """From the first round's candidates, fill in each later round's, and the scores of them all."""
    rounds, refinements = settings.radii.shape
    for step in range(rounds):
        for refinement in range(0, refinements, LANES):
            column = step * refinements + refinement
            _weigh(
                residues,
                load_transform(space.candidates, column),
                _weighting(settings, step, refinement, d0),
                space,
            )
            store_transform(
                space.candidates, column + refinements, fit(weighted_moments(residues, space.weights))
            )
            record_counts(len(residues), space, column)
    # Counts come and go, but smooth sums rise from round to round, so only the last are worth taking.
    for column in range(rounds * refinements, (rounds + 1) * refinements, LANES):
        record_smooth_sums(residues, d0, space, column)
        record_counts(len(residues), space, column)


@inlined
def _weighting(settings: SearchSettings, step: int, refinement: int, d0: float) -> Weighting:
    radius = load(settings.radii, step, refinement) + load(settings.radii_in_d0, step, refinement) * d0
    squared_radius = radius * radius
    unit = 1 / (squared_radius * squared_radius)  # the smooth term at distance 0
    centre_bonus, edge_bonus = load(settings.bonuses, 0, refinement), load(settings.bonuses, 1, refinement)
    return Weighting(squared_radius, centre_bonus * unit, (edge_bonus - centre_bonus) * unit / squared_radius)


@inlined
def _weigh(residues: Table, transform: Transform, weighting: Weighting, space: Workspace) -> None:
    """Fill in each residue's weight and squared distance."""
    for row in range(len(residues)):
        square = squared_distance(residues, row, transform)
        closeness = rough_reciprocal(square + weighting.squared_radius)
        bonus = if_less(square, weighting.squared_radius, weighting.base + weighting.slope * square, 0)
        store(space.weights, row, 0, closeness * closeness + bonus)
        store(space.squares, row, 0, square)
