"""The search's first stage: many rough superpositions, found cheaply on segments of several residues."""

from metaserver.geometry.compiling import inlined
from metaserver.geometry.fitting import Transform, fit
from metaserver.geometry.simd import LANES, absolute, if_less, load, maximum, rough_reciprocal, splat, store
from metaserver.geometry.superposition.moments import merge_into_segments, squared_distance, weighted_moments
from metaserver.geometry.superposition.settings import RATING_SCALES, Rating, SearchSettings
from metaserver.geometry.superposition.tables import (
    TRANSFORM_ROWS,
    Table,
    Workspace,
    best_column,
    load_transform,
    store_transform,
)

_SMALLEST_SEGMENT, _LARGEST_SEGMENT, _SHORTEST_WINDOW = 2, 12, 4  # in residues
_GROWTH_SCALE = 2.8  # in Å: about how near a segment must come to join a seed's second fit
_DUPLICATE_RATIO, _DUPLICATE_PENALTY = 0.9985, 0.75  # factors on a rating


@inlined
def fit_seeds(residues: Table, settings: SearchSettings, space: Workspace) -> None:
    """Fill in a seed for each of the windows of the settings, and its ratings."""
    segment_size = min(max(len(residues) // settings.segment_count, _SMALLEST_SEGMENT), _LARGEST_SEGMENT)
    segments = merge_into_segments(residues, segment_size, space.segments)
    seeds, weights = space.seeds, space.weights
    # Three loops rather than one, so that the processor starts on the next vector while a fit finishes.
    for column in range(0, seeds.shape[1], LANES):
        _weigh_windows(
            len(segments), max(_SHORTEST_WINDOW / segment_size, 1), settings.windows, column, weights
        )
        store_transform(seeds, column, fit(weighted_moments(segments, weights)))
    for column in range(0, seeds.shape[1], LANES):
        _weigh_by_closeness(segments, load_transform(seeds, column), weights)
        store_transform(seeds, column, fit(weighted_moments(segments, weights)))
    for column in range(0, seeds.shape[1], LANES):
        _rate(segments, load_transform(seeds, column), space.ratings, column)


@inlined
def _weigh_windows(
    segment_count: int, fewest_segments: float, windows: Table, column: int, weights: Table
) -> None:
    """1 for the segments in each lane's stretch of the chain, and 0 for the others."""
    size = maximum(load(windows, 0, column) * segment_count, fewest_segments)
    middle = load(windows, 1, column) * (segment_count - size) + (size - 1) / 2
    for segment in range(segment_count):
        store(weights, segment, 0, if_less(size / 2, absolute(middle - segment), 0, 1))


@inlined
def _weigh_by_closeness(segments: Table, transform: Transform, weights: Table) -> None:
    """Draws in whatever else a window's superposition happens to bring near."""
    for segment in range(len(segments)):
        closeness = rough_reciprocal(squared_distance(segments, segment, transform) + _GROWTH_SCALE**2)
        store(weights, segment, 0, closeness * closeness)


@inlined
def _rate(segments: Table, transform: Transform, ratings: Table, column: int) -> None:
    tight_scale, medium_scale, loose_scale = RATING_SCALES
    tight = medium = loose = splat(0)
    for segment in range(len(segments)):
        square = squared_distance(segments, segment, transform)
        tight += rough_reciprocal(square + tight_scale**2)
        medium += rough_reciprocal(square + medium_scale**2)
        loose += rough_reciprocal(square + loose_scale**2)
    store(ratings, Rating.TIGHT.value, column, tight)
    store(ratings, Rating.MEDIUM.value, column, medium)
    store(ratings, Rating.LOOSE.value, column, loose)


@inlined
def select_seeds(settings: SearchSettings, space: Workspace) -> None:
    """Fill in the first round's candidates: for each refinement in turn, the best seed by its own rating."""
    ratings = space.ratings
    for refinement, rating in enumerate(settings.ratings):
        seed = best_column(ratings, rating)
        for row in range(TRANSFORM_ROWS):
            space.candidates[row, refinement] = space.seeds[row, seed]
        # Seeds with almost this rating are as a rule the same superposition, so they are marked down too.
        duplicate_rating = ratings[rating, seed] * _DUPLICATE_RATIO
        for column in range(0, ratings.shape[1], LANES):
            values = load(ratings, rating, column)
            store(
                ratings,
                rating,
                column,
                if_less(values, duplicate_rating, values, values * _DUPLICATE_PENALTY),
            )
