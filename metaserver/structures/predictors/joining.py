"""Finding the models of score files that were sent on their own, and so don't lie beside them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain, islice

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
        spares, lacking = _by_folder(unclaimed[name]), _by_folder(wanted[name])
        for spare in unclaimed[name]:
            places = _fitting(spare, lacking)
            if len(places) == 1 and len(_fitting(places[0], spares)) == 1:
                joined[places[0]] = files[spare]
    return joined


def _by_folder(places: Iterable[Place]) -> dict[str, list[Place]]:
    folders: dict[str, list[Place]] = {}
    for place in places:
        folders.setdefault(place[1], []).append(place)
    return folders


def _fitting(place: Place, others: dict[str, list[Place]]) -> list[Place]:
    """Up to two. Two different folders are two runs, and two different senders are two servers."""
    sender, folder, _ = place
    candidates = chain(others.get(folder, ()), others.get("", ())) if folder else chain(*others.values())
    return list(islice((one for one in candidates if not sender or not one[0] or one[0] == sender), 2))
