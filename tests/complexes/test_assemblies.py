"""From files to scores: what the names, order and number of chains do."""

from string import ascii_letters

import gemmi
import numpy as np
import pytest

from metaserver.scoring.pool import Needs, Pool
from metaserver.structures.reading import read_paths
from metaserver.testing.pools import simulated_pool

MEASURES = ("gdt-ts", "tm-score", "lddt", "qs-score")


def matrices(folder, engine, measures=MEASURES):
    reading = read_paths([folder])
    pool = Pool(reading.target, reading.models, engine)
    needs = Needs(tuple(measures))
    pool.fill(needs)
    return {measure: pool.matrix(measure, pool.ready(needs)) for measure in measures}


def rewrite(path, destination, order, names=ascii_letters):
    """Keep the chains at these places, in this order, under new names."""
    structure = gemmi.read_pdb(str(path))
    chains = [structure[0][int(place)].clone() for place in order]
    del structure[0][:]
    for chain, name in zip(chains, names, strict=False):
        chain.name = name
        structure[0].add_chain(chain)
    destination.parent.mkdir(exist_ok=True)
    structure.write_pdb(str(destination))


def assert_shuffling_changes_nothing(paths, copies, engine, folder):
    random = np.random.default_rng(0)
    for path in paths:
        rewrite(path, folder / "plain" / path.name, range(copies))
        names = random.permutation(list(ascii_letters))
        rewrite(path, folder / "shuffled" / path.name, random.permutation(copies), names)
    np.testing.assert_equal(matrices(folder / "shuffled", engine), matrices(folder / "plain", engine))


@pytest.mark.parametrize("copies", [2, 12, 24])
def test_renaming_and_reordering_chains_changes_no_score(copies, engine, tmp_path):
    models = simulated_pool(4, residues=40, copies=copies).write(tmp_path / "models")
    assert_shuffling_changes_nothing(sorted(models.iterdir()), copies, engine, tmp_path)


def test_renaming_and_reordering_real_chains_changes_no_score(trimer_folder, engine, tmp_path):
    assert_shuffling_changes_nothing(sorted(trimer_folder.iterdir())[::15], 3, engine, tmp_path)


@pytest.mark.parametrize("copies", [3, 12, 24])
def test_a_model_that_lacks_a_chain_scores_lower(copies, engine, tmp_path):
    simulated_pool(3, residues=40, copies=copies).write(tmp_path)
    rewrite(tmp_path / "alpha_TS1", tmp_path / "alpha_TS2", np.delete(np.arange(copies)[::-1], 1))
    scores = matrices(tmp_path, engine)
    whole, lacking, others = 0, 1, slice(2, None)
    assert scores["tm-score"][whole, lacking] == pytest.approx((copies - 1) / copies, abs=1e-4)
    for measure, matrix in scores.items():
        assert matrix[lacking, others].mean() < matrix[whole, others].mean(), measure


def test_qs_score_is_blank_for_a_single_chain(engine, tmp_path):
    simulated_pool(3, residues=40).write(tmp_path)
    assert np.isnan(matrices(tmp_path, engine, ["qs-score"])["qs-score"]).all()
