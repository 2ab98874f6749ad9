"""The ranking that estimates are read from, whichever method ordered the rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaserver.scoring.analysis.external_models import score_external_models
from metaserver.scoring.analysis.sampling import Sampler
from metaserver.scoring.calibration.estimators import METHOD
from metaserver.scoring.estimates.accuracy import is_calibrated
from metaserver.scoring.ranking import Entry, Ranking, rank_ready
from metaserver.scoring.request import RankRequest

SAMPLE = 100  # references that stand for a large pool whose pairs another method has not needed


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


def _by_default_method(ranking: Ranking) -> Ranking:
    pool, context = ranking.pool, ranking.spec.context
    _, spec = RankRequest(METHOD, context.estimators.parameters).resolve(pool, context)
    names = {entry.position: entry.name for entry in sorted(ranking.entries, key=lambda entry: entry.name)}
    sampler = Sampler(pool, ranking.sample or SAMPLE, spec.needs.measures, names)
    if names and sampler.saves_work and pool.pending(spec.needs) > sampler.expected_pairs:
        return sampler.rank(spec)
    pool.fill(spec.needs)
    ready = pool.ready(spec.needs)
    return rank_ready(pool, spec, ready[np.isin(ready, list(names))], names)
