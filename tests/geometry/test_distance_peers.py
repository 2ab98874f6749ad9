"""lDDT and RMSD of real models against Biotite, OpenStructure, mdtraj and Biopython."""

import numpy as np
import pytest
from Bio.SVDSuperimposer import SVDSuperimposer

from metaserver.hookspecs import PairBatch, RawFile
from metaserver.structures.mapping.natives import map_native
from metaserver.structures.reading import read_paths
from metaserver_plugins.similarity.distances import Lddt
from metaserver_plugins.similarity.rmsd import Rmsd
from tests.support import openstructure
from tests.support.outside import library, shared, unpacked

ONE_TIE = 2e-4  # a distance that rounds to the other side of a threshold


@pytest.fixture(scope="module")
def pool():
    """T0644's target and Cα atoms: 246 models, 42 of them partial."""
    reading = read_paths([unpacked("data/casp/T0644/models.tar.gz")])
    return reading.target, np.stack([model.ca for model in reading.models])


def batch(target, ca, first, second, **options):
    return PairBatch(target=target, ca=ca, cb=ca, first=first, second=second, **options)


def some_pairs(ca, count):
    return np.random.default_rng(0).integers(len(ca), size=(2, count))


def complete(ca):
    return ca[~np.isnan(ca).any(axis=(1, 2))]


def biotite_lddt(reference, subject, aggregation="all"):
    structure = library("biotite.structure")
    has = ~np.isnan(reference[:, 0])
    atoms = structure.AtomArray(has.sum())
    atoms.coord, atoms.res_id = reference[has], np.flatnonzero(has)
    return structure.lddt(atoms, subject[has], aggregation)


def test_lddt_of_full_models_is_the_mean_of_biotites_two_directions(pool):
    target, ca = pool[0], complete(pool[1])
    first, second = some_pairs(ca, 300)
    pairs = batch(target, ca, first, second)
    for aggregation, ours in [
        ("all", Lddt().compare(pairs)["lddt"]),
        ("atom", Lddt().per_residue(pairs, "lddt")),
    ]:
        expected = [
            (biotite_lddt(a, b, aggregation) + biotite_lddt(b, a, aggregation)) / 2
            for a, b in zip(ca[first], ca[second], strict=True)
        ]
        assert np.abs(ours - expected).mean() < 1e-6
        assert np.abs(ours - expected).max() < (ONE_TIE if aggregation == "all" else 0.02)


def test_lddt_against_a_native_is_biotites_with_gaps_on_either_side(pool):
    target, ca = pool
    first, second = some_pairs(ca, 300)
    ours = Lddt().compare(batch(target, ca, first, second, against_native=True))["lddt"]
    expected = [biotite_lddt(ca[b], ca[a]) for a, b in zip(first, second, strict=True)]
    assert ours == pytest.approx(expected, abs=ONE_TIE)


def test_lddt_against_a_native_is_openstructures():
    folder = unpacked("data/casp/T0865/models.tar.gz") / "models"
    native_path = shared("data/casp/T0865/native.pdb")
    reading = read_paths([folder])
    native = map_native(RawFile(native_path.name, native_path.read_bytes()), reading.target)
    models = sorted(reading.models, key=lambda model: model.coverage)[:40]
    assert models[0].coverage < native.coverage < models[-1].coverage

    ca = np.stack([model.ca for model in [*models, native]])
    pairs = batch(reading.target, ca, np.arange(40), np.full(40, 40), against_native=True)
    scores, local_scores = Lddt().compare(pairs)["lddt"], Lddt().per_residue(pairs, "lddt")
    for model, score, local in zip(models, scores, local_scores, strict=True):
        expected, expected_local = openstructure.lddt(folder / model.prediction.path, native_path)
        assert score == pytest.approx(expected, abs=1e-4)
        both = model.present & native.present
        assert local[both] == pytest.approx([expected_local[n] for n in model.numbers[both]], abs=1e-4)


def test_rmsd_of_full_models_is_mdtrajs(pool):
    mdtraj = library("mdtraj")
    target, ca = pool[0], complete(pool[1])
    first, second = np.tril_indices(len(ca), -1)
    frames = mdtraj.Trajectory(ca / 10, None)
    rows = [mdtraj.rmsd(frames, frames, frame, parallel=False) for frame in range(len(ca))]
    expected = 10 * np.array(rows)[first, second]
    ours = Rmsd().compare(batch(target, ca, first, second))["rmsd"]
    # mdtraj works in float32.
    assert np.median(np.abs(ours - expected)) < 1e-4
    assert ours == pytest.approx(expected, abs=0.05)


def biopython_rmsd(first, second):
    both = ~np.isnan(first[:, 0] + second[:, 0])
    if not both.any():
        return np.nan
    fitter = SVDSuperimposer()
    fitter.set(first[both].astype(float), second[both].astype(float))
    fitter.run()
    return fitter.get_rms()


@pytest.mark.parametrize("case", ["real", "mirrored", "near copies"])
def test_rmsd_over_shared_residues_is_biopythons(pool, case):
    target, ca = pool
    first, second = some_pairs(ca, 1000)
    noise = np.random.default_rng(1).normal(0, 0.001, ca[first].shape).astype(np.float32)
    others = {"real": ca[second], "mirrored": -ca[first], "near copies": ca[first] + noise}[case]
    pairs = batch(target, np.concatenate([ca, others]), first, len(ca) + np.arange(len(others)))
    expected = [biopython_rmsd(a, b) for a, b in zip(ca[first], others, strict=True)]
    np.testing.assert_allclose(Rmsd().compare(pairs)["rmsd"], expected, atol=1e-5)
