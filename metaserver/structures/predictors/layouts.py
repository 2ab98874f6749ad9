"""Telling an experimental structure from a model by its header."""

from __future__ import annotations

import re

_EXPERIMENT = re.compile(
    rb"(?:EXPDTA.{0,70}|_exptl\.method\b(?:\s+_exptl\.\w+){0,9}[^#_]{0,80}?)(?:X-RAY|NMR|ELECTRON|NEUTRON|DIFFRACTION)"
    rb"|REMARK   3 +FREE R VALUE +: *0?\.\d"
)
_THEORY = re.compile(rb"PFRMAT|EXPDTA +THEORETICAL")


def is_experimental(header: bytes) -> bool:
    """A TS header, or one that says so, overrules the remarks that a model has from its template."""
    return bool(_EXPERIMENT.search(header)) and not _THEORY.search(header)
