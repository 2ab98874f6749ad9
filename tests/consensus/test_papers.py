"""The papers' formulas on matrices small enough to work out by hand."""

import math

import numpy as np
import pytest

from metaserver.contract.consensus import difficulty
from metaserver.hookspecs import Evidence
from metaserver.structures.target import Subunit, Target
from tests.support.pools import REGISTRY

# Server a ranks a2 above a1. The target has 100 residues, so a count of 80 is a similarity of 0.8.
NAMES, SERVERS, ORDERS = ["a1", "a2", "b1", "c1"], ["a", "a", "b", "c"], [2, 1, 1, 1]
COUNTS = [
    [100, 80, 60, 30],
    [80, 100, 50, 40],
    [60, 50, 100, 20],
    [30, 40, 20, 100],
]


def verdict(method, counts=COUNTS, sources=SERVERS, default_servers=(), references=None, **parameters):
    size = len(counts)
    references = np.arange(size) if references is None else np.array(references)
    matrix = (np.array(counts, np.float32) / 100)[:, references]
    nothing = np.full(size, np.nan, np.float32)
    evidence = Evidence(
        target=Target("T", (Subunit("A" * 100, 1),)),
        names=NAMES[:size],
        references=references,
        similarity=dict.fromkeys(["gdt-ts", "s-score", "jury-count"], matrix),
        quality={},
        servers=np.array(sources[:size]),
        families=np.array(sources[:size]),
        orders=np.array(ORDERS[:size], np.float32),
        self_scores=nothing,
        interface_scores=nothing,
        confidence=np.full((size, 100), np.nan, np.float32),
        present=np.ones((size, 100), bool),
        default_servers=default_servers,
        track_records={},
    )
    plugin = REGISTRY.methods[method]
    return plugin.score(evidence, plugin.parameters(**parameters))


def assert_scores(result, expected):
    assert result.scores.tolist() == pytest.approx(expected, rel=1e-5)


def test_jury_on_all_models_counts_zeroed_references_and_keeps_the_cutoff_itself():
    assert_scores(
        verdict("3jac"), [(80 + 60 + 0) / 4, (80 + 50 + 40) / 4, (60 + 50 + 0) / 4, (0 + 40 + 0) / 4]
    )


def test_jury_on_the_most_similar_model_of_each_server():
    # b1 and c1 are their servers' only models, so they have two references, not three.
    assert_scores(verdict("3j1c"), [(80 + 60 + 0) / 4, (80 + 50 + 40) / 4, (60 + 0) / 3, (40 + 0) / 3])


def test_jury_on_first_models_follows_the_servers_own_order():
    assert_scores(
        verdict("jury", models="first"), [(80 + 60 + 0) / 4, (50 + 40) / 3, (50 + 0) / 3, (40 + 0) / 3]
    )


def test_jury_takes_servers_and_cutoff():
    result = verdict("jury", servers="b, c", cutoff=25, models="all")
    assert_scores(result, [(60 + 30) / 3, (50 + 40) / 3, 0 / 2, 0 / 2])


def test_a_presets_use_the_default_servers_and_name_the_absent():
    result = verdict("3jaa", default_servers=["a", "z"])
    assert_scores(result, [80 / 2, 80 / 2, (60 + 50) / 3, (0 + 40) / 3])
    assert result.weights.tolist() == [1, 1, 0, 0]
    assert result.notes == ["On the jury but without a model here: z."]
    assert_scores(verdict("3j1a", default_servers=["a"]), [80 / 2, 80 / 2, 60 / 2, 40 / 2])


def test_a_presets_without_default_servers_use_all_and_say_so():
    result = verdict("3j1a")
    assert_scores(result, verdict("3j1c").scores.tolist())
    assert "all servers" in result.notes[0]


def test_jury_says_when_the_cutoff_zeroes_every_score():
    result = verdict("3jac", cutoff=90)
    assert not result.scores.any()
    assert "cutoff zeroes every score" in result.notes[0]


def test_refall_includes_the_model_itself():
    assert_scores(verdict("refall"), [2.7 / 4, 2.7 / 4, 2.3 / 4, 1.9 / 4])


def test_pcons_averages_over_other_servers():
    assert_scores(verdict("pcons"), [(0.6 + 0.3) / 2, (0.5 + 0.4) / 2, 1.3 / 3, 0.9 / 3])


def test_models_of_a_lone_server_are_each_others_references():
    assert_scores(verdict("pcons", sources=["a"] * 4), [1.7 / 3, 1.7 / 3, 1.3 / 3, 0.9 / 3])


# The mean pair is (80 + 60 + 30 + 50 + 40 + 20) / 600 = 0.467: a medium target.
def test_selcon_step_drops_references_from_the_threshold_up():
    result = verdict("selcon-step", medium_threshold=0.6, hard_threshold=0.1, easy_threshold=0.1)
    assert_scores(result, [0.3, (0.5 + 0.4) / 2, (0.5 + 0.2) / 2, 0.9 / 3])
    assert "medium" in result.notes[0]


def test_selcon_band_excludes_both_ends():
    assert_scores(verdict("selcon-band", medium_low=0.3, medium_high=0.8), [0.6, 0.45, 0.55, 0.4])


def test_selcon_sigmoid_includes_the_model_itself():
    def by_hand(row):
        weights = [1 / (1 + math.exp(4 * (count / 100 - 0.5))) for count in row]
        return sum(weight * count / 100 for weight, count in zip(weights, row, strict=True)) / sum(weights)

    assert_scores(verdict("selcon-sigmoid", medium_c=4), [by_hand(row) for row in COUNTS])


def test_selcon_without_any_weight_falls_back_to_refall_and_says_so():
    result = verdict("selcon-step", medium_threshold=0.1)
    assert_scores(result, [2.7 / 4, 2.7 / 4, 2.3 / 4, 1.9 / 4])
    assert "RefAll" in result.notes[-1]


@pytest.mark.parametrize(
    ("pair", "level"), [(0.3, "hard"), (0.31, "medium"), (0.5, "medium"), (0.51, "easy")]
)
def test_difficulty_classes_are_those_of_table_3(pair, level):
    assert difficulty(np.array([[1, pair], [pair, 1]], np.float32), np.arange(2)) == (
        level,
        pytest.approx(pair),
    )


@pytest.mark.parametrize("method", ["3jac", "3j1c", "refall", "pcons", "selcon-band", "selcon-sigmoid"])
def test_a_model_that_is_no_reference_changes_no_other_score(method):
    without = verdict(method, [row[:3] for row in COUNTS[:3]])
    assert verdict(method, references=[0, 1, 2]).scores[:3].tolist() == pytest.approx(without.scores.tolist())
