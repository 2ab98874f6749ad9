"""A model's expected accuracy, with prediction intervals, from what the default method found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import TYPE_CHECKING

import numpy as np

from metaserver.geometry.arrays import Doubles
from metaserver.scoring.calibration.estimators import METHOD, Accuracy, stretched
from metaserver.scoring.estimates.assembly import is_between_proteins

if TYPE_CHECKING:
    from metaserver.scoring.method_spec import MethodSpec
    from metaserver.scoring.ranking import Entry, Ranking
    from metaserver.structures.target import Target

GDT_TS, TM_SCORE, DOCKQ = "gdt-ts", "tm-score", "dockq"
SCORE = "score"  # the one term of an accuracy curve
MANY_SOURCES = 10


@dataclass(frozen=True)
class Estimate:
    value: float
    intervals: Mapping[int, tuple[float, float]]  # prediction intervals by level: 90, 95 and 99
    line: str  # the name of the curve or line that gave it, such as LM2


def fold_measure(target: Target) -> str | None:
    """In which a model's accuracy is estimated. None for molecules that nothing was fitted on."""
    if target.kinds == ("protein",):
        return GDT_TS
    return TM_SCORE if target.kinds == ("rna",) and not target.is_complex else None


def kind_of_pool(measure: str, models: int, sources: int, has_confidence: bool) -> str:
    """A score means one thing among forty servers and another among five samples, so each has its curve."""
    size = "one source" if sources == 1 else "a few sources" if sources < MANY_SOURCES else "many sources"
    if measure == TM_SCORE:
        return f"RNA, {'one model' if models == 1 else size}"
    own = "" if sources >= MANY_SOURCES else " with pLDDT" if has_confidence else " without pLDDT"
    return f"protein, {'one model' if models == 1 else size}{own}"


def is_calibrated(spec: MethodSpec) -> bool:
    """Whether the accuracy curves were fitted on this method, with these very settings."""
    return spec.method == METHOD and spec.parameters == spec.context.estimators.parameters


def expected_folds(ranking: Ranking, entries: Sequence[Entry]) -> list[Estimate | None]:
    """In `fold_measure`, for entries of a calibrated ranking. The curves are not fitted on ranges."""
    measure, members = (
        fold_measure(ranking.pool.target),
        [each for each in ranking.members if each.position >= 0],
    )
    if measure is None or ranking.pool.region or not members:
        return [None] * len(entries)
    has_confidence = any(each.model.confidence is not None for each in members)
    kind = kind_of_pool(measure, len(members), len(set(map(ranking.family, members))), has_confidence)
    accuracy = ranking.spec.context.estimators.accuracy[kind]
    folds = np.array([entry.fold for entry in entries], float)
    return _estimates(accuracy.curve.at({SCORE: stretched(folds)}), accuracy, kind)


def expected_dockq(ranking: Ranking, entries: Sequence[Entry]) -> list[Estimate | None]:
    """Of each assembly's weakest link."""
    found: list[Estimate | None] = [None] * len(entries)
    if is_between_proteins(ranking.pool.target):
        for basis, curves in ranking.spec.context.estimators.interfaces.items():
            values = {
                row: entry.assembly.dockq
                for row, entry in enumerate(entries)
                if entry.assembly and entry.assembly.basis == basis
            }
            estimates = _estimates(np.array(list(values.values())), curves.dockq, basis)
            for row, estimate in zip(values, estimates, strict=True):
                found[row] = estimate
    return found


def _estimates(values: Doubles, accuracy: Accuracy, name: str) -> list[Estimate | None]:
    intervals = {level: ends.tolist() for level, ends in accuracy.spread.intervals(values).items()}
    return [
        Estimate(value, {level: tuple(ends[row]) for level, ends in intervals.items()}, name)
        if not isnan(value)
        else None
        for row, value in enumerate(values.tolist())
    ]
