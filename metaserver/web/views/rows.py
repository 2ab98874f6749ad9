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
QUICK_TO_LIST = 1500  # models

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


def places(ranking: Ranking) -> dict[int, int]:
    """The rank of each model that has a score, by position."""
    return {entry.position: place for place, entry in enumerate(ranking.scored, 1)}


def unscored_entry(pool: Pool, position: int) -> Entry:
    model = pool.models[position]
    return Entry(position, pool.names.get(position, model.prediction.name), model, None, 0)


def same_model_in(ranking: Ranking | None, entry: Entry) -> Entry | None:
    """The same model in another ranking."""
    return ranking.by_position.get(entry.position) if ranking else None


def may_block(pool: Pool, listing: Listing) -> bool:
    return (
        listing.column in INTERFACE_COLUMNS or listing.cluster is not None or len(pool.names) > QUICK_TO_LIST
    )


def listed_entries(rankings: Sequence[Ranking], listing: Listing) -> Slice[RankedEntry]:
    """Of the first ranking."""
    return listed(rankings[0].pool, listing, {each.spec.method: each for each in rankings}, {})


def listed(
    pool: Pool, listing: Listing, rankings: Mapping[str, Ranking | None], names: Mapping[int, str]
) -> Slice[RankedEntry]:
    """The first ranking's models, and then those of `names` that still wait for it.

    They can be sorted by what a row says of itself, or by any of the rankings. The first one gives the
    clusters and the interface columns, with which this `may_block`.
    """
    ordering = next(iter(rankings.values()), None)
    ranked, ranks = (ordering.by_position, places(ordering)) if ordering else ({}, {})
    positions = [*ranked, *(position for position in names if position not in ranked)]

    def model(position: int) -> Model:
        return ranked[position].model if position in ranked else pool.models[position]

    def name(position: int) -> str:
        return ranked[position].name if position in ranked else names[position]

    def score(ranking: Ranking | None, position: int) -> float | None:
        same = ranking.by_position.get(position) if ranking else None
        return same.score if same else None

    columns: dict[str, Callable[[int], Any]] = {
        **{method: partial(score, ranking) for method, ranking in rankings.items()},
        "rank": ranks.get,
        "model": name,
        "server": lambda position: model(position).prediction.server,
        "confidence": lambda position: mean_confidence(model(position)),
        "coverage": lambda position: model(position).coverage,
    }
    if ordering and listing.column in INTERFACE_COLUMNS:
        columns.setdefault(listing.column, interface_column(ordering, ordering.scored, listing.column).get)
    if ordering and listing.cluster:
        found = cluster(ordering, HEAT_MAP_MODELS)
        labels = {entry.position: label for entry, label in zip(found.entries, found.labels, strict=True)}
        positions = [position for position in positions if labels.get(position) == listing.cluster]
    shown = listing.apply(
        positions,
        lambda each: f"{with_folder(name(each), model(each))} {model(each).prediction.server}",
        columns,
    )
    items = [(ranks.get(each), ranked.get(each) or unscored_entry(pool, each)) for each in shown.items]
    return Slice(items, shown.start, shown.total, shown.page, shown.pages)
