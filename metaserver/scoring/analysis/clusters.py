"""Groups of similar models, and good models that differ from each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaserver.scoring.pool import Needs
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.model import Floats

MEASURE = "gdt-ts"
SAME_ANSWER = 0.15  # models closer than this, in 1 - GDT_TS, tell the same story
ALWAYS_ELIGIBLE = 30
MOST_COMPUTED_AFRESH = 300  # leaders considered while the pool's own matrix is incomplete


@dataclass(frozen=True)
class Clustering:
    entries: Sequence[Entry]  # best first
    labels: Sequence[int]  # each entry's cluster; 1 holds the leader, 2 the best model outside it, and so on
    order: Sequence[int]  # indexes into `entries` that put similar models side by side
    similarity: Floats  # GDT_TS among the entries


def cluster(ranking: Ranking, most: int | None = None) -> Clustering:
    """Average linkage on 1 - GDT_TS, cut where groups are as far apart as a typical pair of the pool.

    It covers the `most` best models, or else all; of a sampled ranking, only the leaders.
    """
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    if most is None and not ranking.sample:
        ranking.pool.fill(Needs((MEASURE,)))
    entries = _candidates(ranking)[:most]
    similarity = ranking.matrix(MEASURE, entries)
    if len(entries) < 2:
        return Clustering(entries, [1] * len(entries), range(len(entries)), similarity)
    distances = 1 - squareform(similarity, checks=False)
    tree = hierarchy.linkage(distances, "average")
    groups = hierarchy.fcluster(tree, max(distances.mean(), SAME_ANSWER), "distance").tolist()
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups), 1)}
    return Clustering(
        entries, [numbers[group] for group in groups], hierarchy.leaves_list(tree).tolist(), similarity
    )


def diverse(ranking: Ranking, count: int) -> list[Entry]:
    """The leader, then again and again the best model that differs from all chosen so far.

    The bar is as for clusters, and is halved when none clears it. Only the better half of a large pool
    is eligible, since the models that differ most are the failures.
    """
    entries = _candidates(ranking)
    entries = entries[: max(len(ranking.scored) // 2, ALWAYS_ELIGIBLE, count)]
    similarity = ranking.matrix(MEASURE, entries)
    own = similarity.diagonal()  # a model's coverage: what a copy of it would score
    nearest = np.full(len(entries), np.inf)
    chosen: list[int] = []
    bar = max(SAME_ANSWER, float(own.mean() - similarity.mean())) if entries else 0
    while len(chosen) < min(count, len(entries)):
        while nearest.max() < bar:
            bar = bar / 2 if bar > 0.01 else 0
        pick = int(np.argmax(nearest >= bar))
        chosen.append(pick)
        nearest = np.minimum(nearest, np.maximum(own - similarity[pick], 0))
        nearest[pick] = -1
    return [entries[index] for index in sorted(chosen)]


def _candidates(ranking: Ranking) -> Sequence[Entry]:
    known = ranking.pool.ready(Needs((MEASURE,)))
    is_known = np.isin([entry.position for entry in ranking.scored], known).all()
    return ranking.scored if is_known else ranking.scored[:MOST_COMPUTED_AFRESH]
