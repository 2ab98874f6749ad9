"""The mapping between the equal chains of two models.

The rigid search superposes the models on one match of two chains after another, solves the assignment of all
chains under each, and keeps the lowest RMSD. That is OpenStructure's criterion, without its enumeration.
One chain that lies far off can decide it, so a small assembly is searched again with bounded costs.
Where a large assembly fits badly, it may be noisy or bent. Fits on all its chains allow for noise.
If they leave far more error than neighbours show, it is bent, and a mapping is grown chain by chain.
"""

from math import factorial, prod

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes, read_only
from metaserver.geometry.chain_matching.greedy import extend_greedily, local_noise
from metaserver.geometry.chain_matching.matches import Matches, Models, centre_chains, list_matches
from metaserver.geometry.chain_matching.rigid import Search, discount_far_chains, match_rigidly, new_search
from metaserver.geometry.chain_matching.whole_assembly import refit_on_all_chains
from metaserver.geometry.compiling import njit, njit_in_place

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
    models, pairs = centre_chains(ca, chain_starts, matches), read_only(np.column_stack([first, second]))
    mappings = np.tile(np.arange(len(chain_subunits)), (len(pairs), 1))
    (_match_large if is_large else _match_small)(matches, models, pairs, new_search(matches), mappings)
    return mappings


@njit_in_place
def _match_small(matches: Matches, models: Models, pairs: Indexes, search: Search, mappings: Indexes) -> None:
    for pair in range(len(pairs)):
        if pairs[pair, 0] != pairs[pair, 1]:
            count, _ = match_rigidly(matches, models, pairs[pair, 0], pairs[pair, 1], search, mappings[pair])
            discount_far_chains(matches, search, count, mappings[pair])


@njit
def _match_large(matches: Matches, models: Models, pairs: Indexes, search: Search, mappings: Indexes) -> None:
    for pair in range(len(pairs)):
        if pairs[pair, 0] == pairs[pair, 1]:
            continue
        count, deviation = match_rigidly(
            matches, models, pairs[pair, 0], pairs[pair, 1], search, mappings[pair]
        )
        if deviation > _GOOD_FIT:
            mapping, deviation = refit_on_all_chains(matches, search, count)
            if not deviation < _ONLY_NOISE * local_noise(matches, search.table, mapping):
                seeds, coverage = search.seeds[:count], search.coverage[:count]
                mapping = extend_greedily(matches, search.table, seeds, coverage, mapping)
            for chain, partner in enumerate(mapping):
                mappings[pair, chain] = partner
