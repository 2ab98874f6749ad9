"""The residues that a pair shares, laid out so that a vector holds LANES of them.

The chain is cut into segments. The first residue of every segment comes first, then the second of each, and
so on. Sums by segment then need no sums across lanes, and the first columns sample the whole chain evenly.
"""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes, aligned_zeros
from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Point, Transform, dot, load_points, minus, plus, position, scaled
from metaserver.geometry.simd import LANES, Vector, bit_count, load, lowest_bit, splat, store, whole_vectors
from metaserver.geometry.superposition.settings import SearchSettings
from metaserver.geometry.superposition.tables import PAIRS_AT_ONCE

FAR = 1e10  # in Å²: as good as infinite, yet float32 holds its cube
_MAX_COORDINATE = 1e7  # in Å
_SMALLEST_SEGMENT = 2
_PADDING, _ROWS = 3, 4  # a layout's rows are x, y, z and one that is 0 for a residue, FAR beyond the last
_WORD = 64

Four = tuple[Vector, Vector, Vector, Vector]


class Layouts(NamedTuple):
    """Each model is laid out when first needed. That serves every pair in which it loses no residue."""

    points: Floats  # (layouts * _ROWS, columns): those of the models, then two for the pair in each slot
    origins: Floats  # (M, 3) each model's centre. The search measures from there, to spare float32's digits.
    present: Indexes  # (M, words) a bit for each residue
    counts: Indexes  # (M,) of residues; -1 until it is laid out


class Pair(NamedTuple):
    points: Floats
    mobile: int  # the first row of its layout
    fixed: int
    residues: int


def new_layouts(models: int, length: int) -> Layouts:
    return Layouts(
        aligned_zeros((models + 2 * PAIRS_AT_ONCE) * _ROWS, whole_vectors(length) + LANES),
        np.zeros((models, 3), np.float32),
        np.zeros((models, length // _WORD + 1), np.intp),
        np.full(models, -1),
    )


@inlined
def match_residues(
    ca: Floats, mobile: int, fixed: int, slot: int, settings: SearchSettings, layouts: Layouts
) -> Pair:
    return Pair(
        layouts.points,
        _layout(ca, mobile, fixed, len(ca) + 2 * slot, settings, layouts),
        _layout(ca, fixed, mobile, len(ca) + 2 * slot + 1, settings, layouts),
        _count_shared(layouts, mobile, fixed),
    )


@inlined
def _layout(
    ca: Floats, model: int, other: int, spare: int, settings: SearchSettings, layouts: Layouts
) -> int:
    """The first row of the model's own layout or, where it loses residues to the pair, of the spare one."""
    shared = _count_shared(layouts, model, other)
    if shared == layouts.counts[model]:
        return _ROWS * model
    _lay_out(ca, model, other, shared, settings, layouts, spare)
    return _ROWS * spare


@inlined
def _count_shared(layouts: Layouts, model: int, other: int) -> int:
    shared = 0
    for word in range(layouts.present.shape[1]):
        shared += bit_count(layouts.present[model, word] & layouts.present[other, word])
    return shared


@inlined
def lay_out_model(ca: Floats, model: int, settings: SearchSettings, layouts: Layouts) -> None:
    """Unless that is done."""
    if layouts.counts[model] < 0:
        _find_residues(ca, model, layouts)
        _lay_out(ca, model, model, layouts.counts[model], settings, layouts, model)


@inlined
def _find_residues(ca: Floats, model: int, layouts: Layouts) -> None:
    """Those that are not NaN, nor so far out that their products would swamp those of all others."""
    total, count = Point(0.0, 0.0, 0.0), 0
    for residue in range(ca.shape[1]):
        point = Point(ca[model, residue, 0], ca[model, residue, 1], ca[model, residue, 2])
        if dot(point, point) < _MAX_COORDINATE**2:
            layouts.present[model, residue // _WORD] |= 1 << residue % _WORD
            total, count = plus(total, point), count + 1
    layouts.counts[model] = count
    for axis, value in enumerate(scaled(total, 1 / max(count, 1))):
        layouts.origins[model, axis] = value


@inlined
def count_segments(residues: int, settings: SearchSettings) -> int:
    aim = max(settings.segment_count, residues // settings.longest_segment)
    return max(min(aim, residues // _SMALLEST_SEGMENT), 1)


@inlined
def _lay_out(
    ca: Floats, model: int, other: int, shared: int, settings: SearchSettings, layouts: Layouts, layout: int
) -> None:
    """Those of a model's residues that the other has too."""
    points, row, segments = layouts.points, _ROWS * layout, count_segments(shared, settings)
    origin = position(layouts.origins, model)
    segment = column = 0
    for word in range(layouts.present.shape[1]):
        bits = layouts.present[model, word] & layouts.present[other, word]
        while bits:
            residue = np.uintp(word * _WORD + lowest_bit(bits))
            for axis in range(3):
                points[np.uintp(row + axis), np.uintp(column)] = ca[model, residue, axis] - origin[axis]
            bits &= bits - 1
            segment += column + segments >= shared
            column = segment if column + segments >= shared else column + segments
    for column in range(0, shared, LANES):
        store(points, row + _PADDING, column, splat(0))
    for axis in range(_ROWS):
        store(points, row + axis, shared, splat(FAR if axis == _PADDING else 0))


@inlined
def padding(pair: Pair, column: int) -> Vector:
    return load(pair.points, pair.mobile + _PADDING, column)


@inlined
def squared_distances(pair: Pair, column: int, transform: Transform) -> Vector:
    """Of the LANES residues from `column` on."""
    mobile, fixed = (
        load_points(pair.points, pair.mobile, column),
        load_points(pair.points, pair.fixed, column),
    )
    return padding(pair, column) + squared_gap(mobile, fixed, transform)


@inlined
def squared_gap(mobile: Point, fixed: Point, transform: Transform) -> Vector:
    """Between two points, once the transform has moved the first."""
    offset, (x, y, z) = minus(transform.translation, fixed), transform.rotation
    gap = Point(offset.x + dot(x, mobile), offset.y + dot(y, mobile), offset.z + dot(z, mobile))
    return dot(gap, gap)


@inlined
def half_of_moments(
    pair: Pair, weights: Floats, start: int, stop: int, step: int, half: int
) -> tuple[Vector, ...]:
    """Lane by lane, the first or last eight fields of the weighted moments of some vectors of residues.

    They come in halves since sixteen running sums would not fit in AVX2's registers.
    """
    zero = splat(0)
    left = right = (zero, zero, zero, zero)
    while start < stop:
        weight, fixed = load(weights, 0, start), load_points(pair.points, pair.fixed, start)
        x, y, z = scaled(load_points(pair.points, pair.mobile, start), weight)
        left = add_weighted(left, y if half else weight, 1, fixed)
        right = add_weighted(right, z if half else x, 1, fixed)
        start += step
    return left + right


@inlined
def add_weighted(sums: Four, weight: Vector, first: Vector, others: Point) -> Four:
    x, y, z = scaled(others, weight)
    return sums[0] + weight * first, sums[1] + x, sums[2] + y, sums[3] + z
