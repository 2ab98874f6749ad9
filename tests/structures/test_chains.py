"""However a file marks its chains, it gives the model that a plain file gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.reading import read_paths
from metaserver.structures.target import Subunit, Target
from tests.structures.files import (
    OTHER_SEQUENCE,
    SEQUENCE,
    atom_lines,
    chain,
    changed,
    coordinates,
    mmcif,
    model_of,
    pdb,
    write,
)
from tests.support.natives import read_pair

PEPTIDE = "WDNYPHTC"
A1B1 = Target("H1", (Subunit(SEQUENCE, 1), Subunit(OTHER_SEQUENCE, 1)))
HEAVY, LIGHT = chain(), chain(OTHER_SEQUENCE, "B", seed=1, start=(5, 14, 5))
BOTH = coordinates(HEAVY + LIGHT)


def with_id(residues, id, place):
    """`place` is where the two characters stand: over the column before, or after, or pushing all on."""
    before, after = {"before": (20, 22), "after": (21, 23), "pushing": (21, 22)}[place]
    return "".join(line[:before] + id + line[after:] for line in atom_lines(residues).splitlines(True))


@pytest.mark.parametrize("between", ["", "TER\n", "END\n"])
@pytest.mark.parametrize("first_number", [1, 80, 100])
@pytest.mark.parametrize("place", ["before", "after", "pushing"])
@pytest.mark.parametrize(
    "ids", [("AA", "AB"), ("HA", "EA"), ("Da", "Db"), ("A1", "B2"), ("A1", "A2"), ("AA", "A1")]
)
def test_two_character_chain_ids(ids, place, first_number, between):
    chains = [changed(one, number=lambda row: row + first_number) for one in (HEAVY, LIGHT)]
    text = between.join(with_id(one, id, place) for one, id in zip(chains, ids, strict=True)) + "END\n"
    model = model_of(text, A1B1)
    assert_array_equal(model.ca, BOTH)
    numbers = [one.number for one in chains[0] + chains[1]]
    if (place, first_number) == ("after", 100) and (ids[1] == "B2" or (ids[1], between) == ("A2", "")):
        # Such a file keeps to the format, by which `A1100` is residue 1100 of chain A.
        ids, numbers = ("A", ids[1][0]), np.add(numbers, [1000] * len(HEAVY) + [2000] * len(LIGHT)).tolist()
    assert (model.chain_ids, model.notes, model.numbers.tolist()) == (ids, (), numbers)
    assert_array_equal(model.atoms, model_of(pdb(HEAVY, LIGHT), A1B1).atoms)


def test_the_segment_tells_an_id_from_a_number():
    text = with_id(changed(HEAVY, number=lambda row: row + 100), "A1", "after")
    model = model_of("".join(f"{line[:72]}A1{line[74:]}" for line in text.splitlines(True)))
    assert (model.chain_ids, model.numbers[0]) == (("A1",), 100)


def test_a_fusion_partner_numbered_from_1001_keeps_its_chain():
    model = model_of(pdb(HEAVY[:30], changed(HEAVY[30:], number=lambda row: row + 1101)))
    assert (model.chain_ids, model.numbers[29:31].tolist()) == (("A",), [30, 1101])


def fused(*chains, jump=0, id="A"):
    residues, last = [], -jump
    for one in chains:
        residues += changed(one, chain=id, number=lambda row, first=last + jump + 1: first + row)
        last = residues[-1].number
    return residues


def linked(linker):
    """One unbroken chain."""
    return chain(SEQUENCE + linker + OTHER_SEQUENCE)


FUSED = {
    "no ids or TER": atom_lines(fused(HEAVY, LIGHT, id="")),
    "a jump of 200": pdb(fused(HEAVY, LIGHT, jump=200)),
    "a jump in mmCIF": mmcif(fused(HEAVY, LIGHT, jump=783)),
    "one id": pdb(HEAVY + changed(LIGHT, chain="A")),
    "one id in mmCIF": mmcif(HEAVY + changed(LIGHT, chain="A")),
    "the other order": pdb(fused(LIGHT, HEAVY)),
    "25 glycines": pdb(linked("G" * 25)),
}
NEEDS_OTHERS = {
    "a jump of 60": pdb(fused(HEAVY, LIGHT, jump=60)),
    "10 glycines": pdb(linked("G" * 10)),
    "a flexible linker": pdb(linked("GGGGS" * 3)),
    "no mark at all": pdb(linked("")),
    "a missing loop": pdb(fused(HEAVY[:20] + HEAVY[26:], LIGHT[:-3])),
}


def pool(folder, *texts):
    return read_paths([write(folder, {f"s{row}_TS1": text for row, text in enumerate(texts)})])


@pytest.mark.parametrize("others", [1, 2, 4])
@pytest.mark.parametrize("form", FUSED | NEEDS_OTHERS)
def test_a_fused_file_is_split_and_changes_no_other_model(tmp_path, form, others):
    if (form, others) == ("no mark at all", 1):
        others = 3  # one against one, an unbroken chain is believed
    reading = pool(tmp_path, (FUSED | NEEDS_OTHERS)[form], *[pdb(HEAVY, LIGHT)] * others)
    assert reading.target.subunits == A1B1.subunits
    odd, *plain = reading.models
    assert odd.present.sum() == (97 if form == "a missing loop" else 106)
    assert all(np.array_equal(model.ca, BOTH) for model in plain)
    assert not any("left out -" in receipt.detail for receipt in reading.receipts)


@pytest.mark.parametrize("form", FUSED)
def test_a_pool_of_fused_files_is_a_complex(tmp_path, form):
    reading = pool(tmp_path, *[FUSED[form]] * 3)
    # The second chain starts with a glycine, which can't be told from the linker's.
    light = OTHER_SEQUENCE[1:] if form == "25 glycines" else OTHER_SEQUENCE
    assert reading.target.subunits == (Subunit(SEQUENCE, 1), Subunit(light, 1))
    assert all(model.present.all() for model in reading.models)


def test_copies_and_a_peptide_under_one_id(tmp_path):
    chains = [HEAVY, chain(id="B", seed=2, start=(5, 30, 5)), chain(PEPTIDE, "C", start=(5, 50, 5))]
    reading = pool(tmp_path, pdb(fused(*chains)), pdb(*chains), pdb(*chains))
    assert reading.target.subunits == (Subunit(SEQUENCE, 2), Subunit(PEPTIDE, 1))
    assert_array_equal(reading.models[0].ca, reading.models[1].ca)
    assert model_of(pdb(chain(SEQUENCE * 2 + "GGSGG" + PEPTIDE)), reading.target).present.all()


@pytest.mark.parametrize("names", [("fused", "plain"), ("plain", "fused")])
def test_a_fused_file_compares_with_a_plain_one(tmp_path, names):
    write(tmp_path, {"fused": FUSED["a jump of 200"], "plain": pdb(HEAVY, LIGHT)})
    target, *models = read_pair(*(tmp_path / name for name in names))
    assert target.stoichiometry == "A1B1"
    assert all(np.array_equal(model.ca, BOTH) for model in models)


SINGLE = linked("GGGGS" * 3)
MOVED = changed(SINGLE, range(70, 121), position=lambda row: tuple(np.add(SINGLE[row].position, 30)))
ODD = {
    "its domains as chains": pdb(SINGLE[:60], changed(SINGLE[75:], chain="B")),
    "a domain that lies apart": pdb(MOVED),
    "another protein fused to it": pdb(chain(SEQUENCE + "GGGGS" * 3 + OTHER_SEQUENCE + PEPTIDE * 4)),
    "a further chain": pdb(SINGLE, chain(PEPTIDE, "B")),
}


@pytest.mark.parametrize("form", ODD)
def test_one_odd_file_leaves_a_single_chain_as_it_is(tmp_path, form):
    reading = pool(tmp_path, ODD[form], pdb(SINGLE), pdb(SINGLE))
    assert reading.target.subunits == (Subunit(SEQUENCE + "GGGGS" * 3 + OTHER_SEQUENCE, 1),)
    assert len(reading.models) == 3


def test_a_short_repeat_after_a_break_is_no_second_copy(tmp_path):
    long, repeat = linked("PHYDWNC"), chain(SEQUENCE[:21], seed=3, start=(5, 90, 5))
    reading = pool(tmp_path, *[pdb(fused(long, repeat))] * 3)
    assert (reading.target.stoichiometry, reading.target.length) == ("A1", 134)


def test_a_missing_domain_is_no_second_chain(tmp_path):
    middle = "".join(np.random.default_rng(0).choice(list("ACDEFHIKLMNPQRTVWY"), 220))
    whole = linked(middle)
    reading = pool(tmp_path, *[pdb(whole[:60] + whole[280:])] * 3, pdb(whole), pdb(whole))
    assert (reading.target.stoichiometry, reading.target.length) == ("A1", 326)


@pytest.mark.parametrize("form", [pdb, mmcif])
@pytest.mark.parametrize("record", ["ATOM", "HETATM"])
@pytest.mark.parametrize("rows", [(1, 3, 6), (0, 2, 3, 5, 7)])
def test_a_peptide_keeps_its_modified_residues(tmp_path, form, record, rows):
    peptide = chain(PEPTIDE, "P", start=(5, 14, 5))
    peptide = changed(changed(peptide, rows, name="OMH", record=record), number=lambda row: row + 301)
    text, target = form(HEAVY, peptide), Target("H1", (Subunit(SEQUENCE, 1), Subunit(PEPTIDE, 1)))
    assert_array_equal(model_of(text, target).ca, coordinates(HEAVY + peptide))
    inferred = pool(tmp_path, text, text)
    assert [model.present.sum() for model in inferred.models] == [68, 68]
    other = Target("H1", (Subunit(SEQUENCE, 1), Subunit("KLMAEQRS", 1)))
    assert model_of(text, other).present.sum() == 60


@pytest.mark.parametrize("form", [pdb, mmcif])
@pytest.mark.parametrize("late_occupancy", [0.3, 0.7])
@pytest.mark.parametrize("rows", [range(5, 45, 9), range(10, 45)], ids=["scattered", "a long stretch"])
def test_alternative_locations_after_all_chains(tmp_path, form, late_occupancy, rows):
    first = [changed(one, rows, altloc="A", occupancy=1 - late_occupancy) for one in (HEAVY, LIGHT)]
    second = [
        changed(
            one,
            rows,
            altloc="B",
            occupancy=late_occupancy,
            position=lambda row, own=one: np.add(own[row].position, 0.25),
        )
        for one in (HEAVY, LIGHT)
    ]
    text = form(*first, *([one[row] for row in rows] for one in second))
    (model,) = pool(tmp_path, text).models
    best = second if late_occupancy > 0.5 else first
    assert (model.target.subunits, model.notes) == (A1B1.subunits, ())
    assert np.allclose(model.ca, coordinates(best[0] + best[1]), atol=1e-3)
    assert np.allclose(model.atoms, model_of(pdb(*best), A1B1).atoms, atol=1e-3, equal_nan=True)
    assert [len(one) for one in all_atoms(model, A1B1)[0]] == [60, 46]


WAVE, BOWL = np.sin(np.arange(60) / 7), ((np.arange(60) - 30) / 30) ** 2


@pytest.mark.parametrize(
    "errors",
    [
        10 + 2 * WAVE,
        10 - 2 * WAVE,
        9 + 15 * BOWL,
        22 + 6 * WAVE,
        28 + 20 * BOWL,
        15 + 45 * BOWL,
        9 + 36 * (1 - BOWL) ** 20,
        9 + 36 * np.linspace(0, 1, 60) ** 4,
        0.4 + 0.5 * BOWL,
    ],
)
def test_errors_are_never_taken_for_plddt(errors):
    confidence = model_of(pdb(changed(HEAVY, b_factor=errors.__getitem__))).confidence
    assert confidence is None or confidence[errors.argmin()] > confidence[errors.argmax()]
