"""Every call into a scoring plugin, with a check of what it returns. Runners execute these."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import comb
from pathlib import Path
from traceback import extract_tb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from metaserver.errors import InputError, PluginFailed, describe
from metaserver.hookspecs import Evidence, Verdict
from metaserver.registry import Registry
from metaserver.scoring.stack import Stack, inverted_where
from metaserver.structures.model import Floats, Indexes, Model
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
    parts: dict[str, list[Floats]] = {measure.name: [] for measure in similarity.measures}
    with as_failure_of(name):
        for batch in stack.batches(first, second, against_native, mappings):
            results = similarity.compare(batch)
            for measure in similarity.measures:
                values = _shaped(results[measure.name], batch.first.shape, measure.may_be_blank)
                parts[measure.name].append(_within(values, measure.low, measure.high).astype(np.float32))
    return {measure: np.concatenate(values) for measure, values in parts.items()}


def compare_residues(
    registry: Registry,
    measure: str,
    stack: Stack,
    first: Indexes,
    second: Indexes,
    mappings: Indexes | None = None,
) -> Floats:
    """(P, L)"""
    similarity = registry.source_of(measure)
    with as_failure_of(similarity.name):
        batches = stack.batches(first, second, mappings=mappings)
        values = np.concatenate([similarity.per_residue(batch, measure) for batch in batches])
        return _within(_shaped(values, (len(first), stack.target.length), blanks=True), 0, 1)


def compare_chain_pairs(
    registry: Registry,
    measure: str,
    stack: Stack,
    first: Indexes,
    second: Indexes,
    mappings: Indexes | None = None,
) -> Floats:
    """(P, K) in the measure's own range."""
    similarity, declared = registry.source_of(measure), registry.measures[measure]
    with as_failure_of(similarity.name):
        batches = stack.batches(first, second, mappings=mappings)
        values = np.concatenate([similarity.per_chain_pair(batch, measure) for batch in batches])
        shape = len(first), comb(len(stack.target.chains), 2)
        return _within(_shaped(values, shape, blanks=True), declared.low, declared.high)


def rescale(registry: Registry, measure: str, values: Floats, length: int) -> Floats:
    """A similarity's values on the scale of 0 to 1."""
    if (to_similarity := registry.measures[measure].to_similarity) is None:
        return values
    with as_failure_of(measure):
        return np.asarray(to_similarity(values, length), np.float32)


def judge_models(registry: Registry, name: str, target: Target, models: Sequence[Model]) -> Floats:
    with as_failure_of(name):
        values = [registry.qualities[name].judge(model, target) for model in models]
        return _within(_shaped(values, (len(models),)), 0, 1).astype(np.float32)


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
            _shaped(verdict.scores, (len(evidence.names),)), weights, tuple(map(str, verdict.notes))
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
