"""Chain mappings for large, noisy assemblies, from superpositions of all chains at once.

A fit on one chain is a few degrees off, which at the far end of a filament is more than a chain's width. So
the models are superposed on a whole mapping, and chains are assigned again, until the mapping stays.

Under noise a neighbour may lie nearer than the right chain, but it is turned the wrong way. A match therefore
costs its error in position plus its error in orientation, each over its mean in the mapping. That is the
likeliest mapping if the two errors are independent and of unknown size.

A *stray* is a chain that fits far worse than the rest. It is left out of the fit and of those means.
"""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.chain_matching.matches import (
    Matches,
    assign,
    measure_deviations,
    measure_errors,
    measure_under,
    superposable,
    superpose_all,
)
from metaserver.geometry.chain_matching.rigid import MAX_COST, NO_LIMIT, Search, closeness
from metaserver.geometry.compiling import inlined, njit

_MAX_STARTS, _MAX_ROUNDS = 12, 8
_CLEARLY_LESS = 0.9999  # rounding must not decide between mappings that a symmetry makes equal
_LEAST_ERROR = 1.0  # Å², so that an exact agreement of one kind does not silence the other
_MAX_RELATIVE_COST = 30.0  # where the mean is 2
_STRAY = 10  # a stray costs over this many times as much as three quarters of the chains
_MAX_STRAYS = 2  # more may be a part that has moved as one, with interfaces of its own
# A shift of register adds a stray, which must outweigh noise. Noise changes the logarithm of a mapping's
# error by about 1 / √chains, and a stray adds this many times as much.
_STRAY_PENALTY = 4.5


class _Fit(NamedTuple):
    mapping: Indexes
    fitted: list[int]  # its matches, without the strays
    strays: int
    error: float


@njit
def refit_on_all_chains(matches: Matches, search: Search, seed_count: int) -> tuple[Indexes, float]:
    """The likeliest mapping, and its mean squared deviation without a few strays."""
    table, deviations, promise = search.table, search.deviations, search.coverage[:seed_count].copy()
    best = _Fit(np.arange(len(matches.weights)), [0], 0, np.inf)
    # Squared deviations bring a filament into register from any seed, unless a stray shifts it.
    best = _try_seeds(matches, search, promise, NO_LIMIT, best)
    if best.strays:  # the right register is then a near one, which bounded costs keep
        measure_under(table, superpose_all(matches, table, best.fitted), deviations)
        for index, seed in enumerate(search.seeds[:seed_count]):
            is_new = best.mapping[matches.mobile[seed]] != matches.fixed[seed]
            promise[index] = is_new * closeness(deviations[0, seed])
        best = _try_seeds(matches, search, promise, MAX_COST, best)
    counted = best.fitted if best.strays <= _MAX_STRAYS else superposable(matches, table, best.mapping)
    measure_under(table, superpose_all(matches, table, counted), deviations)
    return best.mapping, _mean(matches, deviations[0], counted)


@njit
def _try_seeds(matches: Matches, search: Search, promise: Doubles, limit: float, best: _Fit) -> _Fit:
    """The best fit that the most promising seeds lead to, unless the one given is as good."""
    for _ in range(min(len(promise), _MAX_STARTS)):
        index = promise.argmax()
        promise[index] = -1
        measure_deviations(search.table, search.seeds[index], search.deviations)
        fit = _iterate(matches, search, _assigned(matches, search.deviations, limit, search))
        if fit.error < best.error * _CLEARLY_LESS:
            best = fit
    return best


@njit
def _iterate(matches: Matches, search: Search, mapping: Indexes) -> _Fit:
    """The fit at which the product of the two mean errors stops falling."""
    table, costs = search.table, search.deviations  # at first the seed's, which gave the mapping
    errors = np.empty((2, table.shape[1]), np.float32)
    best = _Fit(mapping, [0], 0, np.inf)
    for _ in range(_MAX_ROUNDS):
        mapped = superposable(matches, table, mapping)
        fitted = _without_strays(costs[0], mapped)
        measure_errors(table, superpose_all(matches, table, fitted), errors)
        position, orientation = _mean(matches, errors[0], fitted), _mean(matches, errors[1], fitted)
        strays = len(mapped) - len(fitted)
        error = position * orientation * np.exp(_STRAY_PENALTY * strays / np.sqrt(len(mapped)))
        if not error < best.error:
            break
        best = _Fit(mapping, fitted, strays, error)
        for match in range(len(matches.mobile)):
            costs[0, match] = errors[0, match] / position + errors[1, match] / orientation
        mapping = _assigned(matches, costs, _MAX_RELATIVE_COST, search)
    return best


@inlined
def _without_strays(costs: Floats, mapped: list[int]) -> list[int]:
    kept = []
    for match in mapped:
        threshold, not_far_better = costs[match] / _STRAY - 1, 0
        for other in mapped:
            not_far_better += costs[other] >= threshold
            if 4 * not_far_better > len(mapped):
                kept.append(match)
                break
    return kept


@inlined
def _assigned(matches: Matches, costs: Floats, limit: float, search: Search) -> Indexes:
    assign(matches, costs, limit, search.gap_costs, search.assignment)
    return search.assignment.column_of.copy()


@inlined
def _mean(matches: Matches, errors: Floats, mapped: list[int]) -> float:
    total = weight = 0.0
    for match in mapped:
        total += matches.weights[matches.mobile[match]] * errors[match]
        weight += matches.weights[matches.mobile[match]]
    return total / weight + _LEAST_ERROR
