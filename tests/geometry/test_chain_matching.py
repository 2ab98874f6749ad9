import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist

from metaserver.geometry.chain_matching import match_chains
from metaserver.geometry.chain_matching.assignment import new_assignment, solve
from tests.support.assemblies import RESIDUES, cage, disturbed, filament, ring, shuffled_order, without

ASSEMBLIES = {
    "ring of 3": (ring(3), [3]),
    "ring of 6": (ring(6), [6]),
    "ring of 12": (ring(12), [12]),
    "ring of 24": (ring(24), [24]),
    "cage of 12": (cage(12), [12]),
    "cage of 24": (cage(24), [24]),
    "cage of 60": (cage(60), [60]),
    "filament of 12": (filament(12), [12]),
    "filament of 24": (filament(24), [24]),
    "A6B6": (np.concatenate([ring(6), ring(6, seed=1, height=15)]), [6, 6]),
    "A12B12": (np.concatenate([ring(12), ring(12, seed=1, height=15)]), [12, 12]),
    "A2B1": (np.concatenate([ring(3)[:2], ring(3, seed=1)[2:]]), [2, 1]),
}


def subunits_of(copies):
    return np.repeat(np.arange(len(copies)), copies)


def match(models, first, second, copies):
    starts = np.arange(sum(copies) + 1) * RESIDUES
    ca = np.array(models, np.float32).reshape(len(models), -1, 3)
    return match_chains(ca, np.array(first), np.array(second), starts, subunits_of(copies))


def assert_order_is_recovered(ideal, first, second, copies, random):
    """The mapping may differ from the true one by a symmetry of the ideal assembly, and by nothing else."""
    subunits = subunits_of(copies)
    one, other = shuffled_order(subunits, random), shuffled_order(subunits, random)
    (mapping,) = match([first[one], second[other]], [0], [1], copies)
    assert sorted(mapping) == list(range(len(subunits)))
    assert (subunits[mapping] == subunits).all()
    mapped = other[mapping]
    has_first, has_second = (~np.isnan(chains).all(axis=(1, 2)) for chains in (first[one], second[mapped]))
    both = has_first & has_second
    assert both.sum() == min(has_first.sum(), has_second.sum())
    distances = [pdist(ideal[chains[both], :4].reshape(-1, 3)) for chains in (one, mapped)]
    np.testing.assert_allclose(*distances, atol=1e-6)


@pytest.mark.parametrize("name", ASSEMBLIES)
@pytest.mark.parametrize("seed", range(3))
def test_noisy_assemblies_are_matched(name, seed):
    chains, copies = ASSEMBLIES[name]
    random = np.random.default_rng(seed)
    assert_order_is_recovered(chains, disturbed(chains, random), disturbed(chains, random), copies, random)


@pytest.mark.parametrize("name", [name for name, (chains, _) in ASSEMBLIES.items() if len(chains) >= 12])
@pytest.mark.parametrize("missing", [(0, 2), (2, 0), (2, 2), (1, 3)])
def test_missing_chains_and_residues_mislead_nothing(name, missing):
    chains, copies = ASSEMBLIES[name]
    random = np.random.default_rng(sum(missing))
    gaps = random.permutation(len(chains))
    first, second = (without(disturbed(chains, random, 0.3), gaps[:count]) for count in missing)
    first[random.random(first.shape[:2]) < 0.1] = np.nan
    assert_order_is_recovered(chains, first, second, copies, random)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param(ring(24), ring(24, closure=0.6), id="opened ring"),
        pytest.param(ring(12, closure=0.7), ring(12, closure=0.3), id="bent filament"),
        pytest.param(filament(24), filament(24, twist=56), id="twisted filament"),
        pytest.param(ring(12), ring(12) + (np.arange(12) == 4)[:, None, None] * 300, id="stray chain"),
        pytest.param(ring(24), ring(24) + (np.arange(24) < 12)[:, None, None] * 80, id="halves apart"),
    ],
)
def test_assemblies_that_no_superposition_fits_are_matched(first, second):
    random = np.random.default_rng(0)
    assert_order_is_recovered(first, first, disturbed(second, random, 0.3), [len(first)], random)


@pytest.mark.parametrize("name", ASSEMBLIES)
def test_the_order_of_chains_has_no_say(name):
    chains, copies = ASSEMBLIES[name]
    random = np.random.default_rng(1)
    first, second = disturbed(chains, random, 3), disturbed(chains, random, 3)
    one, other = (shuffled_order(subunits_of(copies), random) for _ in range(2))
    plain, shuffled = match([first, second, first[one], second[other]], [0, 2], [1, 3], copies)
    assert other[shuffled].tolist() == plain[one].tolist()


def test_a_pair_is_matched_alike_in_any_batch():
    random = np.random.default_rng(2)
    models = [disturbed(cage(12), random, 4) for _ in range(5)]
    first, second = np.indices((5, 5)).reshape(2, -1)
    together = match(models, first, second, [12])
    for pair, (one, other) in enumerate(zip(first, second, strict=True)):
        alone = np.arange(12) if one == other else match([models[other], models[one]], [1], [0], [12])[0]
        assert together[pair].tolist() == alone.tolist()


@pytest.mark.parametrize("copies", [2, 12])
def test_models_with_nothing_in_common_still_get_a_permutation(copies):
    head, tail = ring(copies), ring(copies)
    head[:, 20:] = tail[:, :20] = np.nan
    models = [head, tail, without(head, slice(None)), np.zeros_like(head), ring(copies) * 1e30]
    for mapping in match(models, *np.indices((5, 5)).reshape(2, -1), [copies]):
        assert sorted(mapping) == list(range(copies))


@pytest.mark.parametrize("size", [1, 2, 5, 24])
def test_assignments_are_as_cheap_as_scipys(size):
    for costs in np.random.default_rng(size).random((50, size, size)):
        assignment = new_assignment(costs)
        solve(assignment)
        assert assignment.column_of.tolist() == linear_sum_assignment(costs)[1].tolist()


def count_mismatched(chains, copies, noise, trials=40):
    mismatched = 0
    for random in map(np.random.default_rng, range(trials)):
        first, second = disturbed(chains, random, noise), disturbed(chains, random, noise)
        try:
            assert_order_is_recovered(chains, first, second, copies, random)
        except AssertionError:
            mismatched += 1
    return mismatched


@pytest.mark.parametrize("name", [name for name, (chains, _) in ASSEMBLIES.items() if len(chains) >= 12])
def test_noise_of_3_angstroms_misleads_no_large_assembly(name):
    assert count_mismatched(*ASSEMBLIES[name], noise=3) == 0


def test_a_long_filament_is_not_matched_out_of_register():
    assert count_mismatched(filament(60), [60], noise=3) == 0


def test_a_filament_is_seldom_mismatched_even_where_neighbours_trade_places():
    """At 5 Å a chain moves about as far as its neighbour lies, and the lowest RMSD is often wrong."""
    assert count_mismatched(*ASSEMBLIES["filament of 24"], noise=5) <= 4


WITH_A_STRAY = ASSEMBLIES | {
    "A2B2": (np.concatenate([ring(2), ring(2, seed=1, height=15)]), [2, 2]),
    "filament of 6": (filament(6), [6]),
    "filament of 60": (filament(60), [60]),
}


def with_a_stray(chains, stray, distance, random):
    chains, direction = chains.copy(), random.normal(size=3)
    chains[stray] += distance * direction / np.linalg.norm(direction)
    return chains


@pytest.mark.parametrize("name", WITH_A_STRAY)
@pytest.mark.parametrize("distance", [60, 150, 1000])
@pytest.mark.parametrize("moved", [0, 1])
def test_a_stray_chain_leaves_the_others_matched(name, distance, moved):
    chains, copies = WITH_A_STRAY[name]
    for random in map(np.random.default_rng, range(10)):
        # Without an end, a filament would fit in either of two registers.
        stray = random.integers(1, len(chains) - 1) if "filament" in name else random.integers(len(chains))
        models = [chains, chains]
        models[moved] = with_a_stray(chains, stray, distance, random)
        assert_order_is_recovered(chains, *(disturbed(model, random) for model in models), copies, random)


@pytest.mark.parametrize("name", WITH_A_STRAY)
def test_the_order_of_chains_has_no_say_among_strays(name):
    chains, copies = WITH_A_STRAY[name]
    random = np.random.default_rng(1)
    first, second = (disturbed(with_a_stray(chains, stray, 500, random), random) for stray in (0, -1))
    one, other = (shuffled_order(subunits_of(copies), random) for _ in range(2))
    plain, shuffled = match([first, second, first[one], second[other]], [0, 2], [1, 3], copies)
    assert other[shuffled].tolist() == plain[one].tolist()
