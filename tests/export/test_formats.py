import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from Bio.PDB import PDBParser

from metaserver.export.casp import Header
from metaserver.export.qa import Style, qa_text
from metaserver.export.structures import one_file
from metaserver.export.tables import delimited, ranking_rows
from metaserver.export.ts import ts_answer
from metaserver.scoring.estimates.residues import expected_lddt
from tests.support.pools import pool_of, ranked, simulated_models

HEADER = Header("T1", "1234-5678-9000")


def qa_rows(text, names):
    lines = text.splitlines()
    assert lines[:3] == ["PFRMAT QA", "TARGET T1", "AUTHOR 1234-5678-9000"] and lines[-1] == "END"
    assert max(map(len, lines)) <= 80
    rows = {}
    for line in lines[lines.index("MODEL 1") + 1 : -1]:
        first, *rest = line.split()
        if first in names:
            row = rows[first] = rest
        elif first != "QMODE":
            row += [first, *rest]
    return rows


def parsed(text):
    return PDBParser(QUIET=True).get_structure("", io.StringIO(text))


def test_qa_has_an_error_for_every_residue_and_a_row_for_every_member():
    target, models = simulated_models(models=6, residues=90)
    ca = models[0].ca.copy()
    ca[:10] = np.nan
    ranking = ranked(pool_of(target, [replace(models[0], ca=ca), *models[1:]]), "3jac")
    members = [*(entry.name for entry in ranking.entries), "broken_TS1"]
    rows = qa_rows(qa_text(ranking, HEADER, members={name: name for name in members}), members)
    assert list(rows) == members
    assert {len(row) for row in rows.values()} == {91}
    assert float(rows[members[0]][0]) == pytest.approx(ranking.entries[0].score / 90, abs=1e-4)
    assert [token == "X" for token in rows[models[0].prediction.name][1:]] == [True] * 10 + [False] * 80
    assert rows["broken_TS1"] == ["0.0000"] + ["X"] * 90
    assert {len(row) for row in qa_rows(qa_text(ranking, HEADER, Style(mode=1)), members).values()} == {1}


def test_qa_of_a_range_leaves_the_other_residues_unknown():
    ranking = ranked(pool_of(*simulated_models(models=4, residues=60)).within("21-50"))
    text = qa_text(ranking, HEADER)
    row = qa_rows(text, ranking.pool.names.values())["alpha_TS1"]
    assert [token == "X" for token in row[1:]] == [True] * 20 + [False] * 30 + [True] * 10
    assert "REMARK Ranked on residues 21-50." in text


def test_qa_of_a_complex_lists_the_residues_within_8_angstroms_of_another_chain():
    target, models = simulated_models(models=5, residues=112, copies=2)
    ranking = ranked(pool_of(target, models))
    names = ranking.pool.names.values()
    fold, interface, *residues = qa_rows(qa_text(ranking, HEADER), names)["alpha_TS1"]
    model = next(model for model in models if model.prediction.name == "alpha_TS1")
    first, second = parsed(model.prediction.read().decode())[0]

    def betas(chain):
        return {f"{chain.id}{each.id[1]}": each["CB" if "CB" in each else "CA"] for each in chain}

    contacts = [(a, b) for a, x in betas(first).items() for b, y in betas(second).items() if x - y <= 8]
    assert (
        {token.partition(":")[0] for token in residues}
        == {name for pair in contacts for name in pair}
        != set()
    )
    assert all(
        0 <= float(value) <= 1
        for value in [fold, interface, *(token.partition(":")[2] for token in residues)]
    )
    text = qa_text(ranking, HEADER, Style("casp17"))
    assert "QMODE" not in text and qa_rows(text, names)["alpha_TS1"][1].startswith("AB:")


def test_an_answer_is_five_models_that_credit_their_sources():
    ranking = ranked(pool_of(*simulated_models(models=12, residues=112, copies=2)))
    answer = ts_answer(ranking, replace(HEADER, method="two\nEND lines"))
    assert answer.entries[0] is ranking.entries[0] and len({entry.name for entry in answer.entries}) == 5
    for number, (entry, text) in enumerate(zip(answer.entries, answer.texts(), strict=True), 1):
        remarks = " ".join(line[7:] for line in text.splitlines() if line.startswith("REMARK"))
        place = ranking.entries.index(entry) + 1
        assert f"Model {entry.name} of server {entry.server}, rank {place} of 12 by refall." in remarks
        assert "The B column holds" in remarks
        assert [line for line in text.splitlines() if not line.startswith(("ATOM", "REMARK"))] == [
            *(
                "PFRMAT TS",
                "TARGET T1",
                "AUTHOR 1234-5678-9000",
                "METHOD two END lines",
                f"MODEL {number}",
                "STOICH A2",
            ),
            *("PARENT N/A", "TER", "PARENT N/A", "TER", "END"),
        ]
        structure = parsed(text)
        assert [(chain.id, [each.id[1] for each in chain]) for chain in structure[0]] == [
            (name, list(range(1, 113))) for name in "AB"
        ]
        b_column = [atom.bfactor for atom in structure.get_atoms() if atom.name == "CA"]
        by_chain = 100 * expected_lddt(ranking, [entry]).reshape(2, -1)[np.argsort(entry.model.chain_ids)]
        assert b_column == pytest.approx(by_chain.ravel().tolist(), abs=0.01)


@pytest.mark.parametrize("copies_of_it", [1, 3])
def test_the_b_column_varies_even_without_confidence_or_disagreement(copies_of_it):
    target, (model,) = simulated_models(models=1, residues=50)
    models = [
        replace(
            model, confidence=None, prediction=replace(model.prediction, name=name, path=name, server=name)
        )
        for name in "abc"[:copies_of_it]
    ]
    values = {
        atom.bfactor
        for atom in parsed(ts_answer(ranked(pool_of(target, models)), HEADER).texts()[0]).get_atoms()
    }
    assert len(values) > 5 and min(values) > 0 and max(values) <= 100


def test_superposed_models_lie_on_the_leader():
    ranking = ranked(pool_of(*simulated_models(models=6, servers=6)))
    suffix, text = one_file(ranking, ranking.entries[:3])
    leader, *others = (
        np.array([atom.coord for atom in model.get_atoms() if atom.name == "CA"]) for model in parsed(text)
    )
    assert suffix == ".pdb" and len(others) == 2
    np.testing.assert_allclose(leader, ranking.entries[0].model.ca, atol=1e-3)
    assert all(np.median(np.linalg.norm(other - leader, axis=1)) < 3 for other in others)


def test_names_stay_text_in_a_spreadsheet():
    target, (model,) = simulated_models(models=1, residues=30)
    odd = replace(model, prediction=replace(model.prediction, name="=1+1", server='a,"b"\nc'))
    table = list(csv.reader(io.StringIO(delimited(ranking_rows([ranked(pool_of(target, [odd]))])))))
    assert table == [["rank", "model", "server", "refall"], ["1", "'=1+1", 'a,"b"\nc', "1.000000"]]
