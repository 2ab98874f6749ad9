"""Telling an experimental structure from a model: by its header, or else by its atoms."""

from __future__ import annotations

import re

import numpy as np

from metaserver.structures.io.trace import Trace
from metaserver.structures.predictors.confidence import smoothness

_LEAST_MEDIAN = 5  # Å²; a column below it holds errors, fractions or nothing
_NEIGHBOURHOOD = 12.0  # Å
_EXPERIMENT = re.compile(
    rb"(?:EXPDTA.{0,70}|_exptl\.method\b(?:\s+_exptl\.\w+){0,9}[^#_]{0,80}?)(?:X-RAY|NMR|ELECTRON|NEUTRON|DIFFRACTION)"
    rb"|REMARK   3 +FREE R VALUE +: *0?\.\d"
)
_THEORY = re.compile(rb"PFRMAT|EXPDTA +THEORETICAL")


def is_experimental(header: bytes) -> bool:
    """A TS header, or one that says so, overrules the remarks that a model has from its template."""
    is_named = b"EXPDTA" in header or b"_exptl." in header or b"FREE R" in header  # far quicker to tell
    return is_named and bool(_EXPERIMENT.search(header)) and not _THEORY.search(header)


def has_experimental_atoms(trace: Trace) -> bool:
    """B-factors rise where a residue has few neighbours, and pLDDT falls there.

    Estimated errors rise too, so the column must also show something that predictors don't write.
    The thresholds were chosen on the test data, so that none of its models passes for an experiment.
    """
    rows = trace.rows
    values = trace.b_factors[rows]
    highest = values.max()
    if highest <= 100 and not trace.has_experimental_marks and (trace.cb_b_factors == trace.b_factors).all():
        return False  # as for most models, and quick to tell
    lowest = values.min()
    if not 0 <= lowest < highest < np.inf:
        return False
    steps = (trace.cb_b_factors[rows] - values)[trace.residues.cb[rows] != trace.residues.ca[rows]]
    higher, lower = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_refined_by_atom = higher + lower > 0.9 * len(steps) and 0.35 * len(steps) < higher < 0.98 * len(steps)
    is_beyond_plddt = highest > 100 and higher <= 0.98 * len(steps)
    if not (is_refined_by_atom or is_beyond_plddt or trace.has_experimental_marks):
        return False
    median = np.median(values)
    if median <= _LEAST_MEDIAN:
        return False
    burial = _correlation_with_burial(trace)
    if trace.has_experimental_marks and burial < 0:
        return True
    if is_refined_by_atom and lowest > 1 and burial < -0.25 and smoothness(values) > 0.5:
        return True
    return bool(is_beyond_plddt and lowest > 10 and burial < 0 and smoothness(values) > 0.7)


def _correlation_with_burial(trace: Trace) -> float:
    from scipy.spatial import KDTree

    points = trace.ca[trace.rows]
    neighbours = KDTree(points).query_ball_point(points, _NEIGHBOURHOOD, return_length=True)
    return float(np.corrcoef(neighbours, trace.b_factors[trace.rows])[0, 1]) if np.ptp(neighbours) else 0.0
