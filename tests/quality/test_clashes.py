import tracemalloc
from itertools import product

import numpy as np
from Bio.PDB import NeighborSearch, PDBParser

from metaserver.structures.reading import read_paths
from metaserver.structures.target import Subunit, Target
from metaserver_plugins.quality.clashes import RADII, Clashes, ClashParameters
from tests.geometry.reference.make_answers import entry
from tests.structures.files import SEQUENCE, chain, changed, mmcif, model_of, pdb


def clashes(model):
    return Clashes().judge(model, model.target, ClashParameters())


def saved(structure, folder):
    structure.write_minimal_pdb(str(folder / "T1001TS001_1"))
    return read_paths([folder]).models[0]


def test_a_crystal_has_none_and_a_strand_pushed_into_it_has_those_that_biopython_finds(tmp_path):
    structure = entry()
    assert clashes(saved(structure, tmp_path)).value == 0
    for residue in structure[0]["D"]:
        for atom in residue:
            atom.pos.x += 3
    model = saved(structure, tmp_path)
    atoms = list(PDBParser(QUIET=True).get_structure("", tmp_path / "T1001TS001_1").get_atoms())
    expected = [
        sorted(atom.get_full_id()[2] for atom in (one, other))
        for one, other in NeighborSearch(atoms).search_all(3)
        if one.get_full_id()[2] != other.get_full_id()[2]
        and one - other < RADII[one.name[0]] + RADII[other.name[0]] - 1.5
    ]
    found, (a, c, d) = clashes(model), map(model.chain_ids.index, "ACD")
    assert found.value == len(expected) > 20
    assert found.per_chain_pair[d, [a, c]].tolist() == [expected.count(list(pair)) for pair in ("AD", "CD")]
    assert np.nansum(found.per_residue) == 2 * len(expected)


def test_a_trace_is_blank():
    assert clashes(model_of(pdb(changed(chain(), atoms=("CA", "CB"))))) is None


def test_memory_is_linear_in_atoms_even_where_chains_lie_on_each_other():
    def peak(copies):
        chains = [chain(id=f"{x}{y}") for x, y in product("ABCDEFG", range(copies // 7))]
        model = model_of(mmcif(*chains), Target("T1", (Subunit(SEQUENCE, copies),)))
        clashes(model)
        tracemalloc.start()
        try:
            assert clashes(model).value > 100 * copies
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(84) < 4.5 * peak(21) < 100e6  # 5,040 residues
