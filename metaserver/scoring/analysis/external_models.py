"""Scores models from outside the pool. They join no jury, change no score and are not kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from metaserver.errors import InputError
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.ranking import Entry, NamedModels, Ranking, positions_of, rank_evidence
from metaserver.structures.model import Floats, Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.naming import unique_names


def compare_external_models(ranking: Ranking, external: Sequence[Model]) -> dict[str, Floats]:
    """For each measure, a row for each model and a column for each of the ranking's `compared`."""
    pool = ranking.pool
    if not ranking.scored:
        raise InputError(f"{pool.target.id} has no scored model to compare with yet")
    compared = [entry.model for entry in ranking.compared]
    return pool.engine.compare(pool.target, _cut(ranking, external), compared, ranking.spec.needs.measures)


def score_external_models(
    ranking: Ranking, external: Sequence[Model], rows: Mapping[str, Floats] | None = None
) -> list[tuple[int, Entry]]:
    """Each model, mapped onto the whole target, with its place as one that has no vote; best first."""
    members = ranking.members
    rows = compare_external_models(ranking, external) if rows is None else rows
    matrices = {name: np.vstack([own, rows[name]]) for name, own in ranking.matrices(members).items()}
    names = unique_names([model.prediction for model in external])
    models = {entry.position: (entry.name, entry.model) for entry in members}
    models |= {~index: (names[index], model) for index, model in enumerate(_cut(ranking, external))}
    together = _rank_together(ranking, members, external, models, matrices, len(members))
    scores = np.array([entry.score for entry in ranking.scored])
    return [
        (1 + int(np.count_nonzero(scores > (-np.inf if entry.score is None else entry.score))), entry)
        for entry in together.entries
        if entry.position < 0
    ]


def rank_as_if_added(
    ranking: Ranking, external: Sequence[Model], rows: Mapping[str, Floats], voters: Mapping[int, Prediction]
) -> Ranking:
    """The ranking that the pool would have with these models in it. The pool and its sample stay as they are.

    `voters` are the predictions that would take part, by position; that of `external[index]` is `~index`.
    """
    members = [entry for entry in ranking.members if entry.position in voters]
    columns = [column for column, entry in enumerate(ranking.compared) if entry.position in voters]
    indexes = [index for index in range(len(external)) if ~index in voters]
    whole = [external[index] for index in indexes]
    joining = _cut(ranking, whole)
    matrices = {
        name: np.vstack([own, rows[name][indexes]])[:, columns]
        for name, own in ranking.matrices(members).items()
    }
    if not ranking.sample:
        among = ranking.pool.engine.compare(ranking.pool.target, joining, joining, list(matrices))
        matrices = {
            name: np.hstack([own, np.vstack([own[len(members) :].T, among[name]])])
            for name, own in matrices.items()
        }
    everyone = {entry.position: entry.model for entry in members}
    everyone |= {~index: model for index, model in zip(indexes, joining, strict=True)}
    names = unique_names([voters[position] for position in everyone])
    models = {
        position: (name, replace(model, prediction=voters[position]))
        for name, (position, model) in zip(names, everyone.items(), strict=True)
    }
    return _rank_together(ranking, members, whole, models, matrices, len(models))


def _rank_together(
    ranking: Ranking,
    members: Sequence[Entry],
    external: Sequence[Model],
    models: NamedModels,
    matrices: Mapping[str, Floats],
    voters: int,
) -> Ranking:
    """`models` are the members and then the external ones. The first `voters` of them are references."""
    pool, spec, positions = ranking.pool, ranking.spec, positions_of(members)
    qualities = {
        each.measure: pool.quality_values(each, positions, external) for each in spec.needs.qualities
    }
    evidence = gather_evidence(
        pool.engine,
        spec.context,
        pool.target,
        models.values(),
        np.arange(voters),
        matrices,
        qualities,
        ranking.sample_among(members),
    )
    return rank_evidence(pool, spec, models, evidence)


def _cut(ranking: Ranking, models: Sequence[Model]) -> Sequence[Model]:
    region = ranking.pool.region
    return [region.cut(model) for model in models] if region else models
