"""Expected accuracy and the verdict for single chains."""

import json
from dataclasses import replace

import pytest

import metaserver
from metaserver.config.root import load_config
from metaserver.scoring.calibration.profile import profile_path
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.estimates.verdicts import verdict_on
from metaserver.testing.pools import simulated_pool
from tests.support.outside import unpacked
from tests.support.pools import pool_of, ranked, simulated_models


@pytest.mark.parametrize("has_plddt", [True, False])
@pytest.mark.parametrize(("models", "servers"), [(1, 1), (5, 1), (2, 2), (8, 4), (25, 25)])
def test_every_kind_of_pool_has_nested_intervals_in_the_order_of_the_ranking(models, servers, has_plddt):
    target, found = simulated_models(models=models, servers=servers, residues=40)
    ranking = ranked(
        pool_of(target, found if has_plddt else [replace(each, confidence=None) for each in found]),
        "weighted",
    )
    estimates = [expectations(ranking)[entry.position].gdt_ts for entry in ranking.entries]
    assert [each.value for each in estimates] == sorted((each.value for each in estimates), reverse=True)
    for each in estimates:
        (low90, high90), (low95, high95), (low99, high99) = each.intervals.values()
        assert 0 <= low99 <= low95 <= low90 < each.value < high90 <= high95 <= high99 <= 1


def test_another_method_on_a_large_pool_pays_for_few_pairs_and_gets_about_the_same_estimates():
    pool = pool_of(*simulated_models(models=900, servers=9, residues=20))
    sampled = expectations(ranked(pool, "refall"))
    assert 0 < pool.engine.runner.pairs["lddt"] <= 900 * 200
    exact = expectations(ranked(pool, "weighted"))
    assert [sampled[each].gdt_ts.value for each in exact] == pytest.approx(
        [each.gdt_ts.value for each in exact.values()], abs=0.03
    )


def test_a_range_has_no_expected_accuracy(tmp_path):
    ranking = metaserver.load_pool(simulated_pool(residues=40).write(tmp_path)).rank(residues="1-30")
    assert (expectations(ranking), verdict_on(ranking).level) == ({}, "unknown")


def test_a_profile_of_format_1_opens_and_the_shipped_estimates_stand_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = simulated_pool(residues=40).write(tmp_path / "models")
    shipped = expectations(metaserver.load_pool(folder).rank())
    line = dict.fromkeys(
        ["intercept", "slope", "residual_error", "correlation", "mean_score", "score_spread"], 0
    )
    line |= {"name": "GDT_TS", "scores": [0, None], "models": 9, "molecules": 4, "bands": {}}
    old = {"fitted_on": "", "targets": [], "calibrations": {"weighted": {"parameters": {}, "gdt_ts": [line]}}}
    load_config().data.mkdir()
    profile_path(load_config().data).write_text(json.dumps(old))
    assert expectations(metaserver.load_pool(folder).rank(), load_config()) == shipped


def test_rna_that_agrees_on_nothing_says_so_in_its_own_measure():
    """No model of R1189 has a TM-score above 0.25."""
    folder = next(unpacked("data/suites/casp15-rna.tar.xz").rglob("R1189")) / "models"
    ranking = metaserver.load_pool(folder).rank()
    expected = expectations(ranking)[ranking.entries[0].position]
    assert expected.gdt_ts is None and expected.tm_score.line.startswith("RNA")
    assert str(verdict_on(ranking)).startswith("Nothing here is likely to be right: the expected TM-score")
