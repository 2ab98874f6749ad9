"""The superposition scores on worked examples and awkward inputs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from metaserver.geometry.superposition import PairSearch, superpose
from metaserver.testing.backbones import backbone
from metaserver_plugins.similarity.superposition import Superposition
from tests.support.batches import batch

SUPERPOSITION = Superposition()
SHARES = ["gdt-ts", "gdt-ha", "tm-score", "maxsub", "s-score"]


def trace(length):
    return backbone(length).atoms[:, 1].astype(np.float64)


def moved(points, seed=0):
    return Rotation.random(rng=seed).apply(points) + np.array([30, -20, 10])


def line(length, direction=(1, 0, 0)):
    return np.outer(3.8 * np.arange(1, length + 1), direction)


def without(points, residues):
    points = points.copy()
    points[residues] = np.nan
    return points


def scores(first, second, **options):
    values = SUPERPOSITION.compare(batch([first, second], **options))
    return {name: value.item() for name, value in values.items()}


def matching(count, length, tolerance=1e-5):
    """The scores when `count` residues coincide and the others are nowhere near."""
    expected = dict.fromkeys(SHARES, count / length) | {"jury-count": count}
    return pytest.approx(expected, abs=tolerance, rel=tolerance)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 17, 119, 120, 2000, 10_000])
@pytest.mark.parametrize("against_native", [False, True])
def test_a_moved_copy_is_a_perfect_match(length, against_native):
    found = scores(trace(length), moved(trace(length)), against_native=against_native)
    assert found == matching(length, length)
    assert max(found[name] for name in SHARES) <= 1


def test_worked_example():
    """Two opposite corners of a cube move outwards by 3 Å, so the best fit leaves all in place."""
    cube = 20.0 * (np.indices((2, 2, 2)).reshape(3, 8).T - 0.5)
    core = np.concatenate([cube * size for size in (0.6, 0.7, 0.8, 0.9, 1)])
    stretched = core.copy()
    stretched[[-8, -1]] *= 1 + 3 / np.linalg.norm(core[-1])
    d0 = 1.24 * (40 - 15) ** (1 / 3) - 1.8
    assert scores(core, moved(stretched)) == pytest.approx(
        {
            "gdt-ts": (38 + 39 + 40 + 40) / 160,  # a shift of over 1 Å brings one corner within 2 Å
            "gdt-ha": (38 + 38 + 39 + 40) / 160,
            "tm-score": (38 + 2 / (1 + 9 / d0**2)) / 40,
            "maxsub": (38 + 2 / (1 + 9 / 3.5**2)) / 40,
            "s-score": (38 + 2 / (1 + 9 / 5)) / 40,
            "jury-count": 40,
        },
        abs=0.007,
    )


def test_three_residues():
    """Equilateral triangles whose corners lie 2 and 5 Å from the centre: at best all are 3 Å off."""
    angles = np.radians([0, 120, 240])
    triangle = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(3)])
    found = scores(2 * triangle, moved(5 * triangle))
    assert found["jury-count"] == 3
    assert found["maxsub"] == pytest.approx(1 / (1 + 9 / 3.5**2), abs=1e-4)


def test_a_mirror_image_is_no_match():
    assert scores(trace(150), trace(150) * [1, 1, -1])["gdt-ts"] < 0.4


@pytest.mark.parametrize("length", [2, 3, 50, 2000])
def test_collinear_atoms_match_in_any_direction(length):
    for other in line(length), line(length, (-1, 0, 0)), line(length, (0, 1, 0)), moved(line(length)):
        assert scores(line(length), other) == matching(length, length, 1e-4)
        assert scores(moved(line(length), 1), other) == matching(length, length, 1e-4)


def test_models_with_no_residue_in_common_score_nothing():
    head, tail = without(trace(60), slice(30, None)), without(trace(60), slice(30))
    assert scores(head, tail) == matching(0, 60)
    assert scores(head, np.full((60, 3), np.nan), against_native=True) == matching(0, 60)
    rotation, translation = superpose(head, tail)
    assert np.array_equal(rotation, np.eye(3))
    assert not translation.any()


@pytest.mark.parametrize("stray", [np.nan, np.inf, 9999.999, 1e30])
@pytest.mark.parametrize("axis", range(3))
def test_one_bad_coordinate_costs_one_residue(stray, axis):
    spoilt = trace(150)
    spoilt[70, axis] = stray
    assert scores(spoilt, moved(trace(150))) == matching(149, 150)


def test_models_far_from_the_origin():
    assert scores(trace(150) + 9000, moved(trace(150)) - 9000) == matching(150, 150)


def test_a_straight_tail_thousands_of_angstroms_long_does_not_mislead():
    domain = trace(150)
    tailed = np.concatenate([domain, domain[-1] + 100 + line(1000)])
    balled = np.concatenate([domain, domain[-1] - 100 + np.random.default_rng(0).normal(0, 20, (1000, 3))])
    assert scores(moved(tailed), balled) == matching(150, 1150, 0.002)
    assert scores(moved(tailed), without(balled, slice(150, None))) == matching(150, 1150, 1e-4)
    assert scores(moved(tailed), tailed) == matching(1150, 1150, 0.002)


@pytest.mark.parametrize(("length", "domain"), [(100, 60), (2000, 1100), (10_000, 5500)])
def test_the_larger_of_two_rigid_parts_is_found(length, domain):
    hinged = trace(length)
    hinged[domain:] = moved(hinged[domain:], 3) + 5000
    assert scores(trace(length), moved(hinged)) == matching(domain, length, 0.002)


def test_a_native_sets_the_length_and_d0():
    model = trace(200) + np.random.default_rng(0).normal(size=(200, 3))
    native = without(trace(200), slice(50, None))
    assert scores(native, native) == matching(50, 200)
    assert scores(native, native, against_native=True) == matching(50, 50)
    assert scores(model, native, against_native=True) == pytest.approx(
        scores(model[:50], native[:50], against_native=True), abs=0.005
    )


def test_superpose_lands_the_common_core_and_ignores_the_rest():
    fixed = without(trace(120), [0, 5])
    bent = trace(120)
    bent[90:] += 200
    mobile = without(moved(bent), [7])
    rotation, translation = superpose(mobile, fixed)
    assert np.nanmax(abs(mobile @ rotation.T + translation - fixed)[:90]) < 1e-3


@pytest.fixture(scope="module")
def pool():
    """All ordered pairs of twelve models, from near copies to wrecks, each with gaps of its own."""
    random = np.random.default_rng(0)
    models = [
        without(trace(131) + random.normal(0, noise, (131, 3)).cumsum(axis=0), random.random(131) < noise / 4)
        for noise in np.linspace(0, 2, 12)
    ]
    return batch(models, *np.indices((12, 12)).reshape(2, -1))


def test_a_pair_scores_the_same_in_any_batch_and_thread(pool):
    def alone(first, second):
        return scores(pool.ca[first], pool.ca[second])

    together = SUPERPOSITION.compare(pool)
    with ThreadPoolExecutor(4) as threads:
        singly = list(threads.map(alone, pool.first, pool.second))
    for name, values in together.items():
        assert values.tolist() == [found[name] for found in singly]


@pytest.mark.parametrize(("measure", "divisor"), [("jury-count", 1), ("s-score", 131)])
def test_residues_add_up_to_the_score(pool, measure, divisor):
    terms = SUPERPOSITION.per_residue(pool, measure)
    assert terms.dtype == np.float32
    assert np.nansum(terms, axis=1) / divisor == pytest.approx(SUPERPOSITION.compare(pool)[measure], abs=1e-5)


@pytest.mark.parametrize("measure", ["jury-count", "s-score"])
def test_a_residue_is_blank_if_the_model_lacks_it_and_zero_if_the_reference_does(measure):
    pair = batch([without(trace(9), [0, 1]), without(moved(trace(9)), [1, 2])])
    expected = [np.nan, np.nan, 0, 1, 1, 1, 1, 1, 1]
    assert SUPERPOSITION.per_residue(pair, measure)[0] == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_an_empty_batch():
    assert {values.shape for values in SUPERPOSITION.compare(batch([trace(9)], [], [])).values()} == {(0,)}


@pytest.mark.parametrize("index", [-1, 1])
def test_a_pair_outside_the_models_is_refused(index):
    with pytest.raises(IndexError, match="outside"):
        PairSearch([trace(9)], [0], [index], [9])
