"""A model's B column as confidence on one scale, 0-100 like pLDDT."""

from __future__ import annotations

import re

import numpy as np

from metaserver.structures.model import ConfidenceUnit, Floats

# A typical pLDDT lies above this even for a hopeless model, and a typical error in Å below it.
_DIVIDING_MEDIAN = 20
# CASP8 to CASP14 asked for errors in Å. Lower numbers were issued again in CASP16.
_ANGSTROM_TARGETS = range(387, 1104)


def as_confidence(b_factors: Floats, unit: ConfidenceUnit, casp_target: str = "") -> Floats | None:
    """None where the column is constant, out of range or of no known meaning."""
    ordered = np.sort(b_factors)
    lowest, median, highest = ordered[[0, len(ordered) // 2, -1]].tolist()
    if not 0 <= lowest < highest < np.inf:
        return None
    if unit == "auto":
        unit = _likely_unit(lowest, median, highest, casp_target)
    if unit == "plddt" and highest <= 100:
        return b_factors * np.float32(100) if highest <= 1 else b_factors
    if unit == "angstrom":
        # The inverse of RoseTTAFold's conversion: error = 1.5 exp(4 (0.7 - lDDT)).
        return np.clip(70 - 25 * np.log(np.maximum(b_factors, 0.01) / 1.5), 0, 100).astype(np.float32)
    return None


def _likely_unit(lowest: float, median: float, highest: float, casp_target: str) -> ConfidenceUnit:
    number = re.match(r"[TH](\d{4})", casp_target)
    asked_for_errors = number is not None and int(number[1]) in _ANGSTROM_TARGETS
    if median == 0:
        return "none"
    if highest <= 1 or median >= _DIVIDING_MEDIAN:
        return "none" if asked_for_errors else "plddt"
    return "angstrom" if lowest > 0 else "none"
