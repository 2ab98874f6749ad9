"""Exports hold all that the predictor wrote. Expected values are gemmi's own reading of the source."""

import re
from collections import Counter

import gemmi
import numpy as np
import pytest

import metaserver
from metaserver.export.casp import Header
from metaserver.export.structures import one_file
from metaserver.export.ts import ts_answer
from tests.structures.files import (
    OTHER_SEQUENCE,
    SEQUENCE,
    chain,
    changed,
    hetero,
    mmcif,
    nucleic,
    pdb,
    write,
)
from tests.support.outside import unpacked

JOBS = [
    *(f"8c3u/models/{predictor}" for predictor in ("af3", "boltz", "chai", "protenix")),
    *(f"protenix/{entry}-assembly1" for entry in ("5sbj", "7fwf", "8e3r", "8tuz")),
    "chai-web",
]


def heavy_atoms(structure, model=0):
    structure.remove_hydrogens()
    return Counter(
        (site.chain.name, site.residue.name, str(site.residue.seqid), site.atom.name, site.atom.element.name)
        for site in structure[model].all()
    )


def positions(structure):
    return np.array([site.atom.pos.tolist() for site in structure[0].all()])


def remarks(text):
    return " ".join(re.findall(r"(?m)^REMARK (?:999 )?(.*)", text))


def assembly(seed, names="ABCD"):
    """The longest chain comes second, and is numbered from 201."""
    short, long, rna, ligand = names
    return [
        chain(OTHER_SEQUENCE, short, seed, (0, 20, 0)),
        changed(chain(SEQUENCE, long, seed + 10), number=lambda row: row + 201),
        nucleic("GGACUUCGGUCC", rna, seed),
        [hetero("ATP", ligand, 1, "PG", "O1G", "C3'", "N9"), hetero("CA", ligand, 2, "CA")],
    ]


@pytest.mark.parametrize("job", JOBS)
def test_a_real_jobs_exports_have_every_heavy_atom_by_chain(tmp_path, job):
    folder = unpacked("data/other/cofolding.tar.xz") / job
    ranking = metaserver.load_pool(folder).rank()
    files = metaserver.export_models(ranking, tmp_path)
    assert len(files) == 5
    for entry, file in zip(ranking.entries, files, strict=False):
        source, written = (
            gemmi.read_structure(str(path)) for path in (folder / entry.model.prediction.path, file)
        )
        assert heavy_atoms(written) == heavy_atoms(source)
        before, after = (
            np.sort(np.linalg.norm(one - one.mean(0), axis=1)) for one in map(positions, (source, written))
        )
        np.testing.assert_allclose(after, before, atol=0.005)


@pytest.mark.parametrize("form", [pdb, mmcif])
def test_an_export_keeps_names_numbers_ligands_and_nucleic_acids(tmp_path, form):
    folder = write(tmp_path / "models", {f"s{seed}_TS1": form(*assembly(seed)) for seed in range(3)})
    ranking = metaserver.load_pool(folder).rank("refall")
    for place, file in enumerate(metaserver.export_models(ranking, tmp_path / "out"), 1):
        name = ranking.entries[place - 1].name
        source = gemmi.read_structure(str(folder / name), format=gemmi.CoorFormat.Detect)
        assert heavy_atoms(gemmi.read_structure(str(file))) == heavy_atoms(source)
        assert f"Model {name} of server {name[:2]}, rank {place} of 3 by refall. The B column" in remarks(
            file.read_text()
        )
    assert ("D", "CA", "2", "CA", "Ca") in heavy_atoms(source)


def test_what_pdb_has_no_room_for_is_written_as_mmcif(tmp_path):
    folder = write(tmp_path / "models", {"a.cif": mmcif(chain(id="AX"), [hetero("LIG_B", "B", 1, "C1")])})
    (file,) = metaserver.export_models(metaserver.load_pool(folder).rank("refall"), tmp_path)
    assert heavy_atoms(gemmi.read_structure(str(file))) == heavy_atoms(
        gemmi.read_structure(str(folder / "a.cif"))
    )
    texts = gemmi.cif.read(str(file))[0].get_mmcif_category("_pdbx_database_remark")["text"]
    assert texts[0] == "Model a of server a, rank 1 of 1 by refall." and "B column" in texts[1]


def test_one_file_has_one_set_of_chain_names_and_says_where_it_differs(tmp_path):
    files = {"a_TS1": assembly(0), "b_TS1": assembly(1), "c_TS1": assembly(2, "DXRA")}
    ranking = metaserver.load_pool(write(tmp_path, {name: pdb(*each) for name, each in files.items()})).rank()
    entries = sorted(ranking.entries, key=lambda entry: entry.name)
    _, text = one_file(ranking, entries)
    for model, ligands in zip(gemmi.read_pdb_string(text), "DDE", strict=True):
        assert {chain.name: len(chain) for chain in model} == {"A": 46, "B": 60, "C": 12, ligands: 2}
    assert re.search("MODEL 3: Model c_TS1 .* renamed: A was D, B was X, C was R, E was A", remarks(text))
    ts = ts_answer(ranking, Header("T1"))
    for entry, text in zip(ts.entries, ts.texts(), strict=True):
        assert ("renamed: A was D, B was X, C was R." in remarks(text)) == (entry.name == "c_TS1")


def test_chains_without_ids_are_told_apart(tmp_path):
    blank = [changed(each, chain="") for each in assembly(0)[:2]]
    folder = write(tmp_path / "models", {"a_TS1": pdb(*blank), "b_TS1": pdb(*assembly(1, "HLRD")[:2])})
    for file in metaserver.export_models(
        metaserver.load_pool(folder, sequence=f"{SEQUENCE}:{OTHER_SEQUENCE}").rank(), tmp_path
    ):
        assert {chain.name: len(chain) for chain in gemmi.read_structure(str(file))[0]} == {"H": 46, "L": 60}


def test_a_ts_answer_has_the_users_chains_and_names_what_it_cannot_hold(tmp_path):
    ranking = metaserver.load_pool(
        write(tmp_path, {f"s{seed}_TS1": pdb(*assembly(seed)) for seed in range(3)})
    ).rank()
    text = ts_answer(ranking, Header("T1")).texts()[0]
    found = [(chain.name, len(chain), chain[0].seqid.num) for chain in gemmi.read_pdb_string(text)[0]]
    assert found == [("A", 46, 1), ("B", 60, 1), ("C", 12, 1)]
    assert "STOICH A1B1C1" in text and "no place for its ATP, CA" in remarks(text)


def test_a_range_means_the_users_chain_and_numbers(tmp_path):
    pool = metaserver.load_pool(write(tmp_path, {f"s{seed}_TS1": pdb(*assembly(seed)) for seed in range(3)}))
    part = pool.rank(residues="B:211-230").pool
    assert (part.target.sequence, part.region.name) == (SEQUENCE[10:30], "B:211-230")
    assert pool.rank(residues="a").pool.target.sequence == OTHER_SEQUENCE
    with pytest.raises(metaserver.errors.InputError, match="run from 201 to 260"):
        pool.rank(residues="B:1-20")
