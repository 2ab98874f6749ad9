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
    from metaserver.hookspecs import Evidence
    from metaserver.scoring.method_spec import MethodSpec
    from metaserver.scoring.ranking import Entry, Ranking
    from metaserver.structures.target import Target

GDT_TS, TM_SCORE, DOCKQ = "gdt-ts", "tm-score", "dockq"
SCORE = "score"  # the one term of an accuracy curve
MANY_SOURCES = 20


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


def kind_of_pool(evidence: Evidence) -> str | None:
    """A score means one thing among forty servers and another among five samples, so each has its curve."""
    rows, measure = evidence.references, fold_measure(evidence.target)
    sources = len(set(evidence.families[rows]))
    size = "one source" if sources == 1 else "a few sources" if sources < MANY_SOURCES else "many sources"
    size = "one model" if len(rows) == 1 else size
    if measure != GDT_TS:
        return measure and f"RNA, {size}"
    is_blank = np.isnan(evidence.confidence)[rows].all()
    return (
        f"protein, {size}{'' if sources >= MANY_SOURCES else ' without pLDDT' if is_blank else ' with pLDDT'}"
    )


def is_calibrated(spec: MethodSpec) -> bool:
    """Whether the accuracy curves were fitted on this method, with these very settings."""
    return spec.method == METHOD and spec.parameters == spec.context.estimators.parameters


def expected_folds(ranking: Ranking, entries: Sequence[Entry]) -> list[Estimate | None]:
    """In `fold_measure`, for entries of a calibrated ranking. The curves are not fitted on ranges."""
    kind = ranking.kind or ""
    if (accuracy := ranking.spec.context.estimators.accuracy.get(kind)) is None or ranking.pool.region:
        return [None] * len(entries)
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
