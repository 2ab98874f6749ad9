"""lDDT, Q and RMSD on worked examples and awkward batches."""

import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from metaserver.testing.backbones import backbone
from metaserver_plugins.similarity.distances import Lddt, QScore
from metaserver_plugins.similarity.rmsd import Rmsd
from tests.support.batches import batch

LDDT, Q_SCORE, RMSD = Lddt(), QScore(), Rmsd()
GAP = [np.nan] * 3
every_similarity = pytest.mark.parametrize("similarity", [LDDT, Q_SCORE, RMSD], ids=lambda each: each.name)


def scores(similarity, *arguments, **options):
    return similarity.compare(batch(*arguments, **options))[similarity.name]


def score(similarity, first, second, **options):
    return scores(similarity, [first, second], **options).item()


def on_a_line(*positions):
    return [GAP if x is None else [x, 0, 0] for x in positions]


def protein(residues=120):
    return backbone(residues).atoms[:, 1]


def keeping(model, residues):
    fragment = np.full_like(model, np.nan)
    fragment[residues] = model[residues]
    return fragment


def gappy_pool(models=37, residues=75):
    random = np.random.default_rng(0)
    noise = random.normal(size=(models, residues, 3)) * np.geomspace(0.001, 5, models)[:, None, None]
    pool = protein(residues) + noise
    pool[::3][random.random(pool[::3].shape[:2]) < 0.3] = np.nan
    return pool.astype(np.float32)


def test_q_of_a_worked_example():
    # The distances 3, 4 and 5 become 3, 5 and √34.
    first, second = [[0, 0, 0], [3, 0, 0], [0, 4, 0]], [[0, 0, 0], [3, 0, 0], [0, 5, 0]]
    expected = (1 + math.exp(-1) + math.exp(-((34**0.5 - 5) ** 2))) / 3
    assert score(Q_SCORE, first, second) == pytest.approx(expected, abs=1e-5)

    first, second = [*first, [9, 9, 9], GAP], [*second, GAP, GAP]
    assert score(Q_SCORE, first, second) == pytest.approx(expected * 3 / 5, abs=1e-5)
    assert score(Q_SCORE, second, first, against_native=True) == pytest.approx(expected * 3 / 4, abs=1e-5)


def test_q_follows_its_definition_with_gaps():
    pool = gappy_pool()
    first, second = np.tril_indices(len(pool))
    shared = ~np.isnan(pool[first, :, 0] + pool[second, :, 0])
    expected = [
        np.exp(-((pdist(pool[a, both]) - pdist(pool[b, both])) ** 2)).mean() * both.mean()
        for a, b, both in zip(first, second, shared, strict=True)
    ]
    assert scores(Q_SCORE, pool, first, second) == pytest.approx(expected, abs=1e-5)


def test_lddt_of_a_worked_example():
    # The first has contacts 1-2 and 2-3, off by 0.75 and 3 Å: 3 + 1 of 8 thresholds are met.
    # The second has 1-3 as well, off by 3.75 Å: 3 + 1 + 1 of 12.
    first, second = on_a_line(0, 6, 16), on_a_line(0, 5.25, 12.25)
    assert score(LDDT, second, first, against_native=True) == pytest.approx(4 / 8)
    assert score(LDDT, first, second, against_native=True) == pytest.approx(5 / 12)
    assert score(LDDT, first, second) == pytest.approx((4 / 8 + 5 / 12) / 2)
    local = LDDT.per_residue(batch([first, second]), "lddt")[0]
    assert local == pytest.approx([(3 / 4 + 4 / 8) / 2, 4 / 8, (1 / 4 + 2 / 8) / 2])


def test_lddt_loses_the_distances_that_a_model_lacks():
    whole, part = on_a_line(0, 4, 8, 12), on_a_line(0, 4, 8, None)
    assert score(LDDT, part, whole, against_native=True) == pytest.approx(3 / 6)
    assert score(LDDT, whole, part, against_native=True) == 1
    assert score(LDDT, whole, part) == pytest.approx((3 / 6 + 1 * 3 / 4) / 2)


def test_local_lddt_marks_gaps_and_lone_residues():
    first, second = on_a_line(0, 4, 8, None, 90), on_a_line(0, 4, None, 12, 90)
    for against_native in (False, True):
        local = LDDT.per_residue(batch([first, second], against_native=against_native), "lddt")
        np.testing.assert_array_equal(local, [[0.5, 0.5, 0, np.nan, np.nan]])


@pytest.mark.parametrize("similarity", [LDDT, Q_SCORE])
def test_a_perfect_fragment_earns_no_more_than_its_coverage(similarity):
    whole = protein()
    fragment = keeping(whole, slice(30, 42))
    assert 0.05 < score(similarity, fragment, whole) <= 0.1 + 1e-6
    assert score(similarity, fragment, fragment) == pytest.approx(0.1)


@pytest.mark.parametrize(("similarity", "perfect"), [(LDDT, 1), (Q_SCORE, 1), (RMSD, 0)])
@pytest.mark.parametrize("model", [protein(), protein() + 900, on_a_line(*np.arange(300) * 3.8)])
def test_a_moved_copy_is_perfect(similarity, perfect, model):
    moved = Rotation.from_rotvec([1, 2, 0.5]).apply(model) + 40
    assert score(similarity, model, model) == pytest.approx(perfect, abs=1e-4)
    assert score(similarity, model, moved) == pytest.approx(perfect, abs=1e-3)


@pytest.mark.parametrize("against_native", [False, True])
def test_models_that_share_nothing(against_native):
    whole = protein()
    models = [
        keeping(whole, slice(60)),
        keeping(whole, slice(60, None)),
        keeping(whole, []),
        keeping(whole, [70]),
    ]
    pairs = {"first": [0, 0, 2, 2, 0], "second": [1, 2, 0, 2, 3], "against_native": against_native}
    assert scores(LDDT, models, **pairs).tolist() == scores(Q_SCORE, models, **pairs).tolist() == [0] * 5
    assert np.isnan(scores(RMSD, models, **pairs)).all()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (on_a_line(5, None), on_a_line(70, 3), 0),
        (on_a_line(0, 4), [[7, 0, 0], [7, 6, 0]], 1),
        (on_a_line(-3, 0, 3), on_a_line(0, 0, 0), 6**0.5),
        # No rotation undoes the mirror image of an octahedron: two of its six corners stay 2 Å off.
        ([*np.eye(3), *-np.eye(3)], [*-np.eye(3), *np.eye(3)], (8 / 6) ** 0.5),
    ],
)
def test_rmsd_of_degenerate_shapes(first, second, expected):
    assert score(RMSD, first, second) == pytest.approx(expected, abs=1e-4)


def test_rmsd_becomes_a_similarity():
    (measure,) = RMSD.measures
    similarities = measure.to_similarity(np.float32([0, 5, 15, np.nan]), 125)
    np.testing.assert_allclose(similarities, [1, 0.5, 0.1, np.nan], rtol=1e-6)


@every_similarity
def test_a_pair_has_the_same_bits_in_any_batch(similarity):
    pool, random = gappy_pool(), np.random.default_rng(1)
    first, second = np.indices((len(pool),) * 2).reshape(2, -1)
    together = scores(similarity, pool, first, second)
    assert together.dtype == np.float32

    alone = [score(similarity, pool[a], pool[b]) for a, b in zip(first[::7], second[::7], strict=True)]
    assert alone == together[::7].tolist()
    for size in (0, 3, 50, 900):
        chosen, order = random.choice(len(first), size), random.permutation(len(pool))
        place = np.argsort(order)
        shuffled = scores(similarity, pool[order], place[first[chosen]], place[second[chosen]])
        np.testing.assert_array_equal(shuffled, together[chosen])


@every_similarity
def test_threads_do_not_disturb_each_other(similarity):
    pool = gappy_pool(100)
    jobs = [(pool[start:], *np.tril_indices(len(pool) - start)) for start in range(8)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda job: scores(similarity, *job), jobs))
    for job, result in zip(jobs, results, strict=True):
        np.testing.assert_array_equal(result, scores(similarity, *job))


@pytest.mark.parametrize(("similarity", "perfect"), [(LDDT, 1), (Q_SCORE, 1), (RMSD, 0)])
def test_ten_thousand_residues_need_no_distance_matrix(similarity, perfect):
    giant = np.indices((10, 25, 40)).reshape(3, -1).T * 5.1
    score(similarity, giant[:5], giant[:5])  # the compiler's memory doesn't count
    tracemalloc.start()
    try:
        value = score(similarity, giant, giant)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert value == pytest.approx(perfect, abs=1e-5)
    assert peak < 30e6
