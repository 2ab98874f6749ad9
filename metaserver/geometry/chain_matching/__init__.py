"""The mapping between the equal chains of two models.

The rigid search superposes the models on one match of two chains after another, solves the assignment of all
chains under each, and keeps the lowest RMSD. That is OpenStructure's criterion, without its enumeration.
Where a large assembly fits badly, it may be noisy or bent. Fits on all its chains allow for noise.
If they leave far more error than neighbours show, it is bent, and a mapping is grown chain by chain.
"""

from math import factorial, prod

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.chain_matching.greedy import closeness, extend_greedily, local_noise
from metaserver.geometry.chain_matching.matches import (
    FORBIDDEN,
    Matches,
    assign,
    can_superpose,
    centred_chains,
    cost_of,
    list_matches,
    measure_deviations,
    measure_matches,
)
from metaserver.geometry.chain_matching.whole_assembly import refit_on_all_chains
from metaserver.geometry.compiling import inlined, njit

_MAX_SEEDS = 144  # every match of 12 copies
_MAX_ASSIGNMENTS = 16
_FEW_MAPPINGS = factorial(6)  # up to here the rigid search decides alone
_GOOD_FIT = 4.0**2  # Å²
_ONLY_NOISE = 2  # an assembly is not bent if it deviates as a whole under this many times as much as locally


def match_chains(
    ca: Floats, first: Indexes, second: Indexes, chain_starts: Indexes, chain_subunits: Indexes
) -> Indexes:
    """(P, C): `[p, c]` is the chain of model `second[p]` mapped to chain c of model `first[p]`.

    Each row permutes chains within their subunits, missing chains included.
    """
    is_large = prod(map(factorial, np.bincount(chain_subunits))) > _FEW_MAPPINGS
    matches = list_matches(chain_starts, chain_subunits)
    return _match_pairs(*centred_chains(ca, chain_starts), first, second, matches, is_large)


@njit
def _match_pairs(
    residues: Floats, chains: Floats, first: Indexes, second: Indexes, matches: Matches, is_large: bool
) -> Indexes:
    mappings = np.empty((len(first), chains.shape[1]), np.intp)
    for pair in range(len(first)):
        mobile, fixed = first[pair], second[pair]
        mapping = np.arange(chains.shape[1])
        if mobile != fixed:
            table = measure_matches(matches, residues[mobile], chains[mobile], residues[fixed], chains[fixed])
            gap_costs, required = _allow_for_missing_chains(
                matches, chains[mobile, :, 3], chains[fixed, :, 3]
            )
            seeds = _choose_seeds(matches, table, chains[mobile])
            bounds, coverage = _rate_seeds(matches, table, gap_costs, required, seeds)
            mapping, deviation = _match_rigidly(matches, table, gap_costs, seeds, bounds)
            if is_large and deviation > _GOOD_FIT:
                refitted, deviation = refit_on_all_chains(matches, table, gap_costs, seeds, coverage)
                if deviation < _ONLY_NOISE * local_noise(matches, table, refitted):
                    mapping = refitted
                else:
                    mapping = extend_greedily(matches, table, seeds, coverage, mapping)
        for chain, partner in enumerate(mapping):
            mappings[pair, chain] = partner
    return mappings


@inlined
def _allow_for_missing_chains(
    matches: Matches, mobile_sizes: Floats, fixed_sizes: Floats
) -> tuple[Doubles, Indexes]:
    """For each match: its cost if a chain is missing, else NaN; and its required chain.

    A chain may be mapped to a missing one only if its model has more copies of it than the other has.
    The required chain is the one in the model with fewer copies, where every chain must find a partner.
    """
    gap_costs, required = np.full(len(matches.mobile), np.nan), np.empty_like(matches.mobile)
    for chain in range(len(mobile_sizes)):
        row, surplus = range(matches.starts[chain], matches.starts[chain + 1]), 0
        for match in row:
            copy = matches.fixed[match]
            surplus += int(mobile_sizes[copy] > 0) - int(fixed_sizes[copy] > 0)
        for match in row:
            partner = matches.fixed[match]
            required[match] = partner if surplus > 0 else chain
            has_mobile, has_fixed = mobile_sizes[chain] > 0, fixed_sizes[partner] > 0
            if not (has_mobile and has_fixed):
                is_needless = (has_mobile and surplus <= 0) or (has_fixed and surplus >= 0)
                gap_costs[match] = FORBIDDEN if is_needless else 0
    return gap_costs, required


@inlined
def _choose_seeds(matches: Matches, table: Floats, chains: Floats) -> list[int]:
    """The matches of the first model's largest, most central chains: their order in the file has no say."""
    eccentricity = np.zeros(len(chains))
    for chain in range(len(chains)):
        for other in range(len(chains)):
            for axis in range(3):
                eccentricity[chain] += chains[other, 3] * (chains[chain, axis] - chains[other, axis]) ** 2
        eccentricity[chain] /= chains[chain, 3] ** 2 + 1e-9
    seeds = []
    for _ in range(len(chains)):
        anchor = eccentricity.argmin()
        eccentricity[anchor] = np.inf
        for match in range(matches.starts[anchor], matches.starts[anchor + 1]):
            if can_superpose(table, match):
                seeds.append(match)
        if len(seeds) >= _MAX_SEEDS:
            break
    return seeds


@inlined
def _rate_seeds(
    matches: Matches, table: Floats, gap_costs: Doubles, required: Indexes, seeds: list[int]
) -> tuple[Doubles, Doubles]:
    """With each required chain on its nearest: each seed's lowest possible cost, and how much it fits."""
    bounds, coverage = np.zeros(len(seeds)), np.zeros(len(seeds))
    deviations = np.empty((1, table.shape[1]), np.float32)
    cheapest = np.empty(len(matches.weights))
    for index, seed in enumerate(seeds):
        measure_deviations(table, seed, deviations)
        cheapest[:] = np.inf
        for match, chain in enumerate(required):
            cheapest[chain] = min(cheapest[chain], cost_of(deviations, gap_costs, match))
        for chain, weight in enumerate(matches.weights):
            bounds[index] += weight * cheapest[chain]
            coverage[index] += weight * closeness(cheapest[chain])
    return bounds, coverage


@inlined
def _match_rigidly(
    matches: Matches, table: Floats, gap_costs: Doubles, seeds: list[int], bounds: Doubles
) -> tuple[Indexes, float]:
    """The best mapping under any seed's superposition, and its mean squared deviation."""
    deviations = np.empty((1, table.shape[1]), np.float32)
    mapping, lowest = np.arange(len(matches.weights)), np.inf
    for _ in range(min(len(seeds), _MAX_ASSIGNMENTS)):
        index = bounds.argmin()
        if bounds[index] >= lowest:
            break
        bounds[index] = np.inf
        measure_deviations(table, seeds[index], deviations)
        candidate, deviation = assign(matches, deviations, gap_costs)
        if deviation < lowest:
            mapping, lowest = candidate, deviation
    return mapping, lowest
