"""Gathers what a consensus method is shown."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from metaserver.hookspecs import Evidence, Floats, Indexes, Model, Target
from metaserver.registry import BUILT_IN
from metaserver.scoring.calls import rescale
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.quality_scores import QualityValues
from metaserver.scoring.runners import Task
from metaserver.scoring.sources import family_of
from metaserver.scoring.stand_ins import sample_of

REPORTED = ("ptm", "iptm", "protein_iptm", "ranking_score")


def gather_evidence(
    engine: Engine,
    context: RankingContext,
    target: Target,
    named_models: Collection[tuple[str, Model]],
    references: Indexes,
    matrices: Mapping[str, Floats],
    qualities: Mapping[str, QualityValues],
    sample: Indexes | None = None,
) -> Evidence:
    """The matrices have a row for each model, and a column for each of the `sample` or the references."""
    names, models = zip(*named_models, strict=True)
    predictions = [model.prediction for model in models]
    no_confidence = np.full(target.length, np.nan, np.float32)
    evidence = Evidence(
        target=target,
        names=names,
        references=references,
        similarity={},
        quality={name: values.per_model for name, values in qualities.items()},
        # A function might not reach a worker.
        measures={
            name: replace(engine.registry.quality_measures[name], to_similarity=None) for name in qualities
        },
        quality_per_residue={
            name: each.per_residue for name, each in qualities.items() if each.per_residue is not None
        },
        quality_per_chain_pair={
            name: each.per_chain_pair for name, each in qualities.items() if each.per_chain_pair is not None
        },
        reported=_reported(models, len(target.chains)),
        servers=np.array([each.server for each in predictions]),
        families=np.array([family_of(each, context.families) for each in predictions]),
        predictors=[each.family or each.facts.signature or each.server for each in predictions],
        orders=_numbers([each.order for each in predictions]),
        self_scores=_numbers([each.self_score for each in predictions]),
        interface_scores=_numbers([each.interface_score for each in predictions]),
        confidence=np.array(
            [no_confidence if each.confidence is None else each.confidence for each in models]
        ),
        present=np.array([model.present for model in models]),
        default_servers=context.default_servers,
        track_records=context.track_records,
    )
    return with_similarities(evidence, engine, matrices, sample)


def with_similarities(
    evidence: Evidence, engine: Engine, matrices: Mapping[str, Floats], sample: Indexes | None = None
) -> Evidence:
    columns = evidence.references if sample is None else sample
    similarity = {
        name: as_similarity(engine, name, values, evidence.present, columns)
        for name, values in matrices.items()
    }
    return replace(
        evidence,
        similarity=similarity,
        sample=None if sample is None else sample_of(similarity.values(), sample),
    )


def as_similarity(
    engine: Engine, measure: str, values: Floats, present: np.ndarray, references: Indexes
) -> Floats:
    """On the common scale, and with missing residues counting against a pair."""
    length = present.shape[1]
    values = on_common_scale(engine, measure, values, length)
    if engine.registry.measures[measure].shared_residues_only and not present.all():
        has = present.astype(np.float32)
        values = values * (has @ has[references].T / length)
    return values


def on_common_scale(engine: Engine, measure: str, values: Floats, length: int) -> Floats:
    """From 0 to 1, with 0 for a pair that the measure does not apply to."""
    declared, provider = engine.registry.measures[measure], engine.registry.measures.providers[measure]
    if declared.to_similarity:
        call = partial(rescale, engine.registry, measure, values, length)
        values = (
            call()
            if provider == BUILT_IN
            else engine.runner.submit(Task(call, measure, provider, "instant")).result()
        )
    return np.nan_to_num(values) if declared.may_be_blank else values


def _reported(models: Sequence[Model], chains: int) -> dict[str, Floats]:
    reports = [model.reported for model in models]
    by_chain_pair = np.full((len(models), chains, chains), np.nan, np.float32)
    for values, report in zip(by_chain_pair, reports, strict=True):
        if report.chain_pair_iptm is not None:
            values[:] = report.chain_pair_iptm
    numbers = {name: _numbers([getattr(report, name) for report in reports]) for name in REPORTED}
    return numbers | {"chain_pair_iptm": by_chain_pair}


def _numbers(values: Sequence[float | None]) -> Floats:
    return np.array(values, np.float32)  # None becomes NaN
