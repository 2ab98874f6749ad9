"""A *match* is one chain of the first model with one equal chain of the second.

A few moments of each match give its superposition, and its deviation under any other match's
superposition, without going back to the residues. A table holds one match in each column.
"""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.fitting import Matrix, Moments, Point, dot, fit, inner_product, minus, rotated
from metaserver.geometry.simd import LANES, absolute, if_less, load, splat, store

# Rows of the table. All but the first and the rotation are means over the residues that both chains have.
_SHARED, _SPREAD, _MOBILE, _FIXED, _COVARIANCE, _ROTATION, _ROWS = 0, 1, 2, 5, 8, 17, 26
_UNRELATED = 1e8  # Å², the deviation of a match that shares no residue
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
    rotation = Matrix(
        _point(table, _ROTATION, seed), _point(table, _ROTATION + 3, seed), _point(table, _ROTATION + 6, seed)
    )
    mobile_origin, fixed_origin = _point(table, _MOBILE, seed), _point(table, _FIXED, seed)
    for block in range(0, table.shape[1], LANES):
        x, y, z = _matrices(table, _COVARIANCE, block)
        transposed = Matrix(Point(x.x, y.x, z.x), Point(x.y, y.y, z.y), Point(x.z, y.z, z.z))
        moved = rotated(minus(_points(table, _MOBILE, block), mobile_origin), rotation)
        gap = minus(moved, minus(_points(table, _FIXED, block), fixed_origin))
        deviation = load(table, _SPREAD, block) - 2 * inner_product(rotation, transposed) + dot(gap, gap)
        # Absurd coordinates overflow, and the assignment needs finite costs.
        deviation = if_less(absolute(deviation), _UNRELATED, deviation, _UNRELATED)
        store(deviations, 0, block, if_less(0, load(table, _SHARED, block), deviation, _UNRELATED))


@inlined
def can_superpose(table: Floats, match: int) -> bool:
    return table[_SHARED, match] >= 3


@inlined
def _point(table: Floats, row: int, match: int) -> Point:
    return Point(splat(table[row, match]), splat(table[row + 1, match]), splat(table[row + 2, match]))


@inlined
def _points(table: Floats, row: int, block: int) -> Point:
    return Point(load(table, row, block), load(table, row + 1, block), load(table, row + 2, block))


@inlined
def _matrices(table: Floats, row: int, block: int) -> Matrix:
    return Matrix(_points(table, row, block), _points(table, row + 3, block), _points(table, row + 6, block))
