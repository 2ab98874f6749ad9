"""Refinements: each improves one superposition by weighing the residues anew and fitting again.

Those of a few pairs take their rounds together, since LANES fits cost as much as one.
"""

from typing import Any

import numpy as np

from metaserver.geometry.arrays import Floats
from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Transform, fit
from metaserver.geometry.simd import (
    LANES,
    if_less,
    lane_sums,
    lane_value,
    minimum,
    rough_reciprocal,
    splat,
    store,
    whole_vectors,
)
from metaserver.geometry.superposition.goals import CUTOFFS, Goal
from metaserver.geometry.superposition.residues import (
    Pair,
    count_segments,
    half_of_moments,
    squared_distances,
)
from metaserver.geometry.superposition.scores import (
    Counts,
    add_counts,
    best_so_far,
    record_counts,
    record_smooth_sums,
)
from metaserver.geometry.superposition.seeding import best_seed, mark_down_near, squared_gyration_radius
from metaserver.geometry.superposition.settings import (
    LONG_EXPONENT,
    MORE_ROUNDS,
    RISE,
    SHORT_EXPONENT,
    USUAL_LENGTH,
    SearchSettings,
)
from metaserver.geometry.superposition.tables import (
    FIELDS,
    Workspace,
    copy_transform,
    load_moments,
    one_transform,
    place,
    store_transforms,
)

# For each goal, the count that a better fit near its best one could hardly pass.
_ALL, _WITHIN_8 = -1, Goal.WITHIN_8.value
_CEILINGS = (
    Goal.WITHIN_1.value,
    Goal.WITHIN_2.value,
    Goal.WITHIN_4.value,
    _WITHIN_8,
    _WITHIN_8,
    _ALL,
    _ALL,
    _WITHIN_8,
    _WITHIN_8,
)


@inlined
def start_from_seeds(slot: int, seeds: int, count: int, settings: SearchSettings, space: Workspace) -> int:
    """Each refinement in turn takes the best seed by its rating, unless that is too far behind the first.

    `count` are under way already. Returns how many are now.
    """
    residues, ratings = space.pairs[slot].residues, space.ratings
    effort, extent = _effort(residues), squared_gyration_radius(count_segments(residues, settings), space)
    highest = (
        best_seed(ratings, 0, seeds)[1],
        best_seed(ratings, 1, seeds)[1],
        best_seed(ratings, 2, seeds)[1],
    )
    for index in range(settings.seeded):
        refinement = settings.refinements[index]
        seed, rating = best_seed(ratings, refinement.rating, seeds)
        least = 1 - (1 - refinement.threshold) * effort if refinement.threshold else 0
        if index == 0 or rating >= least * highest[refinement.rating]:
            copy_transform(space.seeds, seed, space.candidates, count)
            mark_down_near(seed, refinement.rating, seeds, extent, space)
            _set_running(space.running[count], slot, index, refinement.rounds)
            count += 1
    return count


@inlined
def start_from_best(slot: int, first: int, count: int, settings: SearchSettings, space: Workspace) -> int:
    """Each refinement takes its goal's best candidate, for more rounds the more there is to gain."""
    residues = space.pairs[slot].residues
    worth = _effort(residues) / residues
    for index in range(settings.seeded, len(settings.refinements)):
        refinement = settings.refinements[index]
        total, best = best_so_far(slot, refinement.goal, space)
        ceiling = _CEILINGS[refinement.goal]
        room = (residues if ceiling == _ALL else best_so_far(slot, ceiling, space)[0]) - total
        rounds = int(minimum(np.sqrt(max(room, 0) * worth / refinement.threshold), refinement.rounds))
        if rounds:
            copy_transform(space.candidates, best, space.candidates, first + count)
            _set_running(space.running[count], slot, index, rounds)
            count += 1
    return count


@inlined
def _effort(residues: int) -> float:
    """In a short chain each residue is worth more of a score, and a round costs less."""
    return (USUAL_LENGTH / residues) ** (LONG_EXPONENT if residues > USUAL_LENGTH else SHORT_EXPONENT)


@inlined
def _set_running(running: Any, slot: int, refinement: int, rounds: int) -> None:
    running.slot, running.refinement, running.rounds = slot, refinement, rounds


@inlined
def refine(points: Floats, first: int, count: int, settings: SearchSettings, space: Workspace) -> int:
    """Run `count` refinements, whose candidates begin at the record `first`. Returns the next free record."""
    step = 0
    while count:
        unfinished = 0
        for lane in range(count):
            running = space.running[lane]
            slot, index, rounds = running.slot, running.refinement, running.rounds
            shared, refinement = space.pairs[slot], settings.refinements[index]
            is_seeded = index < settings.seeded
            residues = min(shared.residues, settings.sample) if is_seeded and rounds else shared.residues
            pair = Pair(points, shared.mobile, shared.fixed, residues)
            transform = one_transform(space.candidates, first + lane)
            counts = _weigh(pair, transform, refinement, rounds, shared.d0, space)
            if residues == shared.residues:
                rise = record_counts(counts, slot, first + lane, refinement.goal, space)
                if not is_seeded and step + MORE_ROUNDS <= settings.most_rounds:
                    rounds = max(rounds, MORE_ROUNDS * (rise > RISE * residues))
            if rounds:
                _take_moments(pair, unfinished, space)
                _set_running(space.running[unfinished], slot, index, rounds - 1)
                unfinished += 1
            elif is_seeded or refinement.goal >= len(CUTOFFS):
                # Counts come and go, but smooth sums rise from round to round, so only the last are taken.
                record_smooth_sums(residues, shared.d0, slot, first + lane, space)
        first, count, step = first + whole_vectors(count), unfinished, step + 1
        for lane in range(0, count, LANES):
            store_transforms(space.candidates, first + lane, fit(load_moments(space.moments, lane)))
    return first


@inlined
def _weigh(
    pair: Pair, transform: Transform, refinement: Any, rounds: int, d0: float, space: Workspace
) -> Counts:
    """Fill in each residue's squared distance s and its weight, and count those within the cutoffs.

    The weight is 1 / (1 + s / radius²)², and more within the radius. A fit on that term alone never lowers a
    sum like TM-score's. The rest serves the counts: it favours residues near the cutoff, which are the ones
    to win or lose.
    """
    radius = refinement.last_radius + refinement.radius_step * max(rounds - 1, 0)
    edge = splat((radius * d0 if refinement.goal == Goal.TM.value else radius) ** 2)
    unit = rough_reciprocal(edge)
    centre = refinement.centre_bonus * unit * unit
    slope = (refinement.edge_bonus * unit * unit - centre) * unit
    counts = (0, 0, 0, 0, 0, 0)
    for column in range(0, pair.residues, LANES):
        squares = squared_distances(pair, column, transform)
        closeness, bonus = (
            rough_reciprocal(squares + edge),
            if_less(squares, edge, centre + slope * squares, 0),
        )
        store(space.squares, 0, column, squares)
        store(space.weights, 0, column, closeness * closeness + bonus)
        counts = add_counts(counts, squares)
    return counts


@inlined
def _take_moments(pair: Pair, record: int, space: Workspace) -> None:
    first = lane_sums(half_of_moments(pair, space.weights, 0, pair.residues, LANES, 0))
    last = lane_sums(half_of_moments(pair, space.weights, 0, pair.residues, LANES, 1))
    for field in range(FIELDS // 2):
        space.moments[place(record, field)] = lane_value(first, field)
        space.moments[place(record, FIELDS // 2 + field)] = lane_value(last, field)
