"""One run counts once, whoever wrote it, and two sources are two only where something shows it."""

import json

import numpy as np
import pytest

import metaserver
from metaserver.config.root import Config
from metaserver.hookspecs import RawFile
from metaserver.scoring.local import local_consensus
from metaserver.scoring.sources import sources_of
from tests.structures.files import SEQUENCE, chain, changed, find, mmcif, pdb, write
from tests.support.daemon import Daemon
from tests.support.pools import command


def files_of(paths, header=""):
    return {path: header + pdb(chain(seed=seed)) for seed, path in enumerate(paths)}


def sizes(files, **declared):
    return {source.name: source.models for source in sources_of(find(files).predictions, declared)}


SWEEP = [f"{name}_{n}.pdb" for name in ("default", "deep", "img", "templates", "refined") for n in (2, 3)]
GROUPS = {
    "seed files": (["myfold_seed1.pdb", "myfold_seed22.pdb", "alpha.pdb"], {"myfold": 2, "alpha": 1}),
    "seed folders": (["seed_1/m.pdb", "seed_2/n.pdb", "alpha/m.pdb"], {"seed": 2, "alpha": 1}),
    "bare numbers": (["1372115236/m.pdb", "42/m.pdb"], {"samples": 2}),
    "ranks and the best": (["x_rank_1_model_3.pdb", "x_rank_2_model_1.pdb", "x_best.pdb"], {"x": 3}),
    "hashes": (["job_f0f76/m.pdb", "job_9e487/m.pdb"], {"job": 2}),
    "job ids": (
        ["j_3f2a9c1e-7b4d-4c1a-9e2f-abcdefabcdef/m.pdb", "j_11aa9c1e-abcd-4c1a-8e2f-1bcdefabcde0/m.pdb"],
        {"j": 2},
    ),
    "lettered seeds": (["x_seedA.pdb", "x_seedB.pdb", "x_sample_c/m.pdb"], {"x": 3}),
    "lettered models": (["model_a.pdb", "model_b.pdb", "modelC.pdb"], {"model": 3}),
    "lettered runs": (["myfold_a/m.pdb", "myfold_b_1/m.pdb", "y.pdb"], {"myfold": 2, "y": 1}),
    "lettered servers": (
        ["server_a.pdb", "server_b_1.pdb", "server_b_2.pdb"],
        {"server_a": 1, "server_b": 2},
    ),
    "downloads and copies": (["x.pdb", "x (1).pdb", "x - Copy.pdb", "x_seed=4.pdb", "x#5.pdb"], {"x": 5}),
    "refined twins": (["x_1.pdb", "x_1_minimized.pdb", "x_2_refined.pdb", "x_final.pdb"], {"x": 4}),
    "anything after the seed": (["x_seed1_Jan03/m.pdb", "x_seed2_Pzqmw/m.pdb", "y.pdb"], {"x": 2, "y": 1}),
    "servers after the seed": (["seed1_a1b.pdb", "seed1_c2d.pdb"], {"seed1_a1b": 1, "seed1_c2d": 1}),
    "predictors after the seed": (
        ["seed1_myfold.pdb", "seed2_yourfold.pdb"],
        {"seed1_myfold": 1, "seed2_yourfold": 1},
    ),
    "five predictors in one folder": (
        [f"{name}_{n}.pdb" for name in ("omegafold", "trrosetta", "a", "b", "c") for n in (1, 2)],
        dict.fromkeys(("omegafold", "trrosetta", "a", "b", "c"), 2),
    ),
    "two runs": (["a_1.pdb", "a_2.pdb", "b_1.pdb", "b_2.pdb"], {"a": 2, "b": 2}),
    "one pipeline's settings": ([*SWEEP, "colabfold_0.pdb"], {"variants": 11}),
    "settings beside another predictor": ([*SWEEP, "other.pdb"], {"variants": 10, "other": 1}),
    "versions that differ": (["af2/m.pdb", "af3/m.pdb"], {"AlphaFold2": 1, "AlphaFold3": 1}),
    "a predictor's samples": (["af3_1.pdb", "af3_2.pdb", "boltz_2.pdb"], {"AlphaFold3": 2, "Boltz": 1}),
    "numbered servers": (["server1.pdb", "server2_1.pdb", "server2_2.pdb"], {"server1": 1, "server2": 2}),
    "CASP's servers": (["server01_TS1", "server02_TS1", "af3_TS1"], {"server01": 1, "server02": 1, "af3": 1}),
    "CASP's groups": (["R1189TS029_1x.pdb", "TS035_1"], {"029": 1, "035": 1}),
    "one predictor under three names": (
        ["fold_j_model_0.cif", "seed-1_sample-0/model.cif", "AF3_no_msa/m.pdb"],
        {"AlphaFold3": 3},
    ),
}


@pytest.mark.parametrize("case", GROUPS)
def test_names_group_models_in_any_order(case):
    paths, expected = GROUPS[case]
    assert sizes(files_of(paths)) == sizes(files_of(paths[::-1])) == expected


@pytest.mark.parametrize(
    ("first", "second", "sources"),
    [
        (
            "REMARK   1 MYFOLD 2.1, Mon 3 May, score 0.71\n",
            "REMARK   1 MYFOLD 2.1, Tue 4 May, score 0.6\n",
            1,
        ),
        ("REMARK   1 MYFOLD\n", "REMARK   1 YOURFOLD\n", 2),
        ("PFRMAT TS\nAUTHOR 1234-5678-9012\n",) * 2 + (1,),
        ("PFRMAT TS\nAUTHOR 1234-5678-9012\nMETHOD a\n", "PFRMAT TS\nAUTHOR 2234-5678-9012\nMETHOD a\n", 2),
        ("PFRMAT TS\nAUTHOR 0000-0000-0000\nPARENT N/A\n",) * 2 + (2,),
        ("REMARK   1 CREATED WITH OPENMM 7.7\n",) * 2 + (2,),
        ("REMARK 250 Model edited with a tool\nREMARK 250  ver 3.1\n",) * 2 + (2,),
        ("_software.name MyFold\n",) * 2 + (1,),
        ("loop_\n_software.name\n_software.version\nMyFold 1\n",) * 2 + (1,),
        ("loop_\n_software.name\nMyFold\n", "loop_\n_software.name\nYourFold\n", 2),
    ],
)
def test_a_shared_header_is_one_source_unless_any_model_could_have_it(first, second, sources):
    def text(header, seed):
        return mmcif(chain(seed=seed), header=header) if "_" in header else header + pdb(chain(seed=seed))

    assert len(sizes({"alpha.pdb": text(first, 0), "beta.pdb": text(second, 1)})) == sources


def test_agreement_alone_makes_no_source():
    assert len(sizes(dict.fromkeys(["alpha.pdb", "beta.pdb", "gamma.pdb"], pdb(chain())))) == 3


def test_given_names_and_declared_families_overrule():
    files = files_of(["run1/m.pdb", "run2/m.pdb", "alpha.pdb", "fold_j_model_0.cif", "af3/m.pdb"])
    assert sizes(files) == {"run": 2, "alpha": 1, "AlphaFold3": 2}
    assert sizes(files, run1="x", alpha="x", af3="y") == {"x": 2, "run": 1, "y": 1, "AlphaFold3": 1}
    assert [source.name for source in sources_of(find(files, server="mine").predictions, {})] == ["mine"]


def near(residues, seed):
    noise = np.random.default_rng(seed).normal(0, 0.2, (len(residues), 3))
    return pdb(changed(residues, position=lambda row: residues[row].position + noise[row]))


RIGHT, WRONG = chain(), chain(seed=5)
SERVERS = {f"{name}.pdb": near(RIGHT, seed) for seed, name in enumerate(("alpha", "beta", "gamma"))}
SEEDS = {f"seed_{seed}/model.pdb": near(WRONG, seed) for seed in range(5)}


def test_five_seeds_do_not_outvote_three_servers(tmp_path):
    pool = metaserver.load_pool(write(tmp_path, SERVERS | SEEDS))
    assert {entry.server for entry in pool.rank().entries[:3]} == {"alpha", "beta", "gamma"}
    assert (pool.sources[0].models, pool.sources[0].reasons) == (5, ["numbered siblings"])


def test_a_family_counts_as_one_server_in_global_and_local_scores(tmp_path):
    def scores(folder, names, **families):
        files = SERVERS | dict(zip(names, SEEDS.values(), strict=False))
        config = Config(data=tmp_path / "data", scoring={"families": families})
        ranking = metaserver.load_pool(write(tmp_path / folder, files), config=config).rank()
        return np.column_stack(
            ([entry.score for entry in ranking.entries], local_consensus(ranking, ranking.entries))
        )

    as_one = scores("one", ["x/a.pdb", "x/b.pdb"])
    assert np.allclose(scores("declared", ["x/a.pdb", "y/b.pdb"], both=["x", "y"]), as_one, atol=1e-4)
    assert not np.allclose(scores("apart", ["x/a.pdb", "y/b.pdb"]), as_one, atol=0.05)


def test_rank_says_how_it_grouped(tmp_path):
    def rank(*options):
        return command("rank", tmp_path, "--format", "json", *options)

    write(tmp_path, SERVERS | SEEDS)
    result = rank()
    assert "one source: seed: 5 models, by numbered siblings" in result.stderr
    assert [source["models"] for source in json.loads(result.stdout)["sources"]] == [5, 1, 1, 1]
    (source,) = json.loads(rank("--server", "mine").stdout)["sources"]
    assert (source["name"], source["models"]) == ("mine", 8)


def test_an_export_does_not_confirm_its_original_but_is_a_model_elsewhere(tmp_path):
    pool = write(tmp_path / "pool", {"fold_j_model_0.cif": mmcif(RIGHT), "beta.pdb": pdb(WRONG)})
    command("rank", pool, "--export", pool / "best")
    assert sorted(source.models for source in metaserver.load_pool(pool).sources) == [1, 1]
    other = write(tmp_path / "other", {"fold_j_model_0.cif": mmcif(chain(seed=9))})
    assert sum(source.models for source in metaserver.load_pool(other, pool / "best").sources) == 3


PLUGIN = """
from metaserver.hookspecs import ModelLayout, Predictor, ScoreLayout, hookimpl

@hookimpl
def register_predictors(register):
    register(Predictor("NewFold", [ModelLayout("new.{n}", scores=[ScoreLayout("new.{n}.json")])]))
"""


def test_the_daemon_groups_seeds_that_arrive_one_by_one(tmp_path):
    plugins = write(tmp_path / "loose", {"new.py": PLUGIN})
    added = {"new.1.json": '{"ranking_score": 0.5}', "new.1.pdb": near(RIGHT, 9)}
    with Daemon(tmp_path, arguments=["--plugins", str(plugins)]) as daemon:
        daemon.add_target("T1", SEQUENCE)
        for path, text in (SERVERS | SEEDS | added).items():
            daemon.upload("T1", [RawFile(path, text.encode())])
        ranking = daemon.ranking("T1", models=9)
    assert ranking["sources"][0] == {
        "name": "seed",
        "servers": ["seed"],
        "models": 5,
        "reasons": ["numbered siblings"],
    }
    assert {row["server"] for row in ranking["models"][:4]} == {"alpha", "beta", "gamma", "NewFold"}
