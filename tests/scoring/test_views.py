"""What is read off a ranking: local scores, guests, the lead, clusters and samples."""

from dataclasses import replace

import numpy as np
import pytest

from metaserver.scoring.analysis.clusters import MOST_COMPUTED_AFRESH, cluster, diverse
from metaserver.scoring.analysis.external_models import score_external_models
from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.local import estimated_error, local_confidence, local_consensus, member_agreement
from tests.support.pools import REGISTRY, pool_of, ranked, scores, simulated_models


def variant(model, server, number=1, shifted=slice(0), by=30.0):
    """A copy from another server, with some residues moved along x."""
    ca = model.ca.copy()
    ca[shifted, 0] += by
    name = f"{server}{number}"
    return replace(
        model, ca=ca, cb=ca, prediction=replace(model.prediction, name=name, path=name, server=server)
    )


@pytest.fixture(scope="module")
def one():
    target, (model,) = simulated_models(models=1, residues=100)
    return target, model


def test_local_scores_show_where_other_servers_disagree(one):
    target, model = one
    tail = slice(80, 100)
    models = [
        variant(model, "a"),
        variant(model, "a", 2),
        variant(model, "b"),
        variant(model, "c", shifted=tail),
    ]
    ranking = ranked(pool_of(target, models), "pcons")
    a1, _, b1, c1 = (ranking.by_position[position] for position in range(4))
    assert member_agreement(ranking, a1, [b1, c1]).tolist() == [[1] * 100, [1] * 80 + [0] * 20]
    assert local_consensus(ranking, [a1], "jury-count")[0].tolist() == [1] * 80 + [0.5] * 20
    far = 1 / (1 + 30**2 / 5)
    assert local_confidence(ranking, [a1])[0] == pytest.approx(
        [100] * 80 + [100 * (1 + far) / 2] * 20, abs=0.1
    )


def test_estimated_error_inverts_the_s_score():
    distances = np.array([0, 1, 5**0.5, 8, 40])
    errors = estimated_error(np.append(100 / (1 + distances**2 / 5), [0, np.nan]))
    np.testing.assert_allclose(errors, [0, 1, 5**0.5, 8, 15, 15, np.nan], atol=1e-5)


def test_a_lone_model_keeps_its_own_confidence(one):
    target, model = one
    ranking = ranked(pool_of(target, [model]))
    np.testing.assert_array_equal(local_confidence(ranking, ranking.entries)[0], model.confidence)


@pytest.mark.parametrize("method", sorted(REGISTRY.methods))
def test_guests_are_placed_without_joining_the_pool(method):
    target, models = simulated_models(models=12)
    pool = pool_of(target, models)
    ranking = ranked(pool, method)
    good = variant(ranking.entries[0].model, "good")
    bad = replace(variant(good, "bad"), ca=good.ca * 5)
    (first, good_entry), (last, bad_entry) = score_external_models(ranking, [bad, good])
    assert (good_entry.name, bad_entry.name, last) == ("good1", "bad1", 13)
    assert first <= 6
    assert score_external_models(ranking, [good])[0][1].score == good_entry.score
    assert scores(ranked(pool, method)) == scores(ranking)


def test_a_lead_that_rests_on_one_server_is_found_out(one):
    target, model = one
    crowd = [variant(model, "crowd", number, slice(50, 100)) for number in range(5)]
    ranking = ranked(pool_of(target, [*crowd, *(variant(model, server) for server in "abc")]))
    lead = assess_lead(ranking)
    assert ranking.entries[0].name == "crowd0"
    assert {server: entry.name for server, entry in lead.overturned_by.items()} == {"crowd": "a1"}
    assert [entry.name for entry in lead.near_ties] == ["crowd1", "crowd2", "crowd3", "crowd4"]
    assert (lead.servers_tried, lead.independent_servers) == (4, 4)


def test_two_servers_are_too_few_to_test_a_lead(one):
    target, model = one
    models = [variant(model, "a"), variant(model, "b", shifted=slice(80, 100))]
    lead = assess_lead(ranked(pool_of(target, models), "weighted"))
    assert (lead.servers_tried, lead.overturned_by) == (0, {})


def test_clusters_cover_a_pool_that_was_ranked_on_another_similarity():
    target, models = simulated_models(models=MOST_COMPUTED_AFRESH + 1, residues=20)
    assert len(cluster(ranked(pool_of(target, models), similarity="rmsd")).labels) == len(models)


def test_clusters_and_the_diverse_pick_find_each_fold(one):
    target, model = one
    folds = {"a": (4, slice(0)), "b": (3, slice(50, 100)), "c": (2, slice(None, None, 2))}
    models = [
        variant(model, server, number, part)
        for server, (count, part) in folds.items()
        for number in range(count)
    ]
    ranking = ranked(pool_of(target, models))
    assert cluster(ranking).labels == [1] * 4 + [2] * 3 + [3] * 2
    assert [entry.name for entry in diverse(ranking, 3)] == ["a0", "b0", "c0"]
    assert len({entry.name for entry in diverse(ranking, 20)}) == 9
