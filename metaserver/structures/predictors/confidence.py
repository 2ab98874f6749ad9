"""A model's B column as confidence on one scale, 0-100 like pLDDT."""

from __future__ import annotations

import re
from typing import Literal

import numpy as np

from metaserver.structures.arrays import Floats

ConfidenceUnit = Literal["auto", "plddt", "angstrom", "none"]

# Even a hopeless model's pLDDT reaches one of these, so what stays below both is errors in Å.
_LEAST_MEDIAN_PLDDT, _LEAST_PLDDT = 20, 8
# CASP8 to CASP14 asked for errors in Å. Lower numbers were issued again in CASP16.
_ANGSTROM_TARGETS = range(387, 1104)
_LEAST_PEAK_PLDDT = 40  # and its best residues reach this
_LARGEST_ERROR = 50  # Å, that a predictor is likely to state
_USUAL_B_FACTOR = 30  # a median below this is more often a crystal's B than pLDDT
_SMOOTH, _SMOOTHER_THAN_CRYSTALS = 0.75, 0.9


def as_confidence(b_factors: Floats, unit: ConfidenceUnit, casp_target: str = "") -> Floats | None:
    """None where the column is constant, out of range or of no known meaning."""
    ordered = np.sort(b_factors)
    lowest, highest = float(ordered[0]), float(ordered[-1])
    if not 0 <= lowest < highest < np.inf:
        return None
    if unit == "auto":
        unit = _likely_unit(b_factors, ordered, casp_target)
    if unit == "plddt" and highest <= 100:
        return b_factors * np.float32(100) if highest <= 1 else b_factors
    if unit == "angstrom":
        # The inverse of RoseTTAFold's error = 1.5 exp(4 (0.7 - lDDT)) (Baek et al. 2021).
        return np.clip(70 - 25 * np.log(np.maximum(b_factors, 0.01) / 1.5), 0, 100).astype(np.float32)
    return None


def _likely_unit(values: Floats, ordered: Floats, casp_target: str) -> ConfidenceUnit:
    is_fraction = ordered.item(-1) <= 1
    scale = 100 if is_fraction else 1
    lowest, median, highest = (ordered.item(row) * scale for row in (0, len(ordered) // 2, -1))
    if median < _LEAST_MEDIAN_PLDDT and lowest < _LEAST_PLDDT:
        is_graded = np.count_nonzero(ordered[1:] != ordered[:-1]) > 1  # two values only flag residues
        return "angstrom" if is_graded and not is_fraction and median > 0.1 else "none"
    if _asked_for_errors(casp_target):
        # pLDDT falls at a chain's ends, where errors and B-factors rise.
        is_plddt = 1 < ordered[-1] <= 100 and smoothness(values) > _SMOOTH
        return "plddt" if is_plddt and values[[0, 1, -2, -1]].mean() < values.mean() else "none"
    could_be_errors = ordered[-1] <= _LARGEST_ERROR or median < _USUAL_B_FACTOR
    if could_be_errors and min(values[:2].mean(), values[-2:].mean()) > ordered[3 * len(ordered) // 4]:
        return "none"  # it rises at both ends
    if median >= _USUAL_B_FACTOR:
        return "plddt"
    if highest <= _LARGEST_ERROR and median < _LEAST_MEDIAN_PLDDT:
        return "none"
    is_plddt = lowest >= _LEAST_PLDDT and highest >= _LEAST_PEAK_PLDDT
    return "plddt" if is_plddt and smoothness(values) > _SMOOTHER_THAN_CRYSTALS else "none"


def _asked_for_errors(casp_target: str) -> bool:
    number = re.match(r"[TH](\d{4})", casp_target)
    return number is not None and int(number[1]) in _ANGSTROM_TARGETS


def smoothness(values: Floats) -> float:
    """The correlation between neighbouring residues."""
    centred = values - values.mean()
    return float(centred[1:] @ centred[:-1] / (centred @ centred))
