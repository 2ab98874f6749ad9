"""The shared pools, with the figures that their README states."""

import numpy as np
import pytest

from metaserver.structures.reading import read_paths
from tests.support.outside import library, shared, unpacked


@pytest.mark.parametrize(
    ("path", "residues", "stoichiometry", "models"),
    [
        ("casp/T0644", 166, "A1", 246),
        ("casp/T0865/models.tar.gz", 75, "A1", 150),
        ("casp/T0953s1", 72, "A1", 150),
        ("complexes/T1119o.tar.xz", 459, "A3", 223),
        ("complexes/H1140.tar.xz", 351, "A1B1", 130),
        ("other/two-states-ASCT2.tar.xz", 541, "A1", 20),
    ],
)
def test_pool_is_read_whole(path, residues, stoichiometry, models):
    reading = read_paths([shared(f"data/{path}")])
    target = reading.target
    assert (target.length, target.stoichiometry, len(reading.models)) == (residues, stoichiometry, models)


def test_three_predictors_give_six_models_of_6bj9():
    outputs = unpacked("data/other/predictor-outputs.tar.xz") / "predictor-outputs"
    reading = read_paths([outputs / name for name in ("alphafold3", "boltz", "chai1")])
    assert sorted((model.prediction.server, model.prediction.order) for model in reading.models) == [
        (server, order) for server in ("AlphaFold3", "Boltz", "Chai-1") for order in (1, 2)
    ]


def test_coordinates_agree_with_biopython():
    folder = unpacked("data/casp/T0865/models.tar.gz")
    parser = library("Bio.PDB").PDBParser(QUIET=True)
    for model in read_paths([folder]).models[::5]:
        expected = np.full((75, 3), np.nan, np.float32)
        for residue in parser.get_structure("", folder / model.prediction.path).get_residues():
            expected[residue.id[1] - 1] = residue["CA"].coord
        np.testing.assert_array_equal(model.ca, expected)
