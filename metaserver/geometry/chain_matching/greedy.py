"""Chain mappings for assemblies that no single superposition fits: bent filaments, open rings, stray chains.

From one match, the mapping grows by the match that fits best under the superposition of any match
taken so far. That is as a rule a neighbour, so errors do not add up with distance.
"""

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.chain_matching.matches import (
    Matches,
    can_superpose,
    measure_deviations,
    superposable,
)
from metaserver.geometry.chain_matching.rigid import closeness
from metaserver.geometry.compiling import inlined, njit

_MAX_EXTENSIONS = 8
_CLEARLY_BETTER = 1.05


@njit
def extend_greedily(
    matches: Matches, table: Floats, seeds: Indexes, coverage: Doubles, mapping: Indexes
) -> Indexes:
    """The best mapping grown from the most promising seeds, if it clearly beats the one given."""
    best = _CLEARLY_BETTER * _agreement(matches, _local_deviations(matches, table, mapping))
    for _ in range(_MAX_EXTENSIONS):
        if len(seeds) == 0 or coverage.max() < 0:
            break
        grown = _extend(matches, table, seeds[coverage.argmax()])
        for index, seed in enumerate(seeds):
            if grown[matches.mobile[seed]] == matches.fixed[seed]:
                coverage[index] = -1  # it would grow into much the same
        agreement = _agreement(matches, _local_deviations(matches, table, grown))
        if agreement > best:
            best, mapping = agreement, grown
    return mapping


@inlined
def _extend(matches: Matches, table: Floats, match: int) -> Indexes:
    mapping = np.empty(len(matches.weights), np.intp)
    deviations = np.empty((1, table.shape[1]), np.float32)
    lowest = np.full(len(matches.mobile), np.inf, np.float32)
    open_matches = np.arange(len(matches.mobile))
    while len(open_matches):
        chain, partner = matches.mobile[match], matches.fixed[match]
        mapping[chain] = partner
        if can_superpose(table, match):
            measure_deviations(table, match, deviations)
        count = 0
        for other in open_matches:
            if matches.mobile[other] != chain and matches.fixed[other] != partner:
                lowest[other] = min(lowest[other], deviations[0, other])
                if count == 0 or lowest[other] < lowest[match]:
                    match = int(other)
                open_matches[count] = other
                count += 1
        open_matches = open_matches[:count]
    return mapping


@njit
def _local_deviations(matches: Matches, table: Floats, mapping: Indexes) -> Doubles:
    """(C, C) each chain's deviation when each other is superposed on its partner; infinite without one."""
    local = np.full((len(mapping), len(mapping)), np.inf)
    deviations = np.empty((1, table.shape[1]), np.float32)
    mapped = superposable(matches, table, mapping)
    for seed in mapped:
        measure_deviations(table, seed, deviations)
        for match in mapped:
            if match != seed:
                local[matches.mobile[seed], matches.mobile[match]] = deviations[0, match]
    return local


@inlined
def local_noise(matches: Matches, table: Floats, mapping: Indexes) -> float:
    """The typical deviation of a chain's best neighbour: a harmonic mean, which stray chains hardly move."""
    total = count = 0.0
    for row in _local_deviations(matches, table, mapping):
        if row.min() < np.inf:
            total, count = total + 1 / (abs(row.min()) + 1), count + 1
    return count / total if count else 0.0


@inlined
def _agreement(matches: Matches, local: Doubles) -> float:
    total = 0.0
    for row in local:
        for chain, deviation in enumerate(row):
            total += matches.weights[chain] * closeness(deviation)
    return total
