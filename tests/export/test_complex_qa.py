import re

import pytest

import metaserver
from metaserver.evaluation.qa_files import read_qa_file
from metaserver.export.qa import Style, qa_text
from metaserver.export.ranking_table import table_rows
from metaserver.structures.files import RawFile
from tests.export.test_formats import HEADER, qa_rows
from tests.support.docked import antibody, three_poses, written


@pytest.fixture(scope="module")
def ranking(tmp_path_factory):
    return metaserver.load_pool(written(tmp_path_factory.mktemp("poses"), three_poses()), threads=1).rank()


def test_a_lone_pose_loses_its_interface_score_and_keeps_most_of_its_fold_score(ranking):
    rows = qa_rows(qa_text(ranking, HEADER, Style(mode=1)), ranking.pool.names.values())
    (fold, interface), (lone_fold, lone_interface) = (
        map(float, rows[name]) for name in ("beta_TS1", "eta_TS1")
    )
    assert lone_fold / fold > 0.7 > lone_interface / interface
    expected = {
        row["model"]: row["dockq"] for row in table_rows([ranking], "interface") if row["chains"] == "H:L"
    }
    by_pair = qa_rows(qa_text(ranking, HEADER, Style("casp17")), expected)["eta_TS1"]
    assert f"HL:{expected['eta_TS1']:.2f}" in " ".join(by_pair)


@pytest.mark.parametrize("casp_round", ["casp16", "casp17"])
def test_qmode_3_names_the_best_five(ranking, casp_round):
    members = {name: name for name in ranking.pool.names.values()} | {"broken_TS1": "broken_TS1"}
    *_, mode, picks, end = qa_text(ranking, HEADER, Style(casp_round, 3), members).splitlines()
    assert (mode, end) == ("QMODE 3", "END")
    assert picks.split() == [entry.name for entry in ranking.entries[:5]]


def test_a_chain_that_ends_in_a_digit_is_set_off_from_its_residues(tmp_path):
    texts = {f"{name}_TS1": antibody("top", seed, "H12") for seed, name in enumerate(["alpha", "beta"])}
    text = qa_text(metaserver.load_pool(written(tmp_path, texts), threads=1).rank(), HEADER)
    _, _, *residues = qa_rows(text, texts)["alpha_TS1"]
    assert {re.fullmatch(r"(H|1_|2_)\d+:[\d.]+", token)[1] for token in residues} == {"H", "1_", "2_"}
    assert read_qa_file(RawFile("own.qa", text.encode())).scores.keys() == texts.keys()
