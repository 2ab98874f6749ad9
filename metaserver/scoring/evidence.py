"""Gathers what a consensus method is shown."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from metaserver.hookspecs import Evidence, Measure
from metaserver.registry import Registry
from metaserver.scoring.calls import as_failure_of, rescale
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.structures.model import Floats, Indexes, Model
from metaserver.structures.target import Target


def gather_evidence(
    registry: Registry,
    context: RankingContext,
    target: Target,
    named_models: Collection[tuple[str, Model]],
    references: Indexes,
    matrices: Mapping[str, Floats],
    quality: Mapping[str, Floats],
) -> Evidence:
    """The models are in the order of the matrices' rows."""
    names, models = zip(*named_models, strict=True)
    predictions = [model.prediction for model in models]
    present = np.array([model.present for model in models])
    no_confidence = np.full(target.length, np.nan, np.float32)
    return Evidence(
        target=target,
        names=names,
        references=references,
        similarity={
            name: as_similarity(registry.measures[name], values, present, references)
            for name, values in matrices.items()
        },
        quality=quality,
        servers=np.array([each.server for each in predictions]),
        families=np.array([context.families.get(each.server, each.server) for each in predictions]),
        orders=_numbers([each.order for each in predictions]),
        self_scores=_numbers([each.self_score for each in predictions]),
        interface_scores=_numbers([each.interface_score for each in predictions]),
        confidence=np.array(
            [no_confidence if each.confidence is None else each.confidence for each in models]
        ),
        present=present,
        default_servers=context.default_servers,
        track_records=context.track_records,
    )


def as_similarity(measure: Measure, values: Floats, present: np.ndarray, references: Indexes) -> Floats:
    """Any measure on one scale: from 0 to 1, with 0 for a pair that it does not apply to."""
    length = present.shape[1]
    if measure.to_similarity:
        with as_failure_of(measure.name):
            values = np.asarray(measure.to_similarity(values, length), np.float32)
    if measure.shared_residues_only and not present.all():
        has = present.astype(np.float32)
        values = values * (has @ has[references].T / length)
    return np.nan_to_num(values) if measure.may_be_blank else values


def on_common_scale(engine: Engine, measure: str, values: Floats, length: int) -> Floats:
    """From 0 to 1, with 0 for a pair that the measure does not apply to."""
    return np.nan_to_num(rescale(engine.registry, measure, values, length))


def _numbers(values: Sequence[float | None]) -> Floats:
    return np.array(values, np.float32)  # None becomes NaN
