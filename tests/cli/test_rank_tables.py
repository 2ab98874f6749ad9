import json
import os
import subprocess
import sys

import numpy as np
import pytest

import metaserver
from metaserver.errors import InputError
from metaserver.short_names import shortened
from metaserver.testing.pools import simulated_pool
from tests.support.docked import ANTIGEN, HEAVY, LIGHT, antibody, three_poses, written
from tests.support.pools import command, tsv_rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The native lies among the models, under a model's name."""
    return written(tmp_path_factory.mktemp("poses"), three_poses() | {"theta_TS1": antibody("bottom", 50)})


@pytest.fixture(scope="module")
def pool(folder):
    return metaserver.load_pool(folder, native=folder / "theta_TS1", threads=1)


def test_a_complex_gains_a_probability_after_its_former_columns(folder):
    options = "--method", "refall", "--method", "pcons", "--clusters", "--score", "plddt", "--score", "ipsae"
    rows = tsv_rows(command("rank", folder, *options, "--format", "tsv").stdout)
    assert list(rows[0]) == [
        "rank",
        "model",
        "server",
        "refall",
        "pcons",
        "cluster",
        "probability",
        "plddt",
        "ipsae",
    ]
    plddt = np.mean([95 - row for chain in (HEAVY, LIGHT, ANTIGEN) for row in range(len(chain))])
    assert float(rows[0]["plddt"]) == pytest.approx(plddt, abs=1e-3) and rows[0]["ipsae"] == ""
    assert 0 < float(rows[0]["probability"]) < 1


def test_a_single_chain_has_no_probability_and_no_interface(tmp_path):
    pool = metaserver.load_pool(simulated_pool(4, residues=40).write(tmp_path), threads=1)
    row, *_ = pool.table(pool.rank(), scores=["iptm"])
    assert list(row) == ["rank", "model", "server", "weighted", "iptm"] and row["iptm"] is None
    with pytest.raises(InputError, match="one chain, so it has no interface"):
        pool.table(pool.rank(), by="interface")


def test_any_method_gets_a_verdict(folder):
    verdict = json.loads(command("rank", folder, "--method", "pcons", "--format", "json").stdout)["verdict"]
    assert (
        f"{verdict['headline']}: {verdict['reason']}." in command("rank", folder, "--method", "pcons").stderr
    )


def test_the_native_never_votes(folder, pool, tmp_path):
    without = metaserver.load_pool(written(tmp_path, three_poses()), threads=1)
    assert [(each.name, each.score) for each in pool.rank().entries] == [
        (each.name, each.score) for each in without.rank().entries
    ]


def test_true_scores_are_those_of_compare(folder, pool):
    for row in pool.table(pool.rank())[::3]:
        scores = metaserver.compare(folder / row["model"], folder / "theta_TS1").scores
        for name in ("dockq", "gdt-ts", "tm-score", "lddt"):
            assert row[f"true:{name}"] == pytest.approx(scores[name], abs=1e-5)


def test_true_scores_follow_the_interface(pool):
    true = {row["model"]: row["true:dockq"] for row in pool.table(pool.rank(interface="H,L:A"))}
    assert {name for name, dockq in true.items() if dockq >= 0.23} == {"delta_TS1", "zeta_TS1"}


def test_a_row_for_each_interface(pool):
    rows = [
        row for row in pool.table(pool.rank(), by="interface", scores=["pdockq"]) if row["model"] == "eta_TS1"
    ]
    assert list(rows[0]) == ["model", "chains", "probability", "dockq", "pdockq", "true:dockq"]
    by_chains = {row["chains"]: row for row in rows}
    assert list(by_chains) == ["A:H", "A:L", "H:L"]
    for name in ("probability", "dockq", "true:dockq"):
        assert by_chains["H:L"][name] > by_chains["A:H"][name]
    assert len({row["pdockq"] for row in rows}) == 3


def test_a_row_for_each_residue(pool):
    ranking = pool.rank(residues="A:5-20,H")
    rows = [row for row in pool.table(ranking, by="residue", scores="plddt") if row["model"] == "beta_TS1"]
    assert list(rows[0]) == ["model", "chain", "residue", "lddt", "agreement", "plddt", "true:lddt"]
    expected = [("A", number) for number in range(5, 21)] + [
        ("H", number + 1) for number in range(len(HEAVY))
    ]
    assert [(row["chain"], int(row["residue"])) for row in rows] == expected
    assert [row["plddt"] for row in rows] == [96 - number for _, number in expected]
    assert all(0 <= row[name] <= 1 for row in rows for name in ("lddt", "agreement", "true:lddt"))


def test_json_holds_the_models_and_the_rows(folder, pool):
    options = "--by", "interface", "--native", folder / "theta_TS1", "--interface", "H,L:A", "--clusters"
    data = json.loads(command("rank", folder, *options, "--format", "json").stdout)
    assert data["interface"] == "H,L:A" and [each["size"] for each in data["clusters"]] == [4, 2, 1]
    assert data["rows"] == pool.table(pool.rank(interface="H,L:A"), by="interface", clusters=True)
    assert [row["probability"] for row in data["models"]] == [row["probability"] for row in data["rows"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--score", "ipsae", "--format", "casp-qa"], "no place for one"),
        (["--by", "residue", "--format", "casp-ts"], "try tsv"),
        (["--score", "ipsea"], "ipsae"),
    ],
)
def test_what_cannot_be_written_says_why(folder, options, cause):
    result = command("rank", folder, *options, check=False)
    assert result.returncode and cause in result.stderr and not result.stdout


@pytest.mark.parametrize("width", [80, 120])
def test_a_complexs_table_fits_the_terminal(tmp_path, width):
    name = (
        "antibody_with_its_antigen_f0f76_unrelaxed_rank_00{0}_alphafold2_multimer_v3_model_{0}_seed_000.pdb"
    )
    folder = written(tmp_path, {name.format(place): antibody("top", place) for place in range(1, 6)})
    arguments = [sys.executable, "-m", "metaserver", "rank", folder]
    result = subprocess.run(
        arguments, capture_output=True, text=True, env=os.environ | {"COLUMNS": str(width)}
    )
    header, *lines = result.stdout.splitlines()
    assert {"probability", "A:H", "A:L", "H:L", "plddt"} <= set(header.split())
    assert max(map(len, [header, *lines])) <= width
    assert sorted(line.split("rank_00")[1][0] for line in lines) == list("12345")


def test_shortened_names_keep_what_tells_them_apart():
    names = [f"run{run}/a_long_shared_part_rank_00{rank}_and_more_seed_000" for run in "AB" for rank in "123"]
    assert shortened(names, 15)[names[4]] == "runB/*rank_002*"
    alike = ["x" * 30 + middle + "x" * 30 for middle in "ab"]
    assert len(set(shortened(alike, 20).values())) == 2 and max(map(len, shortened(alike, 20).values())) <= 20


def test_no_two_shortened_names_are_alike():
    runs = [f"t231CFv{version}dropoutnotemplateseed{seed}rec21_f0f76" for version in "13" for seed in "124"]
    names = [
        f"{run}_unrelaxed_rank_{rank:03}_alphafold2_multimer_v1_model_{rank % 5}_seed_00{rank % 2}"
        for run in runs
        for rank in range(20)
    ]
    short = shortened(names, 28)
    assert len(set(short.values())) == len(names) and max(map(len, short.values())) <= 28
    assert "rank_007" in short[names[7]]
