"""All-atom scores of real models against the DockQ program, OpenStructure, Biotite and published labels."""

import csv
from itertools import combinations, permutations

import gemmi
import numpy as np
import pytest

from metaserver.geometry.distances.atom_lddt import atom_lddt
from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.reading import read_paths
from metaserver_plugins.similarity.distances import AtomLddt
from metaserver_plugins.similarity.interfaces import ContactScores, Dockq
from tests.support import dockq_program, openstructure
from tests.support.batches import batch_against_native
from tests.support.natives import read_pair
from tests.support.outside import library, shared, unpacked

# In these crystals the DockQ program aligns a residue beside a gap with an equal one across the gap.
MISALIGNED = {"7F04", "7Q72", "7T7T", "8IGC"}
# On the two chains that these labels name, the program does not give the label either.
NOT_REPRODUCED = {"7TA3", "7XFR", "8AHT", "8I3G"}


def labelled_dimers(folder):
    """Each model of a protein with a peptide, the crystal's two scored chains, and the published DockQ."""
    for target in sorted(unpacked("data/suites/disordered-partners.tar.xz").iterdir()):
        for row in csv.DictReader((target / "labels.tsv").read_text().splitlines(), delimiter="\t"):
            crystal = gemmi.read_structure(str(target / "crystal.pdb"))
            crystal.setup_entities()
            crystal.remove_ligands_and_waters()
            for name in {chain.name for chain in crystal[0]} - {
                row["crystal_receptor"],
                row["crystal_partner"],
            }:
                crystal[0].remove_chain(name)
            crystal.write_minimal_pdb(str(native := folder / f"{target.name}.pdb"))
            yield next(target.rglob(f"{row['model']}.*")), native, float(row["DockQ"])


def pairs_of(archive, count):
    """Every ordered pair of some files, spread over a pool."""
    files = sorted(unpacked(f"data/complexes/{archive}.tar.xz").glob("*/models/*"))
    return list(permutations(files[:: len(files) // count][:count], 2))


def beside_the_dockq_program(pairs, by_number=False):
    """Our DockQ and ICS and the program's, for each of the natives' interfaces, under our chain mapping."""
    jobs, ours = [], []
    for model_path, native_path in pairs:
        _, model, native = read_pair(model_path, native_path)
        batch = batch_against_native(model_path, native_path)
        names = [chain.id for chain in batch.target.chains]
        partners = dict(zip(names, model.chain_ids, strict=True))
        jobs.append((model_path, native_path, {name: partners[name] for name in native.file_chain_ids}))
        scores = np.vstack(
            [Dockq().per_chain_pair(batch, "dockq"), ContactScores().per_chain_pair(batch, "ics")]
        )
        interfaces = zip(map(frozenset, combinations(names, 2)), scores.T, strict=True)
        ours.append({chains: values for chains, values in interfaces if not np.isnan(values[0])})
    for found, expected in zip(ours, dockq_program.compare(jobs, by_number), strict=True):
        assert set(found) == set(map(frozenset, expected))
        for chains, scores in expected.items():
            yield found[frozenset(chains)], (scores["DockQ"], scores["F1"])


def test_dockq_is_the_programs_on_heteromers_homomers_and_peptides(tmp_path):
    heteromers, homomers, peptides = (
        np.array(list(beside_the_dockq_program(pairs)))
        for pairs in (
            pairs_of("H1140", 14),
            pairs_of("T1119o", 12),
            [row[:2] for row in labelled_dimers(tmp_path)],
        )
    )
    ours, theirs = np.concatenate([heteromers, homomers, peptides])[:, :, 0].T
    errors = abs(ours - theirs)
    print(f"{(errors < 0.01).sum()} of {len(errors)} within 0.01; {(errors < 0.001).sum()} within 0.001")
    assert len(errors) > 500
    assert (errors < 0.01).mean() >= 0.99
    assert heteromers[:, 0] == pytest.approx(heteromers[:, 1], abs=1e-4)  # with whole models, its F1 is ICS


def test_given_the_same_residues_the_program_agrees_on_the_misaligned_crystals_too(tmp_path):
    pairs = []
    for model_path, native_path, _ in labelled_dimers(tmp_path):
        if native_path.stem in MISALIGNED:
            target, *both = read_pair(model_path, native_path)
            pairs.append([tmp_path / f"{len(pairs)}-{role}.pdb" for role in ("model", "native")])
            for structure, path in zip(both, pairs[-1], strict=True):
                all_atoms(structure, target).write_minimal_pdb(str(path))
    ours, theirs = np.array(list(beside_the_dockq_program(pairs, by_number=True)))[:, :, 0].T
    assert len(ours) == 2 * len(MISALIGNED)
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_dockq_is_the_published_label(tmp_path):
    rows = [row for row in labelled_dimers(tmp_path) if row[1].stem not in MISALIGNED | NOT_REPRODUCED]
    found = [Dockq().compare(batch_against_native(model, native))["dockq"][0] for model, native, _ in rows]
    assert len(rows) == 78
    assert found == pytest.approx([label for _, _, label in rows], abs=0.01)


def test_dockq_of_a_protein_on_dna_is_the_published_value():
    folder = unpacked("data/other/cofolding.tar.xz")
    truth = folder / "protenix-truth"
    rows = list(csv.DictReader((truth / "interface_protein_dna_dockqv2.csv").read_text().splitlines()))
    assert len(rows) == 5
    for row in rows:
        model = next(folder.rglob(f"{row['pdb_id']}_seed_42_sample_{row['sample']}.cif"))
        batch = batch_against_native(model, truth / f"{row['pdb_id']}.cif")
        number = {chain.id: index for index, chain in enumerate(batch.target.chains)}
        sides = [number["C"]], [number["F"]]  # the table's A and C, which are mmCIF's other names for them
        found = [Dockq().per_interface(batch, name, [sides]).item() for name in ("dockq", "irmsd", "lrmsd")]
        assert found == pytest.approx(
            [float(row[key]) for key in ("dockq_score", "irmsd", "lrmsd")], abs=1e-3
        )


def test_lddt_against_a_native_is_openstructures():
    files = sorted(unpacked("data/casp/T0865/models.tar.gz").glob("models/*"))[::10]
    native = shared("data/casp/T0865/native.pdb")
    errors = [
        AtomLddt().compare(batch_against_native(model, native))["lddt-atoms"][0]
        - openstructure.lddt(model, native, atoms=True)[0]
        for model in files
    ]
    print(f"{len(errors)} models differ by at most {np.abs(errors).max():.5f}")
    assert np.abs(errors).max() < 0.005


@pytest.mark.parametrize(("suite", "name"), [("antibodies", "7b0b_H0-L0"), ("rna-predictors", "1XJR")])
def test_lddt_without_swapping_is_biotites(suite, name):
    structure = library("biotite.structure")
    reading = read_paths([unpacked(f"data/suites/{suite}.tar.xz") / name / "models"])
    atoms, axis = np.array([model.atoms for model in reading.models]), reading.target.atoms
    has = ~np.isnan(atoms[0, :, 0])
    reference = structure.AtomArray(has.sum())
    reference.coord, reference.res_id = atoms[0, has], axis.residues[has]
    no_equivalents = np.arange(len(axis)), np.empty((0, 2), int)
    arguments = atoms, axis.residues, *no_equivalents, np.zeros(len(atoms), int), np.arange(len(atoms))
    assert atom_lddt(*arguments) == pytest.approx(structure.lddt(reference, atoms[:, has]), abs=1e-4)
    by_residue = atom_lddt(*arguments, per_residue=True)[:, np.unique(reference.res_id)]
    assert by_residue == pytest.approx(structure.lddt(reference, atoms[:, has], "residue"), abs=0.005)
