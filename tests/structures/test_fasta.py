import pytest

from metaserver.errors import InputError
from metaserver.structures.io.fasta import as_fasta, parse_target
from metaserver.structures.target import Subunit


@pytest.mark.parametrize(
    "text",
    [
        "MKVLATWE",
        ">T1 a protein, 8 residues;\nMKVL\nATWE\n",
        "\ufeff>T1\r\nmkvlatwe*\r\n\r\n",
        ">T1\rMKVL\rATWE",
        "        1 mkvl at\n        7 we\u00a0\n",
        "; a comment\nMy target:\n>T1\nMKV--LATWE",
        ">T1\\nMKVLATWE",
    ],
)
def test_untidy_fasta(text):
    assert parse_target("T1", text).subunits == (Subunit("MKVLATWE"),)


@pytest.mark.parametrize(
    ("text", "stoichiometry", "copies"),
    [
        (">a\nMKVL\n>b\nWEEP", None, [None, None]),
        (">a\nMKVL>b\nWEEP", "UNK", [None, None]),
        (">a\nMKVL\n>b\nWEEP\n>c\nMKVL", None, [2, 1]),
        ("MKVL:MKVL:WEEP", None, [2, 1]),
        (">a\nMKVL\n>b\nWEEP", "A2B12 ", [2, 12]),
        (">a\nMKVL\n>b\nWEEP", "AnB1", [None, 1]),
        (">a\nMKVL\n>a\nMKVL", "A2", [2]),
        (">a\nMKVL\n>a\nMKVL", "A1B1", [2]),
        (">a\nMKVL\n>b\nWEEP", "A1B2R1", [1, 2]),
        (">r\nACGU\n>a\nMKVL", "A1B4", [1, 4]),
        (">r\nACGU\n>a\nMKVL", "A2R3", [3, 2]),
        ("MKVL:WEEP:FFFF:YYYY", "A1B1C1D2R1", [1, 1, 1, 2]),
    ],
)
def test_copies(text, stoichiometry, copies):
    assert [unit.copies for unit in parse_target("H1", text, stoichiometry).subunits] == copies


@pytest.mark.parametrize(
    ("text", "stoichiometry", "reason"),
    [
        (">only a header", None, "empty"),
        (">r\nGGCAGGCA", None, "could be RNA, DNA or protein"),
        (">r|rna\nMKVL", None, "marked as RNA, but K is not a base"),
        (">a\nMKVL\nWE%P", None, "line 3 .* '%'"),
        ("ATOM      1  N   MET A   1      11.104   6.134  -6.504  1.00  0.00", None, "structure"),
        ("MKVL", "dimer", "not of the form"),
        ("MKVL", "A0", "no copies"),
        ("MKVL", "A1B1", "names 2 subunits"),
        ("MKVL", "A999999", "limit"),
    ],
)
def test_mistakes_are_named(text, stoichiometry, reason):
    with pytest.raises(InputError, match=reason):
        parse_target("T1", text, stoichiometry)


def test_each_subunit_has_its_kind_and_ligands_come_last():
    text = ">ligand|name=adenine\nNc1ncnc2[nH]cnc12\n"
    text += ">p\nMKVLATWE\n>r\nACGUACGU\n>d\nACGTTGCA\n>E|dna\nGCGC\n>F|ccd\nMG"
    target = parse_target("T", text, "A2B1C1D2")
    assert [(unit.kind, unit.copies) for unit in target.subunits[:4]] == [
        ("protein", 2),
        ("rna", 1),
        ("dna", 1),
        ("dna", 2),
    ]
    assert target.ligands == (Subunit("Nc1ncnc2[nH]cnc12", 1, "ligand"), Subunit("MG", 1, "ligand"))
    assert (target.length, target.stoichiometry) == (2 * 8 + 8 + 8 + 2 * 4, "A2B1C1D2")


@pytest.mark.parametrize(
    ("id", "text", "stoichiometry", "expected"),
    [
        ("mine", "ggcauuagc", None, Subunit("GGCAUUAGC", None, "rna")),
        ("mine", "GGCATTAGC", None, Subunit("GGCATTAGC", None, "dna")),
        ("mine", ">target of the sgRNA\nGGCATTAGC", None, Subunit("GGCATTAGC", None, "dna")),
        ("mine", ">x|rna\nGGCATTAGC", None, Subunit("GGCAUUAGC", None, "rna")),
        ("mine", ">a guide RNA\nGGCAGGCA", None, Subunit("GGCAGGCA", None, "rna")),
        ("mine", ">dsDNA\nATATATAT", None, Subunit("ATATATAT", None, "dna")),
        ("mine", "GATC", None, Subunit("GATC")),
        ("mine", ">RNA ligase\nMKVLATWE", None, Subunit("MKVLATWE")),
        ("R1203", "GGCATTAGC", None, Subunit("GGCAUUAGC", None, "rna")),
        ("D1273", "GGCAGGCA", None, Subunit("GGCAGGCA", None, "dna")),
        ("H1204", "GGGGGGGG", None, Subunit("GGGGGGGG")),
        ("M1209", "GGCAGGCA:MKVLATWE", "A1R2", Subunit("GGCAGGCA", 2, "rna")),
    ],
)
def test_the_header_the_letters_or_the_query_tell_the_kind(id, text, stoichiometry, expected):
    assert parse_target(id, text, stoichiometry).subunits[0] == expected


LONG = "MKVLATGSHWEEIRKNFPDCYQ" * 2


@pytest.mark.parametrize(
    "header",
    [
        "T1234",
        "T1104 EntV, Enterococcus, 44 residues",
        "sp|P00698|LYSC_CHICK",
        "1abc",
        "my protein",
        "Lysozyme C",
    ],
)
def test_a_header_without_its_mark_is_not_joined_to_the_sequence(header):
    assert parse_target("T1", f"{header}\r\n{LONG}\n{LONG}").subunits == (Subunit(LONG * 2),)


def test_nor_is_that_of_a_later_chain():
    for first in ("chain1", ">a"):
        target = parse_target("T1", f"{first}\n{LONG}\nchain2\nWEEP")
        assert [unit.sequence for unit in target.subunits] == [LONG, "WEEP"]


@pytest.mark.parametrize("line", ["EGFR", "Chain A", "spike", "HEAVY CHAIN"])
def test_a_first_line_that_may_be_a_header_is_refused(line):
    with pytest.raises(InputError, match=f"line 1 .*{line}.* may be a header"):
        parse_target("T1", f"{line}\n{LONG}")


@pytest.mark.parametrize(
    "text",
    [
        "MKVLATGSHW\nEEIRKNFPDC\nYQ",
        "1 mkvlatgshw eeirknfpdc\n21 YQ",
        "MKVLATGSHW 10\nEEIRKNFPDC 20\nYQ 22",
        "MKVLATGSHW10\nEEIRKNFPDC20\nYQ",
        "        10         20\nMKVLATGSHW EEIRKNFPDC \nYQ",
    ],
)
def test_lines_of_residues_are_no_headers(text):
    assert parse_target("T1", text).subunits == (Subunit(LONG[:22]),)


def test_a_target_written_as_fasta_reads_the_same():
    text = f">a\n{LONG}\n>b|rna\nACGGCA\n>c|ccd\nATP\n>d|ccd\nATP\n>e|smiles\nCC(=O)O"
    target = parse_target("T1", text, "A2B1")
    assert parse_target("T1", as_fasta(target), target.stoichiometry) == target
