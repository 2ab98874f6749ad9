"""Each residue's expected lDDT."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import metaserver
from metaserver.export.confidence import b_columns
from metaserver.scoring.analysis.external_models import score_external_models
from metaserver.scoring.calibration.estimators import ResidueVote
from metaserver.scoring.estimates.residue_votes import Votes, tally
from metaserver.scoring.local import local_confidence
from metaserver.scoring.ranking import rank
from metaserver.testing.pools import simulated_pool
from tests.support.outside import unpacked
from tests.support.pools import pool_of, ranked, simulated_models, spec_of

ROUND = ResidueVote(power=15, own_weight=1.5, doubt=0.25, sibling=0.04, molecules=0)


def votes(lddt, plddt, mean_plddt, agreement, siblings=()):
    """On one residue. The model is last."""
    return Votes(
        lddt=np.array(lddt, np.float32).T[..., None],
        plddt=np.array(plddt, np.float32)[:, None],
        mean_plddt=np.array(mean_plddt, np.float32),
        agreement=np.array(agreement, np.float32),
        shares=np.ones(len(plddt), np.float32),
        is_sibling=np.isin(range(len(plddt)), siblings),
        predictors=tuple("abc"[: len(plddt)]),
    )


def by_name(ranking):
    values = metaserver.expected_lddt(ranking, ranking.entries)
    return {entry.name: row for entry, row in zip(ranking.entries, values, strict=True)}


def from_server(model, server, **changes):
    prediction = replace(model.prediction, name=server, server=server, family="")
    return replace(model, prediction=prediction, **changes)


def test_the_manuals_worked_example():
    strong = votes([(0.7, 0.5)], [0.8, 0.92], [0.75, 0.9], [0.8, 0.8])
    weak = votes([(0.5, 0.7)], [0.92, 0.8], [0.9, 0.75], [0.8, 0.8])
    assert [tally(each.terms({}), ROUND)[0] for each in (strong, weak)] == approx([0.902, 0.528], abs=1e-3)


def test_one_reference_has_two_thirds_at_most_and_a_bare_sibling_is_discounted():
    nan = np.nan
    found = votes([(0.9, 0.9), (0.3, 0.3)], [nan] * 3, [nan] * 3, [0.9, 0.4, 0.5], siblings=[0])
    assert tally(found.terms({}), ROUND)[0] == approx(2 / 3 * 0.9 * 0.96 + 0.3 / 3)


@pytest.mark.parametrize(
    ("of_reference", "own", "expected"),
    [
        (0.3, 0.25, 0.3),
        (0.25, 0.3, 0.3),
        (0.3, np.nan, 0.3),
        (0.55, 0.25, 0.625),
        (0.7, 0.25, 0.9 * (1 - 0.25 * 0.3)),
        (np.nan, 0.25, 0.9),
    ],
)
def test_agreement_does_not_lift_a_residue_that_all_doubt(of_reference, own, expected):
    weak = votes([(0.9, 0.9)], [of_reference, own], [0.9, 0.4], [0.8, 0.8])
    assert tally(weak.terms({}), ROUND)[0] == approx(expected, abs=1e-3)


@pytest.mark.parametrize("claim", [np.nan, 0.99])
def test_one_weak_reference_does_not_vouch_for_a_loose_tail(claim):
    found = votes([(0.9, 0.9)] * 2, [0.3, claim, 0.3], [0.9, 0.5, 0.9], [0.8, 0.6, 0.8])
    assert tally(found.terms({}), ROUND)[0] == approx(0.3, abs=0.01)


def test_a_real_loose_tail_is_about_as_wrong_as_expected():
    (home,) = unpacked("data/suites/af3-rosettafold.tar.xz").rglob("8KGB")
    local = metaserver.load_pool(home / "models", native=next(home.glob("native.*")))
    rows = [row for row in local.table(local.rank(), by="residue") if row["model"] == "robetta_models#5"]
    expected, truth = np.array([(row["lddt"], row["true:lddt"]) for row in rows[1:12]]).T
    assert expected.max() < 0.5
    assert expected.mean() == approx(truth.mean(), abs=0.15)


def test_a_lift_closes_its_share_of_the_gap():
    lone = replace(votes([(1, 1)], [0.4], [0.4], [np.nan]), lddt=np.empty((2, 0, 1), np.float32))
    assert [tally(lone.terms(lifts), ROUND)[0] for lifts in ({}, {"a": 0.5})] == approx([0.4, 0.7])


@pytest.mark.parametrize("copies", [1, 2])
def test_values_depend_on_neither_method_nor_range_nor_company_nor_order_of_arrival(copies):
    target, models = simulated_models(models=60, servers=7, residues=40, copies=copies)
    pool = pool_of(target, models)
    expected = by_name(ranking := ranked(pool, "weighted"))
    others = [ranked(pool, "jury", servers=["beta"]), ranked(pool_of(target, models[::-1]), "pcons")]
    for name, row in (item for other in others for item in by_name(other).items()):
        assert row == approx(expected[name], abs=1e-6)
    runner_up = ranking.entries[1]
    assert metaserver.expected_lddt(ranking, [runner_up])[0] == approx(expected[runner_up.name], abs=1e-6)
    part = pool.within("5-30")
    on_range = rank(part, spec_of(part))
    assert by_name(on_range)[runner_up.name] == approx(expected[runner_up.name][part.region.residues])

    visitor = [from_server(models[0], "visitor")]
    whole, cut = (
        metaserver.expected_lddt(each, [score_external_models(each, visitor)[0][1]], visitor)[0]
        for each in (ranking, on_range)
    )
    assert cut == approx(whole[part.region.residues])


def test_renaming_a_references_equal_chains_changes_nothing():
    target, (first, second) = simulated_models(models=2, servers=2, residues=40, copies=2)
    stretch = np.where(np.arange(80)[:, None] < 12, 4, 0).astype(np.float32)  # so that the copies differ
    first, second = (replace(each, ca=each.ca + stretch) for each in (first, second))
    second = replace(second, confidence=np.repeat([95, 60], 40).astype(np.float32))
    swapped = replace(
        second, **{name: np.roll(getattr(second, name), 40, 0) for name in ("ca", "cb", "confidence")}
    )
    first = replace(first, confidence=None)
    one, other = (by_name(ranked(pool_of(target, [first, each])))["alpha_TS1"] for each in (second, swapped))
    assert one == approx(other, abs=1e-5)


@pytest.mark.parametrize("claim", [None, 99])
def test_one_wrong_file_beside_one_predictors_samples_is_not_their_jury(claim):
    target, samples = simulated_models(models=6, servers=1, residues=60)
    scrambled = np.random.default_rng(0).permutation(samples[0].ca)
    confidence = claim and np.linspace(claim - 1, claim, 60, dtype=np.float32)
    stray = from_server(samples[0], "stray", ca=scrambled, cb=scrambled, confidence=confidence)
    before, after = (ranked(pool_of(target, each), "weighted") for each in (samples, [*samples, stray]))
    now = by_name(after)
    for name, row in by_name(before).items():
        assert now[name] == approx(row, abs=0.02)
    own = [entry for entry in after.entries if entry.name != "stray"]
    assert local_confidence(after, own).mean() > 0.8 * local_confidence(before, before.entries).mean()


def test_a_lone_model_keeps_its_plddt_and_without_one_has_no_estimate():
    target, (model,) = simulated_models(models=1, servers=1, residues=40)
    assert by_name(ranked(pool_of(target, [model])))["alpha_TS1"] == approx(model.confidence / 100, abs=1e-6)
    bare = ranked(pool_of(target, [replace(model, confidence=None)]))
    assert np.isnan(by_name(bare)["alpha_TS1"]).all()
    (column,) = b_columns(bare, bare.entries)
    assert 25 <= column.min() < column.max() <= 50


def test_a_reference_that_lacks_a_residue_has_no_vote_on_it():
    target, (model, other) = simulated_models(models=2, servers=2, residues=60)
    gap = np.where(np.arange(60) < 10, np.nan, 1).astype(np.float32)
    partial = replace(other, ca=other.ca * gap[:, None], confidence=other.confidence * gap)
    found = by_name(ranked(pool_of(target, [model, partial])))
    assert found["alpha_TS1"][:10] == approx(model.confidence[:10] / 100, abs=1e-6)
    assert np.array_equal(np.isnan(found["beta_TS1"]), np.isnan(gap))


def test_a_well_folded_chain_with_an_uncertain_pose_stays_confident():
    ranking = metaserver.load_pool(unpacked("data/complexes/H1140.tar.xz")).rank()
    (lddt,), (agreement,) = (
        each(ranking, ranking.scored[:1]) for each in (metaserver.expected_lddt, local_confidence)
    )
    chains = ranking.pool.target.chains
    assert min(np.nanmean(agreement[chain.span]) for chain in chains) < 50
    assert min(np.nanmean(lddt[chain.span]) for chain in chains) > 0.7


def test_evaluate_sets_it_beside_plddt_and_consensus(tmp_path):
    simulated = simulated_pool(8, 4, residues=50)
    home = simulated.write(tmp_path / "SIM1/models").parent
    (home / "native.pdb").write_bytes(simulated.native.content)
    leader, everyone = metaserver.evaluate(tmp_path, "weighted").estimates.residues

    local = metaserver.load_pool(home / "models", native=home / "native.pdb")
    rows = local.table(ranking := local.rank(), by="residue", scores=["plddt"])
    own = [row for row in rows if row["model"] == ranking.scored[0].name]
    truth = np.array([row["true:lddt"] for row in own])
    for rule, column, scale in (("expected lDDT", "lddt", 1), ("pLDDT", "plddt", 100)):
        values = np.array([row[column] for row in own]) / scale
        assert leader.rules[rule].pearson == approx(np.corrcoef(values, truth)[0, 1], abs=2e-3)
        assert leader.rules[rule].error == approx(np.abs(values - truth).mean(), abs=1e-3)
    assert list(everyone.rules) == ["expected lDDT", "pLDDT", "lDDT consensus"]
