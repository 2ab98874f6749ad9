"""The search's working memory.

Transforms, moments and segments are *records* of up to sixteen numbers. A table holds LANES records in each
row, field after field, so that a field can be read for one record or for LANES of them as a vector.
"""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes, Records, aligned_zeros
from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Matrix, Moments, Point, Transform
from metaserver.geometry.simd import LANES, Vector, load, load_one, store, whole_vectors
from metaserver.geometry.superposition.goals import GOALS
from metaserver.geometry.superposition.settings import RATING_SCALES, SearchSettings

Table = Floats

FIELDS = 16
TRANSFORM_FIELDS = 12  # a rotation row by row, then a translation


PAIRS_AT_ONCE = 8  # whose refinements share their fits; each has a *slot*

# The first rows of the two layouts, how many residues they share, and TM-score's d0.
_PAIR = np.dtype([("mobile", np.intp), ("fixed", np.intp), ("residues", np.intp), ("d0", np.float64)])
# A refinement under way: its pair, its row in the settings, and the rounds that it has yet to take.
_RUNNING = np.dtype([("slot", np.intp), ("refinement", np.intp), ("rounds", np.intp)])


class Workspace(NamedTuple):
    """Allocated once for a batch. Nothing that one pair leaves in it reaches another."""

    pairs: Records  # (slots,)
    squares: Floats  # (1, residues) each residue's squared distance under the transform last tried
    weights: Floats  # (1, residues) each residue's weight in the coming fit
    segments: Table  # the mean moments of each run of residues
    segment_weights: Floats  # (segments, LANES) for LANES seeds
    seeds: Table  # transforms
    ratings: Floats  # (3, seeds)
    running: Records
    moments: Table  # of the refinements under way
    candidates: Table  # every transform that a refinement has reached
    best: Indexes  # (slots, GOALS) a sum and the candidate that gives it, as scores.py packs them


def new_workspace(length: int, settings: SearchSettings) -> Workspace:
    seeds, refinements = settings.windows.shape[1], settings.refinements
    running = PAIRS_AT_ONCE * len(refinements)
    return Workspace(
        pairs=np.zeros(PAIRS_AT_ONCE, _PAIR),
        squares=aligned_zeros(1, length + LANES),
        weights=aligned_zeros(1, length + 2 * LANES),
        segments=_new_table(length),
        segment_weights=aligned_zeros(length, LANES),
        seeds=_new_table(seeds),
        ratings=aligned_zeros(len(RATING_SCALES), seeds),
        running=np.zeros(running, _RUNNING),
        moments=_new_table(running),
        candidates=_new_table((settings.most_rounds + 1) * (running + 2 * LANES)),
        best=np.zeros((PAIRS_AT_ONCE, GOALS), np.intp),
    )


def _new_table(records: int) -> Table:
    return aligned_zeros(whole_vectors(records) // LANES, FIELDS * LANES)


@inlined
def place(record: int, field: int) -> tuple[np.uintp, np.uintp]:
    """The row and column, unsigned so that indexing does not test for negative ones."""
    return np.uintp(record // LANES), np.uintp(field * LANES + record % LANES)


@inlined
def one_field(table: Table, record: int, field: int) -> Vector:
    """One record's, in every lane."""
    return load_one(table, record // LANES, field * LANES + record % LANES)


@inlined
def one_point(table: Table, record: int, field: int, step: int) -> Point:
    return Point(
        one_field(table, record, field),
        one_field(table, record, field + step),
        one_field(table, record, field + 2 * step),
    )


@inlined
def one_transform(table: Table, record: int) -> Transform:
    """The same in every lane."""
    x, y, z = one_point(table, record, 0, 1), one_point(table, record, 3, 1), one_point(table, record, 6, 1)
    return Transform(Matrix(x, y, z), one_point(table, record, 9, 1))


@inlined
def copy_transform(source: Table, record: int, target: Table, new_record: int) -> None:
    for field in range(TRANSFORM_FIELDS):
        target[place(new_record, field)] = source[place(record, field)]


@inlined
def load_point(table: Table, first: int, field: int, step: int) -> Point:
    """Of the LANES records from `first` on, which is a multiple of LANES. So too below."""
    row = first // LANES
    return Point(
        load(table, row, field * LANES),
        load(table, row, (field + step) * LANES),
        load(table, row, (field + 2 * step) * LANES),
    )


@inlined
def load_transforms(table: Table, first: int) -> Transform:
    x, y, z = load_point(table, first, 0, 1), load_point(table, first, 3, 1), load_point(table, first, 6, 1)
    return Transform(Matrix(x, y, z), load_point(table, first, 9, 1))


@inlined
def store_transforms(table: Table, first: int, transform: Transform) -> None:
    (x, y, z), translation = transform
    for index, point in enumerate((x, y, z, translation)):
        store(table, first // LANES, 3 * index * LANES, point.x)
        store(table, first // LANES, (3 * index + 1) * LANES, point.y)
        store(table, first // LANES, (3 * index + 2) * LANES, point.z)


@inlined
def load_moments(table: Table, first: int) -> Moments:
    """Their fields are the outer product of (1, mobile x, y, z) and (1, fixed x, y, z), row by row."""
    x, y, z = load_point(table, first, 5, 1), load_point(table, first, 9, 1), load_point(table, first, 13, 1)
    mobile, fixed = load_point(table, first, 4, 4), load_point(table, first, 1, 1)
    return Moments(load(table, first // LANES, 0), mobile, fixed, Matrix(x, y, z))
