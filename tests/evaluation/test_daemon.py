"""Evaluation in a real daemon, with a PDB on loopback."""

import asyncio
import json
import signal
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import gemmi
import pytest
from pytest import approx

from metaserver.evaluation.protein_data_bank import fetch_native
from metaserver.scoring.calibration.profile import SHIPPED, profile_path
from metaserver.store.layout import target_path
from metaserver.store.records import TargetRecord
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.natives import map_native
from metaserver.testing.pools import simulated_pool
from tests.structures import files
from tests.support.daemon import Daemon, eventually
from tests.support.natives import DIMER, IDENTITY, TWOFOLD, X_RAY, A, as_mmcif, assembly
from tests.support.seasons import PLUGIN, evaluate, table

POOL = simulated_pool(models=8, residues=80)
LABELS = RawFile("labels.tsv", table({"alpha_TS1": 10, "beta_TS1": 20, "delta_TS1": 90}).encode())


@pytest.fixture
def pdb(tmp_path):
    """Entry 1abc has half of the native and 2abc all of it. 3abc is withdrawn."""
    whole = gemmi.read_pdb_string(POOL.native.content.decode())
    half = whole.clone()
    del half[0][0][40:]
    for code, structure, status in (("1abc", half, "REL"), ("2abc", whole, "REL"), ("3abc", whole, "OBS")):
        structure.setup_entities()
        document = structure.make_mmcif_document()
        document[0].set_pair("_pdbx_database_status.status_code", status)
        document.write_file(str(tmp_path / f"{code}.cif"))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def declare(daemon, target_id, **fields):
    """As the target list would have, before the daemon starts."""
    path = target_path(daemon.data, target_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    TargetFile.create(
        path, TargetRecord(id=target_id, subunits=POOL.target.subunits, **fields)
    ).database.close()


def read(daemon, target_id, what):
    with closing((file := TargetFile(target_path(daemon.data, target_id))).database):
        return what(file)


def test_a_complex_gets_the_assembly_rather_than_the_asymmetric_unit(tmp_path, pdb):
    (tmp_path / "5abc.cif").write_text(as_mmcif(X_RAY + assembly(1, "A", IDENTITY, TWOFOLD) + files.pdb(A)))
    file = asyncio.run(fetch_native(pdb, ["5abc"], DIMER))
    assert (file.path, map_native(file, DIMER).present.sum()) == ("5abc.cif", 120)


def test_a_table_of_dockq_alone_is_a_truth_and_the_native_stops_voting(tmp_path):
    dimers = simulated_pool(models=6, residues=60, copies=2)
    labels = RawFile("labels.tsv", b"model\tDockQ\nalpha_TS1\t0.9\nbeta_TS1\t0.5\ndelta_TS1\t0.1\n")
    with Daemon(tmp_path) as daemon:
        daemon.add_target("H1", dimers.sequence, stoichiometry="A2")
        daemon.upload("H1", [*dimers.files, RawFile("omega_TS1", dimers.native.content)], server="lab")
        assert len(daemon.ranking("H1", models=7)["models"]) == 7
        assert daemon.post_files("/api/targets/H1/truth", [labels])[0] == 200
        assert daemon.get("/api/evaluation?truth=dockq")["targets"]["H1"]["truth_from"] == "table"
        assert daemon.post_files("/api/targets/H1/truth", [dimers.native])[0] == 200
        assert daemon.get("/api/evaluation?truth=ics")["targets"]["H1"]["truth_from"] == "native"
        assert "omega" not in json.dumps(daemon.ranking("H1", models=6)["models"])


def test_natives_are_fetched_and_the_evaluation_outlives_a_restart(tmp_path, pdb):
    (tmp_path / "plugins").mkdir()
    daemon = Daemon(tmp_path / "daemon", f'[evaluation]\npdb_url = "{pdb}"', ["--plugins", "../plugins"])
    declare(daemon, "T1", state="closed", pdb_codes=("1abc", "2ABC"))
    declare(daemon, "T2", state="closed", pdb_codes=("3abc", "4abc", "../x"))
    with daemon:
        for target_id in ("T1", "T2"):
            daemon.upload(target_id, POOL.files)
        eventually(lambda: read(daemon, "T1", TargetFile.record).state == "evaluated")
        assert read(daemon, "T1", lambda file: file.attachments()["native"].path) == "2abc.cif"
        reason = eventually(lambda: daemon.get("/api/evaluation")["skipped"].get("T2"))
        assert (
            reason == "no native: 3abc: the entry is withdrawn; 4abc: not released yet; ../x: not a PDB code"
        )
        assert daemon.get("/api/evaluation/track-records")[0]["targets"] == 1

        served = daemon.get("/api/evaluation")
        assert served["jury"]["targets"] == 1
        assert evaluate(daemon.data)["targets"] == served["targets"]
        daemon.stop()
        (tmp_path / "plugins/mine.py").write_text(PLUGIN)
        assert daemon.start().get("/api/evaluation")["league"] == served["league"]
        # A method that was installed meanwhile is measured on the earlier target.
        eventually(lambda: daemon.get("/api/evaluation")["methods"]["beta-first"]["targets"] == 1)
        assert b"League table" in daemon.get("/evaluation?truth=lddt")

        assert daemon.request("/api/targets/T1/truth", method="DELETE")[0] == 200
        eventually(lambda: daemon.get("/api/targets/T1/truth") == {"native": "1abc.cif"})

        # So is a new version of it.
        loss = daemon.get("/api/evaluation")["methods"]["beta-first"]["loss"]
        daemon.stop()
        edited = PLUGIN.replace('== "beta"', '== "delta"') + "\nBetaFirst.version = '2'"
        (tmp_path / "plugins/mine.py").write_text(edited)
        daemon.start()
        eventually(lambda: daemon.get("/api/evaluation")["methods"]["beta-first"]["loss"] > loss)


def test_uploads_evaluate_a_target_and_tables_reorder_others(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.add_target("T1", POOL.sequence)
        daemon.upload("T1", POOL.files)
        assert b"No target has been evaluated yet" in daemon.get("/evaluation")
        before = daemon.ranking("T1")["models"]

        status, reply = daemon.post_files(
            "/api/targets/T1/truth", [LABELS, RawFile("native.pdb", b"no atoms")]
        )
        assert (status, daemon.get("/api/evaluation")["targets"]) == (400, {})
        assert "native.pdb" in reply["error"]
        assert daemon.post_files("/api/targets/T1/truth", [LABELS], token=None)[0] == 401

        rival = RawFile("rival.qa", b"PFRMAT QA\nalpha_TS1 0.9\ndelta_TS1 0.1\nEND\n")
        for file in (LABELS, rival):
            _, reply = daemon.post_files("/api/targets/T1/truth", [file])
            assert reply["evaluation"]["truth_from"] == "table"
        evaluation = daemon.get("/api/evaluation")
        assert evaluation["methods"]["qa:rival"]["loss"] == approx(0.8)
        assert [each["server"] for each in evaluation["league"]] == ["delta", "beta", "alpha"]
        assert daemon.ranking("T1")["models"] == before  # its own truth has no say

        for path in ("/evaluation", "/api/evaluation/report"):
            assert b"League table" in daemon.get(path)
        assert b"style=" not in daemon.get("/evaluation")
        assert daemon.request("/evaluation?truth=nothing")[0] in (400, 404)

        rows = [
            f"T{number},{server}_TS1,{score}"
            for number in range(2, 30)
            for server, score in (("alpha", 5), ("delta", 95))
        ]
        results = RawFile("results.csv", "\n".join(["target,model,GDT_TS", *rows]).encode())
        assert len(daemon.post_files("/api/evaluation/track-records", [results])[1]["targets"]) == 28
        assert daemon.ranking("T1")["models"] != before

        profile = json.loads(SHIPPED.read_text())
        for accuracy in profile["estimators"]["accuracy"].values():
            accuracy["curve"] = {"intercept": 0, "slopes": {"score": 0}}
        profile_path(daemon.data).write_text(json.dumps(profile))
        daemon.process.send_signal(signal.SIGHUP)
        eventually(
            lambda: daemon.ranking("T1")["models"][0]["expected"]["gdt_ts"]["value"] == 0.5, timeout=30
        )
