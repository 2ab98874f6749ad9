"""lDDT on all heavy atoms, as OpenStructure computes it without its stereochemical checks.

It counts the reference's distances under 15 Å between atoms of different residues. Some residues have
*equivalent* atoms whose names are arbitrary, such as an aspartate's OD1 and OD2. The model's are swapped
where that keeps more of their distances to atoms that have no equivalent.

A *strip* is one atom against a block of LANES others: the unit that a vector handles. The reference's strips
are listed for one residue at a time and then measured in many models, so no list of all distances is held.
"""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes, read_only
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.distances.thresholds import RADIUS, THRESHOLDS, count_kept, total_kept
from metaserver.geometry.simd import (
    LANES,
    Vector,
    absolute,
    aligned_zeros,
    any_less,
    if_less,
    lane_sum,
    load,
    rough_reciprocal_sqrt,
    splat,
    store,
)
from metaserver.geometry.spheres import bounding_spheres, near_spheres, squared_distances

_MODELS_AT_ONCE = 64  # enough to repay the listing of strips; their atoms should stay in the cache


class _Columns(NamedTuple):
    """Where the atoms lie in a (3, columns) array: first the unique ones, then the equivalent ones.

    Each of the two parts is padded to whole blocks. An equivalent atom's partner is in column `column ^ 1`.
    """

    atoms: Indexes  # (columns,) -1 for padding
    residues: Floats  # (1, columns)
    unique_starts: Indexes  # (L + 1,) each residue's first column in that part
    equivalent_starts: Indexes


class _Strips(NamedTuple):
    """Room for one residue's strips."""

    atoms: Indexes  # (strips,) the column of the single atom
    blocks: Indexes  # (strips,) the first column of the block
    distances: Floats  # (strips, LANES) in the reference; NaN for those that don't count
    near: Indexes  # (blocks,)


def atom_lddt(
    atoms: Floats,
    residue_starts: Indexes,
    equivalent: Indexes,
    references: Indexes,
    models: Indexes,
    per_residue: bool = False,
) -> Floats:
    """(P,) or (P, L): the share of each reference's distances that its model keeps; NaN if it has none.

    `atoms` is (M, A, 3), `residue_starts` (L + 1,) gives each residue's first atom, and `equivalent` (E, 2)
    lists equivalent atoms in order of residue. All of one residue's are swapped together.
    """
    shares = np.empty((len(models), len(residue_starts) - 1 if per_residue else 1), np.float32)
    order = np.argsort(references, kind="stable")
    starts = np.searchsorted(references[order], np.arange(len(atoms) + 1))
    columns = _arrange(residue_starts, equivalent)
    _score(read_only(atoms, np.float32), columns, read_only(models), order, starts, per_residue, shares)
    return shares if per_residue else shares[:, 0]


def _arrange(residue_starts: Indexes, equivalent: Indexes) -> _Columns:
    unique, paired = np.setdiff1d(np.arange(residue_starts[-1]), equivalent), equivalent.ravel()
    first, second = (np.pad(part, (0, -len(part) % LANES), constant_values=-1) for part in (unique, paired))
    atoms = np.concatenate([first, second]).astype(np.intp)
    residues = np.searchsorted(residue_starts, atoms, "right") - 1
    every_residue = np.arange(len(residue_starts))
    return _Columns(
        atoms,
        residues[None].astype(np.float32),
        np.searchsorted(residues[: len(unique)], every_residue),
        np.searchsorted(residues[len(first) :][: len(paired)], every_residue) + len(first),
    )


@njit
def _score(
    atoms: Floats,
    columns: _Columns,
    models: Indexes,
    order: Indexes,
    starts: Indexes,
    per_residue: bool,
    shares: Floats,
) -> None:
    """Fill in `shares`. Model m is the reference of the pairs `order[starts[m] : starts[m + 1]]`."""
    width, unique, equivalent = len(columns.atoms), columns.unique_starts, columns.equivalent_starts
    length, block_starts = len(unique) - 1, np.arange(0, width + 1, LANES)
    strips = _room_for_strips(columns)
    points = aligned_zeros(3, width)
    room = aligned_zeros(3 * min(_MODELS_AT_ONCE, len(models)), width).reshape(-1, 3, width)
    for reference in range(len(atoms)):
        if starts[reference] == starts[reference + 1]:
            continue
        _lay_out(atoms[reference], columns, points)
        blocks = bounding_spheres(points, block_starts)
        parts = (unique, bounding_spheres(points, unique)), (equivalent, bounding_spheres(points, equivalent))
        for start in range(starts[reference], starts[reference + 1], _MODELS_AT_ONCE):
            pairs = order[start : min(start + _MODELS_AT_ONCE, starts[reference + 1])]
            for index, pair in enumerate(pairs):
                _lay_out(atoms[models[pair]], columns, room[index])
            kept, total = np.zeros(len(pairs)), 0.0

            # Equivalent against unique atoms, which decides the swaps.
            for residue in range(length):
                size, count = _list(
                    points, blocks, columns, parts[1], residue, 0, equivalent[0], False, strips
                )
                if size:
                    total += count
                    for index in range(len(pairs)):
                        kept[index] += _resolve(room[index], strips, size, equivalent, residue)

            # Each residue needs all its distances. A total needs only the rest, once each.
            for residue in range(length):
                if per_residue:
                    kept[:], total = 0, 0.0
                for part in parts:
                    end = equivalent[0] if part[0][0] < equivalent[0] else width
                    first, last = (0, width) if per_residue else (part[0][residue + 1], end)
                    size, count = _list(
                        points, blocks, columns, part, residue, first, last, not per_residue, strips
                    )
                    if size:
                        total += count
                        for index in range(len(pairs)):
                            kept[index] += _measure(room[index], strips, size, 0)
                for index, pair in enumerate(pairs):
                    shares[pair, residue if per_residue else 0] = kept[index] / (len(THRESHOLDS) * total)


@inlined
def _room_for_strips(columns: _Columns) -> _Strips:
    most_atoms, blocks = 0, len(columns.atoms) // LANES
    for starts in columns.unique_starts, columns.equivalent_starts:
        for residue in range(len(starts) - 1):
            most_atoms = max(most_atoms, starts[residue + 1] - starts[residue])
    size = most_atoms * blocks + 1
    return _Strips(
        np.empty(size, np.uint32),
        np.empty(size, np.uint32),
        aligned_zeros(size, LANES),
        np.empty(blocks, np.intp),
    )


@inlined
def _lay_out(atoms: Floats, columns: _Columns, points: Floats) -> None:
    for column, atom in enumerate(columns.atoms):
        for axis in range(3):
            points[axis, column] = atoms[np.uintp(atom), axis] if atom >= 0 else np.nan


@njit
def _list(
    points: Floats,
    blocks: Floats,
    columns: _Columns,
    part: tuple[Indexes, Floats],
    residue: int,
    first: int,
    last: int,
    later_only: bool,
    strips: _Strips,
) -> tuple[int, float]:
    """List the strips from a residue's atoms in one part to the other residues' in columns `first:last`.

    Returns how many strips, and how many distances they hold.
    """
    starts, spheres = part
    size, count = 0, splat(0)
    if starts[residue] == starts[residue + 1]:
        return 0, 0.0
    near = near_spheres(spheres, residue, blocks, first // LANES, last // LANES, RADIUS, strips.near)
    for index in range(near):
        block = strips.near[index] * LANES
        separation = load(columns.residues, 0, block) - residue
        limit = if_less(0, separation if later_only else absolute(separation), RADIUS, 0)
        for atom in range(starts[residue], starts[residue + 1]):
            distances = _distances(points, atom, block)
            strips.atoms[np.uintp(size)], strips.blocks[np.uintp(size)] = atom, block
            store(strips.distances, size, 0, if_less(distances, limit, distances, np.nan))
            count += if_less(distances, limit, 1, 0)
            size += any_less(distances, limit)
    return size, np.float64(lane_sum(count))


@inlined
def _resolve(model: Floats, strips: _Strips, size: int, starts: Indexes, residue: int) -> float:
    """Swap a residue's equivalent atoms if that keeps more distances, and return the better count."""
    as_named, swapped = _measure(model, strips, size, 0), _measure(model, strips, size, 1)
    if swapped > as_named:
        for column in range(starts[residue], starts[residue + 1], 2):
            for axis in range(3):
                model[axis, column], model[axis, column + 1] = model[axis, column + 1], model[axis, column]
    return max(as_named, swapped)


@inlined
def _measure(model: Floats, strips: _Strips, size: int, swap: int) -> float:
    """The distances that the model keeps, once for every threshold."""
    counter = splat(0)
    for strip in range(size):
        distances = _distances(model, strips.atoms[strip] ^ swap, strips.blocks[strip])
        counter = count_kept(counter, distances - load(strips.distances, strip, 0))
    return lane_sum(total_kept(counter, size))


@inlined
def _distances(points: Floats, atom: int, block: int) -> Vector:
    """Right to a few thousandths of an Å, which changes a score by about 0.00001."""
    squared = squared_distances(points, np.uintp(atom), block)
    return squared * rough_reciprocal_sqrt(squared)
