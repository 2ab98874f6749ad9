from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import metaserver
from metaserver.scoring.context import RankingContext
from metaserver.scoring.interfaces import chain_pair_consensus
from metaserver.scoring.local import local_consensus
from metaserver.scoring.method_spec import resolve_method
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import rank
from metaserver.scoring.stack import Stack
from metaserver.structures.reading import read_paths
from metaserver.testing.pools import simulated_pool
from tests.support.outside import unpacked


def ranked(target, models, engine):
    spec = resolve_method(engine.registry, RankingContext(), target, "refall", {"similarity": "qs-score"})
    return rank(Pool(target, models, engine), spec)


def without_chain(model, chain, server):
    gap = np.zeros_like(model.ca)
    gap[chain.span] = np.nan
    prediction = replace(model.prediction, name=server, server=server, path=server)
    return replace(model, prediction=prediction, ca=model.ca + gap, cb=model.cb + gap)


def test_each_interface_gets_the_share_of_references_that_have_it(engine, tmp_path):
    reading = read_paths([simulated_pool(1, residues=60, copies=3).write(tmp_path)])
    target, (model,) = reading.target, reading.models
    twins = [replace(model, prediction=replace(model.prediction, name=name, server=name)) for name in "xyz"]
    ranking = ranked(target, [model, *twins, without_chain(model, target.chains[2], "dimer")], engine)
    whole, dimer = chain_pair_consensus(ranking, [ranking.by_position[0], ranking.by_position[4]])
    a, b, c = model.chain_ids
    assert whole == pytest.approx({(a, b): 1, (a, c): 3 / 4, (b, c): 3 / 4}, abs=1e-3)
    assert dimer == pytest.approx({(a, b): 1}, abs=1e-3)


@pytest.mark.parametrize(("models", "copies"), [(3, 1), (1, 2)])
def test_a_single_chain_or_a_lone_model_has_no_interface_consensus(models, copies, engine, tmp_path):
    reading = read_paths([simulated_pool(models, residues=40, copies=copies).write(tmp_path)])
    ranking = ranked(reading.target, reading.models, engine)
    assert chain_pair_consensus(ranking, ranking.entries) == [{}] * models


def test_a_dimers_only_interface_scores_as_the_whole_does(engine, tmp_path):
    reading = read_paths([simulated_pool(8, residues=60, copies=2).write(tmp_path)])
    ranking = ranked(reading.target, reading.models, engine)
    for entry, interfaces in zip(
        ranking.entries, chain_pair_consensus(ranking, ranking.entries), strict=True
    ):
        others = [other.model for other in ranking.entries if other.server != entry.server]
        scores = engine.compare(reading.target, [entry.model], others, ["qs-score"])["qs-score"]
        assert sum(interfaces.values()) == pytest.approx(scores.mean(), abs=1e-5)


def test_an_interface_residue_gets_the_share_of_references_that_agree(trimers, engine):
    target = trimers.target
    ranking = ranked(target, trimers.models[::8], engine)
    leader = ranking.entries[0]
    stack = Stack.of(
        target, [leader.model, *(each.model for each in ranking.entries if each.server != leader.server)]
    )
    everyone = np.arange(len(stack.cb))
    rows = stack.residue_mappings(stack.chain_mappings(np.zeros_like(everyone), everyone))
    chain_of = np.arange(target.length) // len(target.chains[0].sequence)
    own, *others = (
        ((cdist(cb, cb) < 8) & (chain_of[:, None] != chain_of)).any(axis=1)
        for cb in stack.cb[everyone[:, None], rows]
    )
    (shares,) = local_consensus(ranking, [leader], "qs-score")
    assert 0 < own.sum() < target.length
    np.testing.assert_allclose(shares, np.where(own, np.mean(others, axis=0), np.nan), atol=1e-6)


def test_a_trace_gets_no_score_that_needs_side_chains(tmp_path):
    whole, other = sorted(unpacked("data/complexes/H1140.tar.xz").rglob("models/*.pdb"))[:2]
    trace = tmp_path / "trace.pdb"
    trace.write_text("".join(line for line in other.read_text().splitlines(True) if line[12:16] == " CA "))
    pool = metaserver.load_pool(whole, trace)
    for measure in ("dockq", "ics", "ips"):
        assert np.isnan(pool.matrix(measure)).tolist() == [[False, True], [True, True]]
    assert not np.isnan(pool.matrix("pose")).any()
