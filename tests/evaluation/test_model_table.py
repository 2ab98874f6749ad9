"""`evaluate` with other parameters, and its table with a row for each model."""

import csv
from pathlib import Path

import pytest
from pytest import approx

import metaserver
from metaserver.errors import InputError
from metaserver.evaluation.model_table import model_rows
from metaserver.hookspecs import Quality
from tests.support.pools import tsv_rows
from tests.support.seasons import evaluate, outcome, run, write_target

LABELS = {"alpha_TS1": 20, "beta_TS1": 90, "gamma_TS2": 55}


class Half(Quality):
    name, description = "half", "The same for every model."

    def judge(self, model, target):
        return 0.5


class Broken(Half):
    name = "broken"

    def judge(self, model, target):
        raise ValueError("no licence")


def test_the_table_has_the_scores_of_rank_with_the_same_settings():
    write_target(Path("season/T1"), native=False, labels=LABELS)
    options = ("--method", "refall", "--method", "pcons", "--set", "refall.similarity=lddt")
    ranked = tsv_rows(run("rank", "season/T1/models", *options, "--format", "tsv").stdout)
    run("evaluate", "season", *options, "--table", "models.tsv")
    rows = tsv_rows(Path("models.tsv").read_text())

    assert list(rows[0])[:7] == ["target", "group", "model", "server", "true:gdt-ts", "refall", "pcons"]
    for column in ("server", "refall", "pcons"):
        assert {row["model"]: row[column] for row in rows} == {row["model"]: row[column] for row in ranked}
    assert {row["model"]: 100 * float(row["true:gdt-ts"]) for row in rows if row["true:gdt-ts"]} == approx(
        LABELS
    )
    assert all(row["single:geometry"] for row in rows)

    run("evaluate", "season", "--method", "refall", "--table", "models.CSV")
    by_default = list(csv.DictReader(Path("models.CSV").read_text().splitlines()))
    assert all(one["refall"] != other["refall"] for one, other in zip(rows, by_default, strict=True))


def test_variants_of_one_molecule_share_a_group():
    sequences = {
        "T1001": "ACDEFGHIKL",
        "T1001s2": "LKIHGFEDCA",
        "T1002": "MNPQRSTVWY",
        "again": "MNPQRSTVWYA",
    }
    outcomes = [outcome(name, {"lddt": [0.5]}, {}, sequence=letters) for name, letters in sequences.items()]
    groups = {row["target"]: row["group"] for row in model_rows(outcomes, "lddt", ["refall"])}
    assert groups == {"T1001": "T1001", "T1001s2": "T1001", "T1002": "T1002", "again": "T1002"}


def test_every_single_model_score_has_a_column_and_a_broken_one_is_blank():
    write_target(Path("season/T1"), models=16)
    evaluation = metaserver.evaluate("season", "refall", plugins=[Half(), Broken()])
    assert [(row["single:half"], row["single:broken"]) for row in evaluation.rows] == [(0.5, None)] * 16
    assert any("no licence" in note for note in evaluation.notes)
    without = metaserver.evaluate("season", "refall", plugins=[Broken()], single_model_scores=False)
    assert "single:broken" not in without.rows[0] and not without.notes


def test_the_json_keeps_to_the_summary():
    write_target(Path("season/T1"))
    found = evaluate("season", "--method", "refall", "--table", "models.tsv")
    assert list(found) == [
        "truth",
        "methods",
        "targets",
        "league",
        "jury",
        "skipped",
        "notes",
        "rules",
        "estimates",
    ]


def test_a_mistake_in_the_options_is_named_before_a_target_is_read():
    Path("season").mkdir()
    for options, reason in [
        (("--set", "sharpnes=2"), "write KEY=VALUE"),
        (("--set", "sharpness=-1"), r"weighted\.sharpness"),
        (("--table", "nowhere/models.tsv"), "no folder nowhere"),
    ]:
        with pytest.raises(InputError, match=reason):
            run("evaluate", "season", *options)
    with pytest.raises(InputError, match="pcons is not among"):
        metaserver.evaluate("season", "refall", parameters={"pcons": {"similarity": "lddt"}})
    with pytest.raises(InputError, match=r"refall\.cutoff"):
        metaserver.evaluate("season", "refall", parameters={"refall": {"cutoff": 1}})
