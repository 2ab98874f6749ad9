"""`metaserver screen` and `metaserver.screen`."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial

import pytest

import metaserver
from metaserver.config.root import Config
from metaserver.errors import InputError
from metaserver.scoring.runners import Task
from metaserver.scoring.runners.process_pool import ProcessPool
from metaserver.screening.ranker import Ranker
from tests.structures.files import OTHER_SEQUENCE, chain, nucleic, pdb, write
from tests.support.archives import tar, zipped
from tests.support.docked import antibody
from tests.support.outside import library, unpacked
from tests.support.pools import command, tsv_rows
from tests.support.screens import PREYS, job, jobs, with_ligand

ORDER = ["fold_bait_strong", "fold_bait_weak", "fold_bait_none"]
RNA = "GGCAUCGAUUGCAGUCCAUGAGCUACGGUA"


def scores(screen):
    return [(row.models, row.probability, row.ipsae, row.iptm, row.agreement, row.sources) for row in screen]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("screen"), jobs())


def test_a_row_says_what_rank_says_of_that_target_alone(folder):
    rows = tsv_rows(command("screen", folder.name, "--format", "tsv", cwd=folder.parent).stdout)
    assert list(rows[0])[:9] == "target model path models servers probability ipsae iptm agreement".split()  # noqa: SIM905
    assert [(row["target"], float(row["iptm"])) for row in rows] == list(
        zip(ORDER, (0.9, 0.3, 0.1), strict=True)
    )
    assert all((folder.parent / row["path"]).is_file() for row in rows)
    alone = tsv_rows(command("rank", folder / ORDER[1], "--score", "ipsae", "--format", "tsv").stdout)[0]
    assert [rows[1][key] for key in ("model", "probability", "ipsae")] == [
        alone[key] for key in ("model", "probability", "ipsae")
    ]


LAYOUTS = {
    "one archive": lambda: {"all.tar.gz": tar(jobs())},
    "a zip for each job": lambda: {
        f"{name}.zip": zipped({path.split("/")[1]: text for path, text in jobs().items() if name in path})
        for name in ORDER
    },
    "one flat folder": lambda: {path.split("/")[1]: text for path, text in jobs().items()},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_changes_no_score(folder, tmp_path, layout):
    found = metaserver.screen(write(tmp_path, LAYOUTS[layout]()))
    assert [row.target for row in found] == ORDER
    assert scores(found) == scores(metaserver.screen(folder))


def test_seeds_and_predictors_are_pooled_and_jobs_name_no_server(tmp_path):
    files = {
        f"{server}/{name}/m.pdb": text
        for seed, server in enumerate(("alpha", "beta"))
        for name, text in [("ab", antibody(seed=seed)), ("x", pdb(chain(OTHER_SEQUENCE, seed=seed)))]
    }
    files |= job("y_seed_1", PREYS["weak"], 0.3, bait=PREYS["none"]) | job(
        "y_seed_2", PREYS["weak"], 0.3, 5, PREYS["none"]
    )
    found = {row.target: row.sources for row in metaserver.screen(write(tmp_path, files))}
    assert found == {"ab": "alpha (1), beta (1)", "x": "alpha (1), beta (1)", "fold_y": "AlphaFold3 (4)"}


def test_tagged_and_trimmed_constructs_share_a_row_with_a_telling_name(tmp_path):
    preys = {"wt": OTHER_SEQUENCE, "tagged": OTHER_SEQUENCE + "LEHHHHHH", "trimmed": OTHER_SEQUENCE[5:]}
    for name, prey in (preys | {"q46w": OTHER_SEQUENCE[:-1] + "W"}).items():
        write(tmp_path, job(name, prey, 0.8))
    assert {row.target: row.models for row in metaserver.screen(tmp_path)} == {"fold_wt": 6, "fold_q46w": 2}


def test_a_model_of_another_molecule_takes_no_folder_s_name(tmp_path):
    files = {
        f"T1/{name}/m.pdb": pdb(chain(seed=seed)) for seed, name in enumerate(("alpha", "beta", "gamma"))
    }
    found = metaserver.screen(write(tmp_path, files | {"T1/delta/m.pdb": pdb(chain(OTHER_SEQUENCE))}))
    assert {row.target: row.models for row in found} == {"T1": 3, "delta": 1}


def test_rna_and_hybrids_have_rows_without_a_probability(tmp_path):
    files = job("protein", PREYS["none"], 0.1)
    for seed in range(2):
        files[f"rna/s{seed}.pdb"] = pdb(nucleic(RNA[::-1], seed=seed))
        files[f"hybrid/s{seed}.pdb"] = pdb(chain(OTHER_SEQUENCE), nucleic(RNA, seed=seed))
    first, *others = metaserver.screen(write(tmp_path, files))
    assert first.target == "fold_protein"
    assert {row.target: (row.models, row.probability) for row in others} == {
        "rna": (2, None),
        "hybrid": (2, None),
    }


def test_a_broken_job_costs_only_its_row(tmp_path):
    files = {path: text[: len(text) // 2] if "weak" in path else text for path, text in jobs().items()}
    files |= {"alone/m0.pdb": pdb(nucleic(RNA)), "cut.zip": zipped(jobs())[:300]}
    result = command("screen", write(tmp_path, files), "--interface", "A:B", "--format", "json")
    data = json.loads(result.stdout)
    assert [row["target"] for row in data["targets"]] == [ORDER[0], ORDER[2]]
    assert list(data["failures"]) == ["alone"]
    assert {one["path"].split("/")[0] for one in data["refused"]} == {ORDER[1], "cut.zip"}
    assert "failed: alone" in result.stderr


def test_a_pae_file_that_is_cut_off_before_its_matrix_is_named(tmp_path, caplog):
    cut = {path: '{"atom_plddts": [80.1, 7' for path in jobs() if "weak_full_data" in path}
    rows = metaserver.screen(write(tmp_path, jobs() | cut))
    assert [row.target for row in rows if row.ipsae is None] == ["fold_bait_weak"]
    assert "fold_bait_weak_full_data_0.json is not used: it is damaged or cut off" in caplog.text


def test_nothing_to_rank_is_an_error(folder, tmp_path):
    with pytest.raises(InputError, match="no usable model"):
        metaserver.screen(write(tmp_path, {"a.pdb": ""}))
    with pytest.raises(InputError, match=r"no target could be ranked.*Z"):
        metaserver.screen(folder, interface="A:Z")


def test_the_best_models_are_exported_in_order(folder, tmp_path):
    table = command("screen", folder, "--export", tmp_path, "--top", 2).stdout
    assert [line.split()[0] for line in table.splitlines()] == ["target", *ORDER[:2]]
    files = sorted(tmp_path.iterdir())
    assert [file.name for file in files] == [f"1_{ORDER[0]}.pdb", f"2_{ORDER[1]}.pdb"]
    best = metaserver.screen(folder).ranking(ORDER[1]).scored[0].model
    assert metaserver.load_pool(files[1]).models[0].ca == pytest.approx(best.ca, abs=1e-3)


def test_exports_in_the_tree_change_no_row_of_a_second_run(tmp_path):
    unknown = {f"job/{name}/{'long-' * 20}m.pdb": pdb(chain(seed=len(name))) for name in ("alpha", "beta")}
    options = "screen", write(tmp_path, jobs() | unknown), "--format", "tsv"
    first = command(*options, "--export", tmp_path / "best", "--report", tmp_path / "new/page.html")
    assert (tmp_path / "new/page.html").is_file()
    assert command(*options).stdout == first.stdout


def test_a_second_run_ranks_only_what_has_changed(tmp_path, monkeypatch):
    folder, ranked, ranking = write(tmp_path / "jobs", jobs()), [], Ranker.ranking
    run = partial(metaserver.screen, folder, checkpoint=tmp_path / "kept")
    first = run().rows
    monkeypatch.setattr(
        Ranker, "ranking", lambda self, name, *rest: ranked.append(name) or ranking(self, name, *rest)
    )
    assert (run().rows, ranked) == (first, [])
    write(
        folder,
        {path: text for path, text in job("bait_none", PREYS["none"], 0.15).items() if "summary" in path},
    )
    assert (run().rows[-1].iptm, ranked) == (0.15, [ORDER[2]])
    run(interface="A:B")
    assert len(ranked) == 4


def test_processes_give_the_same_rows_from_a_script_without_a_guard(folder, tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import metaserver.screening.run as run\n"
        "run._FEW_FILES = run._FEW_MODELS = 0\n"
        f"print(run.screen({str(folder)!r}, threads=2).rows)\n"
    )
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(metaserver.screen(folder).rows)


def test_one_large_archive_is_read_in_processes(folder, tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "all", "gztar", folder)
    alone = metaserver.screen(archive, threads=1).rows
    monkeypatch.setattr("metaserver.screening.run._FEW_BYTES", 0)
    monkeypatch.setattr("metaserver.structures.batches._BATCH_BYTES", 1)
    assert metaserver.screen(archive, threads=2).rows == alone and len(alone) == len(ORDER)


def test_each_ligand_has_a_row_whatever_it_is_called(tmp_path):
    files = {
        "amine/x.pdb": with_ligand(0),
        "amine/y.pdb": with_ligand(1, "l01", order=-1),
        "isomer/x.pdb": with_ligand(2, nitrogen=3),
        "alkane/x.pdb": with_ligand(3, nitrogen=None),
        "apo/x.pdb": pdb(chain(seed=4)),
    }
    rows = metaserver.screen(write(tmp_path, files)).rows
    assert {row.target: row.models for row in rows} == {"amine": 2, "isomer": 1, "alkane": 1, "apo": 1}
    assert [row.models for row in metaserver.screen(tmp_path / "amine", tmp_path / "apo")] == [3]
    servers = {"casp/One_TS1": with_ligand(0), "casp/Two_TS1": with_ligand(1, nitrogen=3)}
    assert [row.models for row in metaserver.screen(write(tmp_path, servers) / "casp")] == [2]


def test_a_process_that_dies_costs_one_task():
    pool = ProcessPool(2)
    dying, sound = (pool.submit(Task(call, "ranking")) for call in (partial(os._exit, 1), partial(abs, -2)))
    assert (str(dying.exception()), sound.result()) == ("its process died while ranking", 2)
    pool.close()


def test_a_cluster_gives_the_same_rows(folder):
    with library("distributed").LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        config = Config.model_validate({"scoring": {"cluster": cluster.scheduler_address}})
        assert metaserver.screen(folder, config=config).rows == metaserver.screen(folder).rows
        assert cluster.scheduler.n_tasks == len(ORDER)


def test_the_true_nanobody_pairs_come_first():
    rows = metaserver.screen(unpacked("data/suites/nanobody-screen.tar.xz")).rows
    assert [row.models for row in rows] == [5] * 16
    pairs = {(words[1], words[3]) for words in (row.target.split("_") for row in rows[:3])}
    assert pairs == {("nbgfp", "gfp"), ("nblys", "lys"), ("nbmcherry", "mcherry")}


def test_two_predictors_models_find_each_other_and_crystals_stay_out():
    folder = unpacked("data/suites/disordered-partners.tar.xz")
    rows = metaserver.screen(folder).rows
    assert [(row.models, row.servers) for row in rows] == [(2, 2)] * 47
    assert {row.target for row in rows} == {one.parent.name for one in folder.rglob("labels.tsv")}
    assert all(row.ipsae is not None for row in rows)


@pytest.mark.parametrize(("case", "targets"), [("bait-screen", 4), ("three-designs", 3), ("fused-chains", 1)])
def test_shared_cases(case, targets):
    assert len(metaserver.screen(unpacked("cases/cases.tar.xz") / case)) == targets
