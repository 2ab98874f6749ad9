"""Untidy files give the coordinates that went into them, and bad ones give a reason."""

import gzip
import re
from email.message import EmailMessage

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.target import Subunit, Target
from tests.structures.files import (
    OTHER_SEQUENCE,
    SEQUENCE,
    TARGET,
    Residue,
    atom_lines,
    chain,
    changed,
    coordinates,
    mmcif,
    model_of,
    pdb,
    receive,
    ts,
)

CLEAN = chain()
TEXT = pdb(CLEAN)
HISTIDINE, CYSTEINE = SEQUENCE.index("H"), SEQUENCE.index("C")
SELENIUM = changed(CLEAN, {0}, name="MSE", record="HETATM")
PHOSPHORYLATED = changed(CLEAN, {12}, name="SEP", record="HETATM")
LIGANDS = [
    Residue(name, 61 + index, position, record="HETATM", atoms=atoms)
    for index, (name, position, atoms) in enumerate(
        [
            ("CA", tuple(np.add(CLEAN[-1].position, 2)), ("CA",)),
            ("HOH", (9, 9, 9), ("O",)),
            ("SAM", (-20, 1, 1), ("N", "CA", "CB")),
            ("GLU", (-30, 1, 1), ("N", "CA", "CB")),
        ]
    )
]


def tagged(before, after=""):
    """The clean chain with more residues at its ends, numbered from the first of them."""
    tags = chain(before + after, start=(-90, 0, 0))
    return changed(tags[: len(before)] + CLEAN + tags[len(before) :], number=lambda row: row + 1)


def each_atom_line(edit):
    return re.sub(r"(?m)^ATOM.*", lambda line: edit(line[0]), TEXT)


def with_alternatives(first, second):
    decoy = changed(CLEAN, position=(1, 2, 3), **first)[9]
    return pdb([*CLEAN[:9], decoy, changed(CLEAN, **second)[9], *CLEAN[10:]])


def mail(attach):
    message = EmailMessage()
    message["From"] = "server@example.org"
    if attach:
        message.set_content("Attached.")
        message.add_attachment(TEXT.encode(), "application", "octet-stream", filename="model.pdb")
    else:
        message.set_content(TEXT, cte="quoted-printable")
    return message.as_bytes()


SAME_AS_CLEAN = {
    "clean": TEXT,
    "TS": ts(changed(CLEAN, chain="")),
    "shifted": pdb(changed(CLEAN, number=lambda row: row + 301)),
    "shifted by one": pdb(changed(CLEAN, number=lambda row: row)),
    "negative": pdb(changed(CLEAN, number=lambda row: row - 20)),
    "restarted": pdb(changed(CLEAN, number=lambda row: row % 7 + 1)),
    "jumping": pdb(changed(CLEAN, number=lambda row: row + 1 + 1000 * (row > 30))),
    "insertion codes": pdb(changed(CLEAN, number=lambda row: row // 3, insertion=lambda row: " AB"[row % 3])),
    "His-tag first": pdb(tagged("MGSSHHHHHHSSGLVPRGSH")),
    "His-tag last": pdb(tagged("", "LEHHHHHH")),
    "tag and mutation": pdb(changed(tagged("HHHHHH"), {30}, name="TRP")),
    "mutated": pdb(changed(CLEAN, {0, 17, 18, 59}, name="PRO")),
    "mutated and shifted": pdb(changed(changed(CLEAN, {0, 17, 59}, name="PRO"), number=lambda row: row + 9)),
    "UNK": pdb(changed(CLEAN, {0, 5, 6, 7, 59}, name="UNK")),
    "unheard-of residue": pdb(changed(CLEAN, {5}, name="Z9Z", record="HETATM")),
    "alternative locations": with_alternatives(
        {"altloc": "A", "occupancy": 0.3}, {"altloc": "B", "occupancy": 0.7}
    ),
    "alternative residues": with_alternatives(
        {"altloc": "A", "occupancy": 0.3, "name": "TRP"}, {"altloc": "B"}
    ),
    "MSE": pdb(SELENIUM),
    "modified residue listed last": pdb(PHOSPHORYLATED[:12] + PHOSPHORYLATED[13:], PHOSPHORYLATED[12:13]),
    "all HETATM": pdb(changed(CLEAN, record="HETATM")),
    "Amber": pdb(changed(changed(CLEAN, {HISTIDINE}, name="HID"), {CYSTEINE}, name="CYX")),
    "GROMACS": pdb(changed(changed(CLEAN, {HISTIDINE}, name="HISE"), {0}, name="NMET")),
    "hydrogens": pdb(changed(CLEAN, atoms=("N", "H", "CA", "HA", "CB", "C", "O"))),
    "ligands": pdb(CLEAN + LIGANDS),
    "ligands as ATOM": pdb(CLEAN, changed(LIGANDS[:3], record="ATOM")),
    "Cα only": pdb(changed(CLEAN, atoms=("CA",))),
    "domains": pdb(CLEAN[:25], CLEAN[25:]),
    "domains out of order": pdb(CLEAN[25:], CLEAN[:25]),
    "domains as chains": pdb(CLEAN[:25], changed(CLEAN[25:], chain="B")),
    "names left-aligned": each_atom_line(lambda line: line[:12] + line[13:16] + " " + line[16:]),
    "short lines": each_atom_line(lambda line: line[:54]),
    "short lines, no END": each_atom_line(lambda line: line[:54]).removesuffix("\nTER\nEND\n"),
    "junk after B": each_atom_line(lambda line: line[:66] + "      1ABC" + line[7:11]),
    "single spaces": each_atom_line(lambda line: " ".join(line.split())),
    "tabs": each_atom_line(lambda line: "\t".join(line.split())),
    "columns shifted": each_atom_line(lambda line: line[:6] + " " + line[6:]),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "no-break spaces": TEXT.replace("  ", " \u00a0"),
    "blank lines": TEXT.replace("\n", "\n\n"),
    "byte-order mark": "\ufeff" + TEXT,
    "Latin-1 remark": "REMARK 1.5 Å\n".encode("latin-1") + TEXT.encode(),
    "MODEL without ENDMDL": "MODEL        1\n" + atom_lines(CLEAN),
    "in prose": f"Dear user,\nMODEL follows.\nEND\nATOM records:\n{TEXT}\nATOMS are in Å.\nBye",
    "quoted": re.sub(r"(?m)^", "> ", TEXT),
    "quoted-printable mail": mail(attach=False),
    "mail attachment": mail(attach=True),
    "gzip": gzip.compress(TEXT.encode()),
    "mmCIF": mmcif(SELENIUM + LIGANDS),
    "mmCIF with BOM and CRLF": "\ufeff" + mmcif(CLEAN).replace("\n", "\r\n"),
    "mmCIF without occupancy or B": mmcif(CLEAN, without=("occupancy", "B_iso")),
    "mmCIF without author columns": mmcif(CLEAN, without=("auth_",)),
    "mmCIF without label columns": mmcif(CLEAN, without=("label_",)),
    "mmCIF at its barest": mmcif(
        CLEAN, without=("auth_", "occ", "B_", "id", "pdbx", "group", "type", "label_alt")
    ),
    "mmCIF in prose": f"Dear user,\n\n{mmcif(CLEAN)}\nIt's done.",
    "mmCIF restarted": mmcif(changed(CLEAN, number=lambda row: row % 7 + 1)),
    "mmCIF long chain id": mmcif(changed(CLEAN, chain="Axp")),
    "mmCIF very long chain id": mmcif(changed(CLEAN, chain="heavy_chain_1")),
}


@pytest.mark.parametrize("quirk", SAME_AS_CLEAN)
def test_untidy_file_gives_the_clean_coordinates(quirk):
    model = model_of(SAME_AS_CLEAN[quirk])
    assert_array_equal(model.ca, coordinates(CLEAN))
    assert model.copies == (1,)
    assert model.confidence is None
    if quirk != "Cα only":
        offsets = [(0, 0, 0) if letter == "G" else (0, -1, 1) for letter in SEQUENCE]
        assert_allclose(model.cb - model.ca, offsets, atol=1e-3)


@pytest.mark.parametrize("quirk", SAME_AS_CLEAN)
def test_all_atoms_are_renumbered_as_the_target(quirk):
    (only,) = all_atoms(model_of(SAME_AS_CLEAN[quirk]), TARGET)[0]
    assert only.name == "A"
    assert [residue.seqid.num for residue in only] == list(range(1, 61))
    assert_allclose([residue.sole_atom("CA").pos.tolist() for residue in only], coordinates(CLEAN), atol=1e-4)
    expected = {"CA": "C"} if quirk == "Cα only" else {"N": "N", "CA": "C", "C": "C", "O": "O", "CB": "C"}
    for row in (0, 9, HISTIDINE):
        assert sorted((atom.name, atom.element.name) for atom in only[row]) == sorted(expected.items())


def test_alpha_carbon_stands_in_for_a_missing_beta_carbon():
    model = model_of(SAME_AS_CLEAN["Cα only"])
    assert_array_equal(model.cb, model.ca)


def test_original_numbers_are_kept():
    model = model_of(SAME_AS_CLEAN["insertion codes"])
    assert model.numbers[3:6].tolist() == [1, 1, 1]
    assert model.insertion_codes[3:6].tolist() == [b"", b"A", b"B"]


@pytest.mark.parametrize("shift", [-100, -1100, 1000])
def test_coordinates_that_run_together(shift):
    moved = changed(CLEAN, position=lambda row: tuple(np.add(CLEAN[row].position, shift)))
    assert_allclose(model_of(pdb(moved)).ca, coordinates(moved), atol=0.011)


def assert_covers(model, residues, rows):
    assert model.present.nonzero()[0].tolist() == list(rows)
    assert_array_equal(model.ca[model.present], coordinates(residues)[list(rows)])


NUMBERINGS = {
    "as the target": lambda rows: lambda row: rows[row] + 1,
    "shifted": lambda rows: lambda row: rows[row] + 41,
    "consecutive": lambda rows: lambda row: row + 1,
}


@pytest.mark.parametrize("numbering", NUMBERINGS)
@pytest.mark.parametrize("mutated", [(), (8,)])
@pytest.mark.parametrize("first_missing", range(8, 52, 3))
def test_missing_loop_and_termini(numbering, mutated, first_missing):
    rows = [row for row in range(3, 58) if not first_missing <= row < first_missing + 4]
    residues = changed([CLEAN[row] for row in rows], number=NUMBERINGS[numbering](rows))
    assert_covers(model_of(pdb(changed(residues, mutated, name="TRP"))), CLEAN, rows)


@pytest.mark.parametrize("mutated", [(), (4,)])
@pytest.mark.parametrize("rows", [range(20, 40), [*range(10, 15), *range(25, 60)]])
def test_numbering_tells_repeats_apart(rows, mutated):
    sequence = "GAPLKDEWTS" * 6
    residues = chain(sequence)
    text = pdb(changed([residues[row] for row in rows], mutated, name="TYR"))
    assert_covers(model_of(text, Target("T1", (Subunit(sequence),))), residues, rows)


def test_tag_is_not_laid_over_missing_residues():
    residues = changed(CLEAN, range(4, 10), name="HIS")[4:]
    assert_covers(model_of(pdb(residues)), CLEAN, range(10, 60))


def test_restart_after_a_missing_loop_is_still_one_chain():
    model = model_of(pdb(CLEAN[:25], changed(CLEAN[31:], number=lambda row: row + 1)))
    assert_covers(model, CLEAN, [*range(25), *range(31, 60)])
    assert model.copies == (1,)


def test_three_residues_are_a_model():
    assert_covers(model_of(pdb(CLEAN[10:13])), CLEAN, range(10, 13))


def test_one_atom_at_the_origin_is_real_and_several_are_placeholders():
    assert model_of(pdb(changed(CLEAN, {0}, position=(0, 0, 0)))).coverage == 1
    assert_covers(model_of(pdb(changed(CLEAN, range(5), position=(0, 0, 0)))), CLEAN, range(5, 60))


def test_receipt_gives_coverage_and_what_was_left_out():
    _, (receipt,) = receive(pdb(tagged("", "HHHHHH")[15:] + changed(LIGANDS, number=lambda row: 90 + row)))
    assert receipt.status == "accepted"
    assert receipt.detail == (
        "covers 45 of 60 residues (75%); left out 6 residues that the target lacks; also holds CA, GLU, SAM"
    )


RNA = [Residue(name, row, (row * 6, 0, 0), atoms=("P", "C1'")) for row, name in enumerate("ACGUACGU", 1)]
SHARED_TAG = "MGSSHHHHHHSSGLVPRGSH"
BAD = {
    "NaN": (pdb(changed(CLEAN, {7}, position=(np.nan, 0, 0))), "not numbers"),
    "all NaN": (pdb(changed(CLEAN, position=(np.nan,) * 3)), "not numbers"),
    "NaN in mmCIF": (mmcif(changed(CLEAN, {7}, position=(np.nan, 0, 0))), "not numbers"),
    "overflow": (TEXT[:30] + "********" + TEXT[38:], "not numbers"),
    "zeros": (pdb(changed(CLEAN, position=(0, 0, 0))), "zero"),
    "empty": ("", "empty"),
    "cut in a coordinate": (TEXT[: 79 * 100 + 42], "cut off"),
    "cut in the B column": (TEXT[: 79 * 100 + 63], "cut off"),
    "cut in the record name": (TEXT[: 79 * 100 + 2], "cut off"),
    "cut within a residue": (TEXT[: 79 * 102], "cut off"),
    "cut within a side chain": ("".join(atom_lines(CLEAN[:7]).splitlines(True)[:-1]), "cut off"),
    "TS cut between residues": (ts(CLEAN[:30]).removesuffix("TER\nEND\n"), "cut off"),
    "cut mmCIF": (mmcif(CLEAN)[:5000], "cut-off"),
    "cut gzip": (gzip.compress(TEXT.encode())[:2000], "cut off"),
    "HTML": ("<!DOCTYPE html>\n<html><body>502 Bad Gateway</body></html>", "HTML"),
    "UTF-16": (TEXT.encode("utf-16"), "UTF-16"),
    "another protein": (pdb(chain(OTHER_SEQUENCE)), "another protein"),
    "a distant homologue": (pdb(changed(CLEAN, range(0, 60, 2), name="PRO")), "another protein"),
    "nucleic acid": (pdb(changed(RNA, atoms=("P", "C3'"))), "another molecule"),
}


@pytest.mark.parametrize("fault", BAD)
def test_bad_file_is_refused_with_its_reason(fault):
    content, reason = BAD[fault]
    models, (receipt,) = receive(content)
    assert (models, receipt.path, receipt.status) == ([], "model.pdb", "refused")
    assert reason in receipt.detail


def test_a_shared_tag_does_not_make_two_proteins_one():
    target = Target("T1", (Subunit(SHARED_TAG + SEQUENCE),))
    assert receive(pdb(chain(SHARED_TAG + OTHER_SEQUENCE)), target)[0] == []


SECOND = chain(seed=1)
SEVERAL_MODELS = {
    "TS": ts(CLEAN, SECOND),
    "TS files joined": ts(CLEAN) + ts(SECOND),
    "ENDMDL": f"MODEL 1\n{atom_lines(CLEAN)}ENDMDL\nMODEL 2\n{atom_lines(SECOND)}ENDMDL\nEND\n",
    "no ENDMDL": f"MODEL 1\n{atom_lines(CLEAN)}MODEL 2\n{atom_lines(SECOND)}",
    "no MODEL": TEXT + pdb(SECOND),
}


@pytest.mark.parametrize("form", SEVERAL_MODELS)
def test_each_block_is_a_model(form):
    models, _ = receive(SEVERAL_MODELS[form], path="job.pdb")
    assert [
        (m.prediction.name, m.prediction.path, m.prediction.server, m.prediction.order) for m in models
    ] == [
        ("job#1", "job.pdb#1", "job", 1),
        ("job#2", "job.pdb#2", "job", 2),
    ]
    assert_array_equal([model.ca for model in models], [coordinates(CLEAN), coordinates(SECOND)])


def test_each_mmcif_model_is_a_model():
    first, second = receive(mmcif(CLEAN, models=2))[0]
    assert_allclose([first.ca, second.ca - 1], [coordinates(CLEAN)] * 2, atol=1e-4)


def test_a_bad_block_costs_only_itself():
    _, receipts = receive(ts(CLEAN, changed(CLEAN, position=(0, 0, 0)), SECOND))
    assert {receipt.path[-2:]: receipt.status for receipt in receipts} == {
        "#1": "accepted",
        "#2": "refused",
        "#3": "accepted",
    }


def with_b(values):
    return changed(CLEAN, b_factor=lambda row: values[row])


RISING = np.arange(35, 95)


@pytest.mark.parametrize("scale", [1, 0.01])
def test_plddt_is_kept_on_0_to_100(scale):
    assert_allclose(model_of(pdb(with_b(RISING * scale))).confidence, RISING, atol=1e-4)


def test_side_chains_and_alternative_locations_may_be_listed_last():
    backbone = changed(CLEAN, atoms=("N", "CA", "C", "O"))
    assert_array_equal(model_of(pdb(backbone + changed(CLEAN, atoms=("CB",)))).cb, model_of(TEXT).cb)
    minor = changed(CLEAN[5::9], altloc="B", occupancy=0.4, position=(1, 2, 3))
    model = model_of(pdb(changed(CLEAN, range(5, 60, 9), altloc="A", occupancy=0.6) + minor))
    assert_array_equal(model.ca, model_of(TEXT).ca)


@pytest.mark.parametrize("before", ["\x1b[0m", "\x1b[1;32m\x1b[K", " ", "\t"])
def test_nothing_before_an_atom_line_hides_it(before):
    model = model_of(TEXT.replace("ATOM      7", before + "ATOM      7"))
    assert_array_equal(model.atoms, model_of(TEXT).atoms)
    assert model.present.all()


def test_format_is_told_by_the_coordinates_tag():
    for text in ("See _atom_site.B_iso_or_equiv\n" + TEXT, mmcif(CLEAN).replace("_atom_site", "_ATOM_SITE")):
        assert_array_equal(model_of(text).ca, model_of(TEXT).ca)


def test_hopeless_model_keeps_its_low_plddt():
    plddt = 9.5 + 70 * np.exp(-(((np.arange(60) - 30) / 8) ** 2))
    assert_allclose(model_of(pdb(with_b(plddt))).confidence, plddt, atol=0.01)


def test_errors_in_angstroms_become_confidence():
    errors = [1.5, 1.5 * np.e, 0.1, 40] * 15
    assert_allclose(model_of(ts(with_b(errors))).confidence[:4], [70, 45, 100, 0], atol=0.05)


@pytest.mark.parametrize(
    "text",
    [
        pdb(with_b([50] * 60)),
        pdb(with_b(RISING * 3)),
        ts(with_b(np.random.default_rng(0).permutation(RISING)), target="T0865"),
        ts(with_b(33 + (np.arange(60) - 30) ** 2 / 25), target="T0865"),
        pdb(with_b(20 + np.arange(60) % 12)),
        pdb(with_b([1] * 50 + [2] * 10)),
    ],
    ids=["constant", "out of range", "noise in CASP12", "rising at the ends", "a crystal's B", "two flags"],
)
def test_meaningless_b_column_gives_no_confidence(text):
    assert model_of(text).confidence is None


@pytest.mark.parametrize(
    ("damaged", "reason"),
    [(" nan ", "not numbers"), (" 12345678.0 ", "absurdly large"), (" ", "damaged or cut-off mmCIF")],
)
def test_damage_to_an_mmcif_atom_outside_the_trace_is_found(damaged, reason):
    lines = mmcif(chain()).splitlines()
    row = next(row for row, line in enumerate(lines) if line.startswith("ATOM O O . TYR"))
    lines[row] = lines[row].replace(f" {lines[row].split()[8]} ", damaged, 1)
    models, [receipt] = receive("\n".join(lines), path="model.cif")
    assert not models and reason in receipt.detail
