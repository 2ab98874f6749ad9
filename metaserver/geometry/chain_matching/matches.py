"""A *match* is one chain of the first model with one equal chain of the second.

A few moments of each match give its superposition, and its deviation under any other match's
superposition, without going back to the residues. A table holds one match in each column.
"""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.chain_matching.assignment import cheapest_assignment
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.fitting import (
    Matrix,
    Moments,
    Point,
    Transform,
    dot,
    fit,
    fit_exactly,
    inner_product,
    minus,
    rotated,
    transposed,
)
from metaserver.geometry.simd import LANES, Vector, absolute, if_less, load, maximum, splat, store

# Rows of the table. All but the first and the rotation are means over the residues that both chains have.
_SHARED, _SPREAD, _MOBILE, _FIXED, _COVARIANCE, _ROTATION, _ROWS = 0, 1, 2, 5, 8, 17, 26
_UNRELATED = 1e8  # Å², the deviation of a match that shares no residue
FORBIDDEN = 1e12
_FULL_WEIGHT = 100  # residues: longer chains count no more than this, as in OpenStructure


class Matches(NamedTuple):
    """All N matches of a target with C chains, in order of their chain in the first model."""

    mobile: Indexes  # (N,) the chain of the first model
    fixed: Indexes  # (N,) the chain of the second
    starts: Indexes  # (C + 1,) each chain's first match
    chain_starts: Indexes  # (C + 1,) each chain's first residue
    weights: Doubles  # (C,) each chain's share of a mean deviation


def list_matches(chain_starts: Indexes, chain_subunits: Indexes) -> Matches:
    mobile, fixed = np.array(np.nonzero(chain_subunits[:, None] == chain_subunits))
    weights = np.minimum(np.diff(chain_starts), _FULL_WEIGHT)
    starts = np.searchsorted(mobile, np.arange(len(chain_starts)))
    return Matches(mobile, fixed, starts, chain_starts, weights / weights.sum())


@njit
def centred_chains(ca: Floats, chain_starts: Indexes) -> tuple[Floats, Floats]:
    """Residues and chains, as (M, 4, L) and (M, C, 4).

    A residue is x, y, z about its chain's centre and 1, or zeros if missing. A chain is its centre and size.
    """
    residues = np.zeros((len(ca), 4, ca.shape[1]), np.float32)
    chains = np.zeros((len(ca), len(chain_starts) - 1, 4), np.float32)
    for model in range(len(ca)):
        for chain, centre in enumerate(chains[model]):
            span = range(chain_starts[chain], chain_starts[chain + 1])
            present = [residue for residue in span if not np.isnan(ca[model, residue, 0])]
            centre[3] = len(present)
            for residue in present:
                for axis in range(3):
                    centre[axis] += ca[model, residue, axis] / len(present)
            for residue in present:
                residues[model, 3, residue] = 1
                for axis in range(3):
                    residues[model, axis, residue] = ca[model, residue, axis] - centre[axis]
    return residues, chains


@njit
def measure_matches(
    matches: Matches, mobile: Floats, mobile_chains: Floats, fixed: Floats, fixed_chains: Floats
) -> Floats:
    """The table of two models, each as `centred_chains` gives it."""
    table = np.zeros((_ROWS, -(-len(matches.mobile) // LANES) * LANES), np.float32)
    starts = matches.chain_starts
    for match, chain in enumerate(matches.mobile):
        partner, length = matches.fixed[match], starts[chain + 1] - starts[chain]
        _take_moments(table[:, match], mobile, fixed, starts[chain], starts[partner], length)
        _centre_moments(table[:, match], mobile_chains[chain], fixed_chains[partner])
    _superpose(table)
    return table


@inlined
def _take_moments(
    column: Floats, mobile: Floats, fixed: Floats, start: int, other_start: int, length: int
) -> None:
    shared = spread = mx = my = mz = fx = fy = fz = np.float32(0)
    xx = xy = xz = yx = yy = yz = zx = zy = zz = np.float32(0)
    for offset in range(length):
        i, j = (
            np.uintp(start + offset),
            np.uintp(other_start + offset),
        )  # unsigned, so that the loop vectorises
        both = mobile[3, i] * fixed[3, j]
        x, y, z = mobile[0, i] * both, mobile[1, i] * both, mobile[2, i] * both
        u, v, w = fixed[0, j] * both, fixed[1, j] * both, fixed[2, j] * both
        shared, spread = shared + both, spread + (x * x + y * y + z * z + u * u + v * v + w * w)
        mx, my, mz, fx, fy, fz = mx + x, my + y, mz + z, fx + u, fy + v, fz + w
        xx, xy, xz = xx + x * u, xy + x * v, xz + x * w
        yx, yy, yz = yx + y * u, yy + y * v, yz + y * w
        zx, zy, zz = zx + z * u, zy + z * v, zz + z * w
    column[_SHARED] = shared
    share = np.float32(1) / max(shared, np.float32(1))
    for row, total in enumerate((spread, mx, my, mz, fx, fy, fz, xx, xy, xz, yx, yy, yz, zx, zy, zz)):
        column[_SPREAD + row] = total * share


@inlined
def _centre_moments(column: Floats, mobile_centre: Floats, fixed_centre: Floats) -> None:
    """Take the moments about the shared residues' centres, and put those back in the models' frames."""
    for i in range(3):
        column[_SPREAD] -= column[_MOBILE + i] ** 2 + column[_FIXED + i] ** 2
        for j in range(3):
            column[_COVARIANCE + 3 * i + j] -= column[_MOBILE + i] * column[_FIXED + j]
    for i in range(3):
        column[_MOBILE + i] += mobile_centre[i]
        column[_FIXED + i] += fixed_centre[i]


@inlined
def _superpose(table: Floats) -> None:
    origin = Point(splat(0), splat(0), splat(0))
    for block in range(0, table.shape[1], LANES):
        rotation = fit(Moments(splat(1), origin, origin, _matrices(table, _COVARIANCE, block))).rotation
        for i, row in enumerate(rotation):
            for j, value in enumerate(row):
                store(table, _ROTATION + 3 * i + j, block, value)


@njit
def measure_deviations(table: Floats, seed: int, deviations: Floats) -> None:
    """Fill `deviations[0]` with each match's mean squared deviation when the match `seed` is superposed."""
    rotation = _matrix(table, _ROTATION, seed)
    shift = minus(_point(table, _FIXED, seed), rotated(_point(table, _MOBILE, seed), rotation))
    measure_under(table, Transform(rotation, shift), deviations)


@inlined
def measure_under(table: Floats, transform: Transform, deviations: Floats) -> None:
    for block in range(0, table.shape[1], LANES):
        internal = load(table, _SPREAD, block) - 2 * _overlap(table, block, transform.rotation)
        _store_cost(table, deviations, 0, block, internal + _offset(table, block, transform))


@inlined
def measure_errors(table: Floats, transform: Transform, errors: Floats) -> None:
    """Fill two rows with the parts of each match's deviation that shifting and turning would remove."""
    for block in range(0, table.shape[1], LANES):
        best = _overlap(table, block, _matrices(table, _ROTATION, block))
        _store_cost(table, errors, 0, block, _offset(table, block, transform))
        _store_cost(
            table, errors, 1, block, 2 * maximum(best - _overlap(table, block, transform.rotation), 0)
        )


@inlined
def _overlap(table: Floats, block: int, rotation: Matrix) -> Vector:
    return inner_product(rotation, transposed(_matrices(table, _COVARIANCE, block)))


@inlined
def _offset(table: Floats, block: int, transform: Transform) -> Vector:
    """The squared distance between the two chains' centres."""
    aim = minus(_points(table, _FIXED, block), transform.translation)
    gap = minus(rotated(_points(table, _MOBILE, block), transform.rotation), aim)
    return dot(gap, gap)


@inlined
def _store_cost(table: Floats, costs: Floats, row: int, block: int, cost: Vector) -> None:
    # Absurd coordinates overflow, and the assignment needs finite costs.
    cost = if_less(absolute(cost), _UNRELATED, cost, _UNRELATED)
    store(costs, row, block, if_less(0, load(table, _SHARED, block), cost, _UNRELATED))


@inlined
def superpose_all(matches: Matches, table: Floats, mapped: list[int]) -> Transform:
    """The least-squares fit on all these matches."""
    sums = np.zeros((4, 4))  # of the outer products of (1, mobile) and (1, fixed)
    for match in mapped:
        weight = matches.weights[matches.mobile[match]]
        for i in range(4):
            for j in range(4):
                mobile = np.float64(table[_MOBILE + i - 1, match]) if i else 1.0
                fixed = np.float64(table[_FIXED + j - 1, match]) if j else 1.0
                covariance = table[_COVARIANCE + 3 * (i - 1) + j - 1, match] if i and j else 0.0
                sums[i, j] += weight * (mobile * fixed + covariance)
    products = Matrix(_point(sums.T, 1, 1), _point(sums.T, 1, 2), _point(sums.T, 1, 3))
    return fit_exactly(Moments(sums[0, 0], _point(sums, 1, 0), _point(sums.T, 1, 0), products))


@inlined
def assign(matches: Matches, match_costs: Floats, gap_costs: Doubles) -> tuple[Indexes, float]:
    """The mapping of least weighted mean cost, and that mean."""
    costs = np.full((len(matches.weights), len(matches.weights)), FORBIDDEN)
    for match, chain in enumerate(matches.mobile):
        costs[chain, matches.fixed[match]] = matches.weights[chain] * cost_of(match_costs, gap_costs, match)
    mapping, total = cheapest_assignment(costs), 0.0
    for chain, partner in enumerate(mapping):
        total += costs[chain, partner]
    return mapping, total


@inlined
def cost_of(match_costs: Floats, gap_costs: Doubles, match: int) -> float:
    return match_costs[0, match] if np.isnan(gap_costs[match]) else gap_costs[match]


@inlined
def superposable(matches: Matches, table: Floats, mapping: Indexes) -> list[int]:
    """Those of a mapping's matches that have enough residues for a fit."""
    return [
        match
        for match, chain in enumerate(matches.mobile)
        if mapping[chain] == matches.fixed[match] and can_superpose(table, match)
    ]


@inlined
def can_superpose(table: Floats, match: int) -> bool:
    return table[_SHARED, match] >= 3


@inlined
def _point(table: Floats, row: int, match: int) -> Point:
    return Point(table[row, match], table[row + 1, match], table[row + 2, match])


@inlined
def _matrix(table: Floats, row: int, match: int) -> Matrix:
    return Matrix(_point(table, row, match), _point(table, row + 3, match), _point(table, row + 6, match))


@inlined
def _points(table: Floats, row: int, block: int) -> Point:
    return Point(load(table, row, block), load(table, row + 1, block), load(table, row + 2, block))


@inlined
def _matrices(table: Floats, row: int, block: int) -> Matrix:
    return Matrix(_points(table, row, block), _points(table, row + 3, block), _points(table, row + 6, block))
