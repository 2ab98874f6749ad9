"""Which of a screen's score files belong to a model, told from their paths alone."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from metaserver.structures.predictors.known import KnownPredictors
from metaserver.structures.predictors.naming import model_name
from metaserver.structures.predictors.recognition import place_beside
from metaserver.structures.predictors.score_files import plain_name

File = TypeVar("File")


class Companions(Generic[File]):
    """It may offer too many: `attribute` then chooses among them."""

    def __init__(self, predictors: KnownPredictors) -> None:
        self._predictors = predictors
        self._folders: dict[str, dict[str, File]] = {}

    def add(self, path: str, file: File) -> None:
        self._folders.setdefault(posixpath.dirname(path), {})[plain_name(path)] = file

    def of(self, models: Iterable[str]) -> list[File]:
        """For the models in these files, each once."""
        places = dict.fromkeys(place for model in models for place in self._places(model))
        return [
            self._folders[folder][name] for folder, name in places if name in self._folders.get(folder, ())
        ]

    def _places(self, model: str) -> Iterator[tuple[str, str]]:
        folder = posixpath.dirname(model)
        for _, layout, fields in self._predictors.matches(folder, model_name(model)):
            for template in (*(scores.file for scores in layout.scores), *layout.pae):
                try:
                    place = place_beside(folder, template.format_map(fields))
                except KeyError:  # only the job's ranking tells the field
                    if place := place_beside(folder, template):
                        yield from ((place[0], name) for name in self._folders.get(place[0], ()))
                else:
                    yield from filter(None, [place])
