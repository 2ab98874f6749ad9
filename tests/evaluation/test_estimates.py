"""Fitting the estimators, checking them against the truth, and the simple rules."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit

from metaserver.evaluation.curve_fit import Sample, fit_accuracy, fit_curve
from metaserver.evaluation.estimate_checks import check_estimates
from metaserver.evaluation.estimator_fit import fit_estimators
from metaserver.evaluation.observations import InterfacePoints, Observations
from metaserver.evaluation.outcome import GDT_TS, Estimated, Outcome
from metaserver.evaluation.rules import summarise_rules
from metaserver.scoring.calibration.profile import shipped_estimators
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.estimates.assembly import IPSAE, IPTM, PLDDT, AssemblyEvidence
from tests.support.docked import antibody, three_poses, written
from tests.support.seasons import evaluate, outcome, run


def sample(terms, truth, molecules=None):
    return Sample(
        terms, truth, np.ones(len(truth)), np.arange(len(truth)) if molecules is None else molecules
    )


def test_a_curve_finds_the_constants_that_drew_the_outcomes_but_no_negative_slope():
    random = np.random.default_rng(0)
    good, bad = random.normal(size=(2, 20_000))
    curve = fit_curve(sample({"x": good}, 1.0 * (random.random(20_000) < expit(0.5 + 2 * good))))
    assert (curve.intercept, curve.slopes["x"]) == approx((0.5, 2), abs=0.08)
    assert fit_curve(sample({"x": bad}, expit(-bad))).slopes == {"x": 0}


def test_intervals_cover_new_molecules_whose_models_err_alike():
    random = np.random.default_rng(0)

    def drawn(count):
        molecules, scores = np.repeat(np.arange(count), 20), random.normal(size=20 * count)
        errors = random.normal(0, 0.6, count)[molecules] + random.normal(0, 0.1, 20 * count)
        return sample({"x": scores}, expit(scores + errors), molecules)

    accuracy, new = fit_accuracy(drawn(1000)), drawn(2000)
    low, high = accuracy.spread.intervals(accuracy.curve.at(new.terms))[90].T
    assert np.mean((low <= new.truth) & (new.truth <= high)) == approx(0.9, abs=0.03)


def lone_models(count, flattery):
    """Two predictors' models are right from an ipTM of about 0.5, but the second's is inflated."""
    random, blank = np.random.default_rng(0), np.full(2, np.nan)
    for number in range(count):
        merit = random.uniform(0.1, 0.7, 2)
        own = {IPTM: np.add(merit, [0, flattery]), IPSAE: blank, PLDDT: blank}
        evidence = AssemblyEvidence(
            np.empty((2, 0)), np.arange(0), np.array(["a", "b"]), ["Plain", "Vain"], own
        )
        dockq = np.where(merit + random.normal(0, 0.1, 2) > 0.45, 0.6, 0.05)
        yield Observations(TargetGroup(f"m{number}"), interfaces=InterfacePoints.of(evidence, dockq))


@pytest.mark.parametrize("flattery", [0, 0.3])
def test_a_predictor_gets_an_offset_only_if_its_scale_differs(flattery):
    offsets = fit_estimators([list(lone_models(200, flattery))], shipped_estimators()).predictor_offsets
    assert offsets["plain"] - offsets["vain"] > 1 if flattery else offsets["plain"] == offsets["vain"] == 0


def test_what_a_season_cannot_tell_keeps_its_constants():
    shipped = shipped_estimators()
    assert fit_estimators([list(lone_models(3, 0))], shipped) == shipped
    fitted = fit_estimators([list(lone_models(40, 0))], shipped)
    assert [terms for terms, curves in fitted.interfaces.items() if curves != shipped.interfaces[terms]] == [
        "confidence",
        "nothing",
    ]
    assert fitted.accuracy == shipped.accuracy


def test_a_small_season_moves_a_curve_only_by_its_share():
    shipped, season = shipped_estimators(), [list(lone_models(20, 0.3))]
    unfitted = shipped.model_copy(update={"own_scores": {IPSAE: shipped.own_scores[IPSAE]}})
    alone, both = (fit_estimators(season, each).own_scores[IPTM] for each in (unfitted, shipped))
    before, alone, both = (each.slopes[IPTM] for each in (shipped.own_scores[IPTM], alone, both))
    assert abs(alone - before) > 0.1
    assert both == approx((alone + before) / 2, abs=1e-3)


def test_the_checks_count_each_target_alike():
    def target(truth, probabilities):
        ends = dict.fromkeys((90, 95, 99), ([0.2] * len(truth), [0.6] * len(truth)))
        found = Estimated(truth=truth, values=[0.4] * len(truth), intervals=ends, probabilities=probabilities)
        stored = outcome("T", {"dockq": truth}, {}, estimates={"dockq": found}).model_dump_json()
        return Outcome.model_validate_json(stored)

    checks = check_estimates([target([0.5], [0.9]), target([0.1, 0.3, np.nan], [0.95, 0.5, 0.5])])
    assert checks.probability.brier == approx((0.1**2 + (0.95**2 + 0.5**2) / 2) / 2)
    assert [(each.models, each.right) for each in checks.probability.reliability] == [
        (1, 1),
        (2, approx(2 / 3)),
    ]
    dockq = checks.intervals["dockq"]
    assert (dockq.coverage[90], dockq.width[90], dockq.error, dockq.bias) == approx((0.75, 0.4, 0.15, 0.05))


def test_the_best_server_is_that_of_other_molecules():
    truths = {"T1000": [0.9, 0.5], "T1001": [0.8, 0.6], "T1002": [0.1, 0.4]}
    outcomes = [
        outcome(name, {GDT_TS: truth}, {"m": truth}, own_numbers={"plddt": [70, 90]})
        for name, truth in truths.items()
    ]
    losses = {name: each.loss for name, each in summarise_rules(outcomes, GDT_TS, "m").items()}
    # Without T1000 the second server has the better record, and without either other target the first.
    assert losses == approx(
        {"highest own confidence": 0.6 / 3, "always the best server": 0.7 / 3, "a random pick": 0.45 / 3}
    )


def test_evaluate_checks_a_complex_by_its_weakest_interface(tmp_path):
    written(tmp_path / "season/H1/models", three_poses())
    (tmp_path / "season/H1/native.pdb").write_text(antibody("top", 50))
    found = evaluate("season", "--method", "weighted")["estimates"]
    assert found["intervals"].keys() == {"gdt-ts", "dockq"}
    # Three models have only heavy and light chain right, which a mean over interfaces would pass.
    assert found["probability"]["brier_of_share"] == approx(4 / 7 * 3 / 7)
    assert found["probability"]["brier"] < 0.15
    assert (
        "Brier score" in run("evaluate", "season", "--method", "weighted", "--report", "season.html").stdout
    )
    assert "Reliability" in (tmp_path / "season.html").read_text()
