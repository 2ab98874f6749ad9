"""`metaserver evaluate` on season folders."""

import json
import re
import shutil

import pytest
from pytest import approx
from scipy import stats

from metaserver.errors import InputError
from tests.support.outside import shared
from tests.support.seasons import PLUGIN, evaluate, run, table, write_target

NAMES = [f"{server}_TS{number}" for server in ("alpha", "beta", "gamma", "delta") for number in (1, 2)]
LABELS = dict(zip(NAMES, [20, 35, 90, 41, 77, 12, 63, 50], strict=True))
REFALL = ("--method", "refall")


@pytest.fixture
def season(tmp_path):
    return tmp_path / "season"


def test_the_table_wins_over_the_native_and_the_figures_follow_from_rank(season):
    write_target(season / "T1", labels={f"{name}.pdb": value for name, value in LABELS.items()})
    _, *rows = run("rank", season / "T1/models", *REFALL, "--format", "tsv").stdout.splitlines()
    ranked = [(float(row.split("\t")[3]), LABELS[row.split("\t")[1]] / 100) for row in rows]
    scores, truth = zip(*ranked, strict=True)

    refall = evaluate(season, *REFALL)["methods"]["refall"]
    assert refall["pearson"] == approx(stats.pearsonr(scores, truth).statistic, abs=1e-3)
    assert refall["spearman"] == approx(stats.spearmanr(scores, truth).statistic)
    assert refall["loss"] == approx(0.9 - truth[0])


@pytest.mark.parametrize("measure", ["gdt-ts", "lddt"])
def test_a_native_gives_the_truth_that_compare_gives(season, measure):
    write_target(season / "T1")
    compared = [
        json.loads(run("compare", model, season / "T1/native.pdb", "--format", "json").stdout)[measure]
        for model in (season / "T1/models").iterdir()
    ]
    target = evaluate(season, *REFALL, "--truth", measure)["targets"]["T1"]
    assert (target["truth_from"], target["best"]) == ("native", approx(max(compared), abs=1e-3))


def test_a_distance_as_the_truth_points_the_right_way(season):
    write_target(season / "T1")
    assert evaluate(season, *REFALL, "--truth", "rmsd")["methods"]["refall"]["pearson"] > 0.5


def test_the_native_never_votes_under_any_name(season):
    pool = write_target(season / "T1")
    alone = evaluate(season)["methods"]
    for name in ("native.pdb", "omega_TS1"):
        (season / "T1/models" / name).write_bytes(pool.native.content)
    evaluation = evaluate(season)
    assert evaluation["methods"] == alone
    assert evaluation["notes"] == ["T1: omega_TS1 is the native itself, and is left out"]


def test_targets_that_cannot_be_evaluated_are_skipped_with_their_reason(season):
    write_target(season / "good", native=False, labels=dict(list(LABELS.items())[:5]))
    write_target(season / "no-truth", native=False)
    write_target(season / "other-names", native=False, labels={"someone": 50})
    write_target(season / "bad-table", labels={"alpha_TS1": "high"})
    write_target(season / "no-models")
    shutil.rmtree(season / "no-models/models")
    write_target(season / "workbook")
    (season / "workbook/labels.xlsx").write_bytes(b"PK\3\4\0\0")
    (season / "good/models/omega_TS1").write_text("Internal Server Error")

    result = run("evaluate", season, *REFALL, "--format", "json")
    assert {name: each["models"] for name, each in json.loads(result.stdout)["targets"].items()} == {
        "good": 5
    }
    for note in (
        "no-truth is skipped: it has neither a native nor a table",
        "other-names is skipped: labels.tsv names none of the models",
        "bad-table is skipped: labels.tsv, line 2: 'high'",
        "no-models is skipped: it has neither models/",
        "workbook is skipped: labels.xlsx: not UTF-8 text",
        "good: refused 1 of its files, such as omega_TS1",
        "good: 3 of 8 models have no true score",
    ):
        assert note in result.stderr


def test_a_table_for_another_target_is_not_taken_unless_the_models_are_that_targets(season):
    write_target(season / "T0001", native=False, labels={"T0002TS001_1-D1": 50})
    (season / "T0001/models/alpha_TS1").rename(season / "T0001/models/T0001TS001_1")
    write_target(season / "renamed", native=False, labels={"T0002TS001_1-D1": 50})
    (season / "renamed/models/alpha_TS1").rename(season / "renamed/models/T0002TS001_1")
    evaluation = evaluate(season, *REFALL)
    assert list(evaluation["targets"]) == ["renamed"]
    assert evaluation["skipped"] == {"T0001": "the table has no row for T0001; its first is for T0002"}


def test_a_season_without_any_truth_is_an_error(season):
    write_target(season / "T1", native=False)
    with pytest.raises(InputError, match="no target can be evaluated"):
        run("evaluate", season)


@pytest.mark.parametrize("packing", ["xztar", "zip"])
def test_a_packed_season_of_packed_pools_equals_its_folder(season, tmp_path, packing):
    write_target(season / "T1", labels=LABELS)
    write_target(season / "T2", seed=1)
    unpacked = evaluate(season)
    shutil.make_archive(season / "T1/models", "gztar", season / "T1", "models")
    shutil.rmtree(season / "T1/models")
    (season / "T1/models").mkdir()
    assert evaluate(season) == unpacked
    assert evaluate(shutil.make_archive(tmp_path / "packed", packing, tmp_path, "season")) == unpacked


def test_plugins_and_rival_groups_are_measured_like_any_method(season, tmp_path):
    write_target(season / "T1", labels=LABELS)
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/mine.py").write_text(PLUGIN)
    for path, sign in ((season / "T1/oracle.qa", 1), (tmp_path / "T1000QA007_2", -1)):
        rows = "".join(f"{name} {0.5 + sign * value / 200}\n" for name, value in LABELS.items())
        path.write_text(f"PFRMAT QA\nTARGET T1\nMODEL 2\nQMODE 1\n{rows}END\n")

    evaluation = evaluate(season, "--plugins", tmp_path / "plugins", "--qa", tmp_path / "T1000QA007_2")
    losses = {
        name: evaluation["methods"][name]["loss"] for name in ("beta-first", "qa:oracle", "qa:007", "broken")
    }
    assert losses == {"beta-first": 0, "qa:oracle": 0, "qa:007": approx(0.78), "broken": None}
    assert any("no-such-measure" in note for note in evaluation["notes"])
    assert any("T1: plugin broken failed" in note for note in evaluation["notes"])


def test_the_tables_are_brief_unless_asked_for_in_full(season):
    write_target(season / "T1")
    write_target(season / "T2", seed=1)
    brief, full = (run("evaluate", season, *REFALL, *more).stdout for more in ([], ["--full"]))
    assert re.findall(r"(?m)^By difficulty|^League table|^Summed MaxSub", brief) == [
        "By difficulty",
        "League table",
    ]
    assert full.startswith(brief)
    assert "Summed MaxSub" in full


def test_the_report_stands_alone_and_keeps_names_as_text(season, tmp_path):
    write_target(season / "T1<b>")
    write_target(season / "T2", seed=1, residues=90)
    run("evaluate", season, *REFALL, "--report", "report.html")
    html = (tmp_path / "report.html").read_text()
    for part in ("T1&lt;b&gt;", "League table", "LM1", "Summed MaxSub", "Q%max", "J0"):
        assert part in html
    assert "<b>" not in html
    assert not re.search(r'(src|href)="(?!data:|#)', html)


def test_a_report_needs_neither_natives_nor_a_second_model(season, tmp_path):
    write_target(season / "T1", native=False, models=1, servers=1)
    (season / "T1/labels.tsv").write_text(table({"alpha_TS1": 50}))
    run("evaluate", season, "--report", "report.html")
    assert "These analyses need natives" in (tmp_path / "report.html").read_text()


def test_refall_on_the_casp_pools_matches_a_measurement_made_without_this_code():
    refall = evaluate(shared("data/casp"), *REFALL)["methods"]["refall"]
    assert [refall[key] for key in ("pearson", "spearman", "loss")] == approx(
        [0.961, 0.926, 0.033], abs=0.005
    )


def test_natives_give_nearly_the_official_scores(season):
    shutil.copytree(shared("data/casp/T0951"), season / "T0951", ignore=shutil.ignore_patterns("labels.tsv"))
    (season / "T0951").chmod(0o700)
    assert evaluate(season, *REFALL)["targets"]["T0951"]["best"] == approx(0.9427, abs=0.01)
