"""How true the default method's estimates were. Each target counts alike, however many models it has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from metaserver.evaluation.matching import Values
from metaserver.evaluation.outcome import Estimated, Outcome
from metaserver.evaluation.residue_checks import ResidueCheck, check_residues
from metaserver.scoring.calibration.estimators import LEVELS
from metaserver.scoring.estimates.accuracy import DOCKQ
from metaserver.scoring.native_chains import ACCEPTABLE_DOCKQ

BIN_EDGES = (0, 0.1, 0.35, 0.65, 0.9, 1)  # of the probability


@dataclass(frozen=True)
class IntervalCheck:
    targets: int
    error: float  # the mean distance from the expected value to the truth
    bias: float  # the mean of the expected value minus the truth
    coverage: Mapping[int, float]  # by level: the share of models inside their interval
    width: Mapping[int, float]


@dataclass(frozen=True)
class ReliabilityBin:
    low: float
    high: float
    models: int
    targets: int
    probability: float  # the mean that they were given
    right: float  # the share that were


@dataclass(frozen=True)
class ProbabilityCheck:
    targets: int
    brier: float  # the mean squared distance from the probability to 1 if right, or 0 if wrong
    brier_of_share: float  # of giving every model the season's share of right ones
    reliability: list[ReliabilityBin]


@dataclass(frozen=True)
class EstimateChecks:
    intervals: Mapping[str, IntervalCheck]  # by measure
    probability: ProbabilityCheck | None  # that an assembly is right
    residues: Sequence[ResidueCheck]


def check_estimates(outcomes: Sequence[Outcome]) -> EstimateChecks:
    by_measure: dict[str, list[Estimated]] = {}
    for outcome in outcomes:
        for measure, estimated in outcome.estimates.items():
            if _is_known(estimated).any():
                by_measure.setdefault(measure, []).append(estimated)
    return EstimateChecks(
        {measure: _check_intervals(targets) for measure, targets in by_measure.items()},
        _check_probabilities(by_measure[DOCKQ]) if DOCKQ in by_measure else None,
        check_residues(outcomes),
    )


def _is_known(estimated: Estimated) -> np.ndarray:
    return ~np.isnan(estimated.values + estimated.truth)


def _joined(targets: Sequence[Estimated], columns: Sequence[Values]) -> Values:
    return np.concatenate([column[_is_known(each)] for each, column in zip(targets, columns, strict=True)])


def _weights(targets: Sequence[Estimated]) -> Values:
    counts = np.array([_is_known(each).sum() for each in targets])
    return np.repeat(1 / counts / len(targets), counts)


def _check_intervals(targets: Sequence[Estimated]) -> IntervalCheck:
    weights, truth = _weights(targets), _joined(targets, [each.truth for each in targets])
    errors = _joined(targets, [each.values for each in targets]) - truth
    ends = {
        level: [_joined(targets, [each.intervals[level][end] for each in targets]) for end in (0, 1)]
        for level in LEVELS
    }
    return IntervalCheck(
        len(targets),
        float(weights @ np.abs(errors)),
        float(weights @ errors),
        {level: float(weights @ ((low <= truth) & (truth <= high))) for level, (low, high) in ends.items()},
        {level: float(weights @ (high - low)) for level, (low, high) in ends.items()},
    )


def _check_probabilities(targets: Sequence[Estimated]) -> ProbabilityCheck:
    weights = _weights(targets)
    is_right = _joined(targets, [each.truth for each in targets]) >= ACCEPTABLE_DOCKQ
    given = _joined(targets, [np.asarray(each.probabilities) for each in targets])
    owners = _joined(targets, [np.full(len(each.truth), row) for row, each in enumerate(targets)])
    bins = np.digitize(given, BIN_EDGES[1:-1])
    reliability = [
        ReliabilityBin(
            low,
            high,
            int(inside.sum()),
            len(np.unique(owners[inside])),
            float(np.average(given[inside], weights=weights[inside])),
            float(np.average(is_right[inside], weights=weights[inside])),
        )
        for index, (low, high) in enumerate(pairwise(BIN_EDGES))
        if (inside := bins == index).any()
    ]
    share = float(weights @ is_right)
    return ProbabilityCheck(
        len(targets), float(weights @ (given - is_right) ** 2), share * (1 - share), reliability
    )
