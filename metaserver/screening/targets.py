"""Which of a screen's files make up which target."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from metaserver.screening.ranker import TargetFiles
from metaserver.screening.reading import Batch, Kept, KeptModel
from metaserver.structures.mapping.distinct_targets import distinct_targets
from metaserver.structures.mapping.ligands import by_ligands
from metaserver.structures.mapping.makeup import Makeup
from metaserver.structures.predictors.attribution import MOST_NATIVE_COPIES
from metaserver.structures.predictors.companions import Companions
from metaserver.structures.predictors.job_names import target_names
from metaserver.structures.predictors.known import KnownPredictors


@dataclass(frozen=True, slots=True)
class KeptTarget:
    models: Sequence[KeptModel]
    score_files: Sequence[tuple[str, Kept]]

    @property
    def paths(self) -> list[str]:
        return [*(one.file for one in self.models), *(path for path, _ in self.score_files)]

    def __call__(self) -> TargetFiles:
        return [one.load() for one in self.models], [kept() for _, kept in self.score_files]


def find_targets(batches: Iterable[Batch], predictors: KnownPredictors, screen: str) -> dict[str, KeptTarget]:
    """By name. An only target has the screen's."""
    companions: Companions[tuple[str, Kept]] = Companions(predictors)
    models = _by_makeup(_models(batches, companions))
    for makeup, own in models.items():
        makeup.trace = min(own, key=attrgetter("file")).trace  # batches finish in any order
        makeup.has_known_predictor |= bool(companions.of(model.file for model in own))

    targets = []
    for one in distinct_targets(models):
        own = sorted((model for makeup in one.makeups for model in models[makeup]), key=attrgetter("file"))
        targets += [[own[row] for row in rows] for rows in by_ligands([model.ligands for model in own])]
    targets.sort(key=lambda own: own[0].file)
    paths = [[one.file for one in own if not one.is_export] or [own[0].file] for own in targets]
    names = [screen] if len(targets) == 1 else target_names(paths, predictors)
    return {
        name: KeptTarget(own, companions.of(own_paths))
        for name, own, own_paths in zip(names, targets, paths, strict=True)
    }


def _models(
    batches: Iterable[Batch], companions: Companions[tuple[str, Kept]]
) -> Iterator[tuple[KeptModel, Makeup]]:
    """Without experimental structures. The score files go to `companions`."""
    doubtful = []
    for batch in batches:
        for score_file in batch.score_files:
            companions.add(score_file[0], score_file)
        doubtful += [one for one in batch.models if one[0].may_be_native]
        yield from (one for one in batch.models if not one[0].may_be_native)
    alike = Counter(makeup.key for _, makeup in doubtful)
    for model, makeup in doubtful:
        if companions.of([model.file]) or alike[makeup.key] > MOST_NATIVE_COPIES:
            yield model, makeup


def _by_makeup(models: Iterable[tuple[KeptModel, Makeup]]) -> dict[Makeup, list[KeptModel]]:
    firsts: dict[object, Makeup] = {}
    found = defaultdict(list)
    for model, makeup in models:
        if (first := firsts.setdefault(makeup.key, makeup)) is not makeup:
            first.absorb(makeup)
        found[first].append(model)
    return found
