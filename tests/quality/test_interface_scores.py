"""ipSAE, pDockQ, pDockQ2 and LIS against the ipsae program, and the predictors' own numbers."""

import json
import shutil

import gemmi
import numpy as np
import pytest
from pytest import approx

import metaserver
from metaserver.errors import InputError
from metaserver.geometry.interfaces.confidence import weakest_link
from metaserver.scoring.analysis.qualities import quality_values
from metaserver.structures.reading import read_paths
from tests.quality.reference.make_answers import ANSWERS, DOUBTS, protein_in_parts, write_prediction
from tests.structures.files import OTHER_SEQUENCE, changed, pdb, write
from tests.support.ipsae_program import COLUMNS, judged, ours, theirs
from tests.support.natives import A, strand
from tests.support.outside import unpacked

OUTPUTS = "data/other/predictor-outputs.tar.xz"
SCORES = ["plddt", "ptm", "iptm", "interface-plddt", *COLUMNS]


def scores_of(folder, overrides=None):
    return quality_values(metaserver.load_pool(folder).rank("refall"), SCORES, overrides=overrides)


def with_two_chains_as_one(folder, model, chains):
    """The first of three chains against the others."""
    one, *others = map(model.chain_ids.index, chains)
    found = scores_of(folder, {f"{name}.sides": [[one], others] for name in ("pae", "interface-plddt")})
    return {f"{chains[0]}:{chains[1]} {name}": found[name].per_model[0] for name in COLUMNS}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_reference_answers_for_chains_and_for_two_chains_as_one_body(tmp_path, doubt):
    expected = json.loads(ANSWERS.read_text())["answers"][str(doubt)]
    write_prediction(tmp_path, doubt, source=protein_in_parts)
    (model,) = read_paths([tmp_path]).models
    assert ours(model) == approx(expected["parts"], abs=2e-4)
    as_one = with_two_chains_as_one(tmp_path, model, "ABE")
    assert as_one == approx(expected["two parts as one chain"], abs=2e-4)


@pytest.mark.parametrize("doubt", DOUBTS)
def test_with_a_nucleic_acid_only_what_was_fitted_on_proteins_is_blank(tmp_path, doubt):
    def expected(case):
        answers = json.loads(ANSWERS.read_text())["answers"][str(doubt)][case]
        kept = {name: np.nan if "pdockq" in name else value for name, value in answers.items()}
        return approx(kept, abs=2e-4, nan_ok=True)

    write_prediction(tmp_path, doubt)
    (model,) = read_paths([tmp_path]).models
    assert ours(model) == expected("chains")
    assert with_two_chains_as_one(tmp_path, model, "ACD") == expected("duplex as one chain")


@pytest.mark.parametrize(
    "archive, folder, cutoff",
    [
        (OUTPUTS, "predictor-outputs/alphafold_server/aurka_tpx2", 10),  # ligands and modified residues
        (OUTPUTS, "predictor-outputs/colabfold/5b8c", 15),
        (OUTPUTS, "predictor-outputs/boltz/6BJ9", 10),  # ligands
        ("data/suites/disordered-partners.tar.xz", "7FDM/models", 10),
        ("data/suites/disordered-partners.tar.xz", "8K00/models", 10),
    ],
)
def test_real_models_score_as_in_the_ipsae_program(archive, folder, cutoff):
    root = unpacked(archive) / folder
    models = read_paths([root]).models
    assert models
    for model in models:
        expected = theirs(root / model.prediction.path, root / model.prediction.pae_file.path, cutoff)
        assert ours(model, cutoff) == approx(expected, abs=0.005)


def test_alphafold_3_with_a_ligand_scores_as_in_the_ipsae_program(tmp_path):
    """Its only PAE at hand is of one chain, so that chain's halves stand in for two."""
    run = unpacked("data/other/cofolding.tar.xz") / "8c3u/models/af3"
    sample = shutil.copytree(min(run.glob("*/seed-*")), tmp_path / "job/seed-1_sample-0")
    document = gemmi.cif.read(str(sample / "model.cif"))
    for row in document[0].find("_atom_site.", ["label_seq_id", "label_asym_id", "auth_asym_id"]):
        if row[0] != "." and int(row[0]) > 80:
            row[1] = row[2] = "Z"
    document.write_file(str(sample / "model.cif"))
    (model,) = read_paths([tmp_path]).models
    assert model.ligands
    assert ours(model) == approx(theirs(sample / "model.cif", sample / "confidences.json"), abs=0.005)


def test_a_residue_that_has_a_row_in_the_pae_but_no_atoms_is_passed_over(tmp_path):
    """AlphaFold 2 writes no atoms for an X, such as a peptide's amide."""
    _, scores = write_prediction(tmp_path, DOUBTS[0])
    expected, values = read_paths([tmp_path]).models[0].pae, json.loads(scores.read_text())
    pae = np.insert(np.insert(values["pae"], [0, 327], 31, axis=0), [0, 327], 31, axis=1)
    plddt = np.insert(values["plddt"], [0, 327], 20)
    scores.write_text(json.dumps(values | {"pae": pae.tolist(), "plddt": plddt.tolist()}))
    assert np.array_equal(read_paths([tmp_path]).models[0].pae, expected, equal_nan=True)
    scores.write_text(json.dumps(values | {"pae": pae.tolist(), "plddt": plddt[::-1].tolist()}))
    assert read_paths([tmp_path]).models[0].pae is None


def test_a_model_s_value_is_its_weakest_link_and_a_right_pair_hides_no_wrong_one():
    blank = np.nan
    antibody_on_antigen = np.array([[blank, 0.9, 0.2], [0.9, blank, 0.05], [0.2, 0.05, blank]])
    assert weakest_link(antibody_on_antigen) == 0.2
    antibody_on_antigen[2] = antibody_on_antigen[:, 2] = blank
    assert weakest_link(antibody_on_antigen) == 0.9
    assert np.isnan(weakest_link(np.full((2, 2), blank)))


def test_the_predictors_own_numbers(tmp_path):
    folder = unpacked(OUTPUTS) / "predictor-outputs/boltz/6BJ9"
    stated = json.loads(next(folder.rglob("confidence_*_model_0.json")).read_text())
    ranking = metaserver.load_pool(folder).rank("refall")
    found = quality_values(ranking, SCORES, [one for one in ranking.entries if one.name.endswith("_0")])
    assert [found[name].per_model[0] for name in ("ptm", "iptm")] == approx([stated["ptm"], stated["iptm"]])
    pairs = stated["pair_chains_iptm"]
    assert found["iptm"].per_chain_pair[0, 0, 1] == approx(max(pairs["0"]["1"], pairs["1"]["0"]))
    plddt = np.load(next(folder.rglob("plddt_*_model_0.npz")))["plddt"][:786]
    assert found["plddt"].per_model[0] == approx(100 * plddt.mean(), abs=0.01)


def test_scores_are_blank_without_their_inputs(tmp_path):
    partner = strand(OTHER_SEQUENCE, "B", y=6.5)
    confident = [changed(one, b_factor=lambda row: 90 - row / 10) for one in (A, partner)]
    write(
        tmp_path,
        {"bare/m.pdb": pdb(A, partner), "dimer/m.pdb": pdb(*confident), "one/m.pdb": pdb(confident[0])},
    )

    def filled(folder):
        return {name for name, values in scores_of(tmp_path / folder).items() if values.per_model[0] >= 0}

    assert filled("bare") == set()
    assert filled("dimer") == {"plddt", "pdockq", "interface-plddt"}
    assert filled("one") == {"plddt"}
    with pytest.raises(InputError, match="no chain can be on both"):
        scores_of(tmp_path / "dimer", {"pae.sides": [[0], [0, 1]]})


def test_interface_plddt_is_the_mean_over_the_residues_in_contact(tmp_path):
    """Only the last residue of one chain and the first of the other are within 4 Å."""
    first = changed(A, position=lambda row: (3.8 * row, 0, 0), b_factor=lambda row: 31 + row)
    second = changed(
        strand(OTHER_SEQUENCE, "B"),
        position=lambda row: (3.8 * (60 + row), 0, 0),
        b_factor=lambda row: 70 - row,
    )
    (model,) = read_paths([write(tmp_path, {"m.pdb": pdb(first, second)})]).models
    assert judged(model, contact=4)["interface-plddt"].value == 80
