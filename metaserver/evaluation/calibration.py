"""Fits a profile to a season's outcomes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from metaserver.config.root import Config
from metaserver.evaluation.estimator_fit import fit_estimators
from metaserver.evaluation.jury import MODES, models_by_server, reliability, residue_regressions
from metaserver.evaluation.observations import Observations
from metaserver.evaluation.outcome import CORRECT, USUAL_TRUTH, Outcome
from metaserver.evaluation.plans import EvaluationPlan, make_plan
from metaserver.evaluation.selcon_fit import ClassFit, grid_requests
from metaserver.registry import Registry
from metaserver.scoring.calibration.estimators import METHOD, Estimators
from metaserver.scoring.calibration.profile import (
    Calibration,
    CalibrationProfile,
    Regression,
)
from metaserver.scoring.context import configured_context
from metaserver.scoring.method_spec import FIRST_VERSION

JURY_METHODS = (*MODES, "jury")
WITH_DEFAULT_SERVERS = ("3j1a", "3jaa")
FEWEST_TARGETS_FOR_J0 = 5
FEWEST_SERVERS = 3  # of a pool that the Jscores' lines speak for


def calibration_plan(config: Config, registry: Registry, *, selcon: bool) -> EvaluationPlan:
    """What to find out about each target. The profile that is being replaced is not used."""
    plan = make_plan(config, registry, [METHOD, *JURY_METHODS], [USUAL_TRUTH], jury=True)
    return replace(
        plan,
        methods={**plan.methods, **(grid_requests() if selcon else {})},
        context=lambda _: configured_context(config),
        takes_any_truth=True,
        observes=True,
    )


def refitted_estimators(
    before: Estimators, seasons: Sequence[Sequence[Outcome]], more: Sequence[Sequence[Observations]] = ()
) -> Estimators:
    """With all that the seasons, and any further observations, can tell in place of the constants before."""
    if ranked := next((each for season in seasons for each in season if each.observations), None):
        settings = {"version": ranked.versions[METHOD], "parameters": dict(ranked.parameters[METHOD])}
        before = before.model_copy(update=settings)
    observed = [[each.observations for each in season if each.observations] for season in seasons]
    return fit_estimators([*observed, *more], before)


def fit_profile(
    outcomes: Sequence[Outcome],
    fits: Sequence[ClassFit],
    config: Config,
    fitted_on: str,
    estimators: Estimators | None = None,
) -> CalibrationProfile:
    """The Jscores' lines leave out complexes and nucleic acids, whose scores mean other things."""
    parameters: dict[str, dict[str, Any]] = defaultdict(dict)
    for fit in fits:
        if fit.parameters:
            parameters[fit.method] |= fit.parameters
    monomers = [each for each in outcomes if not (each.is_complex or each.has_nucleic_acid)]
    calibrations = {
        method: calibration
        for method in JURY_METHODS
        if (calibration := _calibrate(method, monomers, config))
    }
    return CalibrationProfile(
        fitted_on=fitted_on,
        targets=tuple(each.target for each in outcomes),
        parameters=parameters,
        calibrations=calibrations,
        estimators=estimators,
    )


def _calibrate(method: str, outcomes: Sequence[Outcome], config: Config) -> Calibration | None:
    ranked = [each for each in outcomes if method in each.scores and CORRECT in each.truth]
    with_jury = [each for each in ranked if len(set(each.servers)) >= FEWEST_SERVERS]
    lines = [
        line.model_copy(update={"servers": (FEWEST_SERVERS, None)})
        for line in _residue_regressions(method, with_jury)
    ]
    if not lines:
        return None
    default_servers = tuple(sorted(config.scoring.default_servers))
    return Calibration(
        version=ranked[0].versions.get(method, FIRST_VERSION),
        parameters=dict(ranked[0].parameters[method]),
        default_servers=default_servers if method in WITH_DEFAULT_SERVERS else None,
        correct_residues=tuple(lines),
        j0=_thresholds(ranked, method, config.evaluation.bad_below),
    )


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
