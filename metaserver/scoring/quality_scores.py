"""All that one quality plugin has computed for a pool, and computing the rest."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from metaserver.errors import PluginFailed
from metaserver.hookspecs import Quality
from metaserver.scoring.calls import judge_models
from metaserver.scoring.engine import Engine, Progress
from metaserver.scoring.failed_models import FailedModels
from metaserver.scoring.runners import Task, run_all
from metaserver.store.scores import ScoreStore
from metaserver.structures.model import Floats, Indexes, Model
from metaserver.structures.target import Target

MODELS_PER_TASK = 32


class QualityScores:
    def __init__(
        self,
        quality: Quality,
        target: Target,
        models: Sequence[Model],
        engine: Engine,
        store: ScoreStore | None,
    ) -> None:
        self.quality, self.target, self.engine, self.store = quality, target, engine, store
        self.models = models  # the pool's own list, which grows
        # A similarity may have the same name.
        self.failed_models = FailedModels(f"quality {quality.name}", quality.version, store)
        self._values = store.qualities(quality.name, quality.version) if store else {}
        self._filling = threading.Lock()

    def known(self) -> Indexes:
        return np.array(list(self._values), np.intp)

    def missing(self) -> Indexes:
        done = self._values.keys() | self.failed_models.reasons.keys()
        return np.array([position for position in range(len(self.models)) if position not in done], np.intp)

    def of(self, positions: Indexes) -> Floats:
        return np.array([self._values[position] for position in positions.tolist()], np.float32)

    def of_external(self, guests: Sequence[Model]) -> Floats:
        """Judge models from outside the pool, and keep nothing."""
        return self.engine.runner.submit(self._task(guests)).result()

    def fill(self, progress: Progress) -> None:
        with self._filling:
            missing = self.missing()
            parts = (
                missing[start : start + MODELS_PER_TASK] for start in range(0, len(missing), MODELS_PER_TASK)
            )
            tasks = ((part, self._task([self.models[position] for position in part])) for part in parts)
            for part, finished in run_all(self.engine.runner, tasks):
                try:
                    values = finished.result()
                except PluginFailed as failure:
                    jobs = np.column_stack([part, part])
                    found = self.failed_models.bisect(failure, jobs, self._attempt, len(self.models))
                    values = found.get("values", np.full(len(part), np.nan))
                usable = ~np.isnan(values)
                self._keep(dict(zip(part[usable].tolist(), values[usable].tolist(), strict=True)))
                progress(len(part))

    def _keep(self, values: dict[int, float]) -> None:
        if self.store:
            self.store.add_qualities(self.quality.name, self.quality.version, values)
        self._values = self._values | values

    def _attempt(self, jobs: Indexes) -> Mapping[str, Floats]:
        return {"values": self.of_external([self.models[position] for position in jobs[:, 0]])}

    def _task(self, models: Sequence[Model]) -> Task[Floats]:
        name, registry = self.quality.name, self.engine.registry
        call = partial(judge_models, registry, name, self.target, [self._portable(model) for model in models])
        return Task(call, name, registry.qualities.providers[name])

    def _portable(self, model: Model) -> Model:
        """A copy that no longer needs the file or the database that its text is in."""
        read = (
            partial(bytes, model.prediction.read()) if self.quality.needs_all_atoms else _text_not_asked_for
        )
        return replace(model, prediction=replace(model.prediction, read=read))


def _text_not_asked_for() -> bytes:
    raise RuntimeError("set `needs_all_atoms = True` to read a model's atoms")
