"""What must hold for any pool."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from metaserver.scoring.pool import Needs
from metaserver.structures.files import RawFile
from metaserver.structures.reading import find_predictions, map_predictions
from metaserver.testing.pools import simulated_pool
from tests.support.pools import REGISTRY, pool_of, ranked, scores, simulated_models

MOTION_TOLERANCE = 0.005  # on a model's score; float32 rounding can steer the search to another local best
quickly = settings(max_examples=20, deadline=None, derandomize=True, database=None)
methods = st.sampled_from(sorted(REGISTRY.methods))


@st.composite
def pools(draw):
    """Two to ten models, some with a stretch missing, of a monomer or a trimer."""
    target, models = simulated_models(
        models=draw(st.integers(2, 10)),
        servers=draw(st.integers(1, 4)),
        residues=draw(st.integers(60, 130)),
        copies=draw(st.sampled_from([1, 1, 3])),
        seed=draw(st.integers(0, 1000)),
    )
    for index in draw(st.sets(st.integers(0, len(models) - 1), max_size=2)):
        ca, cb = models[index].ca.copy(), models[index].cb.copy()
        start = draw(st.integers(0, target.length - 1))
        ca[start : start + 25] = cb[start : start + 25] = np.nan
        models[index] = replace(models[index], ca=ca, cb=cb)
    return target, models


@quickly
@given(pools(), methods, st.randoms(use_true_random=False), st.integers(1, 4))
def test_arrival_order_batching_and_threads_change_no_score(pool, method, random, threads):
    target, models = pool
    arriving = random.sample(models, len(models))
    growing = pool_of(target, [], threads)
    while arriving:
        count = random.randint(1, len(arriving))
        growing.update(arriving[:count])
        arriving = arriving[count:]
        ranking = ranked(growing, method)
    assert scores(ranking) == scores(ranked(pool_of(target, models, 1), method))


@quickly
@given(pools(), st.sampled_from(sorted(REGISTRY.measures)))
def test_similarities_are_symmetric_and_in_range(pool, name):
    target, models = pool
    measure = REGISTRY.measures[name]
    matrix = pool_of(target, []).engine.compare(target, models, list(models), [name])[name]
    halved = pool_of(target, []).engine.compare(target, models, models, [name])[name]
    np.testing.assert_array_equal(matrix, halved)
    np.testing.assert_array_equal(matrix, matrix.T)
    values = matrix[~np.isnan(matrix)]
    assert ((measure.low <= values) & (values <= min(measure.high, target.length))).all()
    assert values.size == matrix.size or measure.may_be_blank


@quickly
@given(
    pools(),
    st.sampled_from(["gdt-ts", "tm-score", "s-score", "lddt", "q-score", "rmsd"]),
    st.integers(0, 1000),
)
def test_rigid_motion_changes_no_score_beyond_the_tolerance(pool, similarity, seed):
    target, models = pool
    random = np.random.default_rng(seed)

    def moved(model):
        turn, shift = Rotation.random(rng=random).as_matrix(), random.uniform(-500, 500, 3)
        ca, cb = ((atoms @ turn.T + shift).astype(np.float32) for atoms in (model.ca, model.cb))
        return replace(model, ca=ca, cb=cb)

    before, after = (
        dict(scores(ranked(pool_of(target, each), similarity=similarity)))
        for each in (models, list(map(moved, models)))
    )
    assert after == pytest.approx(before, abs=MOTION_TOLERANCE)


@quickly
@given(st.lists(st.integers(-200, 5000), min_size=4, max_size=4))
def test_renumbering_changes_no_score(offsets):
    simulated = simulated_pool(models=4, residues=70)

    def renumbered(file, offset):
        lines = [
            f"{line[:22]}{int(line[22:26]) + offset:4d}{line[26:]}" if line.startswith("ATOM") else line
            for line in file.content.decode().splitlines()
        ]
        return RawFile(file.path, "\n".join([*lines, ""]).encode())

    def matrix(files):
        pool = pool_of(
            simulated.target, map_predictions(find_predictions(files).predictions, simulated.target).models
        )
        pool.fill(Needs(("gdt-ts",)))
        return pool.matrix("gdt-ts", np.array(list(pool.names)))

    np.testing.assert_array_equal(matrix(map(renumbered, simulated.files, offsets)), matrix(simulated.files))
