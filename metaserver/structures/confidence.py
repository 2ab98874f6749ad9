"""A model's B column as confidence on one scale, 0-100 like pLDDT."""

from __future__ import annotations

import re

import numpy as np

from metaserver.structures.model import ConfidenceUnit, Floats

# Even a hopeless model's pLDDT reaches one of these, and errors in Å stay below both.
_LEAST_MEDIAN_PLDDT, _LEAST_PLDDT = 20, 10
# CASP8 to CASP14 asked for errors in Å. Lower numbers were issued again in CASP16.
_ANGSTROM_TARGETS = range(387, 1104)
# pLDDT varies smoothly along a chain, unlike the B values that modelling programs leave behind.
_SMOOTH = 0.75


def as_confidence(b_factors: Floats, unit: ConfidenceUnit, casp_target: str = "") -> Floats | None:
    """None where the column is constant, out of range or of no known meaning."""
    ordered = np.sort(b_factors)
    lowest, median, highest = float(ordered[0]), float(ordered[len(ordered) // 2]), float(ordered[-1])
    if not 0 <= lowest < highest < np.inf:
        return None
    if unit == "auto":
        unit = _likely_unit(lowest, median, highest)
        if (
            unit == "plddt"
            and _asked_for_errors(casp_target)
            and not (1 < highest <= 100 and _is_smooth(b_factors))
        ):
            return None
    if unit == "plddt" and highest <= 100:
        return b_factors * np.float32(100) if highest <= 1 else b_factors
    if unit == "angstrom":
        # The inverse of the usual empirical conversion, error = 1.5 exp(4 (0.7 - lDDT)).
        return np.clip(70 - 25 * np.log(np.maximum(b_factors, 0.01) / 1.5), 0, 100).astype(np.float32)
    return None


def _likely_unit(lowest: float, median: float, highest: float) -> ConfidenceUnit:
    if highest <= 1:
        lowest, median = 100 * lowest, 100 * median
    if median >= _LEAST_MEDIAN_PLDDT or lowest >= _LEAST_PLDDT:
        return "plddt"
    return "angstrom" if highest > 1 and median > 0.1 else "none"


def _asked_for_errors(casp_target: str) -> bool:
    number = re.match(r"[TH](\d{4})", casp_target)
    return number is not None and int(number[1]) in _ANGSTROM_TARGETS


def _is_smooth(values: Floats) -> bool:
    centred = values - values.mean()
    return bool(centred[1:] @ centred[:-1] > _SMOOTH * (centred @ centred))
