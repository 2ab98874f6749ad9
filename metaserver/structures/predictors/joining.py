"""Finding the models of score files that were sent on their own, and so don't lie beside them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from metaserver.structures.predictors.score_files import Place, ScoreFile

FilesByPlace = dict[Place, ScoreFile]


def joined_elsewhere(files: FilesByPlace, asked: Collection[frozenset[Place]]) -> FilesByPlace:
    """Pair each file that no model has asked for with the one place that lacks it."""
    unclaimed, wanted = defaultdict(list), defaultdict(list)
    for place in set(files).difference(*asked):
        unclaimed[place[2]].append(place)
    for place in frozenset().union(*asked).difference(files) if unclaimed else ():
        if place[2] in unclaimed:
            wanted[place[2]].append(place)
    joined = {}
    for name in wanted:
        for spare in unclaimed[name]:
            places = [place for place in wanted[name] if _may_belong(spare, place)]
            if len(places) == 1 and sum(_may_belong(one, places[0]) for one in unclaimed[name]) == 1:
                joined[places[0]] = files[spare]
    return joined


def _may_belong(spare: Place, wanted: Place) -> bool:
    """Two different folders are two runs, and two different senders are two servers."""
    return all(own == other or not own or not other for own, other in zip(spare, wanted, strict=True))
