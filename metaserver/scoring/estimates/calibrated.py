"""The ranking that estimates are read from, whichever method ordered the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaserver.scoring.analysis.external_models import score_external_models
from metaserver.scoring.calibration.estimators import METHOD
from metaserver.scoring.estimates.accuracy import is_calibrated
from metaserver.scoring.ranking import Entry, Ranking, rank_ready
from metaserver.scoring.request import RankRequest
from metaserver.scoring.sampling import default_plan, rank_sampled

MOST_REFERENCES = 100  # behind the estimates of each pair of chains, which are compared afresh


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
    if external and default.scored and not default.pool.region:
        placed = score_external_models(default, [entry.model for entry in external])
        found |= {external[~entry.position].position: entry for _, entry in placed}
    return default, [
        found.get(entry.position) or replace(entry, score=None, fold=None, assembly=None) for entry in entries
    ]


def adopt_default(ranking: Ranking, default: Ranking) -> bool:
    """Spare `calibrated` its work, if `default` is the ranking that it would make. False if not."""
    if default.is_sampled_by_default:
        has_its_models = (
            not default.pending_pairs and default.by_position.keys() >= ranking.by_position.keys()
        )
    else:
        has_its_models = not default.sample and default.by_position.keys() == ranking.by_position.keys()
    if default.pool is ranking.pool and has_its_models and is_calibrated(default.spec):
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
    if plan := default_plan(pool, spec):
        return rank_sampled(pool, spec, plan)
    names = {entry.position: entry.name for entry in ranking.members}
    pool.fill(spec.needs)
    ready = pool.ready(spec.needs)
    return rank_ready(pool, spec, ready[np.isin(ready, list(names))], names)
