"""A *match* is one chain of the first model with one equal chain of the second.

A few moments of each match give its superposition, and its deviation under any other match's
superposition, without going back to the residues. A table holds one match in each column.
"""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes, aligned_zeros, read_only
from metaserver.geometry.chain_matching.assignment import Assignment, solve
from metaserver.geometry.compiling import inlined, njit_in_place
from metaserver.geometry.fitting import (
    Matrix,
    Moments,
    Point,
    Transform,
    add_points,
    dot,
    fit,
    fit_exactly,
    inner_product,
    load_matrices,
    load_points,
    minus,
    no_moments,
    plus,
    position,
    rotated,
    scaled,
    store_totals,
    transposed,
)
from metaserver.geometry.simd import (
    LANES,
    Vector,
    absolute,
    if_less,
    lane_sums,
    lane_value,
    load,
    maximum,
    splat,
    store,
    whole_vectors,
)

# Rows of the table. Between the first and the rotation are means over the residues that both chains have.
_SHARED, _MOBILE, _FIXED, _COVARIANCE, _SPREAD, _ROTATION, _ROWS = 0, 1, 4, 7, 16, 17, 26
_PRESENT = 3
_UNRELATED = 1e8  # Å², the deviation of a match that shares no residue
_FULL_WEIGHT = 100  # residues: longer chains count no more than this, as in OpenStructure


class Matches(NamedTuple):
    """All N matches of a target with C chains, in order of their chain in the first model."""

    mobile: Indexes  # (N,) the chain of the first model
    fixed: Indexes  # (N,) the chain of the second
    starts: Indexes  # (C + 1,) each chain's first match
    columns: Indexes  # (C + 1,) each chain's first in `Models.residues`
    weights: Doubles  # (C,) each chain's share of a mean deviation


def list_matches(chain_starts: Indexes, chain_subunits: Indexes) -> Matches:
    mobile, fixed = np.array(np.nonzero(chain_subunits[:, None] == chain_subunits))
    weights = np.minimum(np.diff(chain_starts), _FULL_WEIGHT)
    starts = np.searchsorted(mobile, np.arange(len(chain_starts)))
    return Matches(
        mobile, fixed, starts, np.cumsum([0, *whole_vectors(np.diff(chain_starts))]), weights / weights.sum()
    )


class Models(NamedTuple):
    residues: Floats  # (M, 4, columns) x, y, z about the chain's centre and 1; zeros in gaps and in padding
    chains: Floats  # (M, C, 4) each one's centre and size


def centre_chains(ca: Floats, chain_starts: Indexes, matches: Matches) -> Models:
    chains = np.zeros((len(ca), len(chain_starts) - 1, 4), np.float32)
    models = Models(aligned_zeros(len(ca), 4, matches.columns[-1]), chains)
    _centre_chains(read_only(ca, np.float32), read_only(chain_starts), matches.columns, models)
    return models


@njit_in_place
def _centre_chains(ca: Floats, chain_starts: Indexes, columns: Indexes, models: Models) -> None:
    for model in range(len(ca)):
        for chain in range(len(chain_starts) - 1):
            points, centre = (
                ca[model, chain_starts[chain] : chain_starts[chain + 1]],
                models.chains[model, chain],
            )
            total, count = Point(0.0, 0.0, 0.0), 0
            for residue in range(len(points)):
                if not np.isnan(points[residue, 0]):
                    total, count = plus(total, position(points, residue)), count + 1
            centre[0], centre[1], centre[2] = scaled(total, 1 / max(count, 1))
            centre[3] = count
            for residue in range(len(points)):
                if not np.isnan(points[residue, 0]):
                    models.residues[model, _PRESENT, columns[chain] + residue] = 1
                    for axis in range(3):
                        models.residues[model, axis, columns[chain] + residue] = (
                            points[residue, axis] - centre[axis]
                        )


def new_table(matches: Matches, rows: int = _ROWS) -> Floats:
    return aligned_zeros(rows, whole_vectors(len(matches.mobile)))


@inlined
def measure_matches(matches: Matches, models: Models, mobile: int, fixed: int, table: Floats) -> None:
    """Fill in the table of two models."""
    own, others, columns = models.residues[mobile], models.residues[fixed], matches.columns
    for match, chain in enumerate(matches.mobile):
        partner, column = matches.fixed[match], table[:, match]
        spread, moments = splat(0), no_moments(splat(0))
        for here in range(columns[chain], columns[chain + 1], LANES):
            there = here - columns[chain] + columns[partner]
            both = load(own, _PRESENT, here) * load(others, _PRESENT, there)
            one, other = scaled(load_points(own, 0, here), both), scaled(load_points(others, 0, there), both)
            spread, moments = (
                spread + dot(one, one) + dot(other, other),
                add_points(moments, both, one, other),
            )
        store_totals(moments, column)
        column[_SPREAD] = lane_value(lane_sums((spread,)), 0)
    for block in range(0, table.shape[1], LANES):
        _centre_and_superpose(table, block)
    for match, chain in enumerate(matches.mobile):
        for axis in range(3):  # back into the models' frames
            table[_MOBILE + axis, match] += models.chains[mobile, chain, axis]
            table[_FIXED + axis, match] += models.chains[fixed, matches.fixed[match], axis]


@inlined
def _centre_and_superpose(table: Floats, block: int) -> None:
    """Turn sums into means about the centres of the shared residues, and fill in the rotations."""
    share = 1 / maximum(load(table, _SHARED, block), 1)
    for row in range(_MOBILE, _ROTATION):
        store(table, row, block, load(table, row, block) * share)
    mobile, fixed = load_points(table, _MOBILE, block), load_points(table, _FIXED, block)
    products = load_matrices(table, _COVARIANCE, block)
    store(table, _SPREAD, block, load(table, _SPREAD, block) - dot(mobile, mobile) - dot(fixed, fixed))
    rotation = fit(Moments(splat(1), mobile, fixed, products)).rotation
    for i in range(3):
        for j in range(3):
            store(table, _COVARIANCE + 3 * i + j, block, products[i][j] - mobile[i] * fixed[j])
            store(table, _ROTATION + 3 * i + j, block, rotation[i][j])


@njit_in_place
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
        best = _overlap(table, block, load_matrices(table, _ROTATION, block))
        _store_cost(table, errors, 0, block, _offset(table, block, transform))
        _store_cost(
            table, errors, 1, block, 2 * maximum(best - _overlap(table, block, transform.rotation), 0)
        )


@inlined
def _overlap(table: Floats, block: int, rotation: Matrix) -> Vector:
    return inner_product(rotation, transposed(load_matrices(table, _COVARIANCE, block)))


@inlined
def _offset(table: Floats, block: int, transform: Transform) -> Vector:
    """The squared distance between the two chains' centres."""
    aim = minus(load_points(table, _FIXED, block), transform.translation)
    gap = minus(rotated(load_points(table, _MOBILE, block), transform.rotation), aim)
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
def assign(
    matches: Matches, errors: Floats, limit: float, gap_costs: Doubles, assignment: Assignment
) -> float:
    """Solve for the mapping of least weighted mean of bounded errors, and return that mean."""
    for match, chain in enumerate(matches.mobile):
        cost = bounded(errors[0, match], limit) if np.isnan(gap_costs[match]) else gap_costs[match]
        assignment.costs[chain, matches.fixed[match]] = matches.weights[chain] * cost
    return solve(assignment)


@inlined
def bounded(error: float, limit: float) -> float:
    """A small error as it is, and a large one near `limit`. It always rises, so that it makes no ties."""
    return limit * abs(error) / (limit + abs(error))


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
