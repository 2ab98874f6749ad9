"""A ranking as the rows of a table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from metaserver.scoring.analysis.clusters import cluster
from metaserver.scoring.estimates.expectations import Expectation
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.model import Model
from metaserver.web.views.interface_columns import INTERFACE_COLUMNS, interface_column
from metaserver.web.views.names import with_folder
from metaserver.web.views.query_string import Listing, Slice

HEAT_MAP_MODELS = 300  # and so those that a page puts in clusters

RankedEntry = tuple[int | None, Entry]  # None for a model without a score
_mean_confidences: WeakKeyDictionary[Model, float | None] = WeakKeyDictionary()


@dataclass(frozen=True)
class ModelRow:
    rank: int | None
    model: str
    server: str
    score: float | None
    number: int  # names the model in URLs, and never changes
    weight: float  # its weight as a reference
    confidence: float | None  # the mean of its own per-residue confidence, 0-100
    self_score: float | None  # on its predictor's scale
    coverage: float
    sampled: bool
    expected: Expectation | None


def row_of(place: int | None, entry: Entry, expected: Expectation | None = None) -> ModelRow:
    return ModelRow(
        rank=place,
        model=entry.name,
        server=entry.server,
        score=entry.score,
        number=stable_number(entry),
        weight=round(entry.weight, 4),
        confidence=mean_confidence(entry.model),
        self_score=entry.model.prediction.self_score,
        coverage=round(entry.model.coverage, 4),
        sampled=entry.sampled,
        expected=expected,
    )


def stable_number(entry: Entry) -> int:
    """The store's number or, for a pool that was never stored, the position."""
    return entry.model.prediction.number or entry.position


def mean_confidence(model: Model) -> float | None:
    if model not in _mean_confidences:
        known = np.empty(0) if model.confidence is None else model.confidence[~np.isnan(model.confidence)]
        _mean_confidences[model] = round(float(np.mean(known)), 2) if len(known) else None
    return _mean_confidences[model]


def with_ranks(ranking: Ranking) -> list[RankedEntry]:
    return [(None if entry.score is None else place, entry) for place, entry in enumerate(ranking.entries, 1)]


def waiting(pool: Pool, ranking: Ranking | None) -> list[RankedEntry]:
    """The models that take part but are not in the ranking yet."""
    ranked = ranking.by_position if ranking else {}
    return [(None, unscored_entry(pool, position)) for position in pool.names if position not in ranked]


def unscored_entry(pool: Pool, position: int) -> Entry:
    model = pool.models[position]
    return Entry(position, pool.names.get(position, model.prediction.name), model, None, 0)


def same_model_in(ranking: Ranking | None, entry: Entry) -> Entry | None:
    """The same model in another ranking."""
    return ranking.by_position.get(entry.position) if ranking else None


def may_block(listing: Listing) -> bool:
    return listing.column in INTERFACE_COLUMNS or listing.cluster is not None


def listed_entries(rankings: Sequence[Ranking], listing: Listing) -> Slice[RankedEntry]:
    """Of the first ranking."""
    return listed(with_ranks(rankings[0]), listing, {each.spec.method: each for each in rankings})


def listed(
    models: Sequence[RankedEntry], listing: Listing, rankings: Mapping[str, Ranking | None]
) -> Slice[RankedEntry]:
    """They can be sorted by what a row says of itself, or by any of the rankings.

    The first ranking gives the clusters and the interface columns, with which this `may_block`.
    """

    def score(ranking: Ranking | None, model: RankedEntry) -> float | None:
        same = same_model_in(ranking, model[1])
        return same.score if same else None

    columns: dict[str, Callable[[RankedEntry], Any]] = {
        **{method: partial(score, ranking) for method, ranking in rankings.items()},
        "rank": lambda each: each[0],
        "model": lambda each: each[1].name,
        "server": lambda each: each[1].server,
        "confidence": lambda each: mean_confidence(each[1].model),
        "coverage": lambda each: each[1].model.coverage,
    }
    ordering = next(iter(rankings.values()), None)
    if ordering and listing.column in INTERFACE_COLUMNS:
        values = interface_column(ordering, ordering.scored, listing.column)
        columns.setdefault(listing.column, lambda each: values.get(each[1].position))
    if ordering and listing.cluster:
        found = cluster(ordering, HEAT_MAP_MODELS)
        labels = {entry.position: label for entry, label in zip(found.entries, found.labels, strict=True)}
        models = [each for each in models if labels.get(each[1].position) == listing.cluster]
    return listing.apply(
        models, lambda each: f"{with_folder(each[1].name, each[1].model)} {each[1].server}", columns
    )
