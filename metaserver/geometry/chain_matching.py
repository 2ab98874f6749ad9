"""Which chain of one model faces which equal chain of another.

The rigid search superposes the models on one couple of chains after another, solves the assignment of all
chains under each, and keeps the lowest RMSD. That is OpenStructure's criterion, without its enumeration.
Large assemblies bend, so where they fit badly a mapping is also grown from neighbour to neighbour.
"""

from math import factorial, prod

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.assignment import cheapest_assignment
from metaserver.geometry.chain_matching_couples import (
    Couples,
    can_superpose,
    centred_chains,
    list_couples,
    measure_couples,
    measure_deviations,
)
from metaserver.geometry.chain_matching_growth import closeness, regrown
from metaserver.geometry.compiling import inlined, njit

_MOST_SEEDS = 144  # every couple of 12 copies
_MOST_ASSIGNMENTS = 16
_FEW_MAPPINGS = factorial(6)  # up to here the rigid search decides alone
_GOOD_FIT = 4.0**2  # Å²
_FORBIDDEN = 1e12


def match_chains(
    ca: Floats, first: Indexes, second: Indexes, chain_starts: Indexes, chain_subunits: Indexes
) -> Indexes:
    """(P, C): `[p, c]` is the chain of model `second[p]` that faces chain c of model `first[p]`.

    Each row permutes chains within their subunits, missing chains included.
    """
    may_bend = prod(map(factorial, np.bincount(chain_subunits))) > _FEW_MAPPINGS
    couples = list_couples(chain_starts, chain_subunits)
    return _match_pairs(*centred_chains(ca, chain_starts), first, second, couples, may_bend)


@njit
def _match_pairs(
    residues: Floats, chains: Floats, first: Indexes, second: Indexes, couples: Couples, may_bend: bool
) -> Indexes:
    mappings = np.empty((len(first), chains.shape[1]), np.intp)
    for pair in range(len(first)):
        mobile, fixed = first[pair], second[pair]
        mapping = np.arange(chains.shape[1])
        if mobile != fixed:
            table = measure_couples(couples, residues[mobile], chains[mobile], residues[fixed], chains[fixed])
            absence, choosers = _allow_for_missing_chains(couples, chains[mobile, :, 3], chains[fixed, :, 3])
            seeds = _choose_seeds(couples, table, chains[mobile])
            bounds, promise = _survey(couples, table, absence, choosers, seeds)
            deviation = _match_rigidly(couples, table, absence, seeds, bounds, mapping)
            if may_bend and deviation > _GOOD_FIT:
                mapping = regrown(couples, table, seeds, promise, mapping)
        for chain, partner in enumerate(mapping):
            mappings[pair, chain] = partner
    return mappings


@inlined
def _allow_for_missing_chains(
    couples: Couples, mobile_sizes: Floats, fixed_sizes: Floats
) -> tuple[Doubles, Indexes]:
    """For each couple: its cost if a chain is missing, else NaN; and its chooser.

    A chain may face a gap only if its model has more copies of it than the other has. The chooser is
    the couple's chain in the model with fewer copies, where every chain must find a partner.
    """
    absence, choosers = np.full(len(couples.mobile), np.nan), np.empty_like(couples.mobile)
    for chain in range(len(mobile_sizes)):
        row, surplus = range(couples.starts[chain], couples.starts[chain + 1]), 0
        for couple in row:
            copy = couples.fixed[couple]
            surplus += int(mobile_sizes[copy] > 0) - int(fixed_sizes[copy] > 0)
        for couple in row:
            partner = couples.fixed[couple]
            choosers[couple] = partner if surplus > 0 else chain
            has_mobile, has_fixed = mobile_sizes[chain] > 0, fixed_sizes[partner] > 0
            if not (has_mobile and has_fixed):
                is_needless = (has_mobile and surplus <= 0) or (has_fixed and surplus >= 0)
                absence[couple] = _FORBIDDEN if is_needless else 0
    return absence, choosers


@inlined
def _choose_seeds(couples: Couples, table: Floats, chains: Floats) -> list[int]:
    """The couples of the first model's largest, most central chains: their order in the file has no say."""
    remoteness = np.zeros(len(chains))
    for chain in range(len(chains)):
        for other in range(len(chains)):
            for axis in range(3):
                remoteness[chain] += chains[other, 3] * (chains[chain, axis] - chains[other, axis]) ** 2
        remoteness[chain] /= chains[chain, 3] ** 2 + 1e-9
    seeds = []
    for _ in range(len(chains)):
        anchor = remoteness.argmin()
        remoteness[anchor] = np.inf
        for couple in range(couples.starts[anchor], couples.starts[anchor + 1]):
            if can_superpose(table, couple):
                seeds.append(couple)
        if len(seeds) >= _MOST_SEEDS:
            break
    return seeds


@inlined
def _survey(
    couples: Couples, table: Floats, absence: Doubles, choosers: Indexes, seeds: list[int]
) -> tuple[Doubles, Doubles]:
    """Let every chooser take its nearest: a lower bound on each seed's cost, and how many chains it fits."""
    bounds, promise = np.zeros(len(seeds)), np.zeros(len(seeds))
    deviations = np.empty((1, table.shape[1]), np.float32)
    cheapest = np.empty(len(couples.weights))
    for index, seed in enumerate(seeds):
        measure_deviations(table, seed, deviations)
        cheapest[:] = np.inf
        for couple, chain in enumerate(choosers):
            cheapest[chain] = min(cheapest[chain], _cost(deviations, absence, couple))
        for chain, weight in enumerate(couples.weights):
            bounds[index] += weight * cheapest[chain]
            promise[index] += weight * closeness(cheapest[chain])
    return bounds, promise


@inlined
def _match_rigidly(
    couples: Couples,
    table: Floats,
    absence: Doubles,
    seeds: list[int],
    bounds: Doubles,
    mapping: Indexes,
) -> float:
    """Put the best mapping into `mapping`, and return its mean squared deviation."""
    costs = np.full((len(mapping), len(mapping)), _FORBIDDEN)
    deviations = np.empty((1, table.shape[1]), np.float32)
    lowest = np.inf
    for _ in range(min(len(seeds), _MOST_ASSIGNMENTS)):
        index = bounds.argmin()
        if bounds[index] >= lowest:
            break
        bounds[index] = np.inf
        measure_deviations(table, seeds[index], deviations)
        for couple, chain in enumerate(couples.mobile):
            costs[chain, couples.fixed[couple]] = couples.weights[chain] * _cost(deviations, absence, couple)
        candidate, total = cheapest_assignment(costs), 0.0
        for chain, partner in enumerate(candidate):
            total += costs[chain, partner]
        if total < lowest:
            lowest = total
            for chain, partner in enumerate(candidate):
                mapping[chain] = partner
    return lowest


@inlined
def _cost(deviations: Floats, absence: Doubles, couple: int) -> float:
    return deviations[0, couple] if np.isnan(absence[couple]) else absence[couple]
