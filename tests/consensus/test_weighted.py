"""The formula on small matrices, and what must hold of any pool."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from metaserver.hookspecs import AssemblyEstimates, Evidence, Target
from metaserver.structures.target import Subunit
from metaserver_plugins.consensus.weighted.method import Weighted, WeightedParameters

LENGTH = 20
DIMER = Target("dimer", (Subunit("A" * 18, 1), Subunit("GG", 1)))
TRIO = [[1, 0.8, 0.4], [0.8, 1, 0.2], [0.4, 0.2, 1]]


def evidence_of(matrix, servers, plddt=None, **changes):
    """The matrix's columns are its first rows, and it serves as every similarity."""
    matrix, servers = np.asarray(matrix, np.float32), np.array(list(servers))
    matrix.flags.writeable = False
    blank = np.full(len(matrix), np.nan, np.float32)
    plddt = blank if plddt is None else np.array(plddt, np.float32)
    evidence = Evidence(
        target=Target("monomer", (Subunit("A" * LENGTH, 1),)),
        names=[f"m{row}" for row in range(len(matrix))],
        references=np.arange(matrix.shape[1]),
        similarity=dict.fromkeys(["gdt-ts", "lddt", "s-score"], matrix),
        quality={"geometry": np.ones(len(matrix), np.float32)},
        servers=servers,
        families=servers,
        orders=blank,
        self_scores=blank,
        interface_scores=blank,
        confidence=np.repeat(plddt[:, None], LENGTH, axis=1),
        present=np.ones((len(matrix), LENGTH), bool),
        default_servers=(),
        track_records={},
    )
    return replace(evidence, **changes)


def verdict(evidence, **parameters):
    return Weighted().score(evidence, WeightedParameters(**parameters))


def scores(evidence, **parameters):
    return verdict(evidence, **parameters).scores


def large_pool(models, seed=0):
    """Each model's accuracy, and similarities that follow from it."""
    accuracy = np.random.default_rng(seed).uniform(0.3, 0.95, models)
    matrix = 1 - np.abs(accuracy[:, None] - accuracy) - 0.3 * (1 - np.maximum.outer(accuracy, accuracy))
    np.fill_diagonal(matrix, 1)
    return accuracy, matrix


def test_references_count_by_their_own_standing():
    result = verdict(evidence_of(TRIO, "abc"), sharpness=1)
    # The standings are 0.6, 0.5 and 0.3.
    assert result.weights == pytest.approx([1, 5 / 6, 3 / 6])
    assert result.scores == pytest.approx([0.52 / 0.8, 0.54 / 0.9, 0.34 / 1.1])


def test_confidence_is_half_the_score_among_few():
    found = scores(evidence_of(TRIO, "abc", [60, 90, 70]), sharpness=0)
    assert found == pytest.approx([0.6, 0.7, 0.5])


def test_a_missing_confidence_is_what_others_report_at_the_same_consensus():
    # The others' confidence is 1.5 times their consensus of 0.6 and 0.3, so 0.5 stands for 0.75.
    found = scores(evidence_of(TRIO, "abc", [80, np.nan, 55]), sharpness=0)
    assert found[1] == pytest.approx(0.625)


def test_track_records_set_the_weight_and_the_score():
    result = verdict(evidence_of(TRIO, "abc", track_records={"a": 0.25, "b": 0.05}), sharpness=0)
    gaps = np.array([0.2, 0, 0.1])  # the unknown server is average
    a, b, c = np.exp(-10 * gaps)
    consensus = [(0.8 * b + 0.4 * c) / (b + c), (0.8 * a + 0.2 * c) / (a + c), (0.4 * a + 0.2 * b) / (a + b)]
    assert result.scores == pytest.approx(consensus * np.exp(-gaps))


def test_the_notes_say_why_the_leader_leads():
    evidence = evidence_of(np.full((3, 3), 0.8), "abc", track_records={"a": 0.2, "b": 0.1, "c": 0.1})
    assert verdict(evidence).notes == ["m1 leads on a better track record."]
    assert verdict(evidence_of(np.full((3, 3), 0.8), "abc")).notes == ["m0 leads by very little."]


def test_the_notes_admit_what_speaks_against_the_leader():
    (note,) = verdict(evidence_of(TRIO, "abc", [30, 30, 95]), sharpness=0).notes
    assert note == "m2 leads on own confidence 0.95 (median 0.30), despite consensus 0.30 (median 0.50)."


def test_of_two_models_the_leader_is_set_against_the_other():
    flawed = {"geometry": np.array([1, 0.5], np.float32)}
    (note,) = verdict(evidence_of([[1, 0.6], [0.6, 1]], "ab", [70, 90], quality=flawed)).notes
    assert note == "m0 leads on a sounder structure, despite own confidence 0.70 (median 0.90)."


def test_a_short_entry_gets_less_weight():
    weights = verdict(evidence_of(np.ones((7, 7)), "aabbbbc")).weights
    assert weights == pytest.approx([1, 1, 0.5, 0.5, 0.5, 0.5, 1])


def test_poor_geometry_costs_score_and_weight():
    flawed = {"geometry": np.array([0.5, 1, 1], np.float32)}
    result = verdict(evidence_of(np.full((3, 3), 0.8), "abc", quality=flawed))
    assert result.scores == pytest.approx([0.4, 0.8, 0.8])
    assert result.weights == pytest.approx([0.5**4, 1, 1])


@pytest.mark.parametrize(("plddt", "expected"), [(np.nan, 0.5), (90, 0.7)])
def test_a_lone_model(plddt, expected):
    result = verdict(evidence_of([[1]], "a", [plddt]))
    assert result.scores == pytest.approx([expected])
    assert "lone model" in result.notes[0]


@pytest.mark.parametrize("servers", ["ab", "aa"])
def test_confidence_decides_between_two_models(servers):
    result = verdict(evidence_of([[1, 0.6], [0.6, 1]], servers, [70, 90]))
    assert result.scores == pytest.approx([0.65, 0.75])
    assert result.notes == ["m1 leads on own confidence 0.90 (median 0.70)."]


def test_one_stray_model_does_not_order_a_whole_source():
    matrix = [[1, 0.9, 0.6, 0.1], [0.9, 1, 0.5, 0.1], [0.6, 0.5, 1, 0.15], [0.1, 0.1, 0.15, 1]]
    assert list(np.argsort(-scores(evidence_of(matrix, "aaab")))) == [0, 1, 2, 3]


def test_models_with_nothing_in_common_score_zero():
    assert list(scores(evidence_of(np.eye(6), "abcdef"), sharpness=16)) == [0] * 6


@pytest.mark.parametrize("as_family", [False, True])
def test_a_thousand_copies_change_no_score(as_family):
    rows = [0, 1, *[2] * 1000]
    families = np.array(["a", "b", *["c"] * 1000])
    servers = [f"s{row}" for row in range(len(rows))] if as_family else families
    plddt = np.array([80, 70, 90])
    flooded = evidence_of(np.array(TRIO)[rows][:, rows], servers, plddt[rows], families=families)
    assert scores(flooded)[:3] == pytest.approx(scores(evidence_of(TRIO, "abc", plddt)))


def test_a_large_pool_heeds_consistent_confidence_and_ignores_noise():
    accuracy, matrix = large_pool(60)
    servers = [f"s{row}" for row in range(60)]
    silent = scores(evidence_of(matrix, servers))
    noise = np.random.default_rng(1).uniform(50, 100, 60)
    assert scores(evidence_of(matrix, servers, noise)) == pytest.approx(silent, abs=0.003)
    honest = scores(evidence_of(matrix, servers, 100 * accuracy))
    assert honest == pytest.approx((silent + accuracy) / 2, abs=0.02)


def test_boasting_does_not_beat_agreement():
    assert scores(evidence_of(TRIO, "abc", [80, 80, 100])).argmin() == 2


def test_confidence_in_a_tail_counts_for_nothing():
    evidence = evidence_of(np.full((3, 3), 0.7), "abc", [90, 88, 86])
    evidence.confidence[:, -6:] = [[20], [35], [49]]
    assert scores(evidence) == pytest.approx([0.8, 0.79, 0.78])


def complexes(pose, servers, probability=1, own_dockq=np.nan):
    """Their folds all have a similarity of 0.6."""
    probability, own_dockq = (np.broadcast_to(each, len(servers)) for each in (probability, own_dockq))
    assembly = AssemblyEstimates(*[probability] * 3, np.full(len(servers), "agreement"), own_dockq)
    evidence = evidence_of(np.full(np.shape(pose), 0.6), servers, target=DIMER, assembly=assembly)
    return replace(evidence, similarity={**evidence.similarity, "pose": np.array(pose, np.float32)})


def test_the_best_version_of_a_pose_is_the_nearest_to_the_rest_or_has_the_iptm():
    pose = [[1, 0.4, 0.1], [0.4, 1, 0.25], [0.1, 0.25, 1]]
    assert scores(complexes(pose, "aaa")) == pytest.approx(0.6 * np.sqrt(np.divide([0.5, 0.55, 0.45], 0.6)))
    assert scores(complexes(pose, "aaa", own_dockq=[0.1, 0.1, 0.7])).argmax() == 2


@pytest.mark.parametrize(("others", "leader"), [("b", "a"), ("bcd", "b")])
def test_many_samples_outweigh_one_other_source_on_the_pose_but_not_three(others, leader):
    servers = np.array(sorted(others * 5) + ["a"] * 100)
    pose = np.where((servers == "a")[:, None] == (servers == "a"), 0.6, 0.3)
    assert servers[scores(complexes(pose, servers)).round(6).argmax()] == leader


def test_a_reference_counts_for_more_if_it_is_surer_than_the_rest_of_its_source():
    weights = verdict(evidence_of(np.full((3, 3), 0.7), "aab", [90, 70, 40]), sharpness=1).weights
    assert weights == pytest.approx(np.divide([0.75 / 2, 0.65 / 2, 0.7], 0.7))


def test_doubt_about_its_interfaces_costs_a_complex_its_score_but_not_its_fold():
    result = verdict(complexes(np.ones((3, 3)), "abc", [0.1, 0.5, 0.99]))
    assert result.scores == pytest.approx(0.6 * np.sqrt([0.19, 0.75, 0.9999]))
    assert result.fold == pytest.approx([0.6] * 3)


def test_a_finer_similarity_orders_complexes_that_nearly_agree_and_leaves_their_accuracy():
    close = np.full((3, 3), 0.95, np.float32)
    similarity = {"gdt-ts": close, "lddt": close, "s-score": np.array(TRIO, np.float32)}
    result = verdict(evidence_of(TRIO, "abc", target=DIMER, similarity=similarity))
    assert result.scores == pytest.approx([0.6, 0.5, 0.3])
    assert result.fold.mean() == pytest.approx(0.95)


def test_a_model_that_lacks_a_small_chain_loses_even_in_a_majority():
    evidence = evidence_of(TRIO, "abc", [95, 95, 70], target=DIMER)
    evidence.present[:2, 18:], evidence.confidence[:2, 18:] = False, np.nan
    assert scores(evidence).argmax() == 2


def test_any_similarity_will_do():
    evidence = evidence_of(TRIO, "abc", [60, 90, 70])
    renamed = replace(evidence, similarity={"mine": evidence.similarity["gdt-ts"]})
    settings = {"similarity": "mine", "tail_similarity": "mine"}
    assert set(Weighted().similarities(WeightedParameters(**settings), evidence.target)) == {"mine"}
    assert list(scores(renamed, **settings)) == list(scores(evidence))


def mixed_pool(servers, rows, references):
    """Some rows of a pool of complexes with every kind of evidence, each kind missing somewhere."""
    accuracy, matrix = large_pool(40)
    plddt = np.where(np.arange(40) % 7 == 3, np.nan, 100 * accuracy)
    evidence = evidence_of(
        matrix[rows][:, rows[:references]],
        [f"s{row % servers}" if row < 30 else "guest" for row in rows],
        plddt[rows],
        target=DIMER,
        interface_scores=np.where(np.arange(40) % 5 == 1, np.nan, accuracy**2).astype(np.float32)[rows],
        track_records={"s0": 0.1, "s1": 0.2, "guest": 0.0},
    )
    evidence.confidence[rows < 30, :3] *= 0.3
    return evidence


@pytest.mark.parametrize("servers", [1, 2, 3, 12])
def test_external_models_change_no_one_elses_score(servers):
    alone = verdict(mixed_pool(servers, np.arange(30), 30))
    joined = verdict(mixed_pool(servers, np.arange(40), 30))
    assert joined.scores[:30] == pytest.approx(alone.scores, abs=1e-12)
    assert joined.weights == pytest.approx(alone.weights, abs=1e-12)
    assert np.all((joined.scores > 0) & (joined.scores < 1))


@pytest.mark.parametrize("servers", [1, 2, 3, 12])
def test_neither_order_nor_names_matter(servers):
    order = np.random.default_rng(2).permutation(30)
    shuffled = mixed_pool(servers, order, 30)
    backwards = np.array([name[::-1] for name in shuffled.servers])
    records = {name[::-1]: gap for name, gap in shuffled.track_records.items()}
    renamed = replace(shuffled, servers=backwards, families=backwards, track_records=records)
    assert scores(renamed) == pytest.approx(scores(mixed_pool(servers, np.arange(30), 30))[order], abs=1e-12)


def test_a_large_matrix_is_never_copied():
    accuracy, matrix = large_pool(3000)
    evidence = evidence_of(matrix, [f"s{row % 50}" for row in range(3000)], 100 * accuracy)
    tracemalloc.start()
    verdict(evidence)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.size / 2  # half of what a boolean copy takes
