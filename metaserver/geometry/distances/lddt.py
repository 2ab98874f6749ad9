"""The local distance difference test (Mariani et al. 2013, Bioinformatics 29:2722) on Cα atoms.

A *local distance* joins two residues of the reference, in any chains, less than 15 Å apart. The model keeps
it at a threshold if its own distance differs by less than that. One that the model lacks is lost.

The residue pairs that are local in any model are listed, and each model's distances for them are measured
once, a chunk at a time. Two models are then compared a vector of distances at a time, in both directions, so
a pair costs the same whichever others come with it. The counts are whole numbers, and the same in any batch.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles, Floats, Indexes, aligned_zeros, read_only
from metaserver.geometry.compiling import inlined, njit_in_place
from metaserver.geometry.distances.blocks import distance, in_lanes, position, squared_distance
from metaserver.geometry.distances.thresholds import RADIUS, THRESHOLDS, count_kept, total_kept
from metaserver.geometry.simd import (
    LANES,
    Vector,
    if_less,
    lane_sums,
    lane_value,
    less_bits,
    load,
    lowest_bit,
    minimum,
    splat,
    store,
    transpose,
)

_REACH = RADIUS + THRESHOLDS[-1]  # a longer distance keeps no local one
_BAND = 256  # residues whose pairs are listed together
_TILE = 4  # pairs are listed by squares of this side, so that a vector's are mostly all near or all far
_CHUNK = 32 * LANES
_SURELY_NOT_LOCAL = 1.001 * RADIUS**2


class _Chunk(NamedTuple):
    """Each model's distances for some residue pairs. The others have a bit for each vector of those."""

    distances: Floats  # (models, _CHUNK + LANES), or all rows would compete for the same cache sets
    has_local: Indexes  # (models,)
    is_in_reach: Indexes
    square: Floats  # (LANES, LANES) room for a transposition


def lddt(ca: Floats, references: Indexes, models: Indexes) -> Floats:
    """(2, P) the share of each reference's local distances that its model keeps, and the other way round.

    It is NaN for a reference that has none.
    """
    comparison, length = _Comparison(ca, references, models), ca.shape[1]
    for start in range(0, length, _BAND):
        is_local = np.triu(comparison.find_local(start, min(start + _BAND, length), start), start + 1)
        rows, columns = np.nonzero(is_local)
        order = np.argsort(rows // _TILE * length + columns // _TILE, kind="stable")
        comparison.add(rows[order] + start, columns[order])
    return comparison.take_shares()


def lddt_per_residue(ca: Floats, references: Indexes, models: Indexes) -> Floats:
    """(2, P, L) the same over the local distances of each residue."""
    comparison, length = _Comparison(ca, references, models), ca.shape[1]
    shares = np.empty((length, 2, len(references)), np.float32)
    for residue in range(length):
        others = np.flatnonzero(comparison.find_local(residue, residue + 1, 0))
        others = others[others != residue]
        comparison.add(np.full_like(others, residue), others)
        shares[residue] = comparison.take_shares()
    return shares.transpose(1, 2, 0)


class _Comparison:
    def __init__(self, ca: Floats, references: Indexes, models: Indexes) -> None:
        self._length, self._pairs = ca.shape[1], read_only([references, models])
        self._coordinates = in_lanes(ca)
        count = len(self._coordinates) * LANES
        has_local, is_in_reach = np.zeros((2, count), np.intp)
        self._chunk = _Chunk(
            aligned_zeros(count, _CHUNK + LANES), has_local, is_in_reach, aligned_zeros(LANES, LANES)
        )
        self._kept, self._totals = np.zeros(self._pairs.shape), np.zeros(count)

    def find_local(self, start: int, stop: int, first_column: int) -> NDArray[np.bool_]:
        """(stop - start, L) where any model may have a local distance, from a column on."""
        is_local = np.zeros((stop - start, self._length), bool)
        _find_local(self._coordinates, start, first_column, is_local)
        return is_local

    def add(self, rows: Indexes, columns: Indexes) -> None:
        _add_up(self._coordinates, rows, columns, self._pairs, self._chunk, self._kept, self._totals)

    def take_shares(self) -> Floats:
        """Of all that was added since the last call."""
        with np.errstate(invalid="ignore"):
            shares = (self._kept / (len(THRESHOLDS) * self._totals)[self._pairs]).astype(np.float32)
        self._kept[:] = self._totals[:] = 0
        return shares


@njit_in_place
def _find_local(coordinates: Floats, start: int, first_column: int, is_local: NDArray[np.bool_]) -> None:
    for group in range(len(coordinates)):
        points = coordinates[group]
        for first in range(first_column, is_local.shape[1], 64):  # as many as stay in the fastest cache
            for row in range(len(is_local)):
                here = position(points, start + row)
                for column in range(first, min(first + 64, is_local.shape[1])):
                    squares = squared_distance(position(points, column), here)
                    is_local[row, np.uintp(column)] |= less_bits(squares, _SURELY_NOT_LOCAL) != 0


@njit_in_place
def _add_up(
    coordinates: Floats,
    rows: Indexes,
    columns: Indexes,
    pairs: Indexes,
    chunk: _Chunk,
    kept: Doubles,
    totals: Doubles,
) -> None:
    """Add what each pair keeps, once for every threshold, and each model's local distances."""
    for start in range(0, len(rows), _CHUNK):
        some = rows[start : start + _CHUNK], columns[start : start + _CHUNK]
        for group in range(len(coordinates)):
            _measure(coordinates[group], *some, group * LANES, chunk, totals)
        for pair in range(pairs.shape[1]):
            one, other = np.uintp(pairs[0, pair]), np.uintp(pairs[1, pair])
            vectors = (
                (chunk.has_local[one] | chunk.has_local[other])
                & chunk.is_in_reach[one]
                & chunk.is_in_reach[other]
            )
            if vectors:
                counts = _count(chunk.distances, one, other, vectors)
                kept[0, pair] += lane_value(counts, 0)
                kept[1, pair] += lane_value(counts, 1)


@inlined
def _measure(
    points: Floats, rows: Indexes, columns: Indexes, first_model: int, chunk: _Chunk, totals: Doubles
) -> None:
    """Fill in the chunk for one group of models."""
    for model in range(first_model, first_model + LANES):
        chunk.has_local[model] = chunk.is_in_reach[model] = 0
    local_counts = splat(0)
    for start in range(0, len(rows), LANES):
        shortest = splat(np.inf)
        for place in range(LANES):
            lengths = splat(np.nan)
            if start + place < len(rows):
                lengths = distance(
                    position(points, rows[start + place]), position(points, columns[start + place])
                )
            store(chunk.square, place, 0, lengths)
            shortest, local_counts = (
                minimum(lengths, shortest),
                if_less(lengths, RADIUS, local_counts + 1, local_counts),
            )
        in_reach, local = less_bits(shortest, _REACH), less_bits(shortest, RADIUS)
        if in_reach:
            transpose(chunk.square)
        while in_reach:
            lane, in_reach = lowest_bit(in_reach), in_reach & (in_reach - 1)
            row = np.uintp(first_model + lane)
            store(chunk.distances, row, start, load(chunk.square, lane, 0))
            chunk.is_in_reach[row] |= 1 << start // LANES
            chunk.has_local[row] |= (local >> lane & 1) << start // LANES
    for lane in range(LANES):
        totals[first_model + lane] += lane_value(local_counts, lane)


@inlined
def _count(distances: Floats, one: int, other: int, vectors: int) -> Vector:
    """In lanes 0 and 1, the thresholds kept with each model as the reference."""
    of_one = of_other = splat(0)
    while vectors:
        column, vectors = lowest_bit(vectors) * LANES, vectors & (vectors - 1)
        own, others = load(distances, one, column), load(distances, other, column)
        of_one = count_kept(of_one, own - others, less_bits(own, RADIUS))
        of_other = count_kept(of_other, own - others, less_bits(others, RADIUS))
    return lane_sums((total_kept(of_one), total_kept(of_other)))
