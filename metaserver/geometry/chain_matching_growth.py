"""Chain mappings for assemblies that no single superposition fits: bent filaments, open rings, stray chains.

From one couple, the mapping grows by the couple that fits best under the superposition of any couple
taken so far. That is as a rule a neighbour, so errors do not add up with distance.
"""

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.chain_matching_couples import Couples, can_superpose, measure_deviations
from metaserver.geometry.compiling import inlined, njit

_MOST_GROWTHS = 8
_HALF_CLOSE = 5.0**2  # Å²
_CLEARLY_BETTER = 1.05


@inlined
def closeness(deviation: float) -> float:
    """From 1 for chains that coincide towards 0."""
    return _HALF_CLOSE / (_HALF_CLOSE + deviation)


@njit
def regrown(couples: Couples, table: Floats, seeds: list[int], promise: Doubles, mapping: Indexes) -> Indexes:
    """The best mapping grown from the most promising seeds, if it clearly beats the one given."""
    best = _CLEARLY_BETTER * _local_agreement(couples, table, mapping)
    for _ in range(_MOST_GROWTHS):
        if len(seeds) == 0 or promise.max() < 0:
            break
        grown = _grow(couples, table, seeds[promise.argmax()])
        for index, seed in enumerate(seeds):
            if grown[couples.mobile[seed]] == couples.fixed[seed]:
                promise[index] = -1  # it would grow into much the same
        agreement = _local_agreement(couples, table, grown)
        if agreement > best:
            best, mapping = agreement, grown
    return mapping


@inlined
def _grow(couples: Couples, table: Floats, couple: int) -> Indexes:
    mapping = np.empty(len(couples.weights), np.intp)
    deviations = np.empty((1, table.shape[1]), np.float32)
    lowest = np.full(len(couples.mobile), np.inf, np.float32)
    open_couples = np.arange(len(couples.mobile))
    while len(open_couples):
        chain, partner = couples.mobile[couple], couples.fixed[couple]
        mapping[chain] = partner
        if can_superpose(table, couple):
            measure_deviations(table, couple, deviations)
        count = 0
        for other in open_couples:
            if couples.mobile[other] != chain and couples.fixed[other] != partner:
                lowest[other] = min(lowest[other], deviations[0, other])
                if count == 0 or lowest[other] < lowest[couple]:
                    couple = int(other)
                open_couples[count] = other
                count += 1
        open_couples = open_couples[:count]
    return mapping


@njit
def _local_agreement(couples: Couples, table: Floats, mapping: Indexes) -> float:
    """How close the other chains come when each mapped couple is superposed in turn."""
    mapped = [
        couple for couple, chain in enumerate(couples.mobile) if mapping[chain] == couples.fixed[couple]
    ]
    deviations = np.empty((1, table.shape[1]), np.float32)
    agreement = 0.0
    for seed in mapped:
        if can_superpose(table, seed):
            measure_deviations(table, seed, deviations)
            for couple in mapped:
                if couple != seed:
                    agreement += couples.weights[couples.mobile[couple]] * closeness(deviations[0, couple])
    return agreement
