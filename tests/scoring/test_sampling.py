"""Very large pools against a sample. The expected values are those of comparing all pairs."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

import metaserver
from metaserver.hookspecs import Consensus, InputError, Sample, similarity_sums
from metaserver.registry import Registry
from metaserver.scoring.analysis.clusters import cluster, diverse
from metaserver.scoring.analysis.external_models import (
    compare_external_models,
    rank_as_if_added,
    score_external_models,
)
from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.method_spec import resolve_method
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import rank
from metaserver.scoring.runners import Threads
from metaserver.scoring.sampling import DEFAULT_PLAN, default_plan, plan_of_size, rank_sampled
from metaserver.testing import simulated_pool
from tests.support.daemon import Daemon
from tests.support.pools import command, pool_of, ranked, scores, simulated_models, spec_of, tsv_rows


def sampled(pool):
    return rank_sampled(pool, spec_of(pool, "weighted"), DEFAULT_PLAN)


def from_server(models, server):
    return [replace(each, prediction=replace(each.prediction, server=server, family="")) for each in models]


def assert_close(ranking, exact):
    by_name = dict(scores(exact))
    assert spearmanr([(entry.score, by_name[entry.name]) for entry in ranking.entries])[0] > 0.99
    assert by_name[ranking.entries[0].name] == pytest.approx(exact.entries[0].score, abs=0.002)
    assert ranking.entries[0].score == pytest.approx(exact.entries[0].score, abs=0.002)


@pytest.fixture(scope="module")
def large():
    target, models = simulated_models(models=700, servers=8, residues=60)
    return target, models, ranked(pool_of(target, models), "weighted")


def test_agreement_by_residue_takes_no_more_references_than_a_table_does(large):
    target, models, exact = large
    ranking, pairs = sampled(pool_of(target, models)), []
    leaders = ranking.entries[:3]
    found = metaserver.local_confidence(ranking, leaders, progress=pairs.append)
    assert sum(pairs) == 3 * 200
    assert found == pytest.approx(metaserver.local_confidence(exact, leaders), abs=5)


def test_sums_by_hand():
    """Models 0 and 1 are copies, so a sample of 0 and 2 knows everything."""
    similarity = np.array([[1, 1, 0.2], [1, 1, 0.2], [0.2, 0.2, 1]], np.float32)
    rows, weights, sources = np.arange(3), np.array([1.0, 2, 4]), np.array([0, 1, 1])
    sample = Sample(np.array([0, 2]), np.array([0, 0, 1]), np.zeros(3))
    for groups, expected in ((None, [3.8, 3.8, 4.6]), (rows, [2.8, 1.8, 0.6]), (sources, [2.8, 1, 0.2])):
        assert similarity_sums(similarity, rows, weights, groups) == pytest.approx(expected)
        assert similarity_sums(similarity[:, [0, 2]], rows, weights, groups, sample) == pytest.approx(
            expected
        )
    assert similarity_sums(similarity[:, :0], rows[:0], weights[:0], rows).tolist() == [0, 0, 0]


@pytest.mark.parametrize("method", ["refall", "pcons", "3jac", "weighted"])
def test_a_sample_of_any_method_finds_the_exact_winner_with_fewer_pairs(method):
    target, models = simulated_models(models=400, servers=8, residues=80)
    exact, pool = ranked(pool_of(target, models), method), pool_of(target, models)
    spec = spec_of(pool, method)
    ranking = rank_sampled(pool, spec, plan_of_size(pool, spec, 60))
    assert max(pool.engine.runner.pairs.values()) < 400 * 401 // 2 * 0.7
    assert_close(ranking, exact)
    assert ranking.entries[0].name == exact.entries[0].name
    assert method == "weighted" or ranking.entries[0].score == exact.entries[0].score
    assert ranking.notes[0].startswith("Sampled")
    assert not ranking.entries[0].sampled and sum(entry.sampled for entry in ranking.entries) > 250


def test_only_the_default_method_is_sampled_and_only_in_a_large_pool(large):
    target, models, _ = large
    small, pool = pool_of(target, models[:500]), pool_of(target, models[:501])
    assert default_plan(pool, spec_of(pool, "weighted")) and not default_plan(
        small, spec_of(small, "weighted")
    )
    assert not any(default_plan(pool, spec_of(pool, name)) for name in ("3j1a", "pcons", "selcon-band"))


def test_the_sample_has_every_source_and_no_order_of_arrival_changes_it(large):
    target, models, exact = large
    ranking = sampled(pool_of(target, models))
    assert_close(ranking, exact)
    assert {entry.server for entry in ranking.compared} == {entry.server for entry in exact.entries}

    growing = pool_of(target, models[:99:-1], threads=1)
    sampled(growing)
    growing.update(models[:100])
    assert scores(sampled(growing)) == scores(ranking)


def test_five_good_models_of_a_second_source_are_found_among_many_poor_ones(large):
    target, _, exact = large
    best, worst = ([entry.model for entry in some] for some in (exact.entries[:5], exact.entries[-600:]))
    models = from_server(worst, "many") + from_server(best, "few")
    ranking = sampled(pool_of(target, models))
    assert_close(ranking, ranked(pool_of(target, models), "weighted"))
    assert sum(entry.server == "few" for entry in ranking.compared) == 5


def test_copies_of_a_model_take_one_place_in_the_sample(large):
    target, models, _ = large
    copies = [
        replace(model, prediction=replace(model.prediction, name=f"{number}-{copy}", path=f"{number}-{copy}"))
        for number, model in enumerate(models[:80])
        for copy in range(7)
    ]
    ranking = sampled(pool_of(target, copies))
    assert len({entry.model.fingerprint for entry in ranking.compared}) == len(ranking.compared) == 80
    assert_close(ranking, ranked(pool_of(target, copies), "weighted"))


def test_a_complex_keeps_its_probabilities():
    target, models = simulated_models(models=520, servers=2, residues=40, copies=2)
    ranking, exact = sampled(pool_of(target, models)), ranked(pool_of(target, models), "weighted")
    assert_close(ranking, exact)
    errors = [
        entry.assembly.probability - exact.by_position[entry.position].assembly.probability
        for entry in ranking.entries
    ]
    assert np.abs(errors[:50]).max() < 0.01 and np.abs(errors).mean() < 0.02


def test_an_upload_from_a_new_source_gets_the_score_that_adding_it_gives():
    target, models = simulated_models(models=521, servers=1, residues=40, copies=2)
    (upload,), others = from_server(models[:1], "new"), models[1:]
    ranking = sampled(pool_of(target, others))
    voters = {position: model.prediction for position, model in enumerate(others)} | {~0: upload.prediction}
    foreseen = rank_as_if_added(ranking, [upload], compare_external_models(ranking, [upload]), voters)
    added = ranked(pool_of(target, [*others, upload]), "weighted")
    assert foreseen.by_position[~0].score == pytest.approx(added.by_position[520].score, abs=0.002)
    assert_close(foreseen, added)


def test_a_plugin_gets_its_agreement_from_a_sample_too(large):
    class Agreement(Consensus):
        name, takes_sample = "agreement", True

        def score(self, evidence, parameters):
            assert evidence.independent.shape == evidence.similarity["gdt-ts"].shape
            return evidence.agreement("gdt-ts")

    target, models, _ = large
    pool = Pool(target, models, Engine(Registry(objects=[Agreement()]), Threads()))
    spec = resolve_method(pool.engine.registry, RankingContext(), target, "agreement")
    assert_close(rank_sampled(pool, spec, default_plan(pool, spec)), rank(pool, spec))


def test_known_pairs_are_not_compared_again(large):
    _, _, exact = large
    before = dict(exact.pool.engine.runner.pairs)
    assert_close(sampled(exact.pool), exact)
    assert exact.pool.engine.runner.pairs == before


def test_uploads_clusters_and_the_lead_work_on_a_sampled_ranking(large):
    target, models, whole = large
    upload = whole.entries[30].model
    others = [model for model in models if model is not upload]
    ranking, exact = sampled(pool_of(target, others)), ranked(pool_of(target, others), "weighted")
    (_, entry), (_, expected) = (score_external_models(each, [upload])[0] for each in (ranking, exact))
    assert entry.score == pytest.approx(expected.score, abs=0.01)
    voters = {position: model.prediction for position, model in enumerate(others)} | {~0: upload.prediction}
    added = rank_as_if_added(ranking, [upload], compare_external_models(ranking, [upload]), voters)
    assert added.by_position[~0].score == pytest.approx(whole.entries[30].score, abs=0.01)

    assert assess_lead(ranking).servers_tried == 8
    clustering = cluster(ranking)
    assert len(clustering.labels) == len(others) and sorted(clustering.order) == list(range(len(others)))
    assert diverse(ranking, 3)[0] is ranking.entries[0]


def test_the_command_python_and_the_daemon_agree_and_the_daemon_keeps_its_pairs(tmp_path):
    simulated = simulated_pool(models=520, servers=4, residues=30)
    folder = simulated.write(tmp_path / "models")
    default, exact = (command("rank", folder, "--format", "tsv", *more) for more in ([], ["--exact"]))
    assert "Sampled" in default.stderr and "--exact" in default.stderr and "Sampled" not in exact.stderr
    assert tsv_rows(default.stdout)[0].keys() == tsv_rows(exact.stdout)[0].keys()
    expected, expected_exact = (
        [(row["model"], float(row["weighted"])) for row in tsv_rows(each.stdout)] for each in (default, exact)
    )
    pool = metaserver.load_pool(folder)
    assert scores(pool.rank()) == expected != expected_exact == scores(pool.rank(exact=True))
    with pytest.raises(InputError, match="either exact or sampled"):
        pool.rank(exact=True, sample=20)

    def served(query="", models=520):
        return [(row["model"], row["score"]) for row in daemon.ranking("SIM1", query, models)["models"]]

    def stored():
        with closing(sqlite3.connect(daemon.data / "targets" / "SIM1.db")) as db:
            count = "SELECT count(*) FROM {} WHERE measure = 'lddt'"
            return [db.execute(count.format(table)).fetchone()[0] for table in ("column_blocks", "blocks")]

    with Daemon(tmp_path, "[scoring]\ncolumns = []") as daemon:
        daemon.add_target("SIM1", simulated.sequence)
        daemon.upload("SIM1", simulated.files[:-1])
        assert len(served(models=519)) == 519
        daemon.upload("SIM1", simulated.files[-1:])
        assert served() == expected
        assert "were compared with all" in daemon.get("/targets/SIM1").decode()
        before = stored()
        daemon.stop()
        daemon.start()
        assert served() == expected
        assert stored() == before and before[0] and not before[1]
        assert served("exact=true") == expected_exact
