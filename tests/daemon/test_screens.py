"""Screens in the daemon as a process: by upload, through the inbox, and on the board."""

import pytest

from metaserver.structures.files import RawFile
from tests.structures.files import SEQUENCE, write
from tests.support.archives import tar
from tests.support.browser import chromium, expect, serious_violations, tab
from tests.support.daemon import Daemon, eventually
from tests.support.pools import command, tsv_rows
from tests.support.screens import PREYS, job, jobs, with_ligand

PARTNER = """
[partners.echo]
kind = "command"
command = ["/bin/sh", "-c", "touch {folder}/asked-$$"]
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screens")
    with Daemon(folder, PARTNER.format(folder=folder)) as running:
        yield running


def upload(daemon, name, files):
    status, body = daemon.post_files(f"/api/screens?name={name}", [RawFile("all.tar", tar(files))])
    assert status == 200, body
    return body


def rows(daemon, name, models):
    """Once all have their models, with the scores from their score files."""

    def finished():
        status, body = daemon.request(f"/api/screens/{name}")
        found = body["targets"] if status == 200 else []
        is_whole = all(row["ipsae"] is not None and row["iptm"] for row in found)
        return is_whole and sorted(row["models"] for row in found) == sorted(models) and found

    return eventually(finished)


def test_an_upload_gives_the_rows_of_the_command(daemon, tmp_path):
    assert upload(daemon, "up", jobs())["targets"] != []
    rows(daemon, "up", [2, 2, 2])
    served = tsv_rows(daemon.get("/api/screens/up?format=tsv").decode())
    printed = tsv_rows(command("screen", write(tmp_path, jobs()), "--format", "tsv").stdout)
    assert [row.pop("target") for row in served] == [f"up.{row.pop('target')}" for row in printed]
    assert [row | {"path": ""} for row in served] == [row | {"path": ""} for row in printed]


def test_later_seeds_join_their_targets_and_the_board_filters(daemon):
    upload(daemon, "seeds", jobs())
    assert upload(daemon, "seeds", job("again", PREYS["weak"], 0.3, seed=7))["targets"] == [
        "seeds.fold_bait_weak"
    ]
    rows(daemon, "seeds", [2, 2, 4])
    board = tsv_rows(daemon.get("/api/targets?screen=seeds&format=tsv").decode())
    assert [row["id"] for row in board] == [f"seeds.fold_bait_{name}" for name in ("strong", "weak", "none")]
    assert not any(row["screen"] for row in daemon.get("/api/targets?screen=-")["targets"])


def test_each_ligand_is_a_target_that_later_seeds_join(daemon):
    first = {"amine/x.pdb": with_ligand(0), "isomer/x.pdb": with_ligand(1, nitrogen=3)}
    assert sorted(upload(daemon, "ligands", first)["targets"]) == ["ligands.amine", "ligands.isomer"]
    later = {"again/y.pdb": with_ligand(2, "l01", 3, order=-1), "alkane/x.pdb": with_ligand(3, nitrogen=None)}
    assert sorted(upload(daemon, "ligands", later)["targets"]) == ["ligands.alkane", "ligands.isomer"]


def test_partners_get_only_what_the_operator_sends(daemon):
    upload(daemon, "private", jobs())
    asked, other = "private.fold_bait_strong", "private.fold_bait_weak"
    assert daemon.request("/api/screens/private/ask", {"targets": [asked]}, token=None)[0] == 401
    assert daemon.request("/api/screens/private/ask", {"targets": ["T1"]})[0] == 404
    assert daemon.request("/api/screens/private/ask", {"targets": [asked]})[0] == 200
    eventually(lambda: list(daemon.data.parent.glob("asked-*")))
    assert [job["partner"] for job in daemon.get(f"/api/targets/{asked}")["jobs"]] == ["echo"]
    assert daemon.get(f"/api/targets/{other}")["jobs"] == []


def test_a_bad_upload_is_explained(daemon):
    assert daemon.post_files("/api/screens?name=a/b", [RawFile("a.pdb", b"")])[0] == 400
    status, body = daemon.post_files("/api/screens?name=empty", [RawFile("a.pdb", b"")])
    assert (status, body["error"]) == (422, "a.pdb: an empty file")
    assert daemon.request("/api/screens/empty")[0] == 404


def test_an_inbox_folder_becomes_a_screen_when_a_second_target_comes(daemon):
    write(daemon.data / "inbox/slow", job("bait_strong", PREYS["strong"], 0.9))
    eventually(
        lambda: any(row["id"] == "slow" and row["models"] for row in daemon.get("/api/targets")["targets"])
    )
    write(daemon.data / "inbox/slow", job("bait_weak", PREYS["weak"], 0.3))
    assert [row["target"] for row in rows(daemon, "slow", [2, 2])] == ["slow", "slow.fold_bait_weak"]


def test_no_fasta_file_merges_an_inbox_screen_or_sends_it_to_a_partner(daemon):
    def with_input(name):
        fasta = f">bait\n{SEQUENCE}\n>prey\n{PREYS[name]}\n"
        return job(name, PREYS[name], 0.5) | {f"fold_{name}/input.fasta": fasta}

    write(daemon.data / "inbox/inputs", with_input("strong"))
    write(daemon.data / "inbox/baited", jobs() | {"bait.fasta": f">bait\n{SEQUENCE}\n"})
    eventually(
        lambda: any(row["id"] == "inputs" and row["models"] for row in daemon.get("/api/targets")["targets"])
    )
    write(daemon.data / "inbox/inputs", with_input("weak"))
    for row in rows(daemon, "inputs", [2, 2]) + rows(daemon, "baited", [2, 2, 2]):
        assert {job["state"] for job in daemon.get(f"/api/targets/{row['target']}")["jobs"]} <= {"skipped"}


def test_single_files_that_come_one_by_one_are_a_screen(daemon):
    def put(name):
        write(
            daemon.data / "inbox/singly",
            {f"{name}.cif": job("x", PREYS[name], 0.5)["fold_x/fold_x_model_0.cif"]},
        )

    put("strong")
    eventually(
        lambda: daemon.request("/api/targets/singly")[0] == 200 and daemon.get("/api/targets/singly/receipts")
    )
    put("weak")
    eventually(lambda: daemon.get("/api/screens").get("singly") == 2)


def test_the_inbox_takes_files_in_any_order_and_over_a_restart(tmp_path):
    flat = {path.rpartition("/")[2]: text for path, text in jobs().items()}

    def some(name, suffix):
        return {path: text for path, text in flat.items() if name in path and path.endswith(suffix)}

    with Daemon(tmp_path) as daemon:
        inbox = daemon.data / "inbox/flat"
        write(inbox, some("strong", "") | some("weak", ".cif") | some("none", ".json"))
        eventually(lambda: daemon.get("/api/screens") == {"flat": 2})
        write(inbox, some("none", ".cif"))
        eventually(
            lambda: len([row for row in daemon.get("/api/screens/flat")["targets"] if row["iptm"]]) == 2
        )
        daemon.stop()
        write(inbox, some("weak", ".json"))
        daemon.start()
        assert [row["iptm"] for row in rows(daemon, "flat", [2, 2, 2])] == [0.9, 0.3, 0.1]
        receipts = daemon.get("/api/targets/flat.fold_bait_strong/receipts")
        assert "duplicate" not in {receipt["status"] for receipt in receipts}


def test_the_board_in_a_browser(daemon, tmp_path):
    (archive := tmp_path / "jobs.tar").write_bytes(tar(jobs()))
    with chromium() as browser, tab(browser, daemon.url) as page:
        page.get_by_role("button", name="Upload a screen").click()
        page.locator("#new-screen [name=name]").fill("browsed")
        page.locator("#new-screen [name=file]").set_input_files(archive)
        page.locator("#new-screen .primary").click()
        page.wait_for_url("**/?screen=browsed")
        expect(page.locator("#table tbody tr")).to_have_count(3)
        expect(page.locator("#table tbody tr").first).to_contain_text("0.90")
        assert serious_violations(page) == {}
        page.get_by_label("Screen", exact=True).first.select_option("-")
        expect(page.locator("[id^='target-browsed']")).to_have_count(0)
