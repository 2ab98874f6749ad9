"""The ranking that estimates are read from, whichever method ordered the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaserver.scoring.analysis.external_models import score_external_models
from metaserver.scoring.calibration.estimators import METHOD
from metaserver.scoring.estimates.accuracy import is_calibrated
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.pair_scores import SMALL_POOL
from metaserver.scoring.ranking import Entry, Ranking, rank_evidence, rank_ready
from metaserver.scoring.request import RankRequest

MOST_REFERENCES = 100  # behind estimates whose pairs are compared afresh


def calibrated(ranking: Ranking, entries: Sequence[Entry]) -> tuple[Ranking, list[Entry]]:
    """The same models by the default method, and these entries in it. One that it lacks has no score.

    Unless that method made the ranking, the first call may have pairs to compare.
    """
    if is_calibrated(ranking.spec):
        return ranking, list(entries)
    if METHOD not in ranking.derived:
        ranking.derived[METHOD] = _by_default_method(ranking)
    default = ranking.derived[METHOD]
    found = dict(default.by_position)
    external = [entry for entry in entries if entry.position < 0]
    if external and default.scored and not (default.sample or default.pool.region):
        placed = score_external_models(default, [entry.model for entry in external])
        found |= {external[~entry.position].position: entry for _, entry in placed}
    return default, [
        found.get(entry.position) or replace(entry, score=None, fold=None, assembly=None) for entry in entries
    ]


def adopt_default(ranking: Ranking, default: Ranking) -> bool:
    """Spare `calibrated` its work, if `default` is the ranking that it would make. False if not."""
    is_same_pool = default.pool is ranking.pool and default.by_position.keys() == ranking.by_position.keys()
    if is_same_pool and is_calibrated(default.spec) and not default.sample:
        ranking.derived.setdefault(METHOD, default)
    return METHOD in ranking.derived


def representatives(ranking: Ranking) -> list[Entry]:
    """All the models of a small pool. In a large one, sources take turns, in no order of merit."""
    members, turns = [entry for entry in ranking.members if entry.position >= 0], Counter[str]()

    def turn(entry: Entry) -> int:
        turns[ranking.family(entry)] += 1
        return turns[ranking.family(entry)]

    return sorted(sorted(members, key=lambda entry: entry.model.fingerprint), key=turn)[:MOST_REFERENCES]


def _by_default_method(ranking: Ranking) -> Ranking:
    pool, context = ranking.pool, ranking.spec.context
    _, spec = RankRequest(METHOD, context.estimators.parameters).resolve(pool, context)
    names = {entry.position: entry.name for entry in ranking.members}
    # A very large pool is sampled without a look at what is known, since that takes a square matrix.
    if len(names) > SMALL_POOL or pool.pending(spec.needs) > 2 * MOST_REFERENCES * len(names) * pool.passes(
        spec.needs.measures
    ):
        return _against_representatives(ranking, spec)
    pool.fill(spec.needs)
    ready = pool.ready(spec.needs)
    return rank_ready(pool, spec, ready[np.isin(ready, list(names))], names)


def _against_representatives(ranking: Ranking, spec: MethodSpec) -> Ranking:
    pool, references = ranking.pool, representatives(ranking)
    named = {entry.position: (entry.name, entry.model) for entry in [*references, *ranking.members]}
    models, positions = [model for _, model in named.values()], np.array(list(named))
    matrices = pool.engine.compare(pool.target, models, models[: len(references)], spec.needs.measures)
    qualities = {each.measure: pool.quality_values(each, positions) for each in spec.needs.qualities}
    evidence = gather_evidence(
        pool.engine,
        spec.context,
        pool.target,
        named.values(),
        np.arange(len(references)),
        matrices,
        qualities,
    )
    return replace(rank_evidence(pool, spec, named, evidence), sample=len(references))
