"""Scores models from outside the pool. They join no jury, change no score and are not kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from metaserver.errors import InputError
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.ranking import Entry, Ranking, rank_evidence
from metaserver.structures.model import Floats, Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.naming import unique_names


def compare_external_models(ranking: Ranking, external: Sequence[Model]) -> dict[str, Floats]:
    """For each measure, a row for each model and a column for each of the ranking's members."""
    pool = ranking.pool
    if not ranking.scored:
        raise InputError(f"{pool.target.id} has no scored model to compare with yet")
    if ranking.sample:
        raise InputError("models can be placed in an exact ranking only, not in a sampled one")
    members = [entry.model for entry in ranking.members]
    return pool.engine.compare(pool.target, _cut(ranking, external), members, ranking.spec.needs.measures)


def score_external_models(
    ranking: Ranking, external: Sequence[Model], rows: Mapping[str, Floats] | None = None
) -> list[tuple[int, Entry]]:
    """Each model, mapped onto the whole target, with its place as one that has no vote; best first."""
    pool, spec, members = ranking.pool, ranking.spec, ranking.members
    rows = compare_external_models(ranking, external) if rows is None else rows
    positions = np.array([entry.position for entry in members])
    qualities = {
        each.measure: pool.quality_values(each, positions, external) for each in spec.needs.qualities
    }
    names = unique_names([model.prediction for model in external])
    external = _cut(ranking, external)
    matrices = {name: np.vstack([pool.matrix(name, positions), own]) for name, own in rows.items()}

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


def rank_as_if_added(
    ranking: Ranking, external: Sequence[Model], rows: Mapping[str, Floats], voters: Mapping[int, Prediction]
) -> Ranking:
    """The ranking that the pool would have with these models in it. The pool stays as it is.

    `voters` are the predictions that would take part, by position; that of `external[index]` is `~index`.
    """
    pool, spec = ranking.pool, ranking.spec
    members = [(column, entry) for column, entry in enumerate(ranking.members) if entry.position in voters]
    columns = np.array([column for column, _ in members], np.intp)
    positions = np.array([entry.position for _, entry in members], np.intp)
    indexes = [index for index in range(len(external)) if ~index in voters]
    whole = [external[index] for index in indexes]
    joining = _cut(ranking, whole)
    among = pool.engine.compare(pool.target, joining, joining, spec.needs.measures)
    across = {name: own[indexes][:, columns] for name, own in rows.items()}
    matrices = {
        name: np.block([[pool.matrix(name, positions), own.T], [own, among[name]]])
        for name, own in across.items()
    }
    qualities = {each.measure: pool.quality_values(each, positions, whole) for each in spec.needs.qualities}
    everyone = {entry.position: entry.model for _, entry in members}
    everyone |= {~index: model for index, model in zip(indexes, joining, strict=True)}
    names = unique_names([voters[position] for position in everyone])
    models = {
        position: (name, replace(model, prediction=voters[position]))
        for name, (position, model) in zip(names, everyone.items(), strict=True)
    }
    references = np.arange(len(models))
    evidence = gather_evidence(
        pool.engine, spec.context, pool.target, models.values(), references, matrices, qualities
    )
    return rank_evidence(pool, spec, models, evidence)


def _cut(ranking: Ranking, models: Sequence[Model]) -> Sequence[Model]:
    region = ranking.pool.region
    return [region.cut(model) for model in models] if region else models
