"""Agreement, own scores and the weakest link, on numbers that can be followed by hand."""

from string import ascii_letters, ascii_lowercase, ascii_uppercase

import numpy as np
import pytest
from pytest import approx

from metaserver.geometry.interfaces.confidence import weakest_link
from metaserver.scoring.calibration.profile import shipped_estimators
from metaserver.scoring.estimates.assembly import (
    IPSAE,
    IPTM,
    PLDDT,
    AssemblyEvidence,
)

ESTIMATORS = shipped_estimators()


def evidence_of(sources, poses, within=0.9, predictors=None, references=None, **own):
    """Models with the same letter in `poses` have that similarity, and all others 0."""
    count, poses = len(sources), np.array(list(poses))
    matrix = np.where(poses[:, None] == poses, within, 0).astype(np.float32)
    np.fill_diagonal(matrix, 1)
    scores = {name: np.array(own.get(name, [np.nan] * count), float) for name in (IPTM, IPSAE, PLDDT)}
    references = np.arange(references or count)
    return AssemblyEvidence(
        matrix[:, references], references, np.array(list(sources)), predictors or list(sources), scores
    )


def agreement(*arguments, **keywords):
    return evidence_of(*arguments, **keywords).estimates(ESTIMATORS).agreement


def probability(*arguments, **keywords):
    return evidence_of(*arguments, **keywords).estimates(ESTIMATORS).probability


def test_no_number_of_samples_outvotes_two_other_sources():
    found = agreement("a" * 5 + "b" * 5 + "c" * 500, "x" * 10 + "y" * 500)
    assert found[[0, -1]] == approx([0.9 / (1 + 2 * 500 / 505), 0])


def test_the_agreement_of_samples_is_squared():
    assert agreement("aaa", "xxx", within=0.6) == approx([0.36] * 3)


def test_one_stray_file_is_a_small_part_of_a_jury():
    assert agreement("a" * 20 + "b", "x" * 20 + "y")[[0, -1]] == approx([7 / 8 * 0.9**2, 0])


def test_sources_that_each_agree_only_with_themselves_are_all_unlikely():
    assert (
        probability("a" * 5 + "b" * 5 + "c" * 5, "x" * 5 + "y" * 5 + "z" * 5, plddt=[0.85] * 15).max() < 0.1
    )


@pytest.mark.parametrize("own", [{IPTM: (0.25, 0.9)}, {IPSAE: (0.02, 0.8)}, {PLDDT: (0.55, 0.93)}])
@pytest.mark.parametrize("lone", [1, 5])
def test_a_confident_source_beats_a_crowd_of_unconfident_samples(own, lone):
    scores = {name: [low] * 100 + [high] * lone for name, (low, high) in own.items()}
    found = probability("a" * 100 + "b" * lone, "x" * 100 + "y" * lone, **scores)
    assert found[-1] > 2 * found[0]


@pytest.mark.parametrize("source", "ab")
def test_a_confident_model_is_likely_though_unconfident_ones_disagree(source):
    found = probability("a" * 50 + source, "x" * 50 + "y", iptm=[0.2] * 50 + [0.9])
    assert found[-1] > 0.8 > 0.5 > found[0]


def test_sources_without_scores_do_not_veto_a_large_confident_one():
    found = probability("a" * 100 + "bbbbbccccc", "x" * 100 + "0123456789", iptm=[0.9] * 100 + [np.nan] * 10)
    assert found[0] > 0.9 > 0.1 > found[-1]


def test_samples_that_agree_do_not_outweigh_a_low_iptm():
    assert probability("a" * 25, "x" * 25, within=0.99, iptm=[0.15] * 25).max() < 0.35


@pytest.mark.parametrize("ipsae", [np.nan, 0])
def test_samples_that_agree_at_an_iptm_of_a_third_are_a_toss_up(ipsae):
    """About half of such models in the test data are right. Right or wrong, their ipSAE is near 0."""
    found = probability("a" * 5, "x" * 5, within=0.7, iptm=[0.33] * 5, ipsae=[ipsae] * 5)
    assert found == approx([0.5] * 5, abs=0.1)


@pytest.mark.parametrize("plddt", [np.nan, 0.98])
@pytest.mark.parametrize("samples", [1, 2, 100])
def test_without_iptm_it_takes_a_second_source_to_be_probably_right(plddt, samples):
    assert probability("a" * samples, "x" * samples, within=1, plddt=[plddt] * samples).max() < 0.8
    assert probability("ab" * samples, "xx" * samples, plddt=[plddt] * 2 * samples).min() > 0.9


def test_models_with_one_pose_are_about_as_likely_as_the_best_of_them():
    sure, same, elsewhere = probability("aab", "xxy", within=0.7, iptm=[0.9, 0.3, 0.3])
    assert sure > same > 0.9 * sure > 0.8 > 0.1 > elsewhere


def test_among_many_sources_a_boast_does_not_beat_a_shared_pose():
    found = probability(
        ascii_letters[:40],
        "x" * 4 + "0" + ascii_uppercase + ascii_lowercase[:9],
        plddt=[0.85] * 4 + [0.99] + [0.85] * 35,
    )
    assert found.argmax() == 0


def test_the_same_iptm_counts_for_less_from_a_predictor_that_flatters_itself():
    boltz, alphafold = probability(
        "ab", "xx", within=0.3, predictors=["Boltz", "AlphaFold3"], iptm=[0.6, 0.6]
    )
    assert boltz < alphafold - 0.1


def test_a_model_from_outside_changes_no_one_elses_probability():
    own = [0.5, 0.6, 0.7, 0.95]
    assert probability("abcd", "xxyy", references=3, iptm=own)[:3] == approx(
        probability("abc", "xxy", iptm=own[:3])
    )


def test_a_lone_model_without_scores_is_a_toss_up():
    assert probability("a", "x") == approx([0.5], abs=0.15)


def test_the_weakest_link_is_the_best_way_to_join_all_chains():
    blank = np.nan
    links = [
        [[blank, 0.9, 0.2], [0.9, blank, 0.3], [0.2, 0.3, blank]],
        [[blank, 0.9, 0.0], [0.9, blank, 0.0], [0.0, 0.0, blank]],
        [[blank, blank, blank], [blank, blank, 0.7], [blank, 0.7, blank]],
        [[blank] * 3] * 3,
    ]
    assert weakest_link(np.array(links)) == approx([0.3, 0, 0.7, blank], nan_ok=True)


def test_a_model_gains_nothing_by_losing_a_low_iptm():
    with_iptm, without = (
        probability("aaaab", "xxxxx", **{IPTM: [0.15] * 4 + [own], PLDDT: [0.9] * 5})
        for own in (0.15, np.nan)
    )
    unopposed = probability("aaaab", "xxxxx", **{PLDDT: [0.9] * 5})
    assert without[-1] < with_iptm[-1] + 0.05 < unopposed[-1] - 0.2
