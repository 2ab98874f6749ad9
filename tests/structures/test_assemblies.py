"""Chains are matched to subunits by sequence, and equal ones ordered by their coordinates."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from metaserver.errors import InputError
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.mapping.natives import map_native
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
