"""Ranks a very large pool at a cost that grows with its size, not with the square.

Only a sample of the models is compared with all, and each of them stands in for those that are most like it.
The sample grows in rounds until the ranking has settled, and always ends up holding the leaders.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from metaserver.errors import InputError
from metaserver.hookspecs import Evidence, Indexes
from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.estimates.assembly import with_assembly
from metaserver.scoring.evidence import with_similarities
from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.ranking import Ranking, evidence_among, rank_evidence, with_models_set_aside
from metaserver.scoring.runners import side_by_side
from metaserver.scoring.sources import family_of
from metaserver.scoring.stand_ins import best_of_each, draw, new_structures

LARGEST_EXACT_POOL = 500  # models. Up to here, all pairs cost no more than a usual sample.
SMALLEST_SAMPLE = 10
ROUND, MOST_ROUNDS = 64, 8  # models that join the sample at a time
SETTLED = 0.998  # the correlation of the ranks in two rounds, from which on the sample grows no more
LEADERS, EXACT_LEADERS = 12, 3  # that join at a time, until this many at the top are in the sample
SAMPLED = "Sampled:"  # starts the note of such a ranking


@dataclass(frozen=True)
class SamplePlan:
    drawn: int  # models in the first round
    rounds: int  # at most, apart from those that add only leaders
    leaders: int  # that join after the first round
    exact_leaders: int

    @property
    def size(self) -> int:
        """If it takes all rounds."""
        return self.drawn + self.leaders + (self.rounds - 1) * ROUND

    def expected_pairs(self, pool: Pool, spec: MethodSpec) -> int:
        """Counted as `Pool.pending` does."""
        return self.size * len(pool.names) * pool.passes(spec.needs.measures)


DEFAULT_PLAN = SamplePlan(ROUND, MOST_ROUNDS, LEADERS, EXACT_LEADERS)


def default_plan(pool: Pool, spec: MethodSpec) -> SamplePlan | None:
    """None where all pairs are compared."""
    is_large = len(pool.names) > LARGEST_EXACT_POOL
    return DEFAULT_PLAN if is_large and spec.takes_sample and _compares_pairs(pool, spec) else None


def plan_of_size(pool: Pool, spec: MethodSpec, size: int) -> SamplePlan | None:
    """For a user who asks for a sample, of any method. None where there is nothing to sample."""
    if size < SMALLEST_SAMPLE:
        raise InputError(f"sample: it takes at least {SMALLEST_SAMPLE} references")
    return SamplePlan(size, 1, max(size // 2, 20), 10) if _compares_pairs(pool, spec) else None


def _compares_pairs(pool: Pool, spec: MethodSpec) -> bool:
    return bool(spec.needs.measures) and all(map(pool.applies, spec.needs.measures))


def rank_sampled(
    pool: Pool,
    spec: MethodSpec,
    plan: SamplePlan,
    progress: Progress = ignore_progress,
    on_round: Callable[[Ranking], None] = lambda ranking: None,
) -> Ranking:
    """The pool keeps the pairs, so a second call computes only those of models that have arrived since."""
    names = pool.names
    while True:
        failed = pool.failed(spec.needs)
        usable = {position: name for position, name in names.items() if position not in failed}
        if not usable:
            return with_models_set_aside(Ranking(pool, spec, []), names)
        try:
            return with_models_set_aside(_Rounds(pool, spec, usable, progress).run(plan, on_round), names)
        except _MoreFailed:
            continue


class _MoreFailed(Exception):
    """A plugin failed on a model, so the sample is drawn again without it."""


class _Rounds:
    def __init__(self, pool: Pool, spec: MethodSpec, names: Mapping[int, str], progress: Progress) -> None:
        self.pool, self.spec, self.progress = pool, spec, progress
        self.models = {position: (name, pool.models[position]) for position, name in names.items()}
        self.positions = np.array(list(names))
        self.row_of = {position: row for row, position in enumerate(names)}
        self.fingerprints = np.array([model.fingerprint for _, model in self.models.values()])
        families = [family_of(model.prediction, spec.context.families) for _, model in self.models.values()]
        self.sources = np.unique(families, return_inverse=True)[1]
        self.evidence: Evidence | None = None  # without similarities

    def run(self, plan: SamplePlan, on_round: Callable[[Ranking], None]) -> Ranking:
        fingerprints, rounds, before = self.fingerprints, 1, None
        sample = np.sort(draw(fingerprints, self.sources, np.empty(0, np.intp), plan.drawn))
        while True:
            evidence = self._against(sample)
            ranking = _with_note(rank_evidence(self.pool, self.spec, self.models, evidence), plan)
            order = np.array([self.row_of[entry.position] for entry in ranking.entries])
            places, leaders = np.argsort(order), best_of_each(order, fingerprints)
            grows = rounds < plan.rounds and (before is None or np.corrcoef(places, before)[0, 1] < SETTLED)
            needed = leaders[: plan.leaders if rounds == 1 else plan.exact_leaders]
            if not (grows or len(new_structures(needed, fingerprints, sample))):
                return ranking
            on_round(ranking)
            joining = leaders[: plan.leaders if rounds == 1 else LEADERS]
            if grows or rounds == 1:
                poses = new_structures(_best_of_poses(evidence), fingerprints, sample)
                joining = np.append(joining, poses[: ROUND // 2])
            size = len(sample) + ROUND
            sample = np.union1d(sample, new_structures(joining, fingerprints, sample))
            if grows and evidence.sample:
                more = draw(fingerprints, self.sources, sample, size - len(sample), evidence.sample.distances)
                sample = np.union1d(sample, more)
            rounds, before = rounds + 1, places

    def _against(self, sample: Indexes) -> Evidence:
        pool, needs = self.pool, self.spec.needs
        jobs: list[Callable[[], Any]] = [
            partial(pool.columns, needs.measures, self.positions, self.positions[sample], self.progress),
            partial(pool.fill, Needs(qualities=needs.qualities), self.progress),
        ]
        matrices, _ = side_by_side(pool.engine.runner, jobs)
        if not pool.failed(needs).isdisjoint(self.models):
            raise _MoreFailed
        self.evidence = self.evidence or evidence_among(pool, self.spec, self.models, {})
        return with_assembly(with_similarities(self.evidence, pool.engine, matrices, sample), self.spec)


def _best_of_poses(evidence: Evidence) -> Indexes:
    """Models share in the best support for their pose, but only if the model that has it is in the sample."""
    assert evidence.sample
    if evidence.assembly is None or (lead := evidence.assembly.lead) is None:
        return np.empty(0, np.intp)
    order = np.argsort(-lead, kind="stable")
    order = order[(lead[order] > 0) & ~np.isin(order, evidence.sample.rows)]
    return best_of_each(order, evidence.sample.stand_ins)


def _with_note(ranking: Ranking, plan: SamplePlan) -> Ranking:
    note = (
        f"{SAMPLED} {len(ranking.compared)} of the {len(ranking.members):,} models were compared with all, "
        "and stand for the rest: the leaders, and others chosen to represent each source and cluster."
    )
    return replace(
        ranking,
        notes=[note, *ranking.notes],
        sample=len(ranking.compared) if plan is DEFAULT_PLAN else plan.drawn,
        is_sampled_by_default=plan is DEFAULT_PLAN,
    )
