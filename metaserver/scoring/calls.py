"""Every call into a scoring plugin, with a check of what it returns. Runners execute these."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import comb, nan
from pathlib import Path
from traceback import extract_tb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from metaserver.errors import InputError, PluginFailed, describe, first_mistake
from metaserver.hookspecs import (
    Evidence,
    Judgement,
    Measure,
    Measurement,
    PairBatch,
    Parameters,
    Reads,
    Similarity,
    Verdict,
)
from metaserver.registry import Registry
from metaserver.scoring.interface_pairs import compare_on_interface
from metaserver.scoring.stack import Stack, inverted_where, joined
from metaserver.structures.arrays import Floats, Indexes
from metaserver.structures.model import Model
from metaserver.structures.target import Target

ROUNDING = 1e-3  # how far outside its range float32 arithmetic may leave a value
CORE = Path(__file__).parents[1]


def compare_pairs(
    registry: Registry,
    name: str,
    stack: Stack,
    first: Indexes,
    second: Indexes,
    against_native: bool = False,
    mappings: Indexes | None = None,
) -> dict[str, Floats]:
    similarity = registry.similarities[name]
    if not against_native:
        mappings = None if mappings is None else inverted_where(stack.is_reversed(first, second), mappings)
        first, second = stack.in_fixed_order(first, second)
    compare = partial(_compare_batch, similarity)
    with as_failure_of(name):
        if stack.target.interface:
            return compare_on_interface(similarity, compare, stack, first, second, against_native, mappings)
        return joined(map(compare, stack.batches(first, second, against_native, mappings)))


def _compare_batch(similarity: Similarity, batch: PairBatch) -> dict[str, Floats]:
    results, checked = similarity.compare(batch), {}
    for measure in similarity.measures:
        values = _shaped(results[measure.name], batch.first.shape, measure.may_be_blank)
        checked[measure.name] = _within(values, measure.low, measure.high).astype(np.float32)
    return checked


def compare_residues(
    registry: Registry,
    measure: str,
    stack: Stack,
    first: Indexes,
    second: Indexes,
    mappings: Indexes | None = None,
    against_native: bool = False,
) -> Floats:
    """(P, L)"""
    similarity = registry.source_of(measure)
    with as_failure_of(similarity.name):
        batches = stack.batches(first, second, against_native, mappings)
        values = np.concatenate([similarity.per_residue(batch, measure) for batch in batches])
        return _within(_shaped(values, (len(first), stack.target.length), blanks=True), 0, 1)


def compare_chain_pairs(
    registry: Registry,
    measure: str,
    stack: Stack,
    first: Indexes,
    second: Indexes,
    mappings: Indexes | None = None,
    against_native: bool = False,
) -> Floats:
    """(P, K) in the measure's own range."""
    similarity, declared = registry.source_of(measure), registry.measures[measure]
    with as_failure_of(similarity.name):
        batches = stack.batches(first, second, against_native, mappings)
        values = np.concatenate([similarity.per_chain_pair(batch, measure) for batch in batches])
        shape = len(first), comb(len(stack.target.chains), 2)
        return _within(_shaped(values, shape, blanks=True), declared.low, declared.high)


def rescale(registry: Registry, measure: str, values: Floats, length: int) -> Floats:
    """A similarity's values on the scale of 0 to 1."""
    if (to_similarity := registry.measures[measure].to_similarity) is None:
        return values
    with as_failure_of(measure):
        scaled = np.asarray(to_similarity(values, length), np.float32)
        return _within(_shaped(scaled, values.shape, blanks=True), 0, 1)


def judge_models(
    registry: Registry, name: str, parameters: str, target: Target, models: Sequence[Model]
) -> list[Mapping[str, Measurement]]:
    """For each model, every measure. A blank value is NaN."""
    quality = registry.qualities[name]
    with as_failure_of(name):
        given = [quality.parameters.model_validate(json.loads(parameters))] if parameters else []
        applies = any(measure.applies_to(target) for measure in quality.measures)
        judgements = (quality.judge(model, target, *given) if applies else None for model in models)
        return [_measurements(judgement, quality.measures, target) for judgement in judgements]


def _measurements(
    judgement: Judgement, measures: Sequence[Measure], target: Target
) -> dict[str, Measurement]:
    names = [measure.name for measure in measures]
    if not isinstance(judgement, Mapping):
        if judgement is not None and len(names) > 1:
            raise TypeError("it has several measures, so it must return a dict of them")
        judgement = dict.fromkeys(names, judgement)
    if unknown := judgement.keys() - names:
        raise ValueError(f"it returned {min(unknown)!r}, which is not among its measures")
    return {
        measure.name: _measurement(
            judgement.get(measure.name) if measure.applies_to(target) else None, measure, target
        )
        for measure in measures
    }


def _measurement(found: float | Measurement | None, measure: Measure, target: Target) -> Measurement:
    def checked(values: ArrayLike, shape: tuple[int, ...], blanks: bool = True) -> Floats:
        return _within(_shaped(values, shape, blanks), measure.low, measure.high).astype(np.float32)

    def detail(level: str, *shape: int) -> Floats | None:
        if (values := getattr(found, level, None)) is None:
            return None
        if not getattr(measure, level):
            raise ValueError(f"it returned values {level}, which the measure {measure.name} does not declare")
        return checked(values, shape)

    value, chains = found.value if isinstance(found, Measurement) else found, len(target.chains)
    if not (isinstance(value, float) and measure.low < value < measure.high):  # or else it needs no array
        value = nan if value is None else float(checked(value, (), measure.may_be_blank))
    return Measurement(
        float(np.float32(value)),
        detail("per_residue", target.length),
        detail("per_chain_pair", chains, chains),
    )


def quality_parameters(registry: Registry, name: str, settings: Mapping[str, Any]) -> str:
    """All of a quality score's parameters, as JSON."""
    parameters = _validated(name, registry.qualities[name].parameters, settings)
    with as_failure_of(name):
        return json.dumps(parameters.model_dump(mode="json"), sort_keys=True)


class MethodRequest(NamedTuple):
    """A method's resolved parameters, and what it reads with them. It is plain data."""

    parameters: dict[str, Any]
    similarities: tuple[str, ...]
    qualities: dict[str, dict[str, Any]]
    methods: dict[str, dict[str, Any]]


def ask_method(registry: Registry, name: str, settings: Mapping[str, Any], target: Target) -> MethodRequest:
    method = registry.methods[name]
    parameters = _validated(name, method.parameters, settings)
    with as_failure_of(name):
        return MethodRequest(
            parameters.model_dump(mode="json"),
            tuple(dict.fromkeys(map(str, method.similarities(parameters, target)))),
            _with_parameters(method.qualities(parameters, target)),
            _with_parameters(method.methods(parameters, target)),
        )


def _validated(name: str, kind: type[Parameters], settings: Mapping[str, Any]) -> Parameters:
    with as_failure_of(name, spare=InputError):
        try:
            return kind.model_validate(settings)
        except ValidationError as error:
            raise InputError(first_mistake(error, name)) from error


def _with_parameters(reads: Reads) -> dict[str, dict[str, Any]]:
    return to_jsonable_python(dict(reads) if isinstance(reads, Mapping) else {name: {} for name in reads})


def run_method(registry: Registry, name: str, evidence: Evidence, parameters: Mapping[str, Any]) -> Verdict:
    method = registry.methods[name]
    with as_failure_of(name, spare=InputError):
        verdict = method.score(evidence, method.parameters.model_validate(parameters))
        if not isinstance(verdict, Verdict):
            verdict = Verdict(verdict)
        weights = verdict.weights
        if weights is not None:
            weights = _within(_shaped(weights, evidence.references.shape), 0, np.inf)
        return Verdict(
            _shaped(verdict.scores, (len(evidence.names),), method.may_be_blank),
            weights,
            tuple(map(str, verdict.notes)),
            None if verdict.fold is None else _shaped(verdict.fold, (len(evidence.names),), True),
        )


@contextmanager
def as_failure_of(plugin: str, spare: type[Exception] = PluginFailed) -> Iterator[None]:
    """Turn whatever goes wrong inside into that plugin's failure."""
    try:
        yield
    except spare:
        raise
    except (Exception, SystemExit) as error:
        raise PluginFailed(plugin, describe(error) + _place_in_plugin(error)) from error


def _place_in_plugin(error: BaseException) -> str:
    """The last line run in the first file outside the core, since a worker's traceback reaches no one."""
    frames = [frame for frame in extract_tb(error.__traceback__) if CORE not in Path(frame.filename).parents]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""


def _shaped(values: ArrayLike, shape: tuple[int, ...], blanks: bool = False) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind != "f":
        array = array.astype(float)
    if array.shape != shape:
        raise ValueError(f"it returned shape {array.shape} instead of {shape}")
    if np.isinf(array).any() or (not blanks and np.isnan(array).any()):
        raise ValueError("it returned NaN or infinity")
    return array


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    if ((values < low - ROUNDING) | (values > high + ROUNDING)).any():
        raise ValueError(f"it returned values outside {low:g} to {high:g}")
    return values.clip(low, high)
