"""RMSDs between chosen backbone atoms of two models.

They come from sums over the atoms, which are taken in float64, so no atom is ever moved.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles, Floats, Indexes, read_only
from metaserver.geometry.compiling import inlined, njit_in_place
from metaserver.geometry.fitting import (
    Moments,
    Point,
    add_points,
    dot,
    fit_exactly,
    inner_product,
    load_matrices,
    load_points,
    no_moments,
    rotated,
    store_totals,
    transposed,
)
from metaserver.geometry.simd import (
    DOUBLE_LANES,
    absolute,
    bit_count,
    if_bit,
    if_less,
    lane_sums,
    lane_value,
    load,
    load_as_doubles,
    lowest_bit,
    splat_double,
    sqrt,
    store,
)

WORD = 64  # bits
# The sums are the moments, as `store_totals` gives them, and the sum of the squares of all coordinates.
_COUNT, _MOBILE, _FIXED, _PRODUCTS, _SQUARES, SUMS = 0, 1, 4, 7, 16, 17


class Backbones(NamedTuple):
    points: Floats  # (3 M, atoms + DOUBLE_LANES) each model's x, y and z
    present: Indexes  # (M, words) a bit for each atom


def as_bits(flags: NDArray[np.bool_]) -> Indexes:
    """Each row in words."""
    padded = np.pad(flags, [(0, 0), (0, -flags.shape[1] % WORD)])
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view(np.int64)


def lay_out_backbones(
    atoms: Floats, backbone: Indexes, residue_starts: Indexes
) -> tuple[Backbones, NDArray[np.bool_]]:
    """From (M, A, 3) atoms. Also (M, L) whether each residue has any atom at all."""
    points = np.zeros((3 * len(atoms), len(backbone) + DOUBLE_LANES), np.float32)
    has_residue = np.zeros((len(atoms), len(residue_starts) - 1), bool)
    _lay_out(read_only(atoms, np.float32), backbone, read_only(residue_starts), points, has_residue)
    return Backbones(points, as_bits(~np.isnan(points[::3, : len(backbone)]))), has_residue


@njit_in_place
def _lay_out(
    atoms: Floats, backbone: Indexes, residue_starts: Indexes, points: Floats, has_residue: NDArray[np.bool_]
) -> None:
    for model in range(len(atoms)):
        for column, atom in enumerate(backbone):
            for axis in range(3):
                points[3 * model + axis, column] = atoms[model, np.uintp(atom), axis]
        for residue in range(len(residue_starts) - 1):
            for atom in range(residue_starts[residue], residue_starts[residue + 1]):
                if not np.isnan(atoms[model, atom, 0]):
                    has_residue[model, residue] = True
                    break


@inlined
def sum_up(backbones: Backbones, both: tuple[int, int], atoms: Indexes, sums: Doubles) -> None:
    """Fill in the SUMS over those of the atoms, given as bits, that both models have."""
    count, squares, moments = 0, splat_double(0), no_moments(splat_double(0))
    for word in range(len(atoms)):
        bits = atoms[word] & backbones.present[both[0], word] & backbones.present[both[1], word]
        count += bit_count(bits)
        while bits:
            first = lowest_bit(bits)
            lanes = np.uintp(bits) >> np.uintp(first)
            mobile = _points(backbones.points, both[1], word * WORD + first, lanes)
            fixed = _points(backbones.points, both[0], word * WORD + first, lanes)
            squares += dot(mobile, mobile) + dot(fixed, fixed)
            moments = add_points(moments, 0, mobile, fixed)
            bits &= -1 << DOUBLE_LANES << first
    store_totals(moments, sums)
    sums[_COUNT], sums[_SQUARES] = count, lane_value(lane_sums((squares,)), 0)


@inlined
def _points(points: Floats, model: int, first: int, lanes: int) -> Point:
    """0 in the lanes whose bit is not set."""
    zero = splat_double(0)
    return Point(
        if_bit(lanes, load_as_doubles(points, 3 * model, first), zero),
        if_bit(lanes, load_as_doubles(points, 3 * model + 1, first), zero),
        if_bit(lanes, load_as_doubles(points, 3 * model + 2, first), zero),
    )


@inlined
def measure_rmsds(fitted: Doubles, measured: Doubles, count: int, rmsds: Doubles) -> None:
    """For each column of SUMS, the RMSD of the measured atoms once the fitted ones are superposed.

    It is |rotation @ mobile + shift - fixed|², multiplied out, and NaN if either has no atom.
    """
    for column in range(0, count, DOUBLE_LANES):
        moments = _moments(fitted, column)
        rotation, shift = fit_exactly(moments)
        atoms, mobile, fixed, products = _moments(measured, column)
        total = load(measured, _SQUARES, column) + atoms * dot(shift, shift)
        total += 2 * (dot(shift, rotated(mobile, rotation)) - dot(shift, fixed))
        total -= 2 * inner_product(rotation, transposed(products))
        store(rmsds, 0, column, if_less(0, moments.weight * atoms, sqrt(absolute(total) / atoms), np.nan))


@inlined
def _moments(sums: Doubles, column: int) -> Moments:
    mobile, fixed = load_points(sums, _MOBILE, column), load_points(sums, _FIXED, column)
    return Moments(load(sums, _COUNT, column), mobile, fixed, load_matrices(sums, _PRODUCTS, column))
