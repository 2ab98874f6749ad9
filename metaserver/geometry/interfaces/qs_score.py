"""QS-score (Bertoni et al. 2017), in the form that OpenStructure calls QS-global.

A contact is two residues of different chains whose Cβ atoms are less than 12 Å apart. Its weight w(d) is
1 up to 5 Å and exp(-2 ((d - 5) / 4.28)²) beyond. With d and d' the distances in the two models,

    QS = Σ_shared w(min(d, d')) (1 - |d - d'| / 12) / (Σ_shared w(min(d, d')) + Σ_unshared w)

The divisor equals W + W' - Σ_shared w(max(d, d')), W being the weight of all of a model's contacts. So
a pair needs only the first model's contacts, measured again in the second.
"""

from collections.abc import Sequence

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.exponential import exp_minus
from metaserver.geometry.interfaces.contacts import Interface
from metaserver.geometry.interfaces.neighbours import block_spheres, in_blocks, near_strips
from metaserver.geometry.simd import (
    LANES,
    Vector,
    absolute,
    if_less,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
)
from metaserver.geometry.spheres import squared_distances

CONTACT_CUTOFF = 12.0
FULL_WEIGHT_CUTOFF = 5.0
WEIGHT_WIDTH = 4.28

# A model's contacts: the (column, block) of each strip, its distances and weights side by side,
# and for each pair of chains in contact (chain, other chain, first strip, end of its strips).
Contacts = tuple[list[tuple[int, int]], Floats, list[tuple[int, int, int, int]]]


def qs_scores(ca: Floats, cb: Floats, first: Indexes, second: Indexes, chain_starts: Indexes) -> Floats:
    """(P,) over all interfaces, from 0 to 1; NaN where neither model has a contact."""
    chains = len(chain_starts) - 1
    return _group_scores(ca, cb, first, second, chain_starts, np.zeros((chains, chains), np.intp))[:, 0]


def qs_scores_by_chain_pair(
    ca: Floats, cb: Floats, first: Indexes, second: Indexes, chain_starts: Indexes
) -> Floats:
    """(P, chain pairs) for each interface alone, in the order of `itertools.combinations`."""
    chains = len(chain_starts) - 1
    groups = np.zeros((chains, chains), np.intp)
    groups[np.triu_indices(chains, 1)] = np.arange(chains * (chains - 1) // 2)
    return _group_scores(ca, cb, first, second, chain_starts, groups)


def qs_scores_by_interface(
    ca: Floats,
    cb: Floats,
    first: Indexes,
    second: Indexes,
    chain_starts: Indexes,
    interfaces: Sequence[Interface],
) -> Floats:
    """(P, interfaces) over the contacts between the two sides. No pair of chains may be in two of them."""
    chains = len(chain_starts) - 1
    groups = np.full((chains, chains), len(interfaces), np.intp)
    for column, (one, other) in enumerate(interfaces):
        groups[np.ix_(one, other)] = groups[np.ix_(other, one)] = column
    return _group_scores(ca, cb, first, second, chain_starts, groups)[:, :-1]


def _group_scores(
    ca: Floats, cb: Floats, first: Indexes, second: Indexes, chain_starts: Indexes, groups: Indexes
) -> Floats:
    """One column for each group of interfaces; `groups[chain, other]` says which an interface joins."""
    has_cb = (np.abs(cb - ca) > 0).any(axis=(1, 2))
    both_have_cb = has_cb[first] & has_cb[second]
    scores = np.empty((len(first), groups.max() + 1), np.float32)
    # A Cα-only model is compared with the other's Cα: like with like.
    for points, pairs in (cb, both_have_cb), (ca, ~both_have_cb):
        if pairs.any():
            scores[pairs] = _scores(points, first[pairs], second[pairs], chain_starts, groups)
    return scores


def _scores(
    points: Floats, first: Indexes, second: Indexes, chain_starts: Indexes, groups: Indexes
) -> Floats:
    models, starts, _ = in_blocks(points, chain_starts)
    order = np.argsort(first, kind="stable")
    bounds = np.searchsorted(first[order], np.arange(len(points) + 1))
    totals, shared = _sum_contacts(models, starts, groups, np.union1d(first, second), order, bounds, second)
    with np.errstate(invalid="ignore"):
        scores = shared[:, 0] / (totals[first] + totals[second] - shared[:, 1])
    return np.minimum(scores, 1).astype(np.float32)


@njit
def _sum_contacts(
    models: Floats,
    starts: Indexes,
    groups: Indexes,
    used: Indexes,
    order: Indexes,
    bounds: Indexes,
    second: Indexes,
) -> tuple[Doubles, Doubles]:
    """Each model's W, and each pair's two sums over shared contacts.

    Model m is first in the pairs `order[bounds[m] : bounds[m + 1]]`, so its contacts are found once.
    """
    own = np.zeros((len(models), 2, groups.max() + 1))
    shared = np.zeros((len(second), 2, groups.max() + 1))
    for model in used:
        contacts = _find_contacts(models[model], starts)
        _add_shared(contacts, models[model], groups, own[model])
        for pair in order[bounds[model] : bounds[model + 1]]:
            _add_shared(contacts, models[second[pair]], groups, shared[pair])
    return own[:, 1], shared


@inlined
def _find_contacts(model: Floats, starts: Indexes) -> Contacts:
    spheres = block_spheres(model)
    strips, interfaces = [(0, 0) for _ in range(0)], []  # an empty list that Numba can type
    for chain in range(len(starts) - 1):
        for other in range(chain + 1, len(starts) - 1):
            found = near_strips(model, spheres, starts, chain, other, CONTACT_CUTOFF)
            if found:
                interfaces.append((chain, other, len(strips), len(strips) + len(found)))
                strips.extend(found)
    values = np.empty((len(strips), 2 * LANES), np.float32)
    for strip, (column, block) in enumerate(strips):
        distance = sqrt(squared_distances(model, column, model, block))
        store(values, strip, 0, distance)
        store(values, strip, LANES, _weight(distance))
    return strips, values, interfaces


@inlined
def _add_shared(contacts: Contacts, model: Floats, groups: Indexes, sums: Doubles) -> None:
    """Over the contacts that `model` has too, add QS's dividend to row 0 and the lesser weights to row 1."""
    strips, values, interfaces = contacts
    lanes = np.empty((2, LANES), np.float32)
    for chain, other, start, stop in interfaces:
        agreement = overlap = splat(0)
        for strip in range(start, stop):
            column, block = strips[strip]
            distance, weight = load(values, strip, 0), load(values, strip, LANES)
            other_distance = sqrt(squared_distances(model, column, model, block))
            other_weight = _weight(other_distance)
            lesser, greater = minimum(weight, other_weight), maximum(weight, other_weight)
            similarity = 1 - absolute(distance - other_distance) * (1 / CONTACT_CUTOFF)
            agreement += if_less(0, lesser, greater * similarity, 0)
            overlap += lesser
        store(lanes, 0, 0, agreement)
        store(lanes, 1, 0, overlap)
        for lane in range(LANES):
            sums[0, groups[chain, other]] += lanes[0, lane]
            sums[1, groups[chain, other]] += lanes[1, lane]


@inlined
def _weight(distance: Vector) -> Vector:
    """0 where there is no contact."""
    excess = maximum(distance - FULL_WEIGHT_CUTOFF, 0)
    return if_less(distance, CONTACT_CUTOFF, exp_minus(excess * excess * (2 / WEIGHT_WIDTH**2)), 0)
