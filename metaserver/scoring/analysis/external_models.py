"""Scores models from outside the pool. They join no jury, change no score and are not kept."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from metaserver.errors import InputError
from metaserver.scoring.evidence import gather_evidence
from metaserver.scoring.ranking import Entry, Ranking, rank_evidence
from metaserver.structures.model import Model
from metaserver.structures.predictors.naming import unique_names


def score_external_models(ranking: Ranking, guests: Sequence[Model]) -> list[tuple[int, Entry]]:
    """Each guest, mapped onto the whole target, with the place that it would take; best first."""
    pool, spec = ranking.pool, ranking.spec
    members = sorted(ranking.scored, key=lambda entry: entry.name)
    if not members:
        raise InputError(f"{pool.target.id} has no scored model to compare with yet")
    if ranking.sample:
        raise InputError("models can be placed in an exact ranking only, not in a sampled one")
    positions = np.array([entry.position for entry in members])
    quality = {
        name: np.concatenate([pool.quality(name).of(positions), pool.quality(name).of_external(guests)])
        for name in spec.needs.qualities
    }
    names = unique_names([guest.prediction for guest in guests])
    guests = [pool.region.cut(guest) for guest in guests] if pool.region else guests
    extra_rows = pool.engine.compare(
        pool.target, guests, [entry.model for entry in members], spec.needs.measures
    )
    matrices = {name: np.vstack([pool.matrix(name, positions), rows]) for name, rows in extra_rows.items()}

    models = {entry.position: (entry.name, entry.model) for entry in members}
    models |= {~index: (names[index], guest) for index, guest in enumerate(guests)}
    evidence = gather_evidence(
        pool.engine.registry,
        spec.context,
        pool.target,
        models.values(),
        np.arange(len(members)),
        matrices,
        quality,
    )
    scores = np.array([entry.score for entry in members])
    return [
        (1 + int(np.count_nonzero(scores > entry.score)), entry)
        for entry in rank_evidence(pool, spec, models, evidence).entries
        if entry.position < 0
    ]
