import threading
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from metaserver.errors import InputError
from metaserver.scoring.pair_table import PairTable
from metaserver.scoring.pool import Needs
from metaserver.store.checkpoint import open_checkpoint
from metaserver.store.scores import TILE
from metaserver.testing import simulated_pool
from tests.support.pools import REGISTRY, command, pool_of, ranked, scores, simulated_models, tsv_rows

SEARCH = REGISTRY.source_of("gdt-ts").name
GDT = Needs(("gdt-ts",))


def test_a_new_model_costs_its_own_pairs_only():
    target, models = simulated_models(models=21, residues=60)
    pool = pool_of(target, models[:20])
    ranked(pool)
    assert pool.engine.runner.pairs[SEARCH] == 20 * 21 // 2
    pool.update(models[20:])
    assert (pool.pending(GDT), len(pool.ready(GDT))) == (21, 20)
    for method in ("refall", "pcons", "3jac", "selcon-band"):
        ranked(pool, method)
    assert pool.engine.runner.pairs[SEARCH] == 21 * 22 // 2


def test_growing_across_tiles_gives_the_matrix_of_one_batch():
    target, models = simulated_models(models=TILE + 20, residues=20)
    pool = pool_of(target, [])
    for start, stop in [(0, 3), (3, TILE - 1), (TILE - 1, TILE + 1), (TILE + 1, len(models))]:
        pool.update(models[start:stop])
        pool.fill(GDT)
    direct = pool.engine.compare(target, models, models, ["gdt-ts"])["gdt-ts"]
    np.testing.assert_array_equal(pool.matrix("gdt-ts", np.arange(len(models))), direct)


def test_an_interrupted_run_goes_on_where_it_stopped(tmp_path):
    target, models = simulated_models(models=120, residues=120)
    done = []

    def interrupt(pairs):
        done.append(pairs)
        if len(done) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pool_of(target, models, store=open_checkpoint(tmp_path, target, models)).fill(GDT, interrupt)
    resumed = pool_of(target, models, store=open_checkpoint(tmp_path, target, models))
    assert scores(ranked(resumed, "pcons")) == scores(ranked(pool_of(target, models), "pcons"))
    assert 0 < resumed.engine.runner.pairs[SEARCH] == 120 * 121 // 2 - sum(done)


def test_a_new_version_recomputes_only_that_plugin(tmp_path, monkeypatch):
    target, models = simulated_models(models=6, residues=40)
    both = Needs(("gdt-ts", "lddt"))
    pool_of(target, models, store=open_checkpoint(tmp_path, target, models)).fill(both)
    monkeypatch.setattr(REGISTRY.source_of("lddt"), "version", "next")
    reopened = pool_of(target, models, store=open_checkpoint(tmp_path, target, models))
    assert (reopened.pending(GDT), reopened.pending(Needs(("lddt",)))) == (0, 21)


def test_an_edited_plugin_is_computed_again_and_its_neighbour_is_not(tmp_path):
    source = """
from metaserver.hookspecs import Quality, hookimpl

def note(name):
    with open({log!r}, "a") as log:
        print(name, file=log)

class One(Quality):
    name = "one"
    def judge(self, model, target):
        note("one")
        return {value}

class Other(Quality):
    name = "other"
    def judge(self, model, target):
        note("other")
        return 1.0

@hookimpl
def register_qualities(register):
    register(One())
    register(Other())
"""
    models, log = simulated_pool(models=2, residues=20).write(tmp_path / "models"), tmp_path / "log"
    (tmp_path / "plugins").mkdir()

    def run(value):
        log.write_text("")
        (tmp_path / "plugins" / "mine.py").write_text(source.format(log=str(log), value=value))
        options = ["--plugins", tmp_path / "plugins", "--checkpoint", tmp_path / "kept", "--format=tsv"]
        rows = tsv_rows(command("rank", models, "--score=one", "--score=other", *options).stdout)
        return float(rows[0]["one"]), set(log.read_text().split())

    assert run("0.25") == (0.25, {"one", "other"})
    assert run("0.5") == (0.5, {"one"})
    assert run("0.25  # as before") == (0.25, set())


def test_a_masked_model_has_no_row_and_no_vote():
    target, models = simulated_models(models=8, residues=60)
    pool = pool_of(target, models)
    ranked(pool)
    pool.update(masked=[2])
    assert scores(ranked(pool)) == scores(ranked(pool_of(target, models[:2] + models[3:])))


@pytest.mark.parametrize("copies", [1, 2])
def test_every_method_works_on_every_similarity(copies):
    target, models = simulated_models(models=8, residues=112, copies=copies)
    pool = pool_of(target, models)
    for method in REGISTRY.methods:
        for name, measure in REGISTRY.measures.items():
            low_cutoff = {"cutoff": 0} if "cutoff" in REGISTRY.methods[method].parameters.model_fields else {}
            ranking = ranked(pool, method, similarity=name, **low_cutoff)
            if measure.applies_to(target):
                assert ranking.entries[0].score > ranking.entries[-1].score >= 0, (method, name)
            else:
                assert [entry.score for entry in ranking.entries] == [None] * 8


def test_a_fragment_does_not_win_on_rmsd():
    target, models = simulated_models(models=8)
    ca = models[0].ca.copy()
    ca[10:] = np.nan
    ranking = ranked(pool_of(target, [replace(models[0], ca=ca, cb=ca), *models[1:]]), similarity="rmsd")
    assert ranking.entries[-1].position == 0


def test_a_range_ignores_what_lies_outside_it():
    target, models = simulated_models(models=8)
    ca = models[0].ca.copy()
    ca[60:] += np.random.default_rng(0).normal(0, 20, ca[60:].shape)
    intact, wrecked = (
        pool_of(target, models),
        pool_of(target, [replace(models[0], ca=ca, cb=ca), *models[1:]]),
    )
    assert ranked(wrecked).entries[-1].position == 0
    assert scores(ranked(wrecked.within("1-60"))) == scores(ranked(intact.within(" 31-60, 1–30 ")))
    assert intact.within("31-60,1-30") is intact.within("1-60")
    assert intact.within("1-60").target.sequence == target.sequence[:60]


def test_a_range_of_one_chain_applies_to_its_equal_copies():
    target, models = simulated_models(models=3, residues=50, copies=2)
    part = pool_of(target, models).within("B:11-30")
    assert (part.target.stoichiometry, part.region.residues.tolist()) == (
        "A2",
        [*range(10, 30), *range(60, 80)],
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0-10", "from 1 to 50"),
        ("20-10", "from 1 to 50"),
        ("1-51", "from 1 to 50"),
        ("5-6", "at least 3"),
        ("B:1-9", "no chain B"),
        ("1..9", "write it as"),
        ("1-9,", "write it as"),
    ],
)
def test_a_bad_range_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        pool_of(*simulated_models(models=2, residues=50)).within(text)


def test_a_snapshots_revision_grows_with_whatever_changes_a_ranking():
    target, models = simulated_models(models=4, residues=30)
    pool, seen = pool_of(target, models[:3]), []
    for change in (
        lambda: None,
        lambda: pool.fill(GDT),
        lambda: pool.update(models[3:]),
        lambda: pool.update(masked=[0]),
        lambda: pool.fill(GDT),
    ):
        change()
        seen.append(pool.snapshot(GDT))
        assert pool.snapshot(GDT).revision == seen[-1].revision
    assert [(len(each.names), len(each.ready), each.pending) for each in seen] == [
        (3, 0, 6),
        (3, 3, 0),
        (4, 3, 4),
        (3, 2, 4),
        (3, 3, 0),
    ]
    revisions = [each.revision for each in [*seen, pool_of(target, []).snapshot(GDT)]]
    assert revisions.pop(2) == revisions[1]  # a model that isn't ready changes nothing yet
    assert revisions == sorted(set(revisions))
    assert pool.within("1-20").revision == pool.revision


def test_a_pool_passes_over_the_pairs_that_a_larger_successor_has_stored(tmp_path):
    target, models = simulated_models(models=6, residues=40)
    store = open_checkpoint(tmp_path, target, models)
    earlier, later = (pool_of(target, some, store=store) for some in ([], models))
    later.fill(GDT)
    assert earlier.pending(GDT) == 0
    earlier.update(models)
    assert scores(ranked(earlier, "refall")) == scores(ranked(later, "refall"))


def test_a_failure_while_pairs_are_loaded_leaves_the_file_to_other_threads(tmp_path, monkeypatch):
    target, models = simulated_models(models=6, residues=40)
    store = open_checkpoint(tmp_path, target, models)
    pool_of(target, models, store=store).fill(GDT)
    monkeypatch.setattr(PairTable, "put", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError) as _kept_as_a_log_would:
        pool_of(target, models, store=store).pending(GDT)
    other = threading.Thread(target=store.has_qualities, args=["reported"], daemon=True)
    other.start()
    other.join(30)
    assert not other.is_alive()
