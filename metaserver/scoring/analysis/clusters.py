"""Groups of similar models, and good models that differ from each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaserver.scoring.native_chains import ACCEPTABLE_DOCKQ
from metaserver.scoring.pool import Needs
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats

MEASURE, POSE = "gdt-ts", "pose"
SAME_ANSWER = 0.15  # models closer than this, in 1 - GDT_TS, tell the same story
ALWAYS_ELIGIBLE = 30
MOST_COMPUTED_AFRESH = 300  # leaders considered while the pool's own matrix is incomplete


@dataclass(frozen=True)
class Cluster:
    cluster: int
    size: int
    sources: dict[str, int]  # how many of its models each has, the most first
    best: str  # its best model


@dataclass(frozen=True)
class Clustering:
    """The models of a ranking, in groups of similar ones."""

    entries: Sequence[Entry]  # the models, best first
    labels: Sequence[int]  # each entry's cluster; 1 holds the leader, 2 the best model outside it, and so on
    order: Sequence[int]  # indexes into `entries` that put similar models side by side
    similarity: Floats  # the matrix of their similarities
    measure: str  # its measure: GDT_TS, or pose where the ranking is on an interface
    clusters: Sequence[Cluster]  # each one's `size`, `sources` and `best` model, in order of label


def cluster(ranking: Ranking, most: int | None = None) -> Clustering:
    """Group a ranking's models: all, or the `most` best. Of a sampled ranking, only the leaders.

    It is average linkage on 1 - GDT_TS, cut where groups are as far apart as a typical pair of the pool. On
    an interface it groups poses, and cuts where DockQ would call one wrong if the other were the native.
    """
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    measure = _measure(ranking)
    if most is None and not ranking.sample:
        ranking.pool.fill(Needs((measure,)))
    entries = _candidates(ranking)[:most]
    similarity = ranking.matrix(measure, entries)
    if measure == POSE:  # it is blank where the sides touch in neither model
        similarity = np.nan_to_num(similarity)
    labels, order = [1] * len(entries), list(range(len(entries)))
    if len(entries) > 1:
        distances = 1 - squareform(similarity, checks=False)
        tree = hierarchy.linkage(distances, "average")
        cut = 1 - ACCEPTABLE_DOCKQ if measure == POSE else max(distances.mean(), SAME_ANSWER)
        groups = hierarchy.fcluster(tree, cut, "distance").tolist()
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups), 1)}
        labels, order = [numbers[group] for group in groups], hierarchy.leaves_list(tree).tolist()
    return Clustering(entries, labels, order, similarity, measure, _clusters(ranking, entries, labels))


def _clusters(ranking: Ranking, entries: Sequence[Entry], labels: Sequence[int]) -> list[Cluster]:
    members: dict[int, list[Entry]] = {}
    for entry, label in zip(entries, labels, strict=True):
        members.setdefault(label, []).append(entry)
    return [
        Cluster(label, len(own), dict(Counter(map(ranking.family, own)).most_common()), own[0].name)
        for label, own in members.items()
    ]


def diverse(ranking: Ranking, count: int) -> list[Entry]:
    """The leader, then again and again the best model that differs from all chosen so far.

    The bar is as for clusters, and is halved when none clears it. Only the better half of a large pool
    is eligible, since the models that differ most are the failures. On an interface, the best model of
    each pose comes first.
    """
    if ranking.pool.target.interface:
        poses = cluster(ranking)
        entries, similarity = poses.entries, poses.similarity
        firsts = [poses.labels.index(each.cluster) for each in poses.clusters]
    else:
        entries = _candidates(ranking)[: max(len(ranking.scored) // 2, ALWAYS_ELIGIBLE, count)]
        similarity, firsts = ranking.matrix(MEASURE, entries), []
    own = similarity.diagonal()  # a model's coverage: what a copy of it would score
    nearest = np.full(len(entries), np.inf)
    chosen: list[int] = []
    bar = max(SAME_ANSWER, float(own.mean() - similarity.mean())) if entries else 0
    while len(chosen) < min(count, len(entries)):
        while not firsts and nearest.max() < bar:
            bar = bar / 2 if bar > 0.01 else 0
        pick = firsts.pop(0) if firsts else int(np.argmax(nearest >= bar))
        chosen.append(pick)
        nearest = np.minimum(nearest, np.maximum(own - similarity[pick], 0))
        nearest[pick] = -1
    return [entries[index] for index in sorted(chosen)]


def _measure(ranking: Ranking) -> str:
    return POSE if ranking.pool.target.interface else MEASURE


def _candidates(ranking: Ranking) -> Sequence[Entry]:
    known = ranking.pool.ready(Needs((_measure(ranking),)))
    is_known = np.isin([entry.position for entry in ranking.scored], known).all()
    return ranking.scored if is_known else ranking.scored[:MOST_COMPUTED_AFRESH]
