"""The rigid search: the models are superposed on one match after another, and all chains are assigned."""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.chain_matching.assignment import Assignment, new_assignment
from metaserver.geometry.chain_matching.matches import (
    Matches,
    Models,
    assign,
    bounded,
    can_superpose,
    cost_of,
    measure_deviations,
    measure_matches,
    new_table,
)
from metaserver.geometry.compiling import inlined, njit_in_place
from metaserver.geometry.fitting import dot, minus, position
from metaserver.geometry.simd import minimum

_MAX_SEEDS = 144  # every match of 12 copies
_MAX_ASSIGNMENTS = 16
_FORBIDDEN = 1e12
_HALF_CLOSE = 5.0**2  # Å²
NO_LIMIT, MAX_COST = 1e12, 10.0**2  # Å², for a chain however far off it lies
_CLEAR_GAIN = 0.1 * MAX_COST  # for one chain; where none fits well, the lowest RMSD is the better guide


class Search(NamedTuple):
    """What is known of the pair in hand. Allocated once for a batch."""

    table: Floats
    gap_costs: Doubles  # (N,) of a match in which a chain is missing, else NaN
    required: Indexes  # (N,) its chain in the model with fewer copies, where every chain must find a partner
    seeds: Indexes  # (N,) matches to superpose on
    bounds: Doubles  # (N,) each seed's lowest possible cost
    coverage: Doubles  # (N,) and how much of the assembly it fits
    deviations: Floats  # (1, N) room for those under one seed
    by_chain: Doubles  # (C,) room
    assignment: Assignment


def new_search(matches: Matches) -> Search:
    count, chains = len(matches.mobile), len(matches.weights)
    return Search(
        table=new_table(matches),
        gap_costs=np.zeros(count),
        required=np.zeros(count, np.intp),
        seeds=np.zeros(count, np.intp),
        bounds=np.zeros(count),
        coverage=np.zeros(count),
        deviations=new_table(matches, 1),
        by_chain=np.zeros(chains),
        assignment=new_assignment(np.full((chains, chains), _FORBIDDEN)),
    )


@njit_in_place
def match_rigidly(
    matches: Matches, models: Models, mobile: int, fixed: int, search: Search, mapping: Indexes
) -> tuple[int, float]:
    """Fill in the best seed's mapping. Returns the count of seeds, and its mean squared deviation."""
    measure_matches(matches, models, mobile, fixed, search.table)
    _allow_for_missing_chains(matches, models.chains[mobile, :, 3], models.chains[fixed, :, 3], search)
    count = _choose_seeds(matches, models.chains[mobile], search)
    return count, _undercut(matches, search, count, NO_LIMIT, np.inf, mapping)


@inlined
def discount_far_chains(matches: Matches, search: Search, count: int, mapping: Indexes) -> None:
    """Replace the mapping by one that is clearly cheaper when no chain costs over `MAX_COST`."""
    lowest = np.inf
    for seed in search.seeds[:count]:
        if mapping[matches.mobile[seed]] == matches.fixed[seed]:
            measure_deviations(search.table, seed, search.deviations)
            cost = 0.0
            for match, chain in enumerate(matches.mobile):
                if mapping[chain] == matches.fixed[match]:
                    deviation = cost_of(search.deviations, search.gap_costs, match)
                    cost += matches.weights[chain] * bounded(deviation, MAX_COST)
            lowest = min(lowest, cost)
    _undercut(matches, search, count, MAX_COST, lowest - _CLEAR_GAIN * min(matches.weights), mapping)


@inlined
def _undercut(
    matches: Matches, search: Search, count: int, limit: float, lowest: float, mapping: Indexes
) -> float:
    """Fill in the best seed's mapping if it costs less than `lowest`. Returns the lower of the two costs."""
    for index in range(count):
        _rate_seed(matches, index, limit, search)
    for _ in range(min(count, _MAX_ASSIGNMENTS)):
        index = int(search.bounds[:count].argmin())
        if search.bounds[index] >= lowest:
            break
        search.bounds[index] = np.inf
        measure_deviations(search.table, search.seeds[index], search.deviations)
        cost = assign(matches, search.deviations, limit, search.gap_costs, search.assignment)
        if cost < lowest:
            lowest = cost
            for chain, partner in enumerate(search.assignment.column_of):
                mapping[chain] = partner
    return lowest


@inlined
def _allow_for_missing_chains(
    matches: Matches, mobile_sizes: Floats, fixed_sizes: Floats, search: Search
) -> None:
    """A chain may be mapped to a missing one only if its model has more copies of it than the other has."""
    for chain in range(len(mobile_sizes)):
        row, surplus = range(matches.starts[chain], matches.starts[chain + 1]), 0
        for match in row:
            copy = matches.fixed[match]
            surplus += int(mobile_sizes[copy] > 0) - int(fixed_sizes[copy] > 0)
        for match in row:
            partner = matches.fixed[match]
            search.required[match] = partner if surplus > 0 else chain
            has_mobile, has_fixed = mobile_sizes[chain] > 0, fixed_sizes[partner] > 0
            is_needless = (has_mobile and surplus <= 0) or (has_fixed and surplus >= 0)
            search.gap_costs[match] = np.nan if has_mobile and has_fixed else _FORBIDDEN * is_needless


@inlined
def _choose_seeds(matches: Matches, chains: Floats, search: Search) -> int:
    """The matches of the first model's largest, most central chains: their order in the file has no say."""
    eccentricity, count = search.by_chain, 0
    for chain in range(len(chains)):
        total = 0.0
        for other in range(len(chains)):
            gap = minus(position(chains, chain), position(chains, other))
            total += chains[other, 3] * dot(gap, gap)
        eccentricity[chain] = total / (chains[chain, 3] ** 2 + 1e-9)
    for _ in range(len(chains)):
        anchor = eccentricity.argmin()
        eccentricity[anchor] = np.inf
        for match in range(matches.starts[anchor], matches.starts[anchor + 1]):
            # An anchor comes twice only where absurd coordinates leave nothing to order them by.
            if can_superpose(search.table, match) and count < len(search.seeds):
                search.seeds[count], count = match, count + 1
        if count >= _MAX_SEEDS:
            break
    return count


@inlined
def _rate_seed(matches: Matches, index: int, limit: float, search: Search) -> None:
    """Fill in its bound and its coverage, with each required chain on its nearest."""
    measure_deviations(search.table, search.seeds[index], search.deviations)
    cheapest, bound, coverage = search.by_chain, 0.0, 0.0
    for chain in range(len(cheapest)):
        cheapest[chain] = np.inf
    for match in range(len(search.required)):
        required = np.uintp(search.required[match])
        cheapest[required] = minimum(cost_of(search.deviations, search.gap_costs, match), cheapest[required])
    for chain, weight in enumerate(matches.weights):
        bound += weight * bounded(cheapest[chain], limit)
        coverage += weight * closeness(cheapest[chain])
    search.bounds[index], search.coverage[index] = bound, coverage


@inlined
def closeness(deviation: float) -> float:
    """From 1 for chains that coincide towards 0."""
    return _HALF_CLOSE / (_HALF_CLOSE + deviation)
