"""The geometry check, and disordered tails, on coordinates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from metaserver.hookspecs import Target
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.target import Subunit
from metaserver.testing.backbones import backbone
from metaserver_plugins.quality.geometry import Geometry
from tests.support.pools import pool_of, ranked

CRYSTAL = backbone(None).atoms[:, 1]


def model_of(ca, plddt=None, name="model"):
    ca = np.array(ca, np.float32)
    return Model(
        prediction=Prediction(name=name, server=name, path=name, read=bytes),
        ca=ca,
        cb=ca,
        confidence=None if plddt is None else np.array(plddt, np.float32),
        numbers=np.arange(len(ca), dtype=np.int32),
        insertion_codes=np.zeros(len(ca), "S1"),
        chain_ids=("A",),
        target=target_of(len(ca)),
        source_rows=np.arange(len(ca), dtype=np.int32),
        copies=(1,),
    )


def target_of(*lengths):
    return Target("target", tuple(Subunit("A" * length, 1) for length in lengths))


def geometry(ca, plddt=None, lengths=None):
    return Geometry().judge(model_of(ca, plddt), target_of(*(lengths or [len(ca)])))


def line(*positions):
    return [[x, 0, 0] for x in positions]


def random_walk(steps, random, drift=0):
    directions = random.normal(size=(steps, 3)) + drift
    return np.cumsum(3.8 * directions / np.linalg.norm(directions, axis=1, keepdims=True), axis=0)


def test_a_crystal_structure_is_flawless_until_it_is_crushed():
    assert geometry(CRYSTAL) == 1
    assert geometry(CRYSTAL / 2) < 0.05


def test_what_counts_as_a_break():
    broken = line(0, 3.8, 20, 23.8)
    assert geometry(broken) == 0.75
    assert geometry(broken, lengths=[2, 2]) == 1
    assert geometry(line(0, 3.8, np.nan, 20)) == 1
    assert geometry(line(0, 3.8, 6.7, 10.5)) == 1  # a cis peptide
    assert geometry(line(0)) == 1


def test_clashes_agree_with_a_k_d_tree():
    ca = random_walk(3000, np.random.default_rng(0)).astype(np.float32)
    pairs = KDTree(ca).query_pairs(3.5, output_type="ndarray")
    assert geometry(ca) == pytest.approx(1 - len(np.unique(pairs)) / 3000)


def test_only_a_model_with_an_ordered_part_is_excused_its_disorder():
    broken = line(0, 3.8, 7.6, 30)
    assert geometry(broken, [90, 90, 90, 30]) == 1
    assert geometry(broken, [30, 30, 30, 30]) == 0.75


def test_disordered_tails_do_not_choose_the_winner():
    """Five servers with worse cores draw the same tail, and a sixth has the true core and another tail."""
    random = np.random.default_rng(0)
    outwards = (CRYSTAL[-1] - CRYSTAL.mean(axis=0)) / np.linalg.norm(CRYSTAL[-1] - CRYSTAL.mean(axis=0))
    common_tail, own_tail = (CRYSTAL[-1] + random_walk(60, random, 2 * outwards) for _ in range(2))
    plddt = [85] * len(CRYSTAL) + [30] * 60

    def bent():
        phases = np.linspace(0, 6 * np.pi, len(CRYSTAL))[:, None] + random.uniform(0, 2 * np.pi, 3)
        return CRYSTAL + np.sin(phases * random.uniform(0.7, 1.3, 3))

    models = [model_of([*bent(), *common_tail], plddt, f"bent{index}") for index in range(5)]
    models.append(model_of([*CRYSTAL, *own_tail], plddt, "true"))

    def order(some):
        return [entry.name for entry in ranked(pool_of(target_of(len(plddt)), some), "weighted").entries]

    assert order(models)[0] == "true"
    # Where nothing says that the tails are disordered, they do decide.
    assert order([replace(model, confidence=None) for model in models])[-1] == "true"
