from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from metaserver.geometry.interfaces.contacts import ResiduePairs
from metaserver.geometry.interfaces.neighbours import interface_residues
from metaserver.geometry.interfaces.qs_score import qs_scores, qs_scores_by_chain_pair
from tests.support.assemblies import disturbed, ring

STARTS = np.array([0, 37, 80, 81, 160])
CHAIN_OF = np.repeat(np.arange(4), np.diff(STARTS))
FIRST, SECOND = np.indices((4, 4)).reshape(2, -1)


@pytest.fixture(scope="module")
def models():
    """Cα and Cβ of four models with gaps, the last of which lacks a chain."""
    random = np.random.default_rng(0)
    ca = np.array([disturbed(ring(4), random).reshape(-1, 3) for _ in range(4)], np.float32)
    ca[random.random(ca.shape[:2]) < 0.1] = ca[3, :37] = np.nan
    return ca, ca + random.normal(size=ca.shape).astype(np.float32)


def by_definition(first, second, between):
    """Equation 1 of Bertoni et al. 2017, with OpenStructure's weights."""
    one, other = (np.nan_to_num(cdist(points, points)[between], nan=99) for points in (first, second))
    nearer = np.minimum(one, other)
    weights = np.exp(-2 * (np.maximum(nearer - 5, 0) / 4.28) ** 2) * (nearer < 12)
    likeness = (1 - abs(one - other) / 12) * (np.maximum(one, other) < 12)
    return weights @ likeness / weights.sum() if weights.any() else np.nan


def test_qs_score_follows_its_definition(models):
    ca, cb = models
    between = CHAIN_OF[:, None] < CHAIN_OF
    expected = [by_definition(cb[one], cb[other], between) for one, other in zip(FIRST, SECOND, strict=True)]
    scores = qs_scores(ca, cb, FIRST, SECOND, STARTS)
    assert scores == pytest.approx(expected, abs=1e-4)
    assert (scores[FIRST == SECOND] == 1).all()


def test_each_chain_pair_has_a_score_of_its_own(models):
    ca, cb = models
    interfaces = [np.outer(one == CHAIN_OF, other == CHAIN_OF) for one, other in combinations(range(4), 2)]
    expected = [
        [by_definition(cb[one], cb[other], between) for between in interfaces]
        for one, other in zip(FIRST, SECOND, strict=True)
    ]
    np.testing.assert_allclose(qs_scores_by_chain_pair(ca, cb, FIRST, SECOND, STARTS), expected, atol=1e-4)


def test_it_is_blank_only_where_neither_model_has_an_interface(models):
    together = models[0][0]
    apart = together + 100 * CHAIN_OF[:, None]
    ca = np.array([together, apart], np.float32)
    scores = qs_scores(ca, ca, np.array([0, 1, 1]), np.array([1, 0, 1]), STARTS)
    np.testing.assert_array_equal(scores, [0, 0, np.nan])


def test_a_ca_only_model_matches_its_full_twin(models):
    ca, cb = models
    assert qs_scores(ca[[0, 0]], np.array([cb[0], ca[0]]), np.array([0]), np.array([1]), STARTS) == 1


def test_a_pair_scores_alike_in_any_batch(models):
    ca, cb = models
    alone = [
        qs_scores(ca[[other, one]], cb[[other, one]], np.array([1]), np.array([0]), STARTS)[0]
        for one, other in zip(FIRST, SECOND, strict=True)
    ]
    assert qs_scores(ca, cb, FIRST, SECOND, STARTS).tolist() == alone


def test_interface_residues_lie_within_8_angstroms_of_another_chain(models):
    _, cb = models
    expected = [((cdist(points, points) < 8) & (CHAIN_OF[:, None] != CHAIN_OF)).any(axis=1) for points in cb]
    np.testing.assert_array_equal(
        interface_residues(cb, STARTS, np.full((len(STARTS) - 1,) * 2, 8.0)), expected
    )


@pytest.mark.parametrize("spread", [3, 30], ids=["collapsed", "loose"])
def test_near_residues_are_those_that_trying_every_atom_finds(spread):
    """Three chains of residues with two atoms each. Collapsed, they have far more pairs than is usual."""
    random, chain_starts = np.random.default_rng(0), np.array([0, 37, 40, 90])
    atoms = (random.normal(0, spread, (2, 90, 1, 3)) + random.normal(size=(2, 90, 2, 3))).astype(np.float32)
    atoms[random.random((2, 90, 2)) < 0.1] = np.nan
    near = ResiduePairs.find(atoms.reshape(2, -1, 3), 2 * np.arange(91), chain_starts, 12)

    distances = np.linalg.norm(atoms[:, :, None, :, None] - atoms[:, None, :, None], axis=-1)
    chains = np.repeat(range(3), np.diff(chain_starts))
    expected = np.argwhere((distances < 12).any(axis=(3, 4)) & (chains[:, None] < chains))
    assert len(expected) > 20
    assert sorted(np.column_stack([near.models, near.lower, near.upper]).tolist()) == expected.tolist()
