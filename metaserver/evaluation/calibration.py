"""Fits a profile to a season's outcomes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from metaserver.config.root import Config
from metaserver.evaluation.jury import MODES, answers_by_server, reliability, residue_lines
from metaserver.evaluation.lines import Points, fit_line
from metaserver.evaluation.outcome import CORRECT, GDT_TS, Outcome
from metaserver.evaluation.selcon_fit import ClassFit
from metaserver.scoring.calibration.profile import Calibration, CalibrationProfile, Regression

JURY_METHODS = (*MODES, "jury")
WITH_DEFAULT_SERVERS = ("3j1a", "3jaa")
FEWEST_TARGETS_FOR_J0 = 5
# Ranges of the number of servers. The default's score means one thing among a handful, and another among
# dozens. Jscores share their lines, as in the paper, since natives are too scarce to divide.
GDT_TS_POOLS = ((3, 9), (10, None))
JURY_POOLS = ((3, None),)


def fit_profile(
    outcomes: Sequence[Outcome], fits: Sequence[ClassFit], config: Config, fitted_on: str
) -> CalibrationProfile:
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
    return CalibrationProfile(
        fitted_on=fitted_on,
        targets=tuple(each.target for each in outcomes),
        parameters=parameters,
        calibrations=calibrations,
    )


def _calibrate(method: str, outcomes: Sequence[Outcome], config: Config) -> Calibration | None:
    ranked = [each for each in outcomes if method in each.scores]
    with_native = [each for each in ranked if CORRECT in each.truth and method in JURY_METHODS]
    by_default = ranked if method == config.scoring.method else []
    gdt_ts = _by_pool_size(partial(_gdt_ts_lines, method), by_default, GDT_TS_POOLS)
    correct_residues = _by_pool_size(partial(_residue_lines, method), with_native, JURY_POOLS)
    if not (gdt_ts or correct_residues):
        return None
    default_servers = tuple(sorted(config.scoring.default_servers))
    return Calibration(
        parameters=dict(ranked[0].parameters[method]),
        default_servers=default_servers if method in WITH_DEFAULT_SERVERS else None,
        gdt_ts=gdt_ts,
        correct_residues=correct_residues,
        j0=_thresholds(with_native, method, config.evaluation.bad_below),
    )


def _by_pool_size(
    fit: Callable[[list[Outcome]], list[Regression]],
    outcomes: Sequence[Outcome],
    sizes: Sequence[tuple[int, int | None]],
) -> tuple[Regression, ...]:
    return tuple(
        line.model_copy(update={"servers": (fewest, most)})
        for fewest, most in sizes
        for line in fit([each for each in outcomes if fewest <= len(set(each.servers)) <= (most or np.inf)])
    )


def _gdt_ts_lines(method: str, outcomes: Sequence[Outcome]) -> list[Regression]:
    line = fit_line("GDT_TS", Points.of(outcomes, method, GDT_TS), (0, None), tested=True)
    return [line] if line else []


def _residue_lines(method: str, outcomes: Sequence[Outcome]) -> list[Regression]:
    """LM2 goes first, as the one to use within its range."""
    return residue_lines(outcomes, method, tested=True)[::-1]


def _thresholds(outcomes: Sequence[Outcome], method: str, bad_below: int) -> dict[str, float]:
    found = {
        server: reliability(server, answers, method, bad_below).j0
        for server, answers in answers_by_server(outcomes).items()
        if len(answers) >= FEWEST_TARGETS_FOR_J0
    }
    return {server: j0 for server, j0 in found.items() if j0}
