import numpy as np
import pytest

from metaserver import load_pool
from metaserver.errors import InputError
from metaserver.structures.reading import read_paths
from metaserver.structures.target import Subunit, Target
from tests.nucleic.strands import RNA, duplex, strand
from tests.structures.files import chain, changed, mmcif, model_of, pdb, receive, write
from tests.support import outside
from tests.support.natives import read_pair

TARGET = Target("R1", (Subunit(RNA, 1, "rna"),))
CHARMM = {"A": "ADE", "C": "CYT", "G": "GUA", "U": "URA"}
MODIFIED = {2: "A2M", 3: "5MC", 4: "PSU", 7: "YYG", 8: "ZZZ"}
DIALECTS = {
    "mmCIF": mmcif(strand()),
    "a digit as chain id": pdb(strand(id="0")),
    "old atom names": pdb(strand(atoms=("P", "O1P", "C3*"))),
    "Amber": pdb(changed(changed(strand(), [0], name="G5"), [len(RNA) - 1], name="A3")),
    "GROMACS": pdb(changed(strand(name="R{}"), [0], name="RG5")),
    "Rosetta": pdb(strand(name="r{}")),
    "CHARMM": pdb(changed(strand(), name=lambda row: CHARMM[RNA[row]])),
    "modified": pdb(changed(strand(), MODIFIED, name=MODIFIED.get, record="HETATM")),
}


def subunits_in(folder, *models):
    pool = write(folder, {f"m{number}.pdb": pdb(*chains) for number, chains in enumerate(models)})
    return {(unit.sequence, unit.copies, unit.kind) for unit in read_paths([pool]).target.subunits}


def shifted(chains, by):
    return [
        changed(one, position=lambda row, one=one: np.add(one[row].position, (by * row, 0, 0)))
        for one in chains
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_model(dialect):
    plain, model = model_of(pdb(strand()), TARGET), model_of(DIALECTS[dialect], TARGET)
    assert model.notes == ()
    assert np.count_nonzero(~np.isnan(model.atoms[:, 0])) == 3 * len(RNA)
    np.testing.assert_array_equal(model.atoms, plain.atoms)


@pytest.mark.parametrize(
    ("sequence", "name", "kind"),
    [("GGCAGGCA", "{}", "rna"), ("GGCAGGCA", "D{}", "dna"), ("GGCATGCA", "{}", "dna")],
)
def test_residue_names_tell_rna_from_dna(tmp_path, sequence, name, kind):
    assert subunits_in(tmp_path, [strand(sequence, name=name)]) == {(sequence, 1, kind)}


@pytest.mark.parametrize(
    ("letters", "residues", "kind"),
    [
        ("GGCAGGCA", strand("GGCAGGCA"), "rna"),
        ("GGCAGGCA", strand("GGCAGGCA", name="D{}"), "dna"),
        ("GGCAGGCA", chain("GGCAGGCA"), "protein"),
        (RNA.replace("U", "T"), strand(), "rna"),
    ],
)
@pytest.mark.parametrize("is_beside_the_models", [False, True])
def test_the_models_tell_a_kind_that_the_letters_do_not(
    tmp_path, letters, residues, kind, is_beside_the_models
):
    fasta = {"s.fasta": f">s\n{letters}"} if is_beside_the_models else {}
    write(tmp_path, {"m.pdb": pdb(residues[:-1])} | fasta)
    target = load_pool(tmp_path, sequence=None if is_beside_the_models else letters).target
    assert target.subunits == (Subunit(letters.replace("T", "U"), 1, kind),)


@pytest.mark.parametrize(
    ("length", "target_length"), [(12, 70), (20, 100), (30, 400), (400, 30), (150, 1500)]
)
def test_unrelated_rnas_are_not_taken_for_one(length, target_length):
    random = np.random.default_rng(length)
    for _ in range(20):
        own, other = ("".join(random.choice(list("ACGU"), size)) for size in (length, target_length))
        models, [receipt] = receive(pdb(strand(own)), Target("R1", (Subunit(other, 1, "rna"),)))
        assert not models and "another molecule" in receipt.detail


def test_a_mutant_with_a_missing_loop_and_numbers_of_its_own_is_placed():
    residues = changed(strand(), [30], name="A")
    kept = changed(residues[2:14] + residues[19:], number=lambda row: 101 + row)
    assert np.flatnonzero(~model_of(pdb(kept), TARGET).present).tolist() == [0, 1, *range(14, 19)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("CGCGAATTCGCG", "CGCGAATTCGCG"),
        ("CGCGAAGTTCGCG", "CGCGAACTTCGCG"),
        ("TTCGCGAGATCTCGCG", "CGCGAGATCTCGCGAA"),
        ("CGCGAATTCGCGA", "CGCGAATTCGCG"),
    ],
)
def test_a_duplex_keeps_its_strands(tmp_path, first, second):
    expected = {(first, 2, "dna")} if first == second else {(first, 1, "dna"), (second, 1, "dna")}
    models = [
        duplex(first, second),
        shifted(duplex(second, first), 0.01),
        shifted(duplex(first, second, "01"), 0.02),
    ]
    assert subunits_in(tmp_path, *models) == expected
    assert all(model.coverage == 1 for model in read_paths([tmp_path]).models)
    if len(first) == len(second):  # one file can't tell a longer strand from a more complete copy
        target, model, reference = read_pair(tmp_path / "m0.pdb", tmp_path / "m1.pdb")
        assert {(unit.sequence, unit.copies, unit.kind) for unit in target.subunits} == expected
        assert model.coverage == reference.coverage == 1


def test_strands_that_lack_the_ends_where_they_differ_fill_both_subunits():
    core = "CGCGAATTCGCG"
    target = Target("D1", (Subunit(f"A{core}", 1, "dna"), Subunit(f"T{core}", 1, "dna")))
    assert model_of(pdb(*duplex(core, core)), target).chain_ids in (("A", "B"), ("B", "A"))


def test_short_strands_that_the_file_does_not_separate():
    first, second = "AATAAAAGGAAGTGGG", "TCCCACTTCCTTTTAT"
    target = Target("D1", (Subunit(first, 1, "dna"), Subunit(second, 1, "dna")))
    fused = strand(first, "", name="D{}") + strand(second, "", 140, "D{}", first=17)
    assert model_of(pdb(fused), target).coverage == 1


def test_a_pool_of_two_rnas_is_refused(tmp_path):
    with pytest.raises(InputError, match="2 different molecules"):
        subunits_in(tmp_path, [strand()], [strand(RNA[::-1])])


def test_three_poses_of_an_rna_on_one_protein_differ():
    case = outside.unpacked("cases/cases.tar.xz") / "protein-and-rna"
    pool = load_pool(case / "models", sequence=case / "seq.fasta")
    assert (pool.target.kinds, pool.target.stoichiometry) == (("protein", "rna"), "A1B1")
    assert pool.matrix("tm-score")[np.triu_indices(3, 1)].max() < 0.99
