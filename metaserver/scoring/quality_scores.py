"""All that one quality plugin has computed for a pool with one set of parameters, and computing the rest."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from metaserver.contract.quality import needs_of
from metaserver.errors import PluginFailed
from metaserver.hookspecs import Floats, Indexes, Measure, Measurement, Model, Quality, Target
from metaserver.registry import BUILT_IN
from metaserver.scoring.calls import judge_models
from metaserver.scoring.engine import Engine, Progress
from metaserver.scoring.failed_models import FailedModels
from metaserver.scoring.plugin_code import stored_version
from metaserver.scoring.revised_models import RevisedModels
from metaserver.scoring.runners import Priority, Task, run_all, tasks_at_once
from metaserver.store.scores import QUALITY_PREFIX, Measurements, ScoreStore

MODELS_PER_TASK = 32
SAVE_INTERVAL = 0.5  # seconds of work that an interruption may lose


class QualitySpec(NamedTuple):
    """A quality score's measure, with the parameters resolved."""

    measure: str
    parameters: str = ""  # all of them, as JSON; empty if it has none


@dataclass(frozen=True)
class QualityValues:
    """One measure of N models. NaN is a blank; a detail that the measure does not offer is None."""

    per_model: Floats  # (N,)
    per_residue: Floats | None  # (N, L)
    per_chain_pair: Floats | None  # (N, C, C)

    @classmethod
    def of(cls, measure: Measure, target: Target, judged: Sequence[Measurements]) -> QualityValues:
        found = [each.get(measure.name) or Measurement(None) for each in judged]

        def stacked(details: list[Floats | None], *shape: int) -> Floats:
            blank = np.full(shape, np.nan, np.float32)
            return np.array([blank if each is None else each for each in details]).reshape(-1, *shape)

        chains = len(target.chains)
        return cls(
            np.array([each.value for each in found], np.float32),
            stacked([each.per_residue for each in found], target.length) if measure.per_residue else None,
            stacked([each.per_chain_pair for each in found], chains, chains)
            if measure.per_chain_pair
            else None,
        )

    def within(self, residues: Indexes, chains: Indexes) -> QualityValues:
        """Of some residues and chains, with a row of them for each model."""
        models = np.arange(len(self.per_model))[:, None]
        pairs = models[:, None], chains[:, :, None], chains[:, None]
        return QualityValues(
            self.per_model,
            None if self.per_residue is None else self.per_residue[models, residues],
            None if self.per_chain_pair is None else self.per_chain_pair[pairs],
        )


class QualityScores:
    def __init__(
        self,
        quality: Quality,
        parameters: str,
        target: Target,
        models: Sequence[Model],
        engine: Engine,
        store: ScoreStore | None,
        revised: RevisedModels,
    ) -> None:
        self.quality, self.parameters, self.target = quality, parameters, target
        self.engine, self.store, self._revised = engine, store, revised
        self.models = models  # the pool's own list, which grows
        self._provider, self._needs = engine.registry.qualities.providers[quality.name], needs_of(quality)
        version = stored_version(quality, self._provider, store)
        self._version = f"{version} {parameters}" if parameters else version
        self.failed_models = FailedModels(QUALITY_PREFIX + quality.name, self._version, store)
        stored = store.qualities(quality.name, self._version) if store else {}
        names = {measure.name for measure in quality.measures}
        # Replaced, never changed, so that a reader needs no lock.
        self._values = {position: found for position, found in stored.items() if found.keys() >= names}
        self._filling = threading.Lock()

    def known(self) -> Indexes:
        return np.array(list(self._values), np.intp)

    def missing(self) -> Indexes:
        done = self._values.keys() | self.failed_models.reasons.keys()
        return np.array([position for position in range(len(self.models)) if position not in done], np.intp)

    def of(self, positions: Indexes) -> list[Measurements]:
        """Empty for a model that the plugin fails on."""
        values, failed = self._values, self.failed_models.reasons
        wanted = positions.tolist()
        # A model may have been revised since it was found ready.
        unknown = [position for position in wanted if position not in values and position not in failed]
        if unknown:
            self.fill(lambda _: None, np.array(unknown))
            values = values | self._values
        return [values.get(position, {}) for position in wanted]

    def of_external(self, models: Sequence[Model]) -> list[Measurements]:
        """Judge models from outside the pool, and keep nothing."""
        results = {
            part[0]: finished.result() for part, finished in self._run(models, list(range(len(models))))
        }
        return [measurements for start in sorted(results) for measurements in results[start]]

    def fill(self, progress: Progress, among: Indexes | None = None) -> None:
        if among is not None and not np.isin(among, self.missing()).any():
            return  # without waiting for other models
        with self._filling:
            missing = self.missing() if among is None else np.intersect1d(self.missing(), among)
            mark, saved = self._revised.mark(), time.monotonic()
            found: dict[int, Measurements] = {}
            try:
                for part, finished in self._run(self.models, missing.tolist()):
                    try:
                        found.update(zip(part, finished.result(), strict=True))
                    except PluginFailed as failure:
                        jobs, attempt = np.column_stack([part, part]), partial(self._attempt, found)
                        self.failed_models.bisect(failure, jobs, attempt, len(self.models))
                    if time.monotonic() - saved > SAVE_INTERVAL:
                        self._keep(found, mark)
                        found, saved = {}, time.monotonic()
                    progress(len(part))
            finally:
                self._keep(found, mark)

    def forget(self, positions: Collection[int]) -> None:
        self._values = {
            position: found for position, found in self._values.items() if position not in positions
        }
        self.failed_models.forget(positions)

    def _keep(self, found: Mapping[int, Measurements], mark: int) -> None:
        with self._revised.lock:
            outdated = self._revised.since(mark)
            if current := {position: each for position, each in found.items() if position not in outdated}:
                if self.store:
                    self.store.add_qualities(self.quality.name, self._version, current)
                self._values = self._values | current

    def _attempt(self, found: dict[int, Measurements], jobs: Indexes) -> Mapping[str, Floats]:
        positions = jobs[:, 0].tolist()
        found.update(zip(positions, self.of_external([self.models[each] for each in positions]), strict=True))
        return {}

    def _run(
        self, models: Sequence[Model], indexes: list[int]
    ) -> Iterator[tuple[list[int], Future[list[Measurements]]]]:
        """A score that may be slow gets one model a task, so that its deadline is for one model."""
        has_pae = any(models[index].prediction.pae_file for index in indexes)
        may_be_slow = self._provider != BUILT_IN or any(need != "pae" or has_pae for need in self._needs)
        size = 1 if may_be_slow else MODELS_PER_TASK
        priority: Priority = "bulk" if may_be_slow and len(indexes) > 1 else "quick"
        name, runner = self.quality.name, self.engine.runner
        judge = partial(judge_models, self.engine.registry, name, self.parameters, self.target)

        def task(part: list[int]) -> Task[list[Measurements]]:
            copies = [models[index].with_only(self._needs) for index in part]
            return Task(partial(judge, copies), name, self._provider, priority, holds_gil=not may_be_slow)

        parts = (indexes[start : start + size] for start in range(0, len(indexes), size))
        at_once = tasks_at_once(runner, self.target, self._needs)
        return run_all(runner, ((part, task(part)) for part in parts), at_once)
