"""Fits a profile to a season's outcomes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from metaserver.config.root import Config
from metaserver.evaluation.jury import MODES, answers_by_server, reliability, residue_lines
from metaserver.evaluation.lines import Points, fit_line
from metaserver.evaluation.outcome import CORRECT, GDT_TS, Outcome
from metaserver.evaluation.selcon_fit import ClassFit
from metaserver.scoring.profile import LEVELS, Calibration, Line, Profile

JURY_METHODS = (*MODES, "jury")
WITH_DEFAULT_SERVERS = ("3j1a", "3jaa")
FEWEST_TARGETS_FOR_J0 = 5
# A score means one thing among a handful of servers, and another among dozens.
POOL_SIZES = {"few servers": (3, 9), "many servers": (10, None)}


def fit_profile(
    outcomes: Sequence[Outcome], fits: Sequence[ClassFit], config: Config, fitted_on: str
) -> Profile:
    """Complexes are left out of the lines, since their scores are made differently."""
    parameters: dict[str, dict[str, Any]] = defaultdict(dict)
    for fit in fits:
        if fit.parameters:
            parameters[fit.method] |= fit.parameters
    monomers = [each for each in outcomes if not each.is_complex]
    calibrations = {
        method: calibration
        for method in dict.fromkeys([config.scoring.method, *JURY_METHODS])
        if (calibration := _calibrate(method, monomers, config))
    }
    return Profile(
        fitted_on=fitted_on,
        targets=tuple(each.target for each in outcomes),
        parameters=parameters,
        calibrations=calibrations,
    )


def _calibrate(method: str, outcomes: Sequence[Outcome], config: Config) -> Calibration | None:
    ranked = [each for each in outcomes if method in each.scores]
    with_native = [each for each in ranked if CORRECT in each.truth and method in JURY_METHODS]
    gdt_ts = _tested(_gdt_ts_lines(ranked, method)) if method == config.scoring.method else ()
    # LM2 goes first, as the better line within its range.
    correct_residues = _tested(residue_lines(with_native, method, tested=True)[::-1])
    if not (gdt_ts or correct_residues):
        return None
    default_servers = tuple(sorted(config.scoring.default_servers))
    return Calibration(
        parameters=dict(ranked[0].parameters[method]),
        default_servers=default_servers if method in WITH_DEFAULT_SERVERS else None,
        gdt_ts=gdt_ts,
        correct_residues=correct_residues,
        j0=_thresholds(with_native, method, 40),
    )


def _gdt_ts_lines(outcomes: Sequence[Outcome], method: str) -> list[Line]:
    points = Points.of(outcomes, method, GDT_TS)
    scores = (0, np.floor(points.scores.max(initial=0)) + 1.000001)
    lines = []
    for name, (fewest, most) in POOL_SIZES.items():
        some = points.where((fewest <= points.servers) & (points.servers <= (most or np.inf)))
        if line := fit_line(name, some, scores):
            lines.append(line.model_copy(update={"servers": (fewest, most)}))
    return lines


def _tested(lines: Sequence[Line]) -> tuple[Line, ...]:
    """An interval that could not be tried on other molecules is not offered."""
    return tuple(line for line in lines if line.bands[LEVELS[0]].coverage is not None)


def _thresholds(outcomes: Sequence[Outcome], method: str, bad_below: int) -> dict[str, float]:
    found = {
        server: reliability(server, answers, method, bad_below).j0
        for server, answers in answers_by_server(outcomes).items()
        if len(answers) >= FEWEST_TARGETS_FOR_J0
    }
    return {server: j0 for server, j0 in found.items() if j0}
