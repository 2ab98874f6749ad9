"""An operator mends mistakes on a running daemon, by the API and from the command line."""

import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from metaserver.cli import metaserver
from metaserver.errors import InputError
from metaserver.structures.files import RawFile
from metaserver.testing.pools import simulated_pool
from tests.support.daemon import TOKEN, Daemon, eventually
from tests.support.other_protein import of_another_protein

POOL = simulated_pool(8, 4, residues=40)
OTHER = of_another_protein(simulated_pool(2, 2, residues=50))
DIMER = simulated_pool(4, 2, residues=40, copies=2)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("mending"), '[scoring.families]\nlab = ["ours", "ours2"]') as daemon:
        yield daemon


def patch(daemon, target_id, path="", **body):
    return daemon.request(f"/api/targets/{target_id}{path}", body, method="PATCH")


def command(daemon, *arguments, **options):
    arguments = ["target", *arguments, "--url", daemon.url]
    environment = {"METASERVER_TOKEN": TOKEN}
    return (
        CliRunner().invoke(metaserver, arguments, env=environment, catch_exceptions=False, **options).output
    )


def row_of(daemon, target_id):
    return next((row for row in daemon.get("/api/targets")["targets"] if row["id"] == target_id), None)


def sources(daemon, target_id):
    found = daemon.ranking(target_id)["sources"]
    assert found == daemon.get(f"/api/targets/{target_id}/sources")
    return {each["name"]: (each["servers"], each["models"]) for each in found}


def renamed(names):
    return [RawFile(name, file.content) for name, file in zip(names, POOL.files, strict=False)]


def servers_on_record(daemon):
    return [each["server"] for each in daemon.get("/api/evaluation/track-records")]


def evaluate(daemon, target_id):
    daemon.add_target(target_id, POOL.sequence)
    daemon.upload(target_id, POOL.files)
    daemon.ranking(target_id, models=8)
    assert daemon.post_files(f"/api/targets/{target_id}/truth", [POOL.native])[0] == 200
    assert servers_on_record(daemon)


def test_a_corrected_sequence_takes_the_files_that_were_refused(daemon):
    daemon.add_target("TYPO", OTHER.sequence, description="kept")
    daemon.upload("TYPO", OTHER.files, "other")
    assert daemon.post_files("/api/targets/TYPO/models", POOL.files)[0] == 422
    status, reply = patch(daemon, "TYPO", sequence=f">x\n{POOL.sequence}")
    assert (status, reply["sequence"], reply["description"]) == (200, f">x\n{POOL.sequence}", "kept")
    daemon.add_target("CLEAN", POOL.sequence)
    daemon.upload("CLEAN", POOL.files)
    mended, clean = (daemon.ranking(name, models=8)["models"] for name in ("TYPO", "CLEAN"))
    assert [(row["model"], row["score"]) for row in mended] == [(row["model"], row["score"]) for row in clean]
    assert "has 2 models" in command(daemon, "correct", "TYPO", "--sequence", "-", input=OTHER.sequence)


def test_each_field_is_corrected_alone_and_null_clears_it(daemon):
    daemon.add_target(
        "PAIR", DIMER.sequence, stoichiometry="A1", deadline="2100-01-01T00:00Z", description="x"
    )
    daemon.upload("PAIR", DIMER.files)
    command(daemon, "correct", "PAIR", "--stoichiometry", "A2")
    eventually(lambda: row_of(daemon, "PAIR")["residues"] == 80)
    assert row_of(daemon, "PAIR")["deadline"].startswith("2100")
    command(daemon, "correct", "PAIR", "--deadline", "", "--description", "")
    assert (row_of(daemon, "PAIR")["deadline"], row_of(daemon, "PAIR")["description"]) == (None, "")
    for mistake in (
        {"stoichiometry": "A1B1"},
        {"sequence": ""},
        {"id": "X"},
        {"deadline": "0001-01-01T00:00+05:00"},
    ):
        assert patch(daemon, "PAIR", description="lost", **mistake)[0] == 400
    assert patch(daemon, "PAIR", description=None)[1]["stoichiometry"] == "A2"
    assert patch(daemon, "NONE", description="x")[0] == 404


def test_a_target_that_took_its_sequence_from_models_can_be_given_a_stoichiometry(daemon):
    DIMER.write(daemon.data / "inbox/FOUND")
    eventually(lambda: (row := row_of(daemon, "FOUND")) and row["residues"] == 80)
    assert patch(daemon, "FOUND", stoichiometry="A1")[0] == 200
    eventually(lambda: row_of(daemon, "FOUND")["residues"] == 40)


def test_adding_a_name_again_asks_if_told_to_and_otherwise_updates(daemon):
    daemon.add_target("TWICE", POOL.sequence, deadline="2100-01-01T00:00Z")
    again = {"id": "TWICE", "sequence": POOL.sequence, "deadline": "2101-01-01T00:00Z"}
    status, reply = daemon.request("/api/targets?ask=true", again)
    assert status == 409 and "from 2100-01-01 00:00 UTC to 2101-01-01 00:00 UTC" in reply["error"]
    assert row_of(daemon, "TWICE")["deadline"].startswith("2100")
    assert daemon.request("/api/targets", again)[0] == 200
    assert row_of(daemon, "TWICE")["deadline"].startswith("2101")
    other = again | {"sequence": OTHER.sequence}
    assert daemon.request("/api/targets", other)[0] == 409
    assert daemon.request("/api/targets?ask=true&confirm=true", other)[0] == 200
    assert row_of(daemon, "TWICE")["residues"] == 50


def test_a_truth_follows_its_target(daemon):
    evaluate(daemon, "TRUE")
    assert "is removed" in command(daemon, "remove", "TRUE")
    assert not servers_on_record(daemon) and not daemon.get("/api/evaluation")["targets"]
    command(daemon, "restore", "TRUE")
    eventually(lambda: servers_on_record(daemon))

    daemon.post_files("/api/targets/TRUE/models?server=other", OTHER.files)
    patch(daemon, "TRUE", sequence=OTHER.sequence)
    eventually(lambda: not servers_on_record(daemon) and not daemon.get("/api/evaluation")["targets"])
    patch(daemon, "TRUE", sequence=POOL.sequence)
    eventually(lambda: servers_on_record(daemon))

    assert "(native)" in command(daemon, "withdraw-truth", "TRUE")
    assert not servers_on_record(daemon)
    with pytest.raises(InputError, match="no truth"):
        command(daemon, "withdraw-truth", "TRUE")


def test_a_new_name_neither_parts_a_source_nor_loses_its_later_models(daemon):
    daemon.add_target("LAB", POOL.sequence)
    daemon.upload("LAB", POOL.files[:2], "ours")
    daemon.upload("LAB", POOL.files[2:3], "tpyo")
    patch(daemon, "LAB", "/sources", server="ours", to_server="mine")
    assert sources(daemon, "LAB") == {"lab": (["mine"], 2), "tpyo": (["tpyo"], 1)}
    patch(daemon, "LAB", "/sources", source="lab", to_source="home")
    patch(daemon, "LAB", "/sources", server="tpyo", to_server="mine")
    daemon.upload("LAB", POOL.files[3:4], "ours2")
    assert daemon.upload("LAB", POOL.files[4:5], "tpyo")[0]["server"] == "mine"
    assert sources(daemon, "LAB") == {"home": (["mine", "ours2"], 5)}
    command(daemon, "sources", "LAB", "--undo")
    assert sources(daemon, "LAB") == {"lab": (["ours", "ours2"], 3), "tpyo": (["tpyo"], 2)}
    assert patch(daemon, "LAB", "/sources", server="nobody", to_server="x")[0] == 404
    assert patch(daemon, "LAB", "/sources", server="ours", to_server=" ")[0] == 400


def test_files_that_were_taken_for_one_server_can_be_parted(daemon):
    daemon.add_target("PARTED", POOL.sequence)
    files = renamed(f"m{number}.pdb" for number in range(4))
    daemon.upload("PARTED", files[:3])
    (whole,) = sources(daemon, "PARTED")
    number = next(row["number"] for row in daemon.ranking("PARTED")["models"] if row["model"] == "m0")
    assert "mine" in command(daemon, "sources", "PARTED", "--model", str(number), "--to-server", "mine")
    daemon.upload("PARTED", files[3:])
    daemon.post_files("/api/targets/PARTED/models?replace=true", [RawFile("m0.pdb", POOL.files[7].content)])
    assert sources(daemon, "PARTED") == {"mine": (["mine"], 1), whole: ([whole], 3)}


def test_regrouping_removal_and_closing_outlast_a_restart(tmp_path):
    def stored_pairs():
        with closing(sqlite3.connect(daemon.data / "targets/KEPT.db")) as database:
            return database.execute("SELECT rowid, * FROM blocks").fetchall()

    with Daemon(tmp_path) as daemon:
        POOL.write(daemon.data / "inbox/GONE")
        eventually(lambda: (row := row_of(daemon, "GONE")) and row["models"] == 8)
        daemon.add_target("KEPT", POOL.sequence)
        daemon.upload("KEPT", POOL.files[:-1])
        before = {method: daemon.ranking("KEPT", f"method={method}", 7) for method in ("jury", "pcons", "")}
        pairs = stored_pairs()
        for server in ("alpha", "delta"):
            patch(daemon, "KEPT", "/sources", server=server, to_source="twins")
        regrouped = daemon.get("/api/targets/KEPT/ranking")
        assert regrouped["pending_pairs"] == 0 and regrouped["models"] != before[""]["models"]
        assert pairs and stored_pairs() == pairs
        eventually(lambda: (row_of(daemon, "KEPT")["servers"], row_of(daemon, "KEPT")["sources"]) == (4, 3))
        assert "KEPT is closed" in command(daemon, "close", "KEPT")
        assert daemon.request("/api/targets/GONE", method="DELETE")[0] == 200

        daemon.stop()
        daemon.start()
        (daemon.data / "inbox/GONE/late_TS1.pdb").write_bytes(POOL.native.content)
        eventually(lambda: "GONE was removed" in daemon.log)
        assert row_of(daemon, "GONE") is None and daemon.request("/api/targets/GONE/ranking")[0] == 404
        assert "GONE" in command(daemon, "removed")
        daemon.upload("KEPT", POOL.files[-1:])
        assert sources(daemon, "KEPT")["twins"] == (["alpha", "delta"], 4)
        assert row_of(daemon, "KEPT")["state"] == "closed"
        assert "KEPT is collecting" in command(daemon, "reopen", "KEPT")
        assert daemon.request("/api/targets", {"id": "GONE", "sequence": POOL.sequence})[0] == 201
        daemon.ranking("GONE", models=9)
