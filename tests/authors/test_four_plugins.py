"""The plugins in `plugins/`, through `rank`, `evaluate` and the daemon."""

import shutil
from pathlib import Path

import gemmi
import numpy as np
import pytest
from pytest import approx

from metaserver.registry import Registry
from metaserver.testing import check_consensus, check_quality, simulated_pool
from tests.support import outside
from tests.support.daemon import Daemon, eventually
from tests.support.pae import with_pae
from tests.support.pools import command, tsv_rows

PLUGINS = Path(__file__).with_name("plugins")
METHODS = ["weighted", "burial", "energy", "mean-pae", "blend"]
POOL = simulated_pool(models=8, residues=40)
# Three models have a PAE: 4, 8 and 12 Å throughout. The last one's is held back.
SURE, UNSURE, LATE = (
    with_pae(POOL.files[row], row + 1, np.full((40, 40), 4.0 * (row + 1))) for row in range(3)
)
MODELS = {Path(file.path).stem: file for file in [SURE[0], UNSURE[0], LATE[0], *POOL.files[3:]]}
FILES = [*MODELS.values(), SURE[1], UNSURE[1]]
PROGRAM = """#!/bin/sh
echo called >> "$0.log"
sleep "${ENERGY_SECONDS:-0}"
awk '/^ATOM/ { print substr($0, 61, 6); exit }' "$1"
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Installs a program that prints the first atom's B value, and counts its calls."""
    program = tmp_path / "energy"
    program.write_text(PROGRAM)
    for needed in ("awk", "sleep"):
        outside.program(needed)
    program.chmod(0o755)
    monkeypatch.setenv("ENERGY_PROGRAM", str(program))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (log := tmp_path / "energy.log").touch()
    return lambda: log.read_text().count("called")


@pytest.fixture
def models(tmp_path):
    (folder := tmp_path / "season" / "SIM1" / "models").mkdir(parents=True)
    for file in FILES:
        (folder / file.path).write_bytes(file.content)
    (folder.parent / "native.pdb").write_bytes(POOL.native.content)
    return folder


def assert_right(scores, reach=8):
    """`scores` is by method and model."""
    for row, (name, file) in enumerate(MODELS.items()):
        structure = gemmi.read_pdb_string(file.content)
        atoms = np.array([each.atom.pos.tolist() for each in structure[0].all()])
        neighbours = (np.linalg.norm(atoms[:, None] - atoms, axis=2) <= reach).sum(axis=1) - 1
        weighted = scores["weighted"][name]
        expected = {
            "burial": neighbours.mean(),
            "energy": -structure[0][0][0][0].b_iso,
            "mean-pae": {0: 1 - 4 / 32, 1: 1 - 8 / 32}.get(row),
            "blend": {0: (weighted + 1) / 2, 1: weighted / 2}.get(row, weighted),
        }
        assert {method: scores[method][name] for method in expected} == approx(expected, abs=2e-3)


def by_method(rows):
    return {each: {row["model"]: float(row[each]) if row[each] else None for row in rows} for each in METHODS}


def options(plugins=PLUGINS):
    return ["--plugins", plugins, *(word for method in METHODS for word in ("--method", method))]


def test_they_are_short_and_keep_the_contract(calls):
    assert max(len(file.read_text().splitlines()) for file in PLUGINS.glob("*.py")) <= 30
    registry = Registry(PLUGINS)
    qualities = [registry.qualities[name] for name in METHODS[1:4]]
    for quality in qualities:
        check_quality(quality, slowest=60)
    for name in ("burial", "mean-pae", "blend"):
        check_consensus(registry.methods[name], uses=qualities)


def test_rank_and_its_checkpoint(tmp_path, models, calls):
    def ranked(*more):
        arguments = [*options(), "--checkpoint", "kept", "--format", "tsv", *more]
        return by_method(tsv_rows(command("rank", models, *arguments, cwd=tmp_path).stdout))

    assert_right(ranked())
    assert_right(ranked("--set", "burial.reach=5"), reach=5)
    assert calls() == len(MODELS)

    (models / UNSURE[1].path).write_bytes(with_pae(POOL.files[1], 2, np.full((40, 40), 16.0))[1].content)
    assert ranked()["mean-pae"][Path(UNSURE[0].path).stem] == 0.5


def test_evaluate_keeps_values_until_the_plugin_is_edited(tmp_path, models, calls):
    plugins = shutil.copytree(PLUGINS, tmp_path / "plugins")

    def evaluated():
        command("evaluate", "season", *options(plugins), "--table", "models.tsv", cwd=tmp_path)
        return by_method(tsv_rows((tmp_path / "models.tsv").read_text()))

    for _ in range(2):
        assert_right(evaluated())
        assert calls() == len(MODELS)
    with (plugins / "energy.py").open("a") as file:
        file.write("EDITED = True\n")
    evaluated()
    assert calls() == 2 * len(MODELS)


def test_the_daemon(tmp_path, calls):
    """The short limit is for the program alone: on a busy machine, the others' imports can take that long."""
    plugins = shutil.copytree(PLUGINS, tmp_path / "plugins", ignore=lambda _, names: {*names} - {"energy.py"})
    config = f'plugins = "{plugins}"\n[scoring]\ncolumns = []\nthreads = 2\n'

    def scores(method, query=""):
        ranking = daemon.ranking("SIM1", f"method={method}{query}", len(MODELS))
        return {model["model"]: model["score"] for model in ranking["models"]}

    short_limit = config + "plugin_timeout = 15"
    with Daemon(tmp_path / "daemon", short_limit, environment={"ENERGY_SECONDS": "2"}) as daemon:
        daemon.add_target("SIM1", POOL.sequence)
        daemon.upload("SIM1", FILES)
        assert None not in scores("energy").values()  # which needs longer for the pool than one call may take
        daemon.stop()

        shutil.copytree(PLUGINS, plugins, dirs_exist_ok=True)
        daemon.config_file.write_text(config + "[qualities.burial]\nreach = 6")
        daemon.start()
        assert_right({method: scores(method) for method in METHODS}, reach=6)
        assert max(scores("burial", "&reach=2").values()) < 3
        assert calls() == len(MODELS)
        assert b"blend" in daemon.get("/targets/SIM1")
        assert daemon.get("/targets/SIM1?method=mean-pae") and daemon.get("/targets/SIM1?method=energy")

        daemon.post_files("/api/targets/SIM1/truth", [POOL.native])
        assert eventually(lambda: "blend" in str(daemon.get("/api/evaluation")))
        daemon.stop()
        daemon.start()
        assert_right({method: scores(method) for method in METHODS}, reach=6)
        assert calls() == len(MODELS)

        daemon.upload("SIM1", LATE[1:])
        assert scores("mean-pae")[Path(LATE[0].path).stem] == 1 - 12 / 32
        assert "failed" not in daemon.log
