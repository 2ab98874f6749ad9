"""Which part of a native's file is the truth, and that the native never votes."""

import json

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.transform import Rotation

import metaserver
from metaserver.errors import InputError
from metaserver.scoring.natives import fit_native
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.native_copies import without_native
from metaserver.structures.mapping.natives import Native
from metaserver.structures.reading import read_paths
from tests.structures.files import OTHER_SEQUENCE, SEQUENCE, changed, hetero, pdb, statuses, write
from tests.support.docked import ANTIGEN
from tests.support.natives import IDENTITY, TWOFOLD, X_RAY, A, as_mmcif, assembly, moved, strand
from tests.support.pools import tsv_rows
from tests.support.seasons import evaluate, run, write_target

MATE = moved(A, TWOFOLD, "B")
PARTNER = strand(OTHER_SEQUENCE, "C", y=6.5)
PACKED = moved(A, np.column_stack([np.eye(3), [60, 4.5, 0]]), "B")
ELSEWHERE = np.column_stack([Rotation.from_euler("xyz", [1, 2, 3]).as_matrix(), [20, 90, -40]])
END = "END\n"
CELL = "CRYST1  300.000   90.000   90.000  90.00  90.00  90.00 P 2 1 1       2\n"


def compared(folder, model, reference, **options):
    write(folder, {"model": model, "reference": reference})
    return metaserver.compare(folder / "model", folder / "reference", **options)


def taken(comparison):
    return sorted(chain for _, chain in comparison.chain_mapping)


@pytest.mark.parametrize("form", [str, as_mmcif], ids=["PDB", "mmCIF"])
def test_the_declared_dimer_counts_rather_than_the_two_chains_of_the_file(tmp_path, form):
    crystal = form(assembly(1, "A", IDENTITY, TWOFOLD) + assembly(2, "B") + pdb(A, PACKED))
    found = compared(tmp_path, pdb(A, MATE), crystal)
    assert (taken(found), found.assembly) == (["A", "A-2"], "biological assembly 1")
    assert [found.scores[name] for name in ("dockq", "lddt-atoms", "gdt-ts")] == approx([1, 1, 1], abs=1e-3)
    assert "reference: took chains A, A-2 of biological assembly 1" in found.notes
    assert taken(compared(tmp_path, pdb(A, PACKED), crystal)) == ["A", "A-2"]


def in_blocks(*models):
    return X_RAY + "".join(
        f"MODEL {number:8}\n{pdb(*chains).removesuffix(END)}ENDMDL\n"
        for number, chains in enumerate(models, 1)
    )


def test_an_assembly_in_model_blocks_is_joined(tmp_path):
    second = [moved(one, TWOFOLD, one[0].chain) for one in (A, PARTNER)]
    model = pdb(A, PARTNER, MATE, changed(second[1], chain="D"))
    found = compared(tmp_path, model, in_blocks([A, PARTNER], second))
    assert (taken(found), found.scores["dockq"]) == (["A", "A-2", "C", "C-2"], approx(1, abs=1e-3))
    assert found.notes == ["reference: took chains A, A-2, C, C-2 of biological assembly in its MODEL blocks"]


@pytest.mark.parametrize(
    "second",
    [[strand(y=-2.3, seed=1), PARTNER], [A, moved(PARTNER, ELSEWHERE, "C")], [moved(A, TWOFOLD, "A")[1:]]],
    ids=["another shape", "another pose", "other residues"],
)
def test_of_an_ensemble_the_first_model_counts(tmp_path, second):
    found = compared(tmp_path, pdb(A, PARTNER, MATE), in_blocks([A, PARTNER], second))
    assert taken(found) == ["A", "C"]
    assert "reference: took the first of 2 models" in found.notes


def test_chains_that_both_files_merge_under_one_id_are_one_body(tmp_path):
    """Otherwise the right pair of heavy and light chain would earn DockQ for a wrong antigen."""

    def merged(antigen):
        return pdb(changed(A + PARTNER, chain="A", number=lambda row: row + 1), antigen)

    antigen = strand(ANTIGEN, "B", z=4.5)
    found = compared(tmp_path, merged(moved(antigen, ELSEWHERE, "B")), merged(antigen), by="interface")
    assert [row["chains"] for row in found.interfaces] == ["A:B"]
    assert found.scores["dockq"] < 0.05
    apart = compared(tmp_path, merged(antigen), pdb(A, PARTNER, antigen))
    assert apart.chain_mapping == [("A", "A"), ("A", "C"), ("B", "B")]


@pytest.mark.parametrize("is_native_merged", [True, False])
def test_a_docking_pool_keeps_its_merged_receptor(tmp_path, is_native_merged):
    receptor, antigen = (
        changed(A + PARTNER, chain="A", number=lambda row: row + 1),
        strand(ANTIGEN, "B", z=4.5),
    )
    poses = {"right": antigen, "wrong": moved(antigen, ELSEWHERE, "B")}
    files = {f"models/{name}.pdb": pdb(receptor, pose) for name, pose in poses.items()}
    native = pdb(receptor, antigen) if is_native_merged else pdb(A, PARTNER, antigen)
    write(tmp_path, files | {"native.pdb": native})
    pool = metaserver.load_pool(tmp_path / "models")
    assert [(one.id, one.sequence) for one in pool.target.chains] == [
        ("A", SEQUENCE + OTHER_SEQUENCE),
        ("B", ANTIGEN),
    ]
    fit = fit_native(
        pool.pool.engine, Native(RawFile("native.pdb", native.encode())), pool.target, pool.models
    )
    assert fit.scores(["dockq"])["dockq"] == approx([1, 0], abs=0.05)
    assert fit.parts[0].coverage == 1 and not fit.parts[0].notes


def test_a_merged_receptor_is_split_if_any_model_has_it_apart(tmp_path):
    antigen = strand(ANTIGEN, "B", z=4.5)
    merged = pdb(changed(A + PARTNER, chain="A", number=lambda row: row + 1), antigen)
    write(tmp_path, {"x.pdb": merged, "y.pdb": merged, "z.pdb": pdb(A, PARTNER, antigen)})
    assert read_paths([tmp_path]).target.stoichiometry == "A1B1C1"


def test_symmetry_mates_come_from_the_cell_where_no_assembly_is_declared(tmp_path):
    found = compared(tmp_path, pdb(A, MATE), CELL + pdb(A))
    assert (taken(found), found.scores["dockq"]) == (["A", "A-2"], approx(1, abs=1e-3))
    assert "crystal lattice" in found.assembly


def test_a_crystal_contact_replaces_the_file_s_own_dimer_only_for_a_model_that_has_it(tmp_path):
    crystal = CELL + pdb(A, PACKED)
    assert taken(compared(tmp_path, pdb(A, MATE), crystal)) == ["A", "A-2"]
    assert taken(compared(tmp_path, pdb(A, moved(A, ELSEWHERE, "B")), crystal)) == ["A", "B"]


def test_a_chain_cut_from_a_crystal_is_compared_alone_unless_some_model_has_its_mate(tmp_path):
    bent = changed(A, range(30), position=lambda row: (100, 2, 3.8 * (30 - row)))
    for first, second in ((A, bent), (bent, A)):
        found = compared(tmp_path, pdb(first, moved(second, ELSEWHERE, "B")), CELL + pdb(A))
        assert (found.chain_mapping, found.scores["gdt-ts"]) == ([("A" if first is A else "B", "A")], 1)
        assert found.scores["qs-score"] is found.scores["ics"] is None
    write(tmp_path, {"right": pdb(A, MATE)})
    right, wrong = metaserver.compare(["right", "model"], "reference")
    assert right.reference_residues == wrong.reference_residues == 120


@pytest.mark.parametrize(
    "header",
    [
        assembly(1, "A, B", IDENTITY, 0 * IDENTITY),
        assembly(1, "Q"),
        assembly(1, "A, B")[:-30] + "\n",
        "CRYST1    0.000    0.000    0.000  90.00  90.00  90.00 P 1           1\n",
        CELL.replace("P 2 1 1", "unknown"),
    ],
    ids=["no rotation", "a chain that was cut", "a cut line", "no cell", "no space group"],
)
def test_symmetry_records_that_are_no_use_leave_the_file_as_it_stands(tmp_path, header):
    found = compared(tmp_path, pdb(A, PACKED), header + pdb(A, PACKED))
    assert (taken(found), found.scores["dockq"]) == (["A", "B"], approx(1, abs=1e-3))


def test_a_cell_that_the_chains_do_not_fit_in_is_ignored(tmp_path):
    found = compared(tmp_path, pdb(A, MATE), CELL + pdb(strand(y=0)))
    assert (taken(found), found.scores["dockq"]) == (["A"], None)


def test_each_model_gets_the_copies_that_fit_it_best(tmp_path):
    other = strand(OTHER_SEQUENCE, "C", z=4.5)
    crystal = X_RAY + pdb(A, PARTNER, moved(A, ELSEWHERE, "B"), moved(other, ELSEWHERE, "D"))
    write(tmp_path, {"one": pdb(A, PARTNER), "other": pdb(A, other), "crystal": crystal})
    found = metaserver.compare([tmp_path / "one", tmp_path / "other"], tmp_path / "crystal")
    assert [each.chain_mapping for each in found] == [[("A", "A"), ("C", "C")], [("A", "B"), ("C", "D")]]
    assert [each.scores["dockq"] for each in found] == approx([1, 1], abs=1e-3)


def test_a_few_chains_are_found_in_a_long_filament(tmp_path):
    steps = [np.column_stack([np.eye(3), [7 * step, 4.5 * step, 0]]) for step in range(80)]
    model = pdb(*(moved(A, steps[step], name) for step, name in zip((5, 3, 4), "XYZ", strict=True)))
    found = compared(tmp_path, model, assembly(1, "A", *steps) + pdb(A))
    assert (found.scores["dockq"], found.scores["rmsd"]) == (approx(1, abs=1e-3), approx(0, abs=0.01))


def test_ten_equal_chains_are_mapped_whatever_their_order(tmp_path):
    chains = [strand(id=name, y=4.5 * place, seed=place) for place, name in enumerate("ABCDEFGHIJ")]
    model = [changed(one, chain=name) for one, name in zip(chains, "gcjaehbfid", strict=True)]
    found = compared(tmp_path, pdb(*sorted(model, key=lambda one: one[0].chain)), pdb(*chains))
    assert dict(found.chain_mapping) == dict(zip("gcjaehbfid", "ABCDEFGHIJ", strict=True))


@pytest.mark.parametrize(
    "header, y", [(X_RAY, 6.5), ("", 300)], ids=["experimental", "copies that lie apart"]
)
def test_a_single_chain_gets_its_best_copy_and_a_fragment_gains_nothing(tmp_path, header, y):
    bent = changed(strand(id="B", y=y), range(30), position=lambda row: (100, y, 3.8 * (30 - row)))
    found = compared(tmp_path, pdb(A), header + pdb(bent, changed(A[2:], chain="C")))
    assert (taken(found), found.reference_residues) == (["C"], 58)
    assert taken(compared(tmp_path, pdb(A), header + pdb(bent, changed(A[:20], chain="C")))) == ["B"]


def test_a_chain_that_the_model_lacks_counts_against_it_in_a_prediction_or_a_given_target(tmp_path):
    assert compared(tmp_path, pdb(A), pdb(A, MATE)).scores["gdt-ts"] == 0.5
    assert compared(tmp_path, pdb(A), X_RAY + pdb(A, MATE)).scores["gdt-ts"] == 1
    target = {"sequence": SEQUENCE, "stoichiometry": "A2"}
    assert compared(tmp_path, pdb(A), X_RAY + pdb(A, MATE), **target).scores["gdt-ts"] == 0.5


def test_a_model_that_is_scored_on_fewer_chains_than_the_others_says_so(tmp_path):
    write(tmp_path, {"whole": pdb(A, PARTNER), "half": pdb(A), "crystal": X_RAY + pdb(A, PARTNER)})
    found = metaserver.compare(["whole", "half"], "crystal")
    assert ["fewer chains" in " ".join(each.notes) for each in found] == [False, True]


def test_tags_and_missing_residues_are_matched_by_sequence(tmp_path):
    tagged = changed(strand("HHHHHH" + SEQUENCE), number=lambda row: row + 101)
    model = changed(tagged[6:56], number=lambda row: row + 1)
    found = compared(tmp_path, pdb(model), pdb(tagged[:29] + tagged[36:]), by="residue")
    assert (found.shared_residues, found.reference_residues) == (43, 59)
    assert [row["reference_residue"] for row in found.residues[21:25]] == ["128", "129", None, None]
    assert [row["lddt"] is None for row in found.residues[21:25]] == [False, False, True, True]
    assert found.residues[21]["lddt"] == 1


def test_the_command_takes_many_models_and_gives_rows_by_interface(tmp_path):
    wrong = moved(PARTNER, ELSEWHERE, "C")
    files = {"m/right.pdb": pdb(A, PARTNER), "m/wrong.pdb": pdb(A, wrong), "empty.pdb": ""}
    write(tmp_path, files | {"crystal.pdb": pdb(changed(A, chain="H"), changed(PARTNER, chain="P"))})
    result = run("compare", "m", "empty.pdb", "crystal.pdb", "--by", "interface", "--format", "tsv")
    assert [[*list(row.values())[:3], row["capri-class"]] for row in tsv_rows(result.stdout)] == [
        ["m/right.pdb", "A:C", "H:P", "high"],
        ["m/wrong.pdb", "A:C", "H:P", "incorrect"],
    ]
    assert "Left out empty.pdb: an empty file" in result.stderr
    rows = json.loads(run("compare", "m/wrong.pdb", "m/right.pdb", "crystal.pdb", "--format", "json").stdout)
    assert [(row["mapping"], row["fnat"]) for row in rows] == [("A:H C:P", 0), ("A:H C:P", 1)]
    one = run("compare", "m/right.pdb", "crystal.pdb", "--format", "json")
    assert json.loads(one.stdout).keys() >= {"gdt-ts", "qs-score", "dockq", "ics", "ips", "lddt-atoms"}
    assert "A:H C:P" in one.stderr
    listed = [line.split()[0] for line in run("compare", "m/right.pdb", "crystal.pdb").stdout.splitlines()]
    assert "dockq" in listed and "inf" not in listed
    with pytest.raises(InputError, match=r"empty\.pdb: an empty file"):
        metaserver.compare(["m", "empty.pdb"], "crystal.pdb")


def test_evaluate_takes_dockq_from_a_crystal_or_else_from_a_table(tmp_path):
    models = {
        f"s/T1/models/{name}.pdb": pdb(A, strand(id="B", y=y, seed=1)) for name, y in (("a", -2), ("b", 50))
    }
    write(tmp_path, models | {"s/T1/crystal.pdb": assembly(1, "A", IDENTITY, TWOFOLD) + pdb(A)})
    found = metaserver.evaluate("s", truth="dockq", methods=["refall"])
    near, far = found.outcomes[0].truth["dockq"]
    assert near > 0.23 > far
    assert "the native: took chains A, A-2 of biological assembly 1, for 2 models" in found.outcomes[0].notes
    write(tmp_path, {"s/T1/labels.tsv": "model\tDockQ\na\t0.25\nb\t0.75\n"})
    assert metaserver.evaluate("s", truth="dockq").outcomes[0].truth["dockq"].tolist() == [0.25, 0.75]


def test_a_native_without_an_interface_gives_no_dockq(tmp_path):
    pool = write_target(tmp_path / "s/T1", copies=2, native=False)
    one_chain = [line for line in pool.native.content.splitlines(True) if line[21:22] == b"A"]
    write(tmp_path, {"s/T1/native.pdb": b"".join(one_chain)})
    with pytest.raises(InputError, match="its true dockq is not known"):
        metaserver.evaluate("s", truth="dockq")
    assert list(evaluate("s", "--method", "refall")["targets"]) == ["T1"]


def test_the_native_is_found_among_models_however_it_was_saved(tmp_path):
    turned = [moved(one, ELSEWHERE, name) for one, name in ((MATE, "P"), (A, "Q"))]
    rounded = [changed(one, position=lambda row, one=one: np.round(one[row].position, 2)) for one in turned]
    files = {
        "assembly.cif": as_mmcif(pdb(*rounded)),
        "one-chain.pdb": pdb(A[5:]),
        "docked.pdb": pdb(A, moved(A, IDENTITY + np.eye(4)[[0, 0, 3]] * [0, 0, 0, 5], "B")),
        "close.pdb": pdb(strand(seed=1), moved(strand(seed=1), TWOFOLD, "B")),
    }
    native = Native(RawFile("x.pdb", (assembly(1, "A", IDENTITY, TWOFOLD) + pdb(A)).encode()))
    reading = without_native(read_paths([write(tmp_path, files)]), native)
    assert sorted(model.prediction.name for model in reading.models) == ["close", "docked"]
    assert statuses(reading)["assembly.cif"] == statuses(reading)["one-chain.pdb"] == "set aside"


def test_water_and_b_factors_tell_a_headerless_crystal_from_a_solvated_model(tmp_path):
    outwards = np.abs(np.arange(60) - 30)
    water = [hetero("HOH", "W", 1, "O")]
    files = {
        "crystal-b.pdb": pdb(changed(A, b_factor=lambda row: 15 + outwards[row]), water),
        "errors.pdb": pdb(changed(A, b_factor=lambda row: 15 + outwards[row])),
        "plddt.pdb": pdb(changed(A, b_factor=lambda row: 95 - outwards[row]), water),
        "simulated.pdb": CELL + pdb(A, water),
    }
    found = statuses(read_paths([write(tmp_path, files)]))
    assert [name for name in files if found[name] != "accepted"] == ["crystal-b.pdb"]
