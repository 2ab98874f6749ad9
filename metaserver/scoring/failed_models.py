"""After a plugin fails on many models at once: is the plugin broken, or does it fail on one model?"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

import numpy as np

from metaserver.errors import PluginFailed
from metaserver.store.scores import ScoreStore
from metaserver.structures.arrays import Floats, Indexes

Attempt = Callable[[Indexes], Mapping[str, Floats]]  # (jobs, 2) positions -> values, or PluginFailed
MOST_FAILED, LARGEST_FAILED_SHARE = 10, 0.05  # past both, the fault is the plugin's


class FailedModels:
    """The models that one plugin fails on. They are set aside for that plugin alone."""

    def __init__(self, plugin: str, version: str, store: ScoreStore | None) -> None:
        self.plugin, self.version, self._store = plugin, version, store
        self.reasons = store.failed_models(plugin, version) if store else {}
        self.bisecting: PluginFailed | None = (
            None  # the failure that is being traced, which is slow if the plugin hangs
        )

    def forget(self, positions: Collection[int]) -> None:
        self.reasons = {position: why for position, why in self.reasons.items() if position not in positions}

    def unaffected(self, jobs: Indexes) -> Indexes:
        """Indexes of the jobs that involve no failed model."""
        if not self.reasons:
            return np.arange(len(jobs))
        return np.flatnonzero(~np.isin(jobs, list(self.reasons)).any(axis=1))

    def bisect(
        self, failure: PluginFailed, jobs: Indexes, attempt: Attempt, models: int
    ) -> dict[str, Floats]:
        """Halve the work until each part succeeds or names a failed model, whose values are then NaN.

        A job is a pair of positions; a single model is a pair with itself. Halving also gets a plugin
        through that was merely too slow for the whole.
        """
        self.bisecting = failure
        try:
            usable = self._usable(models)
            _require_one_success(attempt, usable, len(usable) > 3, failure)
            return self._halve(jobs, attempt, models)
        finally:
            self.bisecting = None

    def _halve(self, jobs: Indexes, attempt: Attempt, models: int) -> dict[str, Floats]:
        values: dict[str, Floats] = {}
        parts = [np.arange(len(jobs))]
        while parts:
            part = parts.pop()
            part = part[self.unaffected(jobs[part])]
            try:
                for name, found in attempt(jobs[part]).items() if len(part) else ():
                    values.setdefault(name, np.full(len(jobs), np.nan, np.float32))[part] = found
            except PluginFailed as failure:
                if len(part) > 1:
                    parts += np.array_split(part, 2)
                else:
                    self._set_aside(jobs[part[0]], attempt, failure, models)
        return values

    def _usable(self, models: int) -> list[int]:
        return [position for position in range(models) if position not in self.reasons]

    def _set_aside(self, job: Indexes, attempt: Attempt, failure: PluginFailed, models: int) -> None:
        """It is for good, so the plugin must show that it still does the same job on other models."""
        if len(self.reasons) >= max(MOST_FAILED, LARGEST_FAILED_SHARE * models):
            raise failure
        later, earlier = job.tolist()
        failing_alone = (each for each in (later, earlier) if not _succeeds(attempt, each, each))
        alone = later if later == earlier else next(failing_alone, None)
        failed = later if alone is None else alone
        others = [position for position in self._usable(models) if position != failed]
        _require_one_success(attempt, others, alone is None, failure)
        if self._store:
            self._store.add_failed_model(self.plugin, self.version, failed, failure.reason)
        self.reasons = self.reasons | {failed: failure.reason}


def _require_one_success(
    attempt: Attempt, positions: list[int], in_pairs: bool, failure: PluginFailed
) -> None:
    """Try the plugin at the start, at the end and in the middle of the pool."""
    jobs = list(zip(positions[1:] if in_pairs else positions, positions, strict=False))
    trials = dict.fromkeys(jobs[place] for place in (0, -1, len(jobs) // 2) if jobs)
    if not any(_succeeds(attempt, *job) for job in trials):
        raise failure


def _succeeds(attempt: Attempt, later: int, earlier: int) -> bool:
    try:
        attempt(np.array([[later, earlier]]))
    except PluginFailed:
        return False
    return True
