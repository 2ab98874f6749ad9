"""Chain mappings for large, noisy assemblies, from superpositions of all chains at once.

A fit on one chain is a few degrees off, which at the far end of a filament is more than a chain's width. So
the models are superposed on a whole mapping, and chains are assigned again, until the mapping stays.

Under noise a neighbour may lie nearer than the right chain, but it is turned the wrong way. A match therefore
costs its error in position plus its error in orientation, each over its mean in the mapping. That is the
likeliest mapping if the two errors are independent and of unknown size.
"""

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes
from metaserver.geometry.chain_matching.matches import (
    Matches,
    assign,
    measure_deviations,
    measure_errors,
    measure_under,
    superposable,
    superpose_all,
)
from metaserver.geometry.chain_matching.rigid import Search
from metaserver.geometry.compiling import inlined, njit

_MAX_STARTS, _MAX_ROUNDS = 12, 8
_CLEARLY_LESS = 0.9999  # rounding must not decide between mappings that a symmetry makes equal
_LEAST_ERROR = 1.0  # Å², so that an exact agreement of one kind does not silence the other


@njit
def refit_on_all_chains(matches: Matches, search: Search, seed_count: int) -> tuple[Indexes, float]:
    """The likeliest mapping that the seeds of most coverage lead to, and its mean squared deviation."""
    table, deviations, untried = search.table, search.deviations, search.coverage[:seed_count].copy()
    mapping, lowest = np.arange(len(matches.weights)), np.inf
    for _ in range(min(seed_count, _MAX_STARTS)):
        index = untried.argmax()
        untried[index] = -1
        measure_deviations(table, search.seeds[index], deviations)
        candidate, error = _iterate(matches, search, _assigned(matches, deviations, search))
        if error < lowest * _CLEARLY_LESS:
            mapping, lowest = candidate, error
    mapped = superposable(matches, table, mapping)
    measure_under(table, superpose_all(matches, table, mapped), deviations)
    return mapping, _mean(matches, deviations[0], mapped)


@njit
def _iterate(matches: Matches, search: Search, mapping: Indexes) -> tuple[Indexes, float]:
    """The mapping at which the product of the two mean errors stops falling, and that product."""
    table = search.table
    errors, costs = np.empty((2, table.shape[1]), np.float32), np.empty((1, table.shape[1]), np.float32)
    best, lowest = mapping, np.inf
    for _ in range(_MAX_ROUNDS):
        mapped = superposable(matches, table, mapping)
        measure_errors(table, superpose_all(matches, table, mapped), errors)
        position, orientation = _mean(matches, errors[0], mapped), _mean(matches, errors[1], mapped)
        if not position * orientation < lowest:
            break
        best, lowest = mapping, position * orientation
        for match in range(len(matches.mobile)):
            costs[0, match] = errors[0, match] / position + errors[1, match] / orientation
        mapping = _assigned(matches, costs, search)
    return best, lowest


@inlined
def _assigned(matches: Matches, costs: Floats, search: Search) -> Indexes:
    assign(matches, costs, search.gap_costs, search.assignment)
    return search.assignment.column_of.copy()


@inlined
def _mean(matches: Matches, errors: Floats, mapped: list[int]) -> float:
    total = weight = 0.0
    for match in mapped:
        total += matches.weights[matches.mobile[match]] * errors[match]
        weight += matches.weights[matches.mobile[match]]
    return total / weight + _LEAST_ERROR
