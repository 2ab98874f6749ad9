"""Chains are matched to subunits by sequence, and equal ones ordered by their coordinates."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from metaserver.errors import InputError
from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.mapping.natives import map_native, read_pair
from metaserver.structures.model import RawFile
from metaserver.structures.target import Subunit, Target
from tests.structures.files import (
    OTHER_SEQUENCE,
    SEQUENCE,
    TARGET,
    atom_lines,
    chain,
    changed,
    coordinates,
    mmcif,
    model_of,
    pdb,
    write,
)

A2B1 = Target("H1", (Subunit(SEQUENCE, 2), Subunit(OTHER_SEQUENCE, 1)))
A1B1 = Target("H1", (Subunit(SEQUENCE, 1), Subunit(OTHER_SEQUENCE, 1)))
FIRST, SECOND = chain(), chain(id="B", seed=1, start=(5, 30, 5))
PARTNER = chain(OTHER_SEQUENCE, "C", start=(5, 12, 5))
CHAINS = [FIRST, SECOND, PARTNER]


def test_chain_names_and_order_change_nothing():
    expected = model_of(pdb(*CHAINS), A2B1)
    assert {expected.ca[:60].tobytes(), expected.ca[60:120].tobytes()} == {
        coordinates(one).tobytes() for one in (FIRST, SECOND)
    }
    assert_array_equal(expected.ca[120:], coordinates(PARTNER))
    assert (expected.copies, expected.notes, expected.chain_ids[2]) == ((2, 1), (), "C")
    for order in itertools.permutations(CHAINS):
        renamed = [changed(one, chain=name) for one, name in zip(order, "z1A", strict=True)]
        assert_array_equal(model_of(pdb(*renamed), A2B1).ca, expected.ca)


def test_rigid_motion_keeps_the_order_of_24_copies():
    target = Target("T1", (Subunit(SEQUENCE, 24),))
    copies = [chain(id=f"C{index}", seed=index, start=(0, 20 * index, 0)) for index in range(24)]

    def turned(one):
        return changed(one, position=lambda row: tuple(np.roll(one[row].position, 1) + 40))

    order = model_of(mmcif(*copies), target).chain_ids
    assert len(set(order)) == 24
    assert model_of(mmcif(*map(turned, copies[::-1])), target).chain_ids == order


BLANK = [changed(one, chain="") for one in CHAINS]
NUMBERED_THROUGH = changed(FIRST + SECOND + PARTNER, chain="A", number=lambda row: row + 1)
UNMARKED = {
    "blank ids": pdb(*BLANK),
    "blank ids without TER": atom_lines(itertools.chain(*BLANK)),
    "numbered through": pdb(NUMBERED_THROUGH[:60], NUMBERED_THROUGH[60:120], NUMBERED_THROUGH[120:]),
    "numbered through without TER": pdb(NUMBERED_THROUGH),
    "a file per chain, joined": "".join(map(pdb, CHAINS)),
}


@pytest.mark.parametrize("form", UNMARKED)
def test_chains_that_the_file_does_not_name(form):
    model = model_of(UNMARKED[form], A2B1)
    assert_array_equal(model.ca, model_of(pdb(*CHAINS), A2B1).ca)
    assert [len(one) for one in all_atoms(model, A2B1)[0]] == [60, 60, 46]


def test_similar_subunits_each_get_their_own_chain():
    mutant = SEQUENCE[:20] + "W" + SEQUENCE[21:]
    target = Target("H1", (Subunit(mutant, 1), Subunit(SEQUENCE, 1)))
    assert model_of(pdb(FIRST[2:], chain(mutant, "B")[2:]), target).chain_ids == ("B", "A")


def test_missing_chain_is_empty_and_flagged():
    model = model_of(pdb(FIRST, PARTNER), A2B1)
    assert model.chain_ids == ("A", None, "C")
    assert model.present.tolist() == [True] * 60 + [False] * 60 + [True] * 46
    assert model.notes == ("has stoichiometry A1B1, not the target's A2B1", "lacks 1 of 3 chains")


def test_single_chain_target_takes_the_matching_chain():
    model = model_of(pdb(PARTNER, SECOND))
    assert_array_equal(model.ca, coordinates(SECOND))
    assert model.notes == ("took chain B of a complex",)


def test_extra_copies_are_chosen_to_touch():
    far = [chain(id="D", start=(0, 300, 0))[3:], chain(OTHER_SEQUENCE, "E", start=(0, 307, 0))]
    model = model_of(pdb(FIRST, far[1], far[0], PARTNER[3:]), A1B1)
    assert model.chain_ids == ("A", "C")
    assert model.notes == ("has stoichiometry A2B2, not the target's A1B1", "left out chain E, D")


def test_native_may_be_experimental_partial_and_among_other_chains():
    text = "EXPDTA    X-RAY DIFFRACTION\n" + pdb(PARTNER, changed(FIRST[5:50], number=lambda row: row + 200))
    native = map_native(RawFile("native.pdb", text.encode()), TARGET)
    assert native.present.nonzero()[0].tolist() == list(range(5, 50))
    with pytest.raises(InputError, match=r"native\.pdb: a model of another protein"):
        map_native(RawFile("native.pdb", pdb(PARTNER).encode()), TARGET)


def test_pair_is_laid_on_the_residues_of_either(tmp_path):
    write(
        tmp_path, {"model.cif": mmcif(FIRST[:50], SECOND[:50]), "native.pdb": pdb(FIRST[5:23] + FIRST[30:])}
    )
    target, model, reference = read_pair(tmp_path / "model.cif", tmp_path / "native.pdb")
    assert target.subunits == (Subunit(SEQUENCE, 1),)
    assert model.present.nonzero()[0].tolist() == list(range(50))
    assert reference.present.nonzero()[0].tolist() == [*range(5, 23), *range(30, 60)]


def test_pair_of_complexes_has_room_for_every_copy(tmp_path):
    write(tmp_path, {"model.pdb": pdb(FIRST, SECOND), "native.pdb": pdb(FIRST, PARTNER)})
    assert read_pair(tmp_path / "model.pdb", tmp_path / "native.pdb")[0].subunits == A2B1.subunits
    with pytest.raises(InputError, match=r"absent\.pdb: No such file"):
        read_pair(tmp_path / "absent.pdb", tmp_path / "native.pdb")


X_RAY = "EXPDTA    X-RAY DIFFRACTION\n"
NEIGHBOUR = chain(id="B", seed=1, start=(5, 10, 5))


def compared(folder, model, reference):
    write(folder, {"model": model, "reference": reference})
    target, _, mapped = read_pair(folder / "model", folder / "reference")
    return target.stoichiometry, mapped.chain_ids, " ".join(mapped.notes)


@pytest.mark.parametrize(
    "reference",
    [X_RAY + pdb(PARTNER, FIRST[9:], NEIGHBOUR), pdb(FIRST[9:], chain(id="B", start=(0, 300, 0)))],
    ids=["experimental", "copies that don't touch"],
)
def test_single_chain_is_compared_with_its_own_chain_of_a_crystal(tmp_path, reference):
    assert compared(tmp_path, pdb(FIRST), reference) == (
        "A1",
        ("B",),
        "took chain B, which matches the model",
    )


def test_single_chain_lacks_the_other_chain_of_a_predicted_dimer(tmp_path):
    assert compared(tmp_path, pdb(FIRST), pdb(FIRST, NEIGHBOUR))[0] == "A2"


def assembly(number, chains, shift=0):
    rows = np.eye(3)
    return (
        f"REMARK 350 BIOMOLECULE: {number}\nREMARK 350 APPLY THE FOLLOWING TO CHAINS: {chains}\n"
        + "".join(
            f"REMARK 350   BIOMT{axis}   1{x:10.6f}{y:10.6f}{z:10.6f}{shift:15.5f}\n"
            for axis, (x, y, z) in enumerate(rows, 1)
        )
    )


def test_complex_is_compared_with_the_first_of_a_crystal_s_assemblies(tmp_path):
    crystal = pdb(FIRST, SECOND, PARTNER, chain(OTHER_SEQUENCE, "D", start=(5, 37, 5)))
    reference = X_RAY + assembly(1, "B, D") + assembly(2, "A, C") + crystal
    assert compared(tmp_path, pdb(FIRST, PARTNER), reference)[:2] == ("A1B1", ("B", "D"))
    assert compared(tmp_path, crystal, reference)[0] == "A2B2"
    assert "symmetry mates" in compared(tmp_path, crystal, assembly(1, "A, B, C, D", shift=50) + crystal)[2]
