"""What plugins may ask for, and what they are given."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from pytest import approx

from metaserver.errors import InputError, PluginFailed
from metaserver.export.casp import Header
from metaserver.export.qa import Style, qa_text
from metaserver.hookspecs import (
    Consensus,
    Measure,
    Measurement,
    Parameters,
    Quality,
    RankByQuality,
    Similarity,
)
from metaserver.registry import Registry
from metaserver.scoring import pair_tasks, stack
from metaserver.scoring.analysis.external_models import score_external_models
from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.analysis.qualities import quality_values
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.estimates.interfaces import interface_estimates
from metaserver.scoring.interfaces import chain_pair_consensus
from metaserver.scoring.local import local_consensus
from metaserver.scoring.method_spec import resolve_method
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.quality_scores import QualitySpec
from metaserver.scoring.ranking import rank
from metaserver.scoring.sampling import plan_of_size, rank_sampled
from metaserver.store.checkpoint import open_checkpoint
from metaserver.store.database import SCHEMAS, Database
from metaserver.store.scores import TILE, ScoreStore
from metaserver.structures.mapping.atoms import AllAtoms
from metaserver.structures.reading import find_predictions, map_predictions
from metaserver.structures.target import Subunit, Target
from metaserver.testing import simulated_pool
from tests.support.pae import with_pae
from tests.support.pools import CountingThreads, pool_of, ranked, simulated_models


def pool_with(plugins, target, models, store=None):
    return Pool(target, models, Engine(Registry(objects=plugins), CountingThreads()), store)


def spec_for(pool, method, **overrides):
    return resolve_method(pool.engine.registry, RankingContext(), pool.target, method, overrides)


def method(name, score, **members):
    declared = {"name": name, "similarities": lambda *_: [], "score": lambda _, evidence, __: score(evidence)}
    return type("Method", (Consensus,), declared | members)()


def quality(name, judge, *measures, **members):
    members |= {"measures": measures} if measures else {}
    return type("Score", (Quality,), {"name": name, "judge": staticmethod(judge), **members})()


def models_with_pae(paes, copies=1, **reported):
    pool = simulated_pool(len(paes), residues=len(paes[0]) // copies, copies=copies)
    files = [
        each for row, pae in enumerate(paes) for each in with_pae(pool.files[row], row + 1, pae, **reported)
    ]
    reading = map_predictions(find_predictions(files).predictions, pool.target)
    return reading.target, sorted(reading.models, key=lambda model: model.prediction.order)


class Probe(Similarity):
    """Checks that atoms and PAE are in the order of `ca`. Its value is the product of the mean PAEs."""

    name, needs = "probe", {"atoms", "ligands", "pae"}
    measures = (Measure("probe", ""),)

    def __init__(self):
        self.most_models = 0

    def compare(self, batch):
        self.most_models = max(self.most_models, len(batch.ca))
        np.testing.assert_array_equal(batch.atoms[:, batch.target.atoms.names == "CA"], batch.ca)
        assert list(batch.ligands) == [()] * len(batch.ca)
        self.look_at(batch)
        means = np.array([pae.mean() for pae in batch.pae]) / 32
        return {"probe": means[batch.first] * means[batch.second]}

    def look_at(self, batch):
        pass


def test_atoms_and_pae_follow_matched_chains_in_small_batches_and_are_parsed_once(monkeypatch):
    target, plain = models_with_pae([np.ones((90, 90))] * 7, copies=3)
    # Each residue's error tells where its Cα is.
    paes = [
        np.tile(np.abs(model.ca[np.argsort(model.source_rows), 0]) % 30, (90, 1)).round(3) for model in plain
    ]
    target, models = models_with_pae(paes, copies=3)
    probe, parses, parse, reordered = Probe(), Counter(), AllAtoms.__init__, []

    def look_at(batch):
        np.testing.assert_allclose([pae[0] for pae in batch.pae], np.abs(batch.ca[:, :, 0]) % 30, atol=1e-3)
        reordered.extend(not any(np.array_equal(ca, model.ca) for model in models) for ca in batch.ca)

    probe.look_at = look_at
    monkeypatch.setattr(stack, "BYTES_AT_ONCE", 200_000)
    monkeypatch.setattr(
        AllAtoms, "__init__", lambda self, model: parses.update([model]) or parse(self, model)
    )
    pool = pool_with([probe], target, models)
    pool.fill(Needs(("probe",)))
    means = np.array([pae.mean() for pae in paes]) / 32
    assert pool.matrix("probe", np.arange(7)) == approx(np.outer(means, means), abs=1e-5)
    assert any(reordered) and probe.most_models <= 4
    assert set(parses.values()) == {2}  # for its atoms, and for its ligands


def test_a_large_complex_is_compared_a_few_models_at_a_time_with_the_same_result(monkeypatch):
    def results():
        ranking = ranked(pool := pool_of(*simulated_models(models=9, residues=30, copies=3)))
        interfaces = interface_estimates(ranking, ranking.entries)
        agreement = local_consensus(ranking, ranking.entries)
        return pool.matrix("pose", np.arange(9)), agreement, [one.dockq for own in interfaces for one in own]

    whole, sizes, stacked = results(), [], stack.Stack.batches
    monkeypatch.setattr(pair_tasks, "COMPLEX_RESIDUES_AT_ONCE", 4 * 90)
    monkeypatch.setattr(
        stack.Stack, "batches", lambda own, *given: sizes.append(len(own.ca)) or stacked(own, *given)
    )
    for in_parts, expected in zip(results(), whole, strict=True):
        np.testing.assert_allclose(in_parts, expected, atol=1e-4)
    assert max(sizes) == 4


def test_a_similarity_gets_nothing_that_it_did_not_ask_for():
    probe = Probe()
    probe.needs = {"ligands"}
    with pytest.raises(PluginFailed, match=r"set `needs = ..atoms"):
        pool_with([probe], *simulated_models(models=2, residues=20)).fill(Needs(("probe",)))


def test_a_pairs_chains_are_matched_once_for_all_similarities():
    target, models = simulated_models(models=9, residues=30, copies=4)
    pool, measures = pool_of(target, models), ("gdt-ts", "lddt", "qs-score")
    pool.fill(Needs(measures))
    ranking = ranked(pool)
    local_consensus(ranking, ranking.entries)
    chain_pair_consensus(ranking, ranking.entries)
    assert pool.engine.runner.pairs["chain matching"] == 9 * 8 // 2

    first, second = np.triu_indices(9)
    unshared = stack.Stack.of(target, models)
    (batch,) = unshared.batches(*unshared.in_fixed_order(first, second))
    expected = pool.engine.registry.source_of("qs-score").compare(batch)["qs-score"]
    assert pool.matrix("qs-score", np.arange(9))[first, second] == approx(expected)


def test_any_similarity_can_score_interfaces():
    class Gap(Similarity):
        name = "gap"
        measures = (Measure("gap", "", high=10, to_similarity=lambda gap, _: gap / 10, per_chain_pair=True),)

        def compare(self, batch):
            return {"gap": np.ones(len(batch.first))}

        def per_chain_pair(self, batch, measure):
            return np.tile([2, np.nan, 7], (len(batch.first), 1))

    pool = pool_with([Gap()], *simulated_models(models=4, residues=30, copies=3))
    ranking = rank(pool, spec_for(pool, "refall"))
    (found,) = chain_pair_consensus(ranking, ranking.entries[:1], measure="gap")
    first, _, last = combinations(ranking.entries[0].model.chain_ids, 2)
    assert found == approx({first: 0.2, last: 0.7})


@pytest.mark.parametrize("restart", [False, True])
def test_a_revised_model_costs_its_qualities_and_its_pairs_that_need_pae(tmp_path, restart):
    count, judged = TILE + 4, []
    target, models = models_with_pae([np.full((8, 8), 16.0)] * count)
    newer = models_with_pae([np.full((8, 8), 8.0)] * count)[1]
    plugins = [
        Probe(),
        quality("q", lambda model, _: judged.append(1) or model.pae.mean() / 32, needs={"pae"}),
    ]
    needs, everyone, revised = Needs(("probe", "rmsd"), (QualitySpec("q"),)), np.arange(count), [3, TILE + 1]

    def opened(models):
        return pool_with(plugins, target, models, open_checkpoint(tmp_path, target, models))

    (pool := opened(models)).fill(needs)
    pool.within("1-5").fill(needs)
    before = pool.matrix("probe", everyone)
    pool.revise({position: newer[position] for position in revised})
    pool = opened(pool.models) if restart else pool
    assert set(everyone) - set(pool.ready(needs)) == set(revised)
    pool.engine.runner.pairs.clear()
    pool.fill(needs)
    assert (pool.engine.runner.pairs, len(judged)) == ({"probe": 2 * count - 1}, count + 2)

    means = np.where(np.isin(everyone, revised), 0.25, 0.5)
    pool.within("1-5").fill(needs)
    for each in (pool, pool.within("1-5"), opened(pool.models)):
        assert each.pending(needs) == 0
        np.testing.assert_array_equal(each.matrix("probe", everyone), np.outer(means, means))
        np.testing.assert_array_equal(each.quality_values(QualitySpec("q"), everyone).per_model, means)
    assert (before == 0.25).all()


def test_a_result_from_before_a_revision_is_not_kept():
    target, (model,) = models_with_pae([np.full((8, 8), 16.0)])
    (newer,) = models_with_pae([np.full((8, 8), 8.0)])[1]

    def judge(judged, _):
        if judged.pae.mean() == 16:
            pool.revise({0: newer})
        return judged.pae.mean() / 32

    pool = pool_with([quality("q", judge, needs={"pae"})], target, [model])
    pool.fill(Needs(qualities=(QualitySpec("q"),)))
    assert pool.quality_values(QualitySpec("q"), np.arange(1)).per_model == [0.25]


def test_details_reach_methods_and_callers_and_follow_a_range(tmp_path):
    class Offset(Parameters):
        offset: int = 0

    def judge(model, target, parameters):
        return Measurement(None, np.arange(target.length) + parameters.offset, [[np.nan, 1], [2, np.nan]])

    seen, measure = [], Measure("q", "", high=99, per_residue=True, per_chain_pair=True)
    reader = method(
        "reader", lambda given: seen.append(given) or np.ones(2), qualities=lambda *_: {"q": {"offset": 5}}
    )
    target, models = models_with_pae([np.ones((20, 20))] * 2, copies=2, iptm=0.25)
    for score in (judge, lambda *_: 1 / 0):  # the second time from the store
        plugins = [quality("q", score, measure, parameters=Offset), reader]
        pool = pool_with(plugins, target, models, open_checkpoint(tmp_path, target, models)).within("2-4")
        ranking = rank(pool, spec_for(pool, "reader"))
        assert np.isnan(seen[-1].quality["q"]).all()
        assert seen[-1].quality_per_residue["q"].tolist() == [[6, 7, 8, 16, 17, 18]] * 2
        np.testing.assert_array_equal(seen[-1].quality_per_chain_pair["q"][1], [[np.nan, 1], [2, np.nan]])
        assert [seen[-1].reported[name].tolist() for name in ("ptm", "iptm")] == [[0.5] * 2, [0.25] * 2]
        assert (
            quality_values(ranking, ["q"], ranking.entries[:1], {"q.offset": "1"})["q"].per_residue[0, 0] == 2
        )
    with pytest.raises(InputError, match=r"q\.offset"):
        spec_for(pool, "reader", **{"q.offset": "far"})


def test_blanks_are_no_fault_however_many_and_come_last():
    target, models = simulated_models(models=40, residues=20)
    values = {"beta_TS1": -3.0, "alpha_TS2": 2.0, "gamma_TS9": 5.0}
    measure = Measure("q", "", low=-np.inf, high=np.inf, higher_is_better=False)
    plugins = [quality("q", lambda model, _: values.get(model.prediction.name), measure), RankByQuality("q")]
    pool = pool_with(plugins, target, models)
    ranking = rank(pool, spec_for(pool, "q"))
    assert [entry.score for entry in ranking.entries] == [3, -2, -5, *[None] * 37]
    assert not any("set aside" in note for note in ranking.notes)
    assert (assess_lead(ranking).near_ties, assess_lead(ranking).overturned_by) == ([], {})
    external = [entry.model for entry in (ranking.entries[1], ranking.entries[-1])]
    assert [(place, entry.score) for place, entry in score_external_models(ranking, external)] == [
        (2, -2),
        (4, None),
    ]


def test_a_sampled_ranking_sets_a_failing_model_aside():
    score = quality("q", lambda model, _: 1 / (model.prediction.name != "beta_TS1"))
    product = method(
        "product",
        lambda evidence: evidence.agreement("gdt-ts") * evidence.quality["q"],
        similarities=lambda *_: ["gdt-ts"],
        qualities=lambda *_: ["q"],
    )
    pool = pool_with([score, product], *simulated_models(models=40, residues=20))
    spec = spec_for(pool, "product")
    ranking = rank_sampled(pool, spec, plan_of_size(pool, spec, 10))
    assert (len(ranking.scored), ranking.entries[-1].name) == (39, "beta_TS1")


@pytest.mark.parametrize("unit", ["fraction", "any"])
def test_z_scores_rank_but_enter_no_qa_file(unit):
    def z_scores(evidence):
        scores = evidence.verdicts["refall"].scores
        return (scores - scores.mean()) / scores.std()

    plugin = method("z", z_scores, methods=lambda *_: ["refall"], unit=unit)
    pool = pool_with([plugin], *simulated_models(models=12, residues=40))
    ranking, plain = (rank(pool, spec_for(pool, name)) for name in ("z", "refall"))
    assert [entry.name for entry in ranking.entries] == [entry.name for entry in plain.entries]
    assert assess_lead(ranking).overturned_by.keys() == assess_lead(plain).overturned_by.keys()
    with pytest.raises(InputError, match="those of z are on another scale"):
        qa_text(ranking, Header("SIM1"), Style(mode=1))


def test_methods_in_a_circle_are_refused():
    plugins = [
        method(name, None, methods=lambda *_, other=other: [other]) for name, other in ("ab", "bc", "ca")
    ]
    with pytest.raises(InputError, match="a reads b reads c reads a"):
        spec_for(pool_with(plugins, *simulated_models(models=1, residues=20)), "a")


def test_a_methods_version_covers_what_it_reads():
    score, inner = quality("q", None), method("inner", None, qualities=lambda *_: ["q"])
    outer = method("outer", None, methods=lambda *_: ["inner"])
    pool = pool_with([score, inner, outer], *simulated_models(models=1, residues=20))
    versions = [spec_for(pool, "outer").version]
    for plugin in (score, inner, outer):
        plugin.version = "2"
        versions.append(spec_for(pool, "outer").version)
    assert versions[0] == "1" and len(set(versions)) == 4


def test_quality_scores_of_format_1_keep_their_values(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        for script in sorted((SCHEMAS / "target").glob("1-*.sql")):
            db.executescript(script.read_text())
        db.executescript(
            """INSERT INTO facts VALUES ('mapping', 'token');
            INSERT INTO qualities VALUES ('q', '1', 0, 0.25), ('q', '1', 2, 0.75), ('q', '0', 1, 0.5);
            INSERT INTO culprits VALUES ('quality q', '1', 1, 'it crashed');
            PRAGMA user_version = 1"""
        )
    store = ScoreStore(Database(tmp_path / "old.db", "target"), "token")
    plugins = [quality("q", lambda *_: 1 / 0), RankByQuality("q")]
    pool = pool_with(plugins, *simulated_models(models=3, residues=20), store)
    ranking = rank(pool, spec_for(pool, "q"))
    assert [(entry.position, entry.score) for entry in ranking.entries] == [(2, 0.75), (0, 0.25), (1, None)]
    assert "it crashed" in ranking.notes[-1]


def test_the_geometry_check_takes_no_step_between_nucleotides_for_a_break():
    target, (model,) = simulated_models(models=1, residues=30)
    mixed = Target("mixed", (Subunit(target.sequence[:20], 1), Subunit("A" * 10, 1, "rna")))
    ca = np.zeros((30, 3), np.float32)
    ca[:, 0] = np.cumsum([3.8] * 10 + [9] + [3.8] * 9 + [5.9] * 10)  # one break, in the protein
    assert Registry().qualities["geometry"].judge(replace(model, ca=ca, confidence=None), mixed) == approx(
        29 / 30
    )
