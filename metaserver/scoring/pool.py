"""A target's models and all that has been computed about them."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from metaserver.hookspecs import Quality, Similarity
from metaserver.runtime.lru import LruDict
from metaserver.scoring.chain_mappings import ChainMappings
from metaserver.scoring.engine import Engine, Progress, ignore_progress
from metaserver.scoring.failed_models import FailedModels
from metaserver.scoring.pair_scores import PairScores
from metaserver.scoring.quality_scores import QualityScores, QualitySpec, QualityValues
from metaserver.scoring.region import Region, parse_region
from metaserver.scoring.revised_models import RevisedModels
from metaserver.scoring.runners import side_by_side
from metaserver.store.scores import ScoreStore
from metaserver.structures.arrays import Floats, Indexes
from metaserver.structures.model import Model
from metaserver.structures.predictors.naming import unique_names
from metaserver.structures.target import Target

MOST_REGIONS, MOST_QUALITIES = 8, 64  # held in memory at once
_revisions = itertools.count()  # shared, so that a pool is newer than the one that it replaces


@dataclass(frozen=True)
class Needs:
    """The measures and quality scores that something reads."""

    measures: tuple[str, ...] = ()
    qualities: tuple[QualitySpec, ...] = ()

    @classmethod
    def union(cls, several: Sequence[Needs]) -> Needs:
        measures = dict.fromkeys(name for needs in several for name in needs.measures)
        return cls(
            tuple(measures), tuple(dict.fromkeys(spec for needs in several for spec in needs.qualities))
        )


@dataclass(frozen=True)
class PoolSnapshot:
    """How far a pool had come, at one moment, with what something needs."""

    pool: Pool
    pool_revision: int
    last_edit: int
    names: Mapping[int, str]
    ready: Indexes
    pending: int
    failed: int  # models that a plugin fails on

    @property
    def revision(self) -> tuple[int, int, int]:
        """It grows whenever a ranking of the ready models could change."""
        return self.last_edit, self.failed, len(self.ready)


class Pool:
    """Models only ever join; a model's index in `models` is its position in every matrix.

    Pending work is what is needed minus what is known, so there is no queue to lose. One thread may
    add models while others compute and read.
    """

    def __init__(
        self, target: Target, models: Iterable[Model], engine: Engine, store: ScoreStore | None = None
    ) -> None:
        self.target, self.engine, self.store = target, engine, store
        # Asked when a plugin's values are first needed, in case they lie elsewhere than in `store`.
        self.store_for: Callable[[Pool, Quality | Similarity], ScoreStore | None] | None = None
        self.models: list[Model] = []
        self.names: dict[int, str] = {}  # by position, in order of name, for the models that take part
        self.region: Region | None = None
        self.chain_mappings = ChainMappings(len(target.chains))
        self._whole: Pool | None = None
        self._regions: LruDict[str, Pool] = LruDict(MOST_REGIONS)
        self._pairs: dict[str, PairScores] = {}
        self._qualities: LruDict[tuple[str, str], QualityScores] = LruDict(MOST_QUALITIES)
        self._revised = RevisedModels()
        self._lock = threading.RLock()
        self.update(models)

    def update(self, new_models: Iterable[Model] = (), masked: Iterable[int] = ()) -> None:
        """Add models, and say which positions take no part: the revised and the excluded."""
        with self._lock:
            size, before = len(self.models), self.names
            self.models.extend(new_models)
            positions = sorted(set(range(len(self.models))).difference(masked))
            names = unique_names([self.models[position].prediction for position in positions])
            self.names = {position: name for name, position in sorted(zip(names, positions, strict=True))}
            self.revision = next(_revisions)
            # Models that only join change no ranking until they are ready.
            if not before or before != {place: name for place, name in self.names.items() if place < size}:
                self.last_edit = self.revision

    def revise(self, models: Mapping[int, Model]) -> None:
        """Swap in, by position, models whose coordinates are the same and whose other details are new.

        The `outdated` ones lose their quality scores, and their pairs under similarities that need PAE, but
        no other pair. Call it outside any transaction. The pool is revised even if the store then fails.
        """
        if not models:
            return
        with self._lock, self._revised.lock:
            outdated = self.outdated(models)
            self._revised.add(outdated)
            for pool in [self, *self._regions.values()]:
                for position, model in models.items():
                    if position < len(pool.models):
                        pool.models[position] = pool.region.cut(model) if pool.region else model
                for pairs in pool._pairs.values():
                    pairs.forget(outdated)
            for scores in self._qualities.values():
                scores.forget(outdated)
            self.update(masked=set(range(len(self.models))).difference(self.names))
            self.last_edit = self.revision
            self.forget_stored(outdated)

    def outdated(self, models: Mapping[int, Model]) -> dict[int, Model]:
        """Those of these revisions in which a plugin could see a difference."""
        return {
            place: model
            for place, model in models.items()
            if not model.prediction.is_same_to_plugins(self.models[place].prediction)
        }

    def forget_stored(self, positions: Collection[int]) -> None:
        """The store's part of `revise`. Call it in the transaction that stores the new details, too."""
        if self.store and positions:
            self.store.forget(positions, self.engine.registry.similarities.values())

    def within(self, residue_range: str | None, interface: str | None = None) -> Pool:
        """The same models, cut down to a range, an interface or both. Ask again after an update."""
        if not residue_range and not interface:
            return self
        region = parse_region(residue_range, self.target, interface)
        with self._lock:
            part = self._regions.get(region.key)
            if part is None:
                part = Pool(region.target, [], self.engine, self.store and self.store.within(region.key))
                part._whole, part._lock, part._revised = self, self._lock, self._revised
            self._regions[region.key] = part
            part.region, part.target = region, region.target  # their labels follow the pool's
            part.models.extend([region.cut(model) for model in self.models[len(part.models) :]])
            part.names, part.revision, part.last_edit = self.names, self.revision, self.last_edit
            return part

    @property
    def whole(self) -> Pool:
        """This pool, or the one that it is a range of."""
        return self._whole or self

    def applies(self, measure: str) -> bool:
        return self.engine.registry.measures.named(measure).applies_to(self.target)

    def passes(self, measures: Iterable[str]) -> int:
        """How often each pair is compared for these measures: once for each plugin."""
        return len({self.engine.registry.source_of(name).name for name in filter(self.applies, measures)})

    def pairs(self, measure: str) -> PairScores:
        similarity = self.engine.registry.source_of(measure)
        with self._lock:
            if similarity.name not in self._pairs:
                store = self._store_of(similarity)
                scores = PairScores(
                    similarity,
                    self.target,
                    self.models,
                    self.engine,
                    store,
                    self.chain_mappings,
                    self._revised,
                )
                self._pairs[similarity.name] = scores
            return self._pairs[similarity.name]

    def quality(self, spec: QualitySpec) -> QualityScores:
        """A quality score judges the whole model, whatever the range."""
        if self._whole:
            return self._whole.quality(spec)
        quality = self.engine.registry.quality_of(spec.measure)
        with self._lock:
            if (scores := self._qualities.recall((quality.name, spec.parameters))) is None:
                store = self._store_of(quality)
                scores = self._qualities[quality.name, spec.parameters] = QualityScores(
                    quality, spec.parameters, self.target, self.models, self.engine, store, self._revised
                )
            return scores

    def quality_values(
        self, spec: QualitySpec, positions: Indexes, external: Sequence[Model] = ()
    ) -> QualityValues:
        """Of some models of the pool, and then of any others, which are mapped onto the whole target."""
        scores, measure = self.quality(spec), self.engine.registry.quality_measures[spec.measure]
        values = QualityValues.of(
            measure, self.whole.target, scores.of(positions) + scores.of_external(external)
        )
        if not self.region or not len(values.per_model):
            return values
        models = [*(self.whole.models[position] for position in positions.tolist()), *external]
        residues, chains = zip(*map(self.region.places, models), strict=True)
        return values.within(np.array(residues), np.array(chains))

    def _store_of(self, plugin: Quality | Similarity) -> ScoreStore | None:
        if (store_for := self.whole.store_for) is None:
            return self.store
        store = store_for(self.whole, plugin)
        return store.within(self.region.key) if store and self.region else store

    def matrix(self, measure: str, rows: Indexes, columns: Indexes | None = None) -> Floats:
        """The values among models that are `ready`; blank if the measure does not apply."""
        columns = rows if columns is None else columns
        if not self.applies(measure):
            return np.full((len(rows), len(columns)), np.nan, np.float32)
        return self.pairs(measure).among(measure, rows, columns)

    def columns(
        self, measures: Iterable[str], rows: Indexes, columns: Indexes, progress: Progress = ignore_progress
    ) -> dict[str, Floats]:
        """Against the sample of a very large pool. It computes and keeps what is missing."""
        by_plugin: dict[PairScores, list[str]] = {}
        for measure in measures:
            by_plugin.setdefault(self.pairs(measure), []).append(measure)
        jobs = [partial(scores.columns, own, rows, columns, progress) for scores, own in by_plugin.items()]
        return {
            name: values for some in side_by_side(self.engine.runner, jobs) for name, values in some.items()
        }

    def ready(self, needs: Needs) -> Indexes:
        """The positions of the models for which all that is needed is known, in order of name."""
        positions = np.array(list(self.names), np.intp)
        known = [self.pairs(measure).known(measure) for measure in filter(self.applies, needs.measures)]
        for some in [*known, *(self.quality(spec).known() for spec in needs.qualities)]:
            positions = positions[np.isin(positions, some)]
        return positions[~np.isin(positions, list(self.failed(needs)))]

    def pending(self, needs: Needs) -> int:
        """How many pairs are still to be compared. A model still to be judged counts as one."""
        by_plugin: dict[PairScores, int] = {}
        for measure in filter(self.applies, needs.measures):
            scores = self.pairs(measure)
            by_plugin[scores] = max(by_plugin.get(scores, 0), scores.pending(measure))
        return sum(by_plugin.values()) + sum(
            len(each.missing()) for each in set(map(self.quality, needs.qualities))
        )

    def snapshot(self, needs: Needs) -> PoolSnapshot:
        """No model arrives meanwhile, so with nothing pending every named model is ready or has failed."""
        self.pending(needs)  # loads the stored values first, which would hold the lock too long
        with self._lock:
            pending, ready = self.pending(needs), self.ready(needs)
            failed = sum(len(each.reasons) for each in self.failed_models(needs))
            return PoolSnapshot(self, self.revision, self.last_edit, self.names, ready, pending, failed)

    def fill(self, needs: Needs, progress: Progress = ignore_progress) -> None:
        """Compute whatever is needed and not yet known."""
        self.pending(needs)  # opens every table first, so that one search fills them all
        for measure in filter(self.applies, needs.measures):
            self.pairs(measure).fill(measure, progress)
        for spec in needs.qualities:
            self.quality(spec).fill(progress)

    def failed(self, needs: Needs) -> set[int]:
        """The positions of the models that any plugin involved fails on."""
        return {position for each in self.failed_models(needs) for position in each.reasons}

    def failed_models(self, needs: Needs) -> Sequence[FailedModels]:
        """For each plugin involved, the models that it fails on."""
        scores: list[PairScores | QualityScores] = [
            *map(self.pairs, needs.measures),
            *map(self.quality, needs.qualities),
        ]
        return list(dict.fromkeys(each.failed_models for each in scores))
