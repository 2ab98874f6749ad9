"""The shared cases that are about reading, and the sources of the shared pools, as their READMEs state."""

import numpy as np
import pytest

import metaserver
from metaserver.scoring.sources import sources_of
from metaserver.structures.reading import read_paths
from tests.support.outside import unpacked


@pytest.fixture
def cases():
    return unpacked("cases/cases.tar.xz")


def sizes(models):
    return {one.name: one.models for one in sources_of((model.prediction for model in models), {})}


def test_two_letter_chains(cases):
    found = metaserver.compare(
        *(cases / "two-letter-chains" / name for name in ("two_letters.pdb", "plain.pdb"))
    )
    assert [found.scores[name] for name in ("gdt-ts", "tm-score", "qs-score")] == pytest.approx([1, 1, 1])


def test_fused_chains(cases):
    pool = metaserver.load_pool(cases / "fused-chains/pool")
    assert (pool.target.stoichiometry, pool.target.length) == ("A2B1", 120)
    assert [model.coverage for model in pool.models] == [1] * 5


def test_modified_peptide(cases):
    pool = metaserver.load_pool(
        cases / "modified-peptide/pool", sequence=cases / "modified-peptide/target.fasta"
    )
    assert [model.present.sum() for model in pool.models] == [48, 48]


def test_large_errors(cases):
    assert read_paths([cases / "large-errors/pool/err.pdb"]).models[0].confidence is None


@pytest.mark.parametrize(
    ("path", "servers"),
    [
        ("zstd/job", ["AlphaFold3"] * 2),
        ("protenix/job", ["Protenix"] * 3),
        ("chai-web/job", ["Chai-1"] * 3),
        ("rf3/pool", ["AlphaFold3", "AlphaFold3", "RF3", "RF3"]),
    ],
)
def test_servers_and_their_scores(cases, path, servers):
    predictions = [model.prediction for model in read_paths([cases / path]).models]
    assert sorted(one.server for one in predictions) == servers
    assert all(one.self_score is not None and one.order for one in predictions)


def test_recycles(cases):
    (model,) = read_paths([cases / "recycles/job"]).models
    assert model.prediction.name.endswith("seed_000")


def test_ligand_iptm(cases):
    assert metaserver.load_pool(cases / "ligand-iptm").rank().entries[0].name == "job_model_1"


def test_8c3u_is_four_sources_of_25_with_their_scores():
    models = read_paths([unpacked("data/other/cofolding.tar.xz") / "8c3u/models"]).models
    assert sizes(models) == dict.fromkeys(["AlphaFold3", "Boltz", "Chai-1", "Protenix"], 25)
    for server in sizes(models):
        own = sorted(
            (one.order, one.self_score) for model in models if (one := model.prediction).server == server
        )
        orders, scores = zip(*own, strict=True)
        assert orders == tuple(range(1, 26))
        assert (np.diff(scores) <= 0).all()


@pytest.mark.parametrize(
    ("archive", "folder", "expected"),
    [
        ("other/one-group-T1104", "T1104/models", [59]),
        ("complexes/H1140", "H1140/models", [130]),
        ("other/decoys", "decoys/4state_reduced_1ctf/models", [630]),
        ("other/decoys", "decoys/itasser_nepre/models", [22]),
        ("casp15-four-predictors", "casp15-four-predictors/T1104/models", [1, 1, 1, 1]),
        ("suites/antibodies", "7b0b_H0-L0/models", [5, 4, 4, 1]),
        ("suites/antibody-antigen", "T231/models", [180, 5]),
        ("suites/rna-predictors", "1U9S/models", [5, 5, 3, 1, 1, 1, 1]),
    ],
)
def test_sources_of_real_pools(archive, folder, expected):
    assert list(sizes(read_paths([unpacked(f"data/{archive}.tar.xz") / folder]).models).values()) == expected
