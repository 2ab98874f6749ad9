"""The contract of a quality score."""

from __future__ import annotations

from functools import partial

from metaserver.hookspecs import Floats, Model, Quality
from metaserver.scoring.engine import Engine
from metaserver.scoring.pool import Pool
from metaserver.testing.checks.rules import (
    Speed,
    Trial,
    check_purity,
    check_threads,
    declared,
    engine_with,
    timed,
)
from metaserver.testing.checks.samples import Sample, samples

RESULTS = (
    "`judge` returns one number from 0 to 1. Rows of `model.ca` are NaN for missing residues, "
    "and `model.confidence` may be None."
)


def check_quality(quality: Quality, *, tolerance: float = 0.02, slowest: float = 1) -> Speed:
    """Raise `ContractBroken` at the first broken rule.

    `tolerance` allows for the rounding of moved coordinates. `slowest` is in seconds a model.
    """
    declared(quality, Quality, "version", "description")
    pools = samples()
    with engine_with(quality) as engine:
        for sample in pools:
            _check_on(sample, engine, quality, tolerance)
        calls = [partial(_judged, engine, quality, sample, sample.models) for sample in pools]
        check_threads(quality.name, calls)
        per = f"model of {pools[0].target.length} residues"
        return timed(quality.name, calls[0], len(pools[0].models), per, slowest)


def _check_on(sample: Sample, engine: Engine, quality: Quality, tolerance: float) -> None:
    trial = Trial(quality.name, sample.situation)
    judge = partial(_judged, engine, quality, sample)
    check_purity(trial, judge, sample.models, sample.names)
    values = judge(sample.models)
    advice = "A model's value must not depend on the models judged before it."
    trial.require_same("order", (values, judge(sample.models[::-1])[::-1]), sample.names, advice)
    advice = "Models come in any position: use distances and angles, not coordinates."
    trial.require_same("rigid motion", (values, judge(sample.moved)), sample.names, advice, tolerance)


def _judged(engine: Engine, quality: Quality, sample: Sample, models: list[Model]) -> Floats:
    with Trial(quality.name, sample.situation).calling(RESULTS):
        return Pool(sample.target, [], engine).quality(quality.name).of_external(models)
