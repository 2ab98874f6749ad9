"""Groups of similar models, and good models that differ from each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from metaserver.scoring.native_chains import ACCEPTABLE_DOCKQ
from metaserver.scoring.pool import Needs
from metaserver.scoring.ranking import Entry, Ranking, positions_of
from metaserver.structures.arrays import Floats, Indexes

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
    measure: str  # of their similarity: GDT_TS, or pose where the ranking is on an interface
    clusters: Sequence[Cluster]  # each one's `size`, `sources` and `best` model, in order of label
    apart: Sequence[Entry]  # the models in which the sides of the interface don't touch
    _matrix: Callable[[], Floats] = field(repr=False)  # that of a sampled ranking is large and unknown

    @cached_property
    def similarity(self) -> Floats:
        """The matrix among the entries."""
        return self._matrix()


def cluster(ranking: Ranking, most: int | None = None) -> Clustering:
    """Group a ranking's models: all, or the `most` best.

    It is average linkage on 1 - GDT_TS, cut where groups are as far apart as a typical pair of the pool. On
    an interface it groups poses, and cuts where DockQ would call one wrong if the other were the native.
    Of a sampled ranking it groups the sample, and each other model goes with the one that is most like it.
    """
    pool, measure = ranking.pool, _measure(ranking)
    if most is None and ranking.sample:
        entries, linked = ranking.scored, np.flatnonzero([not entry.sampled for entry in ranking.scored])
        positions = positions_of(entries)
        similarity = np.nan_to_num(pool.columns([measure], positions, positions[linked])[measure])
    else:
        if most is None:
            pool.fill(Needs((measure,)))
        entries = _candidates(ranking)[:most]
        similarity, linked = _similarity(ranking, entries), np.arange(len(entries))
    labels, order = [1] * len(entries), list(range(len(entries)))
    if len(linked) > 1:
        groups, order = _linkage(similarity, linked, measure)
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups), 1)}
        labels = [numbers[group] for group in groups]
    sizes = Counter(labels)
    alone = (row for row, label in enumerate(labels) if measure == POSE and sizes[label] == 1)
    apart = [entries[row] for row in alone if not _similarity(ranking, [entries[row]]).item()]

    def matrix() -> Floats:
        return similarity if len(linked) == len(entries) else _similarity(ranking, entries)

    return Clustering(entries, labels, order, measure, _clusters(ranking, entries, labels), apart, matrix)


def _linkage(similarity: Floats, linked: Indexes, measure: str) -> tuple[list[int], list[int]]:
    """Each row's group, and an order of the rows. The columns are the `linked` rows."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    rows = np.arange(len(similarity))
    distances = 1 - squareform(similarity if len(linked) == len(rows) else similarity[linked], checks=False)
    tree = hierarchy.linkage(distances, "average")
    cut = 1 - ACCEPTABLE_DOCKQ if measure == POSE else max(distances.mean(), SAME_ANSWER)
    nearest = similarity.argmax(axis=1)
    is_alone = 1 - similarity[rows, nearest] > cut
    nearest[linked], is_alone[linked] = np.arange(len(linked)), False
    groups = np.where(is_alone, ~rows, hierarchy.fcluster(tree, cut, "distance")[nearest])
    places = np.argsort(hierarchy.leaves_list(tree))[nearest]
    return groups.tolist(), np.argsort(places, kind="stable").tolist()


def _similarity(ranking: Ranking, entries: Sequence[Entry]) -> Floats:
    """That of poses is blank where the sides touch in neither model."""
    similarity = ranking.matrix(_measure(ranking), entries)
    return np.nan_to_num(similarity) if _measure(ranking) == POSE else similarity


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
        bests = {pose.best for pose in cluster(ranking).clusters[:count]}
        eligible = bests | {entry.name for entry in _candidates(ranking)}
    else:
        better = ranking.scored[: max(len(ranking.scored) // 2, ALWAYS_ELIGIBLE, count)]
        bests, eligible = (
            set(),
            {entry.name for entry in better} & {entry.name for entry in _candidates(ranking)},
        )
    entries = [entry for entry in ranking.scored if entry.name in eligible]
    similarity = _similarity(ranking, entries)
    firsts = [row for row, entry in enumerate(entries) if entry.name in bests]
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
    """All, if their pairs are known. Otherwise the leaders and then any sample, which holds every cluster."""
    leaders, rest = ranking.scored[:MOST_COMPUTED_AFRESH], ranking.scored[MOST_COMPUTED_AFRESH:]
    if ranking.sample:
        return [*leaders, *(entry for entry in rest if not entry.sampled)]
    known = ranking.pool.ready(Needs((_measure(ranking),)))
    return ranking.scored if np.isin(positions_of(ranking.scored), known).all() else leaders
