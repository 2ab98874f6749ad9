import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from metaserver.testing.pools import simulated_pool
from tests.support.outside import shared, unpacked
from tests.support.pools import REGISTRY, command, tsv_rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return simulated_pool(models=8).write(tmp_path_factory.mktemp("pool"))


def test_rank_has_a_column_for_each_method_and_the_first_orders_the_rows(folder):
    rows = tsv_rows(
        command("rank", folder, "--method", "pcons", "--method", "3j1a", "--format", "tsv").stdout
    )
    assert list(rows[0]) == ["rank", "model", "server", "pcons", "3j1a"]
    assert [row["rank"] for row in rows] == list("12345678")
    assert sorted(rows, key=lambda row: -float(row["pcons"])) == rows
    assert (
        rows[0]["server"] == "alpha" and rows[-1]["server"] == "delta"
    )  # the best and worst by construction


def test_a_jscore_stands_beside_its_three_intervals(folder):
    header = command("rank", folder, "--method", "3j1a").stdout.splitlines()[0]
    assert "expected correct residues (90%) 95% 99%" in " ".join(header.split())


def test_refall_is_the_row_mean_of_the_matrix(folder):
    options = ["--similarity", "lddt", "--range", "20-120"]
    matrix = {row.pop("model"): row for row in tsv_rows(command("matrix", folder, *options).stdout)}
    assert all(list(row) == list(matrix) for row in matrix.values())
    ranking = json.loads(command("rank", folder, "--method", "refall", "--format", "json", *options).stdout)
    assert ranking["range"] == "20-120"
    for row in ranking["models"]:
        assert row["score"] == pytest.approx(
            np.mean(list(map(float, matrix[row["model"]].values()))), abs=2e-6
        )


def test_an_unusable_file_is_named_and_changes_no_score(folder, tmp_path):
    (tmp_path / "broken_TS1").write_text("<html>502 Bad Gateway</html>")
    result = command("rank", folder, tmp_path / "broken_TS1", "--format", "tsv")
    assert "refused" in result.stderr and "broken_TS1" in result.stderr
    assert result.stdout == command("rank", folder, "--format", "tsv").stdout


def test_side_files_take_one_line_for_each_reason(folder, tmp_path):
    for number in range(5):
        (tmp_path / f"log{number}.txt").write_text("done")
    (line,) = [line for line in command("rank", folder, tmp_path).stderr.splitlines() if "log" in line]
    assert line.startswith("set aside") and line.endswith("log2.txt and 2 more: no atoms found")
    assert "log4.txt" in command("rank", folder, tmp_path, "--verbose").stderr


def test_diverse_sets_how_many_models_a_ts_answer_has(folder):
    assert command("rank", folder, "--format", "casp-ts", "--diverse", 2).stdout.count("\nMODEL ") == 2


def test_a_ranking_without_scores_makes_no_answer(folder):
    result = command("rank", folder, "--similarity", "qs-score", "--format", "casp-ts", check=False)
    assert result.returncode == 1 and not result.stdout
    assert result.stderr.endswith("nothing to write. qs-score applies only to complexes.\n")


def test_what_does_not_apply_is_blank(folder):
    rows = tsv_rows(command("matrix", folder, "--similarity", "qs-score").stdout)
    assert {value for row in rows for key, value in row.items() if key != "model"} == {""}
    scores = json.loads(
        command("compare", folder / "alpha_TS1", folder / "alpha_TS1", "--format", "json").stdout
    )
    assert scores.pop("rmsd") == pytest.approx(0, abs=1e-3)
    assert scores.pop("jury-count") == 174
    for name in [name for name, one in REGISTRY.measures.items() if one.complexes_only or one.nucleic_only]:
        assert scores.pop(name) is None
    assert scores == pytest.approx(
        dict.fromkeys(
            ["gdt-ts", "gdt-ha", "tm-score", "maxsub", "s-score", "q-score", "lddt", "lddt-atoms"], 1
        ),
        abs=1e-4,
    )


def test_compare_reproduces_an_official_score():
    official = tsv_rows(shared("data/casp/T0951/labels.tsv").read_text())[0]
    model = next(unpacked("data/casp/T0951/models.tar.gz").rglob(official["model"]))
    scores = json.loads(
        command("compare", model, shared("data/casp/T0951/native.pdb"), "--format", "json").stdout
    )
    assert scores["gdt-ts"] == pytest.approx(float(official["GDT_TS"]) / 100, abs=0.015)
    assert scores["tm-score"] == pytest.approx(float(official["TMscore"]), abs=0.01)


def test_exported_models_rank_again(folder, tmp_path):
    rows = tsv_rows(
        command("rank", folder, "--diverse", 3, "--clusters", "--export", tmp_path, "--format", "tsv").stdout
    )
    assert rows[0]["rank"] == rows[0]["cluster"] == "1"
    assert sorted(file.name for file in tmp_path.glob("*.pdb")) == [
        f"{place}_{row['model']}.pdb" for place, row in enumerate(rows, 1)
    ]
    assert len(tsv_rows(command("rank", tmp_path, "--format", "tsv").stdout)) == 3


def test_a_sampled_ranking_says_so_in_every_format(tmp_path):
    simulated_pool(models=60, residues=40).write(tmp_path)
    for output, label in [
        ("table", "sample"),
        ("tsv", "\tsample"),
        ("json", '"sample": 10'),
        ("casp-qa", "a sample"),
    ]:
        assert label in command("rank", tmp_path, "--sample", 10, "--format", output).stdout


def test_plugins_lists_every_name():
    listed = {word for line in command("plugins").stdout.splitlines() for word in line.split()[:3]}
    assert listed >= {name for table in REGISTRY.tables() for name in table} > {"gdt-ts", "3j1a", "inbox"}


@pytest.mark.parametrize(
    ("arguments", "config", "named"),
    [
        (["rank", "nowhere"], "", "nowhere"),
        (["rank", "{pool}", "--method", "best"], "", "'best'"),
        (["rank", "{pool}", "--threads", "0"], "", "--threads"),
        (["rank", "{pool}", "--method", "jury", "--set", "cutoff=high"], "", "jury.cutoff"),
        (["rank", "{pool}", "--set", "colour=red"], "", "colour"),
        (["rank", "{pool}", "--sequence", "config.toml"], "data = 'x'", "config.toml"),
        (["rank", "{pool}", "--clusters", "--format", "casp-qa"], "", "--clusters"),
        (["matrix", "{pool}", "--similarity", "gdt"], "", "'gdt'"),
        (["rank", "config.toml"], "", "no usable model"),
        (["serve"], "[server]\nprot = 1", "server.prot"),
        (["serve"], "[server]\nport = 'high'", "server.port"),
        (["serve"], "[server\n", "config.toml"),
        (["serve"], "[scoring]\nmethod = 'best'", "scoring.method"),
        (["serve"], "[methods.jury]\ncutof = 1", "jury.cutof"),
        (["serve"], "[limits]\nfile_size = 1", "limits.file_size"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(folder, tmp_path, arguments, config, named):
    (tmp_path / "config.toml").write_text(config)
    result = command(*(word.format(pool=folder) for word in arguments), cwd=tmp_path, check=False)
    assert result.returncode != 0 and not result.stdout
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ") and named in line


def test_help_loads_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "metaserver", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "rank" in result.stdout and "click" in imported
    assert not imported & {"numba", "numpy", "scipy", "aiohttp", "pydantic", "gemmi"}


def test_a_terminal_gets_a_progress_bar(folder):
    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-m", "metaserver", "rank", folder]
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"Comparing" in shown


@pytest.mark.parametrize("arguments", [["matrix"], ["rank", "--method", "refall"]])
def test_base_pairs_of_a_protein_are_blank_for_that_reason(folder, arguments):
    result = command(*arguments, folder, "--similarity", "inf")
    assert "inf applies only to targets with RNA or DNA" in result.stderr
