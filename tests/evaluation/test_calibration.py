"""Fitting a profile, and what rankings make of it."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from metaserver.config.root import load_config
from metaserver.errors import InputError
from metaserver.evaluation.calibration import fit_profile
from metaserver.evaluation.outcome import CORRECT, GDT_TS
from metaserver.evaluation.selcon_fit import fit_selcon, grid_requests, split
from metaserver.local_pool import load_pool
from metaserver.scoring.calibration.json_files import write_json_file
from metaserver.scoring.calibration.profile import (
    SHIPPED,
    estimators_in_use,
    profile_path,
    shipped_estimators,
)
from metaserver.scoring.context import load_context
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.method_spec import resolve_method
from metaserver.scoring.ranking import rank
from metaserver.testing.pools import simulated_pool
from tests.support.outside import shared
from tests.support.seasons import outcome, run, write_target


def ranked(folder, method, overrides=None, residues=None, length=80, **shape):
    pool = load_pool(simulated_pool(residues=length, **shape).write(folder)).pool.within(residues)
    choice = resolve_method(
        pool.engine.registry, load_context(load_config(), ""), pool.target, method, overrides
    )
    return rank(pool, choice)


def has_jscore_estimates(ranking):
    return any(each.correct_residues for each in expectations(ranking, load_config()).values())


def grid_outcomes(count, level):
    """Targets on which a step at 0.7 alone ranks perfectly."""
    random = np.random.default_rng(0)
    best = next(
        label for label, each in grid_requests().items() if each.parameters.get("hard_threshold") == 0.7
    )
    return [
        outcome(
            f"{level}{number}",
            {GDT_TS: (truth := random.random(20))},
            {label: random.random(20) for label in grid_requests()} | {best: truth},
            difficulty=level,
        )
        for number in range(count)
    ]


def test_a_class_is_fitted_from_ten_targets_up_and_the_config_has_the_last_word(tmp_path):
    outcomes = grid_outcomes(10, "hard") + grid_outcomes(9, "easy")
    fits = [fit for fit in fit_selcon(outcomes) if fit.method == "selcon-step"]
    assert [(fit.parameters, fit.verdict) for fit in fits] == [
        ({"hard_threshold": 0.7}, "fitted: threshold = 0.7"),
        *[({}, "keeps its defaults: under 10 targets")] * 2,
    ]
    write_json_file(profile_path(tmp_path / "data"), fit_profile(outcomes, fits, load_config(), "a test"))
    assert load_context(load_config(), "").parameters == {"selcon-step": {"hard_threshold": 0.7}}
    (tmp_path / "config.toml").write_text("[methods.selcon-step]\nhard_threshold = 0.4")
    assert load_context(load_config(), "").parameters == {"selcon-step": {"hard_threshold": 0.4}}


def test_the_split_is_40_to_60_and_parts_no_molecule():
    outcomes = [outcome(f"T{1000 + number // 2}s{number}", {GDT_TS: [1]}, {}) for number in range(20)]
    training, test = split(outcomes)
    assert (len(training), len(test)) == (8, 12)
    assert {each.target[:5] for each in training}.isdisjoint(each.target[:5] for each in test)


def test_a_stored_profile_sets_expectations_beside_jscores(tmp_path):
    """On a season where the correct residues are the Jscore minus 10."""
    ranking, random = ranked(tmp_path / "models", "3j1a"), np.random.default_rng(0)
    outcomes = [
        outcome(
            f"target{number}",
            {CORRECT: jscores - 10 + random.normal(0, 0.5, 4)},
            {"3j1a": jscores},
            ["alpha", "beta", "gamma", "other"],
            sequence="".join(random.choice(list("ACDEFGHIKLMNPQRSTVWY"), 80)),
        ).model_copy(update={"parameters": {"3j1a": ranking.spec.parameters}})
        for number, jscores in enumerate(np.linspace(31, 99, 12)[:, None] + [0, 0.1, 0.2, 0.3])
    ]
    write_json_file(profile_path(tmp_path / "data"), fit_profile(outcomes, [], load_config(), "a test"))

    expected = expectations(ranking, load_config())
    entry = next(entry for entry in ranking.entries if entry.server == "alpha")
    found = expected[entry.position]
    assert expectations(ranking, load_config(), [entry]) == {entry.position: found}
    assert (found.correct_residues.line, found.correct_residues.value) == (
        "LM2",
        approx(entry.score - 10, abs=0.5),
    )
    (low90, high90), (low95, high95), (low99, high99) = found.correct_residues.intervals.values()
    assert low99 < low95 < low90 < entry.score - 10 < high90 < high95 < high99
    assert found.j0 == approx(31 + 4 * 68 / 11)  # the first Jscore above 50
    assert found.clears_j0 == (entry.score >= found.j0)


@pytest.mark.parametrize("method", ["3j1a", "3jaa", "3j1c", "3jac", "jury"])
def test_the_shipped_profile_speaks_for_the_default_parameters(tmp_path, method):
    assert has_jscore_estimates(ranked(tmp_path / "models", method))


def test_a_longer_target_than_any_fitted_has_an_estimate_with_a_wider_interval(tmp_path):
    def reach_below(length):
        ranking = ranked(tmp_path / str(length), "3j1a", length=length, models=10, servers=10)
        estimate = expectations(ranking, load_config())[ranking.entries[0].position].correct_residues
        return estimate.value - estimate.intervals[90][0]

    assert reach_below(600) == approx(2 * reach_below(300))


def test_rank_uses_what_calibrate_stored(tmp_path):
    def leader():
        return json.loads(run("rank", "season/T0/models", "--format", "json", "--data", "ours").stdout)[
            "models"
        ][0]

    names = [f"{server}_TS1" for server in ("alpha", "beta", "gamma", "delta")]
    for number, residue in enumerate(("ALA", "GLY", "SER", "VAL")):
        folder = tmp_path / f"season/T{number}"
        write_target(folder, native=False, labels=dict.fromkeys(names, 7), models=4, seed=number)
        for model in (folder / "models").iterdir():
            model.write_text(re.sub(r"(?m)^(ATOM.{13})...", rf"\g<1>{residue}", model.read_text()))
    before = leader()
    assert "keeps its defaults: under 10 targets" in run("calibrate", "season", "--data", "ours").stdout
    after = leader()
    assert after["score"] == before["score"]
    assert before["expected"]["gdt_ts"]["value"] > 0.3
    assert after["expected"]["gdt_ts"]["value"] == approx(0.07, abs=0.001)


@pytest.mark.parametrize(
    "unlike",
    [{"overrides": {"cutoff": 10}}, {"residues": "1-70"}, {"copies": 2}, {"models": 2, "servers": 2}],
)
def test_no_correct_residues_are_expected_of_a_ranking_unlike_those_fitted(tmp_path, unlike):
    assert not has_jscore_estimates(ranked(tmp_path / "models", "3j1a", **unlike))


def test_nor_of_a_sample_or_of_another_jury(tmp_path):
    ranking = ranked(tmp_path / "models", "3j1a")
    choice = replace(ranking.spec, context=replace(ranking.spec.context, default_servers=["alpha"]))
    for unlike in (replace(ranking, sample=10), replace(ranking, spec=choice)):
        assert not has_jscore_estimates(unlike)


def test_nor_once_the_method_has_a_new_version(tmp_path):
    ranking = ranked(tmp_path / "models", "3j1a")
    assert not has_jscore_estimates(replace(ranking, spec=replace(ranking.spec, version="2")))


def test_too_small_a_season_says_so_and_stores_nothing(tmp_path):
    write_target(tmp_path / "season/T1")
    with pytest.raises(InputError, match="nothing could be fitted"):
        run("calibrate", "season")
    assert not profile_path(tmp_path / "data").exists()


def test_a_damaged_profile_is_named(tmp_path):
    (tmp_path / "data").mkdir()
    profile_path(tmp_path / "data").write_text("{")
    with pytest.raises(InputError, match=r"profile\.json: .*delete the file"):
        load_context(load_config(), "")


def test_the_shipped_profile_is_what_calibrate_fits_today(tmp_path):
    """If a change to a method fails this, fit the profile again as docs/accuracy.md says."""
    run("calibrate", shared("data/casp"), shared("data/casp15-four-predictors.tar.xz"), "--no-selcon")

    def lines(path):
        calibrations = json.loads(path.read_text())["calibrations"]
        return [
            line["intercept"] + line["slope"] * line["mean_score"] * factor
            for each in calibrations.values()
            for line in each["correct_residues"]
            for factor in (0.7, 1.3)
        ]

    assert lines(profile_path(tmp_path / "data")) == approx(lines(SHIPPED), rel=0.02)
    # Only the server pools have this many sources.
    fitted, shipped = (
        each.accuracy["protein, many sources"]
        for each in (estimators_in_use(tmp_path / "data"), shipped_estimators())
    )
    assert fitted is not shipped
    assert fitted.curve.at({"score": [-1, 1]}) == approx(shipped.curve.at({"score": [-1, 1]}), abs=0.005)
