"""Seeds: many rough superpositions, one in each lane, found cheaply on segments of several residues."""

import numpy as np

from metaserver.geometry.arrays import Floats
from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import (
    Matrix,
    Moments,
    Point,
    Transform,
    dot,
    fit,
    inner_product,
    minus,
    plus,
    scaled,
)
from metaserver.geometry.simd import (
    LANES,
    Vector,
    absolute,
    if_less,
    lane_numbers,
    lane_sums,
    lane_value,
    largest_lane,
    load,
    maximum,
    rough_reciprocal,
    splat,
    store,
)
from metaserver.geometry.superposition.residues import (
    Four,
    Pair,
    add_weighted,
    count_segments,
    half_of_moments,
    squared_gap,
)
from metaserver.geometry.superposition.settings import (
    FIRST_SEEDS,
    GROWTH_SCALE,
    MARKDOWN,
    MARKDOWN_DISTANCES,
    RATING_SCALES,
    Rating,
    SearchSettings,
)
from metaserver.geometry.superposition.tables import (
    FIELDS,
    Table,
    Workspace,
    load_point,
    load_transforms,
    one_field,
    one_point,
    one_transform,
    store_transforms,
)

_SHORTEST_WINDOW = 4  # in residues


@inlined
def fit_seeds(pair: Pair, settings: SearchSettings, space: Workspace) -> int:
    """Fill in seeds and their ratings, and count them. Where one of the first fits closely, those suffice."""
    count = count_segments(pair.residues, settings)
    _merge_into_segments(pair, count, space)
    segments, seeds, weights = space.segments, space.seeds, space.segment_weights
    fewest_segments = max(_SHORTEST_WINDOW * count / pair.residues, 1)
    for start, stop in (0, FIRST_SEEDS), (FIRST_SEEDS, settings.windows.shape[1]):
        # Separate loops, so that the processor starts on the next vector while a fit finishes.
        for is_grown in False, True:
            for first in range(start, stop, LANES):
                if is_grown:
                    _weigh_by_closeness(segments, count, load_transforms(seeds, first), weights)
                else:
                    _weigh_windows(count, fewest_segments, settings.windows, first, weights)
                store_transforms(seeds, first, fit(_weighted_moments(segments, count, weights)))
        for first in range(start, stop, LANES):
            _rate(segments, count, load_transforms(seeds, first), space.ratings, first)
        if best_seed(space.ratings, Rating.TIGHT.value, stop)[1] > settings.close_fit:
            break
    return stop


@inlined
def _merge_into_segments(pair: Pair, count: int, space: Workspace) -> None:
    """A segment keeps its residues' products, so even a fit on a single segment has a sense of direction."""
    for column in range(0, pair.residues + LANES - 1, LANES):
        store(space.weights, 0, column, if_less(lane_numbers() + column, pair.residues, 1, 0))
    for first in range(0, count, LANES):
        sums = half_of_moments(pair, space.weights, first, pair.residues, count, 0)
        others = half_of_moments(pair, space.weights, first, pair.residues, count, 1)
        share = 1 / sums[0]
        for field in range(FIELDS // 2):
            store(space.segments, first // LANES, field * LANES, sums[field] * share)
            store(space.segments, first // LANES, (field + FIELDS // 2) * LANES, others[field] * share)


@inlined
def _weigh_windows(count: int, fewest_segments: float, windows: Floats, first: int, weights: Floats) -> None:
    """1 for the segments in each lane's stretch of the chain, and 0 for the others."""
    size = maximum(load(windows, 0, first) * count, fewest_segments)
    middle = load(windows, 1, first) * (count - size) + (size - 1) / 2
    for segment in range(count):
        store(weights, segment, 0, if_less(size / 2, absolute(middle), 0, 1))
        middle -= 1


@inlined
def _weigh_by_closeness(segments: Table, count: int, transforms: Transform, weights: Floats) -> None:
    """Draws in whatever else a window's superposition happens to bring near."""
    for segment in range(count):
        closeness = rough_reciprocal(_squared_distance(segments, segment, transforms) + GROWTH_SCALE**2)
        store(weights, segment, 0, closeness * closeness)


@inlined
def _squared_distance(segments: Table, segment: int, transforms: Transform) -> Vector:
    return squared_gap(one_point(segments, segment, 4, 4), one_point(segments, segment, 1, 1), transforms)


@inlined
def _weighted_moments(segments: Table, count: int, weights: Floats) -> Moments:
    by_one, by_x = _half_of_moments(segments, count, weights, 0)
    by_y, by_z = _half_of_moments(segments, count, weights, FIELDS // 2)
    products = Matrix(Point(*by_x[1:]), Point(*by_y[1:]), Point(*by_z[1:]))
    return Moments(by_one[0], Point(by_x[0], by_y[0], by_z[0]), Point(*by_one[1:]), products)


@inlined
def _half_of_moments(segments: Table, count: int, weights: Floats, field: int) -> tuple[Four, Four]:
    zero = splat(0)
    left = right = (zero, zero, zero, zero)
    for segment in range(count):
        weight = load(weights, segment, 0)
        left = _add_fields(left, weight, segments, segment, field)
        right = _add_fields(right, weight, segments, segment, field + 4)
    return left, right


@inlined
def _add_fields(sums: Four, weight: Vector, segments: Table, segment: int, field: int) -> Four:
    first, others = one_field(segments, segment, field), one_point(segments, segment, field + 1, 1)
    return add_weighted(sums, weight, first, others)


@inlined
def _rate(segments: Table, count: int, transforms: Transform, ratings: Floats, first: int) -> None:
    """Each rating is a TM-score of the segments, with one of RATING_SCALES for d0."""
    tight = medium = loose = splat(0)
    for segment in range(count):
        square = _squared_distance(segments, segment, transforms)
        tight += rough_reciprocal(square + RATING_SCALES[0] ** 2)
        medium += rough_reciprocal(square + RATING_SCALES[1] ** 2)
        loose += rough_reciprocal(square + RATING_SCALES[2] ** 2)
    for rating, total in enumerate((tight, medium, loose)):
        store(ratings, rating, first, total * (RATING_SCALES[rating] ** 2 / count))


@inlined
def best_seed(ratings: Floats, rating: int, seeds: int) -> tuple[int, float]:
    """And its rating. Any one of equal seeds may win; one that is rated NaN never does."""
    best, best_seeds = splat(-np.inf), splat(0)
    for first in range(0, seeds, LANES):
        values = load(ratings, rating, first)
        best_seeds = if_less(best, values, lane_numbers() + first, best_seeds)
        best = maximum(values, best)
    highest = largest_lane(best)
    return int(largest_lane(if_less(best, highest, 0, best_seeds))), highest


@inlined
def squared_gyration_radius(count: int, space: Workspace) -> float:
    """The mean of the two models, over `count` segments."""
    total = splat(0)
    for first in range(0, count, LANES):
        mobile, fixed = load_point(space.segments, first, 4, 4), load_point(space.segments, first, 1, 1)
        total += if_less(lane_numbers() + first, count, dot(mobile, mobile) + dot(fixed, fixed), 0)
    return lane_value(lane_sums((total,)), 0) / (2 * count)


@inlined
def mark_down_near(seed: int, rating: int, seeds: int, extent: float, space: Workspace) -> None:
    """Lower a rating of the seeds that lie near one that has been taken: they would end in the same place.

    `extent` is the squared radius of gyration. It does not matter which of the models moves.
    """
    rotation, translation = one_transform(space.seeds, seed)
    (x, y, z), back = rotation, _turned_back(rotation, translation)
    near = MARKDOWN_DISTANCES[rating] ** 2
    for first in range(0, seeds, LANES):
        rotations, translations = load_transforms(space.seeds, first)
        turn = Matrix(minus(rotations.x, x), minus(rotations.y, y), minus(rotations.z, z))
        shift, inverse = minus(translations, translation), minus(_turned_back(rotations, translations), back)
        square = (dot(shift, shift) + dot(inverse, inverse)) * 0.5 + inner_product(turn, turn) * (extent / 3)
        factor = 1 - MARKDOWN * near * rough_reciprocal(square + near)
        store(space.ratings, rating, first, load(space.ratings, rating, first) * factor)


@inlined
def _turned_back(rotation: Matrix, point: Point) -> Point:
    return plus(plus(scaled(rotation.x, point.x), scaled(rotation.y, point.y)), scaled(rotation.z, point.z))
