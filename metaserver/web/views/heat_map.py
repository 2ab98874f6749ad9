"""The similarity of each pair of models, in clusters, for the browser to draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaserver.scoring.analysis.clusters import Cluster, cluster
from metaserver.scoring.ranking import Ranking
from metaserver.web.views.names import short_names
from metaserver.web.views.rows import HEAT_MAP_MODELS, stable_number


@dataclass(frozen=True)
class HeatMap:
    """The best models, with similar ones side by side. Cluster 1 holds the leader."""

    similarity: str
    models: list[str]
    clusters: list[int]
    values: list[list[float]]
    numbers: list[int]
    ranks: list[int]
    short_names: dict[str, str]  # of the models with long ones
    groups: Sequence[Cluster]
    total: int  # of the ranked models, which may be more


def heat_map(ranking: Ranking) -> HeatMap:
    found = cluster(ranking, HEAT_MAP_MODELS)
    order = list(found.order)
    if order and order.index(0) > len(order) / 2:  # the leader belongs near the top left
        order.reverse()
    entries = [found.entries[index] for index in order]
    short = short_names(ranking.pool)
    return HeatMap(
        similarity=found.measure,
        models=[entry.name for entry in entries],
        clusters=[found.labels[index] for index in order],
        values=found.similarity[np.ix_(order, order)].astype(float).round(3).tolist() if order else [],
        numbers=list(map(stable_number, entries)),
        ranks=[index + 1 for index in order],
        short_names={entry.name: short[entry.name] for entry in entries if entry.name in short},
        groups=found.clusters,
        total=len(ranking.scored),
    )
