"""The contract of a quality score."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import astuple, replace
from functools import partial
from typing import Any

import numpy as np

from metaserver.hookspecs import Floats, Measure, Model, Quality
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.method_spec import resolve_quality
from metaserver.scoring.pool import Pool
from metaserver.scoring.runners import Threads
from metaserver.testing.checks.rules import (
    Speed,
    Trial,
    check_purity,
    check_threads,
    declared,
    declared_measures,
    engine_with,
    timed,
)
from metaserver.testing.checks.samples import Sample, samples

RESULTS = (
    "`judge` returns a number within its measure's range, a `Measurement`, None where it does not apply, "
    "or a dict of these by measure. Rows of `model.ca` are NaN for missing residues, "
    "and `model.confidence` and `model.pae` may be None."
)


def check_quality(
    quality: Quality,
    *,
    parameters: Mapping[str, Any] | None = None,
    tolerance: float = 0.02,
    slowest: float = 1,
) -> Speed:
    """Check the common rules, and that moving a model changes nothing.

    `tolerance`, a share of any bounded range, allows for the rounding of moved coordinates. `slowest` is in
    seconds a model.
    """
    measures = declared_measures(declared(quality, Quality, "version", "description"), quality)
    context = RankingContext(quality_parameters={quality.name: parameters or {}})
    pools = samples(measures)
    with engine_with(quality) as engine:
        for sample in pools:
            for measure in measures:
                _check_on(sample, partial(_judged, engine, context, measure, sample), measure, tolerance)
        calls = [partial(_judged, engine, context, measures[0], sample, sample.models) for sample in pools]
        check_threads(quality.name, calls)
        per = f"model of {pools[0].target.length} residues"
        return timed(quality.name, calls[0], len(pools[0].models), per, slowest)


def _check_on(
    sample: Sample, judge: Callable[[list[Model]], Floats], measure: Measure, tolerance: float
) -> None:
    trial, values = Trial(measure.name, sample.situation), partial(_first_column, judge)
    check_purity(trial, values, sample.models, sample.names)
    table = judge(sample.models)
    labels = np.repeat(sample.names, table.shape[1]).tolist()
    advice = "A model's value must not depend on the models judged before it."
    trial.require_same("order", (table.ravel(), judge(sample.models[::-1])[::-1].ravel()), labels, advice)
    # A single residue's value may well jump when its coordinates are rounded.
    span = measure.high - measure.low
    slack = tolerance * (span if np.isfinite(span) else np.abs(np.nan_to_num(table[:, 0])).max(initial=1))
    advice = "Models come in any position: use distances and angles, not coordinates."
    trial.require_same("rigid motion", (table[:, 0], values(sample.moved)), sample.names, advice, slack)


def _first_column(judge: Callable[[list[Model]], Floats], models: list[Model]) -> Floats:
    return judge(models)[:, 0]


def _judged(
    engine: Engine, context: RankingContext, measure: Measure, sample: Sample, models: list[Model]
) -> Floats:
    """A row for each model: its value, then any by residue and by chain pair."""
    # On one thread, so that a race shows only in the check for it.
    with Trial(measure.name, sample.situation).calling(RESULTS), closing(Threads(1)) as runner:
        spec = resolve_quality(engine.registry, context, measure.name)
        values = Pool(sample.target, [], replace(engine, runner=runner)).quality_values(
            spec, np.arange(0), models
        )
    return np.hstack([each.reshape(len(models), -1) for each in astuple(values) if each is not None])
