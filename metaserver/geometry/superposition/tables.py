"""The search's working memory: float32 tables that are read and written a vector at a time."""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Floats
from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Matrix, Point, Transform
from metaserver.geometry.simd import (
    LANES,
    aligned_zeros,
    if_less,
    lane_numbers,
    largest_lane,
    load,
    maximum,
    splat,
    store,
)
from metaserver.geometry.superposition.goals import GOALS
from metaserver.geometry.superposition.settings import RATING_SCALES, SearchSettings

Table = Floats

ROW_SIZE = 16  # of a residue or a segment; moments.py explains
TRANSFORM_ROWS = 12  # a rotation row by row, then a translation


class Workspace(NamedTuple):
    """Allocated once for a batch. Nothing that one pair leaves in it reaches the next."""

    residues: Table  # (L, ROW_SIZE)
    segments: Table  # (L, ROW_SIZE)
    weights: Table  # (L, LANES) of each residue or segment in the coming fit
    squares: Table  # (L + 1, LANES) each residue's squared distance under the transforms last tried
    seeds: Table  # (TRANSFORM_ROWS, seeds)
    ratings: Table  # (3, seeds)
    candidates: Table  # (TRANSFORM_ROWS, candidates) every refinement's transform, round after round
    scores: Table  # (GOALS, candidates)


@inlined
def new_workspace(length: int, settings: SearchSettings) -> Workspace:
    seeds = settings.windows.shape[1]
    rounds, refinements = settings.radii.shape
    candidates = (rounds + 1) * refinements
    return Workspace(
        residues=aligned_zeros(length, ROW_SIZE),
        segments=aligned_zeros(length, ROW_SIZE),
        weights=aligned_zeros(length, LANES),
        squares=aligned_zeros(length + 1, LANES),
        seeds=aligned_zeros(TRANSFORM_ROWS, seeds),
        ratings=aligned_zeros(len(RATING_SCALES), seeds),
        candidates=aligned_zeros(TRANSFORM_ROWS, candidates),
        scores=aligned_zeros(GOALS, candidates),
    )


@inlined
def load_transform(table: Table, column: int) -> Transform:
    rotation = Matrix(
        _load_point(table, 0, column), _load_point(table, 3, column), _load_point(table, 6, column)
    )
    return Transform(rotation, _load_point(table, 9, column))


@inlined
def _load_point(table: Table, row: int, column: int) -> Point:
    return Point(load(table, row, column), load(table, row + 1, column), load(table, row + 2, column))


@inlined
def store_transform(table: Table, column: int, transform: Transform) -> None:
    for index, point in enumerate(
        (transform.rotation.x, transform.rotation.y, transform.rotation.z, transform.translation)
    ):
        store(table, 3 * index, column, point.x)
        store(table, 3 * index + 1, column, point.y)
        store(table, 3 * index + 2, column, point.z)


@inlined
def best_column(table: Table, row: int) -> int:
    """`np.argmax(table[row])`, a vector at a time. Any one of equal values may win; NaN never does."""
    best, best_columns = splat(-np.inf), splat(0)
    for column in range(0, table.shape[1], LANES):
        values = load(table, row, column)
        best_columns = if_less(best, values, lane_numbers() + column, best_columns)
        best = maximum(values, best)
    return int(largest_lane(if_less(best, largest_lane(best), 0, best_columns)))
