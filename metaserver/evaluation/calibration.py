"""Fits a profile to a season's outcomes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from metaserver.config.root import Config
from metaserver.evaluation.jury import MODES, models_by_server, reliability, residue_regressions
from metaserver.evaluation.outcome import CORRECT, GDT_TS, Outcome
from metaserver.evaluation.regression import Points, fit_regression
from metaserver.evaluation.selcon_fit import ClassFit
from metaserver.scoring.calibration.profile import Calibration, CalibrationProfile, Regression
from metaserver.scoring.method_spec import FIRST_VERSION

JURY_METHODS = (*MODES, "jury")
WITH_DEFAULT_SERVERS = ("3j1a", "3jaa")
FEWEST_TARGETS_FOR_J0 = 5
# Ranges of the number of servers. The default's score means one thing among a handful, and another among
# dozens. Jscores share their regressions, as in the paper, since natives are too scarce to divide.
GDT_TS_POOLS = ((3, 9), (10, None))
JURY_POOLS = ((3, None),)


def fit_profile(
    outcomes: Sequence[Outcome], fits: Sequence[ClassFit], config: Config, fitted_on: str
) -> CalibrationProfile:
    """Complexes and nucleic acids are left out of the regressions, since their scores mean other things."""
    parameters: dict[str, dict[str, Any]] = defaultdict(dict)
    for fit in fits:
        if fit.parameters:
            parameters[fit.method] |= fit.parameters
    monomers = [each for each in outcomes if not (each.is_complex or each.has_nucleic_acid)]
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
    gdt_ts = _by_pool_size(partial(_gdt_ts_regressions, method), by_default, GDT_TS_POOLS)
    correct_residues = _by_pool_size(partial(_residue_regressions, method), with_native, JURY_POOLS)
    if not (gdt_ts or correct_residues):
        return None
    default_servers = tuple(sorted(config.scoring.default_servers))
    return Calibration(
        version=ranked[0].versions.get(method, FIRST_VERSION),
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
        regression.model_copy(update={"servers": (fewest, most)})
        for fewest, most in sizes
        for regression in fit(
            [each for each in outcomes if fewest <= len(set(each.servers)) <= (most or np.inf)]
        )
    )


def _gdt_ts_regressions(method: str, outcomes: Sequence[Outcome]) -> list[Regression]:
    regression = fit_regression("GDT_TS", Points.of(outcomes, method, GDT_TS), (0, None), tested=True)
    return [regression] if regression else []


def _residue_regressions(method: str, outcomes: Sequence[Outcome]) -> list[Regression]:
    """LM2 goes first, as the one to use within its range."""
    return residue_regressions(outcomes, method, tested=True)[::-1]


def _thresholds(outcomes: Sequence[Outcome], method: str, bad_below: int) -> dict[str, float]:
    found = {
        server: reliability(server, by_target, method, bad_below).j0
        for server, by_target in models_by_server(outcomes).items()
        if len(by_target) >= FEWEST_TARGETS_FOR_J0
    }
    return {server: j0 for server, j0 in found.items() if j0}
