"""What callers are given while a very large pool's sample is still being compared."""

from __future__ import annotations

from dataclasses import replace
from time import monotonic

from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Ranking
from metaserver.scoring.sampling import SamplePlan, rank_sampled

PATIENCE = 2.0  # seconds from the start of a run, during which callers wait for its end
ENOUGH_OF_THE_POOL = 0.9  # a finished ranking of this share of the models is shown in place of early rounds


class Sampling:
    """The runs for one request, which never overlap."""

    def __init__(self, pool: Pool, earlier: Ranking | None) -> None:
        self._pool = pool
        self._finished = earlier if earlier and earlier.pool is pool else None
        self._round: Ranking | None = None
        self._started: float | None = None
        self._steps: list[int] = []

    @property
    def patience(self) -> float:
        return PATIENCE if self._started is None else max(self._started + PATIENCE - monotonic(), 0.001)

    def start(self) -> list[int]:
        """The list gains the number of pairs in each step of the run."""
        self._started, self._steps = monotonic(), []
        return self._steps

    def run(self, spec: MethodSpec, plan: SamplePlan) -> Ranking:
        """This blocks."""
        try:
            self._finished = rank_sampled(self._pool, spec, plan, self._steps.append, self._keep_round)
            self._round = None
            return self._finished
        finally:
            self._started = None

    def so_far(self, spec: MethodSpec, plan: SamplePlan) -> Ranking:
        """The last finished ranking or the latest round, less the models that have since been withdrawn."""
        names, ranking = self._pool.names, self._finished
        if self._round and (ranking is None or len(ranking.entries) < ENOUGH_OF_THE_POOL * len(names)):
            ranking = self._round
        if ranking is None:
            ranking = Ranking(self._pool, spec, [], is_sampled_by_default=True)
        if not names.keys() >= ranking.by_position.keys():
            ranking = replace(
                ranking, entries=[entry for entry in ranking.entries if entry.position in names]
            )
        return replace(
            ranking, pending_pairs=max(plan.expected_pairs(self._pool, spec) - sum(self._steps), 1)
        )

    def _keep_round(self, ranking: Ranking) -> None:
        self._round = ranking
