"""Runs a method, after the methods that it reads."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

from metaserver.hookspecs import Evidence, Verdict
from metaserver.registry import Registry
from metaserver.scoring.calls import run_method
from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.runners import Priority, Runner, Task

Value = TypeVar("Value")
INSTANT_CELLS = 1500 * 1500


def verdict_of(
    registry: Registry,
    spec: MethodSpec,
    evidence: Evidence,
    runner: Runner | None = None,
    priority: Priority | None = None,
) -> Verdict:
    """Each method is a task of its own, and sees only what it asked for. Without a runner, they run here."""
    measures, qualities = spec.own_needs.measures, [each.measure for each in spec.own_needs.qualities]
    similarity, sample = _only(evidence.similarity, measures), evidence.sample
    if sample and not spec.takes_sample:
        similarity = {
            name: sample.expanded(values, evidence.references) for name, values in similarity.items()
        }
        sample = None
    own = replace(
        evidence,
        similarity=similarity,
        sample=sample,
        quality=_only(evidence.quality, qualities),
        quality_per_residue=_only(evidence.quality_per_residue, qualities),
        quality_per_chain_pair=_only(evidence.quality_per_chain_pair, qualities),
        verdicts={
            each.method: verdict_of(registry, each, evidence, runner, priority) for each in spec.methods
        },
    )
    call = partial(run_method, registry, spec.method, own, spec.parameters)
    if runner is None:
        return call()
    is_small = len(own.names) * len(own.columns) <= INSTANT_CELLS
    provider = registry.methods.providers[spec.method]
    return runner.submit(
        Task(call, spec.method, provider, priority or ("instant" if is_small else "bulk"))
    ).result()


def _only(values: Mapping[str, Value], names: Collection[str]) -> dict[str, Value]:
    return {name: value for name, value in values.items() if name in names}
