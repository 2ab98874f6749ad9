"""Finding a model's score files: beside it, or wherever a file that was sent on its own ended up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from metaserver.structures.predictors.score_files import ScoreFile

Place = tuple[str | None, str, str]  # sender, folder and file name


class ScoreFileIndex:
    """Look up every model's files once, call `join_unclaimed`, and look them up again."""

    def __init__(self, files: Iterable[ScoreFile]) -> None:
        self._files = {(file.sender, file.folder, file.name): file for file in files}
        self._asked: set[Place] = set()

    def find(self, sender: str | None, folder: str, name: str) -> ScoreFile | None:
        self._asked.add((sender, folder, name))
        return self._files.get((sender, folder, name))

    def join_unclaimed(self) -> bool:
        """Pair each file that no model claimed with the one place that lacks it. Returns whether any was."""
        unclaimed, wanted = defaultdict(list), defaultdict(list)
        for place in self._files.keys() - self._asked:
            unclaimed[place[2]].append(place)
        for place in self._asked - self._files.keys():
            wanted[place[2]].append(place)
        joined = {}
        for name in unclaimed.keys() & wanted.keys():
            for spare in unclaimed[name]:
                places = [place for place in wanted[name] if _may_belong(spare, place)]
                if len(places) == 1 and sum(_may_belong(one, places[0]) for one in unclaimed[name]) == 1:
                    joined[places[0]] = self._files[spare]
        self._files |= joined
        return bool(joined)


def _may_belong(spare: Place, wanted: Place) -> bool:
    """Two different folders are two runs, and two different senders are two servers."""
    return all(own == other or not own or not other for own, other in zip(spare, wanted, strict=True))
