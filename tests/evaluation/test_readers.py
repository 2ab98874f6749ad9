"""Tables of results and QA files, as they are published and as people save them."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from metaserver.errors import InputError
from metaserver.evaluation.imported_results import results_in
from metaserver.evaluation.matching import values_for
from metaserver.evaluation.qa_files import read_qa_file
from metaserver.evaluation.tables import read_groups, read_results
from metaserver.structures.files import RawFile
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.naming import model_name
from tests.support.outside import shared, unpacked


def file(text, name="file"):
    return RawFile(name, text.encode())


def shared_file(relative):
    return RawFile(relative, shared(f"data/{relative}").read_bytes())


def gdt_ts(text):
    return {row.model: row.scores["gdt-ts"] for row in read_results(file(text))}


@pytest.mark.parametrize(
    "text",
    [
        "model\tGDT_TS\na\t52.5\nb\t8\n",
        '\ufeffModel,GDT-TS (%),remark\r\n"a",52.5%,"x, y"\r\n,,\r\nb,8%,\r\n',
        "sep=;\nResults, final\n\n;file;gdt_ts\n1;a;52,5\n2;b;8\n3;c;N/A\n",
        "model  GDT_TS\ra  0.525\rb  0.08\rTotal  1.2\r",
        "# a remark\nmodel\tGDT_TS\na\t52.5\nmodel\tGDT_TS\nb\t8\na\t52.5",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(text):
    assert gdt_ts(text) == approx({"a": 0.525, "b": 0.08})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\t52.5\n", "no header line"),
        ("model\tGDT_TS\n", "no scores"),
        ("model\tGDT_TS\na\t#DIV/0!\n", "line 2: '#DIV/0!' is not a score"),
        ("model\tGDT_TS\na\t1\na\t2\n", "line 3: a is listed again"),
        ("model,GDT_TS\na,52,5\n", "decimal comma"),
        ("m\0o\0d\0e\0l\0", "save it as UTF-8"),
    ],
)
def test_a_broken_table_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        gdt_ts(text)


def test_only_the_first_domain_counts():
    text = "#  Model  GDT_TS\n1  T1000TS001_1-D2  90\n2  T1000TS001_1-D1  40\n"
    assert gdt_ts(text) == {"T1000TS001_1-D1": 0.4}


def predictions(*paths):
    return [Prediction(name=model_name(path), server="s", path=path, read=bytes) for path in paths]


def test_names_match_with_or_without_suffix_and_folder_but_never_by_guess():
    models = predictions("a.pdb", "b", "C.cif.gz", "x/same.pdb", "y/same.pdb", "z/twin.pdb", "w/twin.pdb")
    found = values_for(models, {"a": 1, "b.pdb": 2, "models\\c.cif": 3, "y/same": 4, "twin.pdb": 5}, {})
    assert found.tolist() == approx([1, 2, 3, float("nan"), 4, *[float("nan")] * 2], nan_ok=True)


def test_the_official_table_gives_the_labels_once_groups_have_names():
    groups = read_groups(shared_file("tables/casp13-server-groups.tsv"))
    official = {row.model: row.scores["gdt-ts"] for row in read_results(shared_file("tables/T0951-D1.txt"))}
    labels = read_results(shared_file("casp/T0951/labels.tsv"))
    found = values_for(predictions(*(row.model for row in labels)), official, groups)
    assert len(labels) == 155
    assert found.tolist() == [row.scores["gdt-ts"] for row in labels]


def test_a_seasons_table_gives_every_target():
    assert len(results_in([shared_file("tables/casp12-13-server-gdt.tsv")], {})) == 137


QA = "PFRMAT QA\nTARGET T1\nAUTHOR 1234-5678-9012\nMETHOD one\nMODEL 2\n{}\nEND\n-- \nA signature"


@pytest.mark.parametrize(
    "rows",
    [
        "QMODE 1\na 0.5\nb\t0.25\nc X",
        "QMODE 2\na 0.5 X 1.5\n2.0 X\nX 1e1\nb .25 3",
        "QMODE 2\na 0.5 X A22:0.97\nB5:0.40\nb 0.25 0.9",
        "a 0.5 AB:0.70,\nAC:0.55\nb 0.25 AB:0.1",
    ],
)
def test_every_qa_dialect_gives_its_global_scores_and_no_registration_code(rows):
    submission = read_qa_file(file(QA.format(rows), "rival_T1.qa"))
    assert (submission.group, submission.target, submission.stage) == ("rival", "T1", 2)
    assert submission.scores == {"a": 0.5, "b": 0.25}


@pytest.mark.parametrize(
    ("rows", "cause"), [("QMODE 3\na b c", "QMODE 3"), ("a 0,5", "line 6"), ("", "no model")]
)
def test_a_broken_qa_file_names_its_cause(rows, cause):
    with pytest.raises(InputError, match=cause):
        read_qa_file(file(QA.format(rows)))


def test_real_qa_files_give_a_score_for_each_line_that_starts_with_a_model():
    files = list(unpacked("data/other/qa-submissions.tar.xz").rglob("C1908QA*"))
    assert len(files) == 10
    for path in files:
        rows = [line.split() for line in path.read_text().splitlines() if line.startswith("C1908TS")]
        submission = read_qa_file(RawFile(path.name, path.read_bytes()))
        assert submission.scores == {row[0]: float(row[1]) for row in rows}
        assert submission.group == path.name[7:10]


TOKENS = [*'\t\n\r ,;"#|xX²', "model", "GDT_TS", "target", "server", "group", "T1000TS001_1-D1", "1", "0,5"]
TOKENS += [
    "1e999",
    "nan",
    "-1",
    "PFRMAT QA\n",
    "MODEL ",
    "QMODE ",
    "END",
    "model\tGDT_TS\n",
    "server,group\n",
]


@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([token.encode() for token in TOKENS]) | st.binary(max_size=3), max_size=40))
def test_any_bytes_give_scores_in_range_or_a_message(pieces):
    nonsense = RawFile("file", b"".join(pieces))
    with suppress(InputError):
        assert all(0 <= value <= 1 for row in read_results(nonsense) for value in row.scores.values())
    with suppress(InputError):
        assert read_qa_file(nonsense).scores
    with suppress(InputError):
        read_groups(nonsense)


def test_group_numbers_are_not_imported_as_servers():
    rows = ["T0951TS407_1-D1 90", "T0951TS246_1-D1 70", "T0951TS368_1-D1 50"]
    table = RawFile("T0951.txt", "\n".join(["Model GDT_TS", *rows]).encode())
    with pytest.raises(InputError, match=r"group numbers.*evaluation\.groups"):
        results_in([table], {})
    assert results_in([table], {"246": "one", "368": "two"})["T0951"].gaps == {"one": 0.2, "two": 0.4}
