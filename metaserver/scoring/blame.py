"""After a plugin fails on many models at once: is the plugin broken, or is one model to blame?"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from metaserver.errors import PluginFailed
from metaserver.store.scores import ScoreStore
from metaserver.structures.model import Floats, Indexes

Attempt = Callable[[Indexes], Mapping[str, Floats]]  # (jobs, 2) positions -> values, or PluginFailed
MOST_CULPRITS = 10  # past this many, the fault is the plugin's


class Culprits:
    """The models that one plugin fails on. They are set aside for that plugin alone."""

    def __init__(self, plugin: str, version: str, store: ScoreStore | None) -> None:
        self.plugin, self.version, self._store = plugin, version, store
        self.reasons = store.culprits(plugin, version) if store else {}
        self.inquiry: PluginFailed | None = None  # being looked into, which is slow if the plugin hangs

    def spared(self, jobs: Indexes) -> Indexes:
        """Indexes of the jobs that involve no culprit."""
        if not self.reasons:
            return np.arange(len(jobs))
        return np.flatnonzero(~np.isin(jobs, list(self.reasons)).any(axis=1))

    def salvage(
        self, failure: PluginFailed, jobs: Indexes, attempt: Attempt, models: int
    ) -> dict[str, Floats]:
        """Halve the work until each part succeeds or names a culprit, whose values are then NaN.

        A job is a pair of positions; a single model is a pair with itself. Halving also gets a plugin
        through that was merely too slow for the whole.
        """
        self.inquiry = failure
        try:
            self._require_one_success(attempt, models)
            return self._halve(jobs, attempt)
        finally:
            self.inquiry = None

    def _halve(self, jobs: Indexes, attempt: Attempt) -> dict[str, Floats]:
        values: dict[str, Floats] = {}
        parts = [np.arange(len(jobs))]
        while parts:
            part = parts.pop()
            part = part[self.spared(jobs[part])]
            try:
                for name, found in attempt(jobs[part]).items() if len(part) else ():
                    values.setdefault(name, np.full(len(jobs), np.nan, np.float32))[part] = found
            except PluginFailed as failure:
                if len(part) > 1:
                    parts += np.array_split(part, 2)
                else:
                    self._blame(jobs[part[0]], attempt, failure)
        return values

    def _require_one_success(self, attempt: Attempt, models: int) -> None:
        """Blame no model unless the plugin works on some other."""
        innocent = [position for position in range(models) if position not in self.reasons]
        trials = [innocent[:2], innocent[-2:]] if len(innocent) > 3 else [[position] for position in innocent]
        failure = PluginFailed(self.plugin, "it fails on every model")
        for trial in trials:
            try:
                attempt(np.array([[trial[-1], trial[0]]]))
                return
            except PluginFailed as error:
                failure = error
        raise failure

    def _blame(self, job: Indexes, attempt: Attempt, failure: PluginFailed) -> None:
        if len(self.reasons) >= MOST_CULPRITS:
            raise failure
        later, earlier = job.tolist()
        culprit = later
        if earlier != later:
            try:
                attempt(np.array([[earlier, earlier]]))
            except PluginFailed:
                culprit = earlier
        if self._store:
            self._store.add_culprit(self.plugin, self.version, culprit, failure.reason)
        self.reasons = self.reasons | {culprit: failure.reason}
