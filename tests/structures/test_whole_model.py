"""Atoms, ligands, PAE and the predictor's own scores, each in the target's order."""

import io
import json
import pickle
from dataclasses import replace

import gemmi
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from metaserver.structures.reading import read_paths
from metaserver.structures.target import Subunit, Target
from tests.structures.files import (
    OTHER_SEQUENCE,
    SEQUENCE,
    chain,
    changed,
    hetero,
    mmcif,
    model_of,
    nucleic,
    pdb,
    write,
)
from tests.support.archives import zipped
from tests.support.outside import unpacked

SHORT, LONG = chain(OTHER_SEQUENCE, "A", start=(0, 20, 0)), chain(SEQUENCE, "C")
ATP = [hetero("ATP", "B", 1, "PG", "O1G", "C3'", "N9")]
PHOSPHORYLATED = changed(
    SHORT, {1}, name="SEP", record="HETATM", atoms=("N", "CA", "C", "O", "CB", "OG", "P")
)


def numbered_pae(tokens):
    """Each value tells its row and its column."""
    return np.add.outer(1000 * np.arange(tokens), np.arange(tokens)).astype(np.float32)


def npz(**arrays):
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


def atom(model, row, name):
    axis = model.target.atoms
    return model.atoms[(axis.residues == row) & (axis.names == name)][0]


def test_the_axis_has_the_heavy_atoms_of_the_standard_residues():
    target = Target(
        "T", (Subunit("ACDEFGHIKLMNPQRSTVWY", 1), Subunit("ACGU", 1, "rna"), Subunit("ACGT", 1, "dna"))
    )
    # From the molecular formulas, less the oxygen that each bond drops. The protein's last residue keeps it.
    amino_acids = [5, 6, 8, 9, 11, 4, 10, 8, 9, 8, 8, 8, 7, 9, 11, 6, 7, 7, 14, 12 + 1]
    assert np.diff(target.atoms.starts).tolist() == [*amino_acids, 22, 20, 23, 20, 21, 19, 22, 20]


@pytest.mark.parametrize("form", [pdb, mmcif])
def test_atoms_lie_on_the_axis_whatever_the_files_order_and_names(form):
    residues = changed(chain(), {0}, name="MSE", record="HETATM", atoms=("CA", "SE", "N"))
    residues = changed(residues, {2}, name="ILE", atoms=("N", "CA", "CB", "CG2"))  # the target has threonine
    residues = changed(residues, {5}, atoms=("CA", "CD", "H"))
    model = model_of(form(residues[:40]))
    for row, name, in_file in (
        (0, "SD", "SE"),
        (0, "N", "N"),
        (2, "CB", "CB"),
        (5, "CD1", "CD"),
        (39, "O", "O"),
    ):
        assert_allclose(atom(model, row, name), dict(residues[row].positions())[in_file], atol=1e-3)
    assert np.isnan([atom(model, 2, "CG2"), atom(model, 5, "N"), atom(model, 40, "CA")]).all()
    assert_array_equal(model.atoms[model.target.atoms.names == "CA"], model.ca)


def test_atoms_follow_the_alternative_location_of_the_alpha_carbon():
    clean = chain()
    minor = replace(clean[9], altloc="A", occupancy=0.3, position=(1, 1, 1))
    model = model_of(pdb([*clean[:9], minor, replace(clean[9], altloc="B", occupancy=0.7), *clean[10:]]))
    assert_array_equal(model.atoms, model_of(pdb(clean)).atoms)


@pytest.mark.parametrize("form", [pdb, mmcif])
def test_ligands_and_ions_are_kept_but_water_is_not(form):
    others = [*ATP, hetero("CA", "B", 2, "CA"), hetero("ZN", "B", 3, "ZN"), hetero("HOH", "B", 4, "O")]
    ligands = model_of(form(chain(), others)).ligands
    assert [(one.name, one.chain, one.number, one.elements) for one in ligands] == [
        ("ATP", "B", 1, ("P", "O", "C", "N")),
        ("CA", "B", 2, ("Ca",)),
        ("ZN", "B", 3, ("Zn",)),
    ]
    assert_allclose(ligands[2].positions, [(40, 40, 31)])


def test_nucleic_chains_are_part_of_an_inferred_target(tmp_path):
    rna, dna = (
        nucleic("GGACUUCGGUCC"),
        changed(nucleic("ACGTTGCA", "D", 1, (0, -60, 0)), name=lambda row: "D" + "ACGTTGCA"[row]),
    )
    reading = read_paths([write(tmp_path, {"a.pdb": pdb(dna, rna, LONG, ATP)})])
    assert [(one.id, one.kind, one.sequence) for one in reading.target.chains] == [
        ("C", "protein", SEQUENCE),
        ("R", "rna", "GGACUUCGGUCC"),
        ("D", "dna", "ACGTTGCA"),
    ]
    assert_allclose(reading.models[0].ca[60], dict(rna[0].positions())["C3'"], atol=1e-3)


# The target has the 60 residues of chain C first, and then the 46 of chain A.
@pytest.mark.parametrize(
    ("chains", "tokens", "expected"),
    [
        ((SHORT, LONG), 106, [*range(46, 106), *range(46)]),
        ((SHORT, ATP, LONG), 110, [*range(50, 110), *range(46)]),
        ((SHORT, ATP, LONG), 106, [*range(46, 106), *range(46)]),
        ((PHOSPHORYLATED, ATP, LONG), 116, [*range(56, 116), 0, 2, *range(8, 52)]),
        ((PHOSPHORYLATED, ATP, LONG), 110, [*range(50, 110), *range(46)]),
    ],
    ids=[
        "plain",
        "a ligand",
        "a ligand without tokens",
        "a token for each modified atom",
        "one for the residue",
    ],
)
@pytest.mark.parametrize("predictor", ["server", "zipped", "boltz"])
def test_pae_is_in_the_targets_order(tmp_path, chains, tokens, expected, predictor):
    pae = numbered_pae(tokens)
    full_data = json.dumps({"contact_probs": (0 * pae).tolist(), "pae": pae.tolist()}, indent=1)
    files = {"fold_j_model_0.cif": mmcif(*chains), "fold_j_full_data_0.json": full_data}
    if predictor == "boltz":
        files = {"j_model_0.pdb": pdb(*chains), "pae_j_model_0.npz": npz(pae=pae)}
    (model,) = read_paths(
        [write(tmp_path, {"j.zip": zipped(files)} if predictor == "zipped" else files)]
    ).models
    assert_array_equal(model.pae, pae[np.ix_(expected, expected)])
    assert_array_equal(pickle.loads(pickle.dumps(model.with_only({"pae"}))).pae, model.pae)


def test_pae_is_blank_for_missing_residues_and_absent_if_it_does_not_fit(tmp_path, caplog):
    def pae_of(content):
        files = {"j_model_0.pdb": pdb(LONG[5:]), "pae_j_model_0.npz": content}
        return read_paths([write(tmp_path, files)], Target("T", (Subunit(SEQUENCE, 1),))).models[0].pae

    pae = pae_of(npz(pae=numbered_pae(55)))
    assert np.isnan(pae[:5]).all() and np.isnan(pae[:, :5]).all()
    assert_array_equal(pae[5:, 5:], numbered_pae(55))
    assert pae_of(npz(pae=numbered_pae(57))) is None and "57 rows don't fit" in caplog.text
    assert pae_of(npz(pae=numbered_pae(55))[:-50]) is None and "damaged" in caplog.text


def test_reported_scores_have_chain_pairs_in_the_targets_order(tmp_path):
    pairs = {str(row): {str(column): row / 10 + column / 100 for column in range(3)} for row in range(3)}
    scores = {
        "confidence_score": 0.7,
        "ptm": 0.8,
        "iptm": 0.9,
        "protein_iptm": 0.3,
        "pair_chains_iptm": pairs,
    }
    files = {"j_model_0.cif": mmcif(SHORT, ATP, LONG), "confidence_j_model_0.json": json.dumps(scores)}
    (model,) = read_paths([write(tmp_path, files)]).models
    reported = model.reported
    assert (reported.ranking_score, reported.ptm, reported.iptm, reported.protein_iptm) == (
        0.7,
        0.8,
        0.9,
        0.3,
    )
    assert_allclose(reported.chain_pair_iptm, [[0.22, 0.20], [0.02, 0]])
    assert model.prediction.interface_score == 0.3


def test_a_plugins_copy_has_only_what_it_asked_for():
    copy = pickle.loads(pickle.dumps(model_of(pdb(chain())).with_only(())))
    with pytest.raises(RuntimeError, match="needs"):
        copy.atoms  # noqa: B018


def test_alphafold_3s_own_token_list_agrees():
    folder = unpacked("data/other/cofolding.tar.xz") / "8c3u/models/af3"
    model = read_paths([folder]).models[0]
    source = json.loads((folder / model.prediction.path).with_name("confidences.json").read_text())
    rows = [row for row, name in enumerate(source["token_chain_ids"]) if name == "A"]
    assert_allclose(model.pae, np.array(source["pae"])[np.ix_(rows, rows)], atol=1e-5)
    protein = gemmi.read_structure(str(folder / model.prediction.path))[0]["A"]
    assert sorted(model.atom_confidence.tolist()) == sorted(
        atom.b_iso for residue in protein for atom in residue
    )
    assert [len(ligand.positions) for ligand in model.ligands] == [len(source["pae"]) - len(rows)]


def test_a_pool_numbers_its_residues_as_most_of_its_files_do(tmp_path):
    imgt = [*range(1, 31), 31, 31, 31, *range(40, 67)]
    numbered = changed(
        changed(chain(), number=lambda row: imgt[row]), {31, 32}, insertion=lambda row: "AB"[row - 31]
    )
    files = {"a.pdb": pdb(numbered[2:]), "b.pdb": pdb(numbered[:-3]), "c.pdb": pdb(chain())}
    numbers = read_paths([write(tmp_path, files)]).target.residue_numbers
    assert numbers == tuple((one.number, one.insertion) for one in numbered)
    write(tmp_path, {"d.pdb": pdb(chain(seed=1))})
    assert read_paths([tmp_path]).target.residue_numbers == tuple((number, "") for number in range(1, 61))
