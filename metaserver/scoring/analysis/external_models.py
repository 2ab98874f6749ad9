"""Scores models from outside the pool. They join no jury, change no score and are not kept."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from metaserver.errors import InputError
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.ranking import Entry, Ranking, rank_evidence
from metaserver.structures.model import Model
from metaserver.structures.predictors.naming import unique_names


def score_external_models(ranking: Ranking, external: Sequence[Model]) -> list[tuple[int, Entry]]:
    """Each model, mapped onto the whole target, with the place that it would take; best first."""
    pool, spec = ranking.pool, ranking.spec
    members = ranking.members
    if not ranking.scored:
        raise InputError(f"{pool.target.id} has no scored model to compare with yet")
    if ranking.sample:
        raise InputError("models can be placed in an exact ranking only, not in a sampled one")
    positions = np.array([entry.position for entry in members])
    qualities = {
        each.measure: pool.quality_values(each, positions, external) for each in spec.needs.qualities
    }
    names = unique_names([model.prediction for model in external])
    external = [pool.region.cut(model) for model in external] if pool.region else external
    extra_rows = pool.engine.compare(
        pool.target, external, [entry.model for entry in members], spec.needs.measures
    )
    matrices = {name: np.vstack([pool.matrix(name, positions), rows]) for name, rows in extra_rows.items()}

    models = {entry.position: (entry.name, entry.model) for entry in members}
    models |= {~index: (names[index], model) for index, model in enumerate(external)}
    evidence = gather_evidence(
        pool.engine,
        spec.context,
        pool.target,
        models.values(),
        np.arange(len(members)),
        matrices,
        qualities,
    )
    scores = np.array([entry.score for entry in ranking.scored])
    return [
        (1 + int(np.count_nonzero(scores > (-np.inf if entry.score is None else entry.score))), entry)
        for entry in rank_evidence(pool, spec, models, evidence).entries
        if entry.position < 0
    ]
