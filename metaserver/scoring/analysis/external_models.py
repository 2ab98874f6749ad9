"""Scores models from outside the pool. They join no jury, change no score and are not kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from metaserver.errors import InputError
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.ranking import Entry, NamedModels, Ranking, positions_of, rank_evidence
from metaserver.structures.model import Floats, Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.naming import unique_names


def compare_external_models(ranking: Ranking, external: Sequence[Model]) -> dict[str, Floats]:
    """For each measure, a row for each model and a column for each of the ranking's members."""
    pool = ranking.pool
    if not ranking.scored:
        raise InputError(f"{pool.target.id} has no scored model to compare with yet")
    members = [entry.model for entry in ranking.members]
    return pool.engine.compare(pool.target, _cut(ranking, external), members, ranking.spec.needs.measures)


def score_external_models(
    ranking: Ranking, external: Sequence[Model], rows: Mapping[str, Floats] | None = None
) -> list[tuple[int, Entry]]:
    """Each model, mapped onto the whole target, with its place as one that has no vote; best first."""
    rows = compare_external_models(ranking, external) if rows is None else rows
    names = unique_names([model.prediction for model in external])
    models = {entry.position: (entry.name, entry.model) for entry in ranking.members}
    models |= {~index: (names[index], model) for index, model in enumerate(_cut(ranking, external))}
    together = _rank_together(ranking, models, external, rows, they_vote=False)
    scores = np.array([entry.score for entry in ranking.scored])
    return [
        (1 + int(np.count_nonzero(scores > (-np.inf if entry.score is None else entry.score))), entry)
        for entry in together.entries
        if entry.position < 0
    ]


def rank_as_if_added(
    ranking: Ranking, external: Sequence[Model], rows: Mapping[str, Floats], voters: Mapping[int, Prediction]
) -> Ranking:
    """The ranking that the pool would have with these models in it. The pool stays as it is.

    `voters` are the predictions that would take part, by position; that of `external[index]` is `~index`.
    """
    everyone = {entry.position: entry.model for entry in ranking.members}
    everyone |= {~index: model for index, model in enumerate(_cut(ranking, external))}
    kept = [position for position in everyone if position in voters]
    models = {
        position: (name, replace(everyone[position], prediction=voters[position]))
        for name, position in zip(unique_names([voters[position] for position in kept]), kept, strict=True)
    }
    return _rank_together(ranking, models, external, rows, they_vote=True)


def _rank_together(
    ranking: Ranking,
    models: NamedModels,
    external: Sequence[Model],
    rows: Mapping[str, Floats],
    they_vote: bool,
) -> Ranking:
    """`models` are some of the members, and then some of the external ones. Those join any sample."""
    pool, spec = ranking.pool, ranking.spec
    is_kept = np.array([entry.position in models for entry in ranking.members])
    is_compared = np.array([not entry.sampled for entry in ranking.members])
    members, indexes = list(compress(ranking.members, is_kept)), [~each for each in models if each < 0]
    matrices = {
        name: np.vstack([own, rows[name][indexes][:, is_compared]])[:, is_kept[is_compared]]
        for name, own in ranking.matrices(members).items()
    }
    if they_vote or ranking.sample:
        joining = [models[~index][1] for index in indexes]
        for name, among in pool.engine.compare(pool.target, joining, joining, list(matrices)).items():
            matrices[name] = np.hstack(
                [matrices[name], np.vstack([rows[name][indexes][:, is_kept].T, among])]
            )
    sample = np.flatnonzero([*is_compared[is_kept], *[True] * len(indexes)]) if ranking.sample else None
    whole, positions = [external[index] for index in indexes], positions_of(members)
    qualities = {each.measure: pool.quality_values(each, positions, whole) for each in spec.needs.qualities}
    references = np.arange(len(models if they_vote else members))
    evidence = gather_evidence(
        pool.engine, spec.context, pool.target, models.values(), references, matrices, qualities, sample
    )
    return rank_evidence(pool, spec, models, evidence)


def _cut(ranking: Ranking, models: Sequence[Model]) -> Sequence[Model]:
    region = ranking.pool.region
    return [region.cut(model) for model in models] if region else models
