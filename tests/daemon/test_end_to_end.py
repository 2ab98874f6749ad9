"""The daemon as a process, from partners and uploads to rankings."""

import asyncio
import random
import re
import shutil
import sqlite3
from contextlib import AsyncExitStack, closing

import pytest
import tomli_w

import metaserver
from metaserver.structures.files import RawFile
from metaserver.testing.partners import LoopbackPartner
from metaserver.testing.pools import simulated_pool
from tests.support.daemon import Daemon, eventually
from tests.support.outside import unpacked
from tests.support.pools import command, tsv_rows

POOL = simulated_pool(models=12)


def stored_blocks(daemon, target_id):
    with closing(sqlite3.connect(daemon.data / "targets" / f"{target_id}.db")) as db:
        return db.execute(
            "SELECT rowid, measure, first_row, stop_row, length(pairs) / 4 - 1 FROM blocks"
        ).fetchall()


def table(ranking):
    return [(row["model"], row["server"], row["score"]) for row in ranking["models"]]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon")) as running:
        yield running


async def test_a_real_pool_from_partners_in_random_order_ranks_as_the_command_does(tmp_path):
    folder = unpacked("data/casp/T0644/models.tar.gz")
    files = [RawFile(file.name, file.read_bytes()) for file in sorted(folder.rglob("*_TS*"))]
    random.Random(644).shuffle(files)
    methods = ["weighted", "refall", "3j1a", "3jac", "pcons", "selcon-band"]
    rows = tsv_rows(
        command("rank", folder, "--format", "tsv", *(f"--method={name}" for name in methods)).stdout
    )

    def check(daemon):
        assert [row["model"] for row in daemon.ranking("T0644", models=246)["models"]] == [
            row["model"] for row in rows
        ]
        for name in methods:
            expected = {(row["model"], row["server"], float(row[name])) for row in rows}
            assert set(table(daemon.ranking("T0644", f"method={name}"))) == expected

    def run(config):
        with Daemon(tmp_path, config) as daemon:
            daemon.add_target("T0644", metaserver.load_pool(folder).target.sequence)
            check(daemon)
            blocks = stored_blocks(daemon, "T0644")
            assert len({block[2] for block in blocks}) > 5, "the models should have come bit by bit"
            assert sum(block[4] for block in blocks if block[1] == "gdt-ts") == 246 * 247 // 2
            assert daemon.stop() == 0
            daemon.start()
            assert daemon.get("/api/targets/T0644/ranking")["pending_pairs"] == 0
            check(daemon)
            assert stored_blocks(daemon, "T0644") == blocks

    async with AsyncExitStack() as stack:
        partners = [
            await stack.enter_async_context(LoopbackPartner({"T0644": files[index::5]}, then_every=0.08))
            for index in range(5)
        ]
        sections = {f"p{index}": each.section(many_servers=True) for index, each in enumerate(partners)}
        await asyncio.to_thread(run, tomli_w.dumps({"partners": sections}))
    assert [len(partner.submissions) for partner in partners] == [1] * 5


def test_a_repeat_changes_nothing_and_a_revision_replaces_its_predecessor(daemon):
    daemon.add_target("revised", POOL.sequence)
    daemon.upload("revised", POOL.files[:4])
    before = table(daemon.ranking("revised", models=4))
    assert [receipt["status"] for receipt in daemon.upload("revised", POOL.files[:1])] == ["duplicate"]
    assert table(daemon.ranking("revised")) == before

    revision = RawFile(POOL.files[0].path, POOL.files[11].content)
    assert daemon.post_files("/api/targets/revised/models?replace=true", [revision])[0] == 200
    daemon.add_target("fresh", POOL.sequence)
    daemon.upload("fresh", [revision, *POOL.files[1:4]])
    assert table(daemon.ranking("revised")) == table(daemon.ranking("fresh")) != before


def test_a_broken_revision_leaves_the_model_ranked(daemon):
    daemon.add_target("broken", POOL.sequence)
    daemon.upload("broken", POOL.files[:3])
    before = table(daemon.ranking("broken", models=3))
    status, reply = daemon.post_files(
        "/api/targets/broken/models?replace=true", [RawFile(POOL.files[0].path, b"<html>Oops</html>")]
    )
    assert (status, reply["receipts"][0]["status"]) == (422, "refused")
    assert table(daemon.ranking("broken")) == before


def test_namesakes_from_two_servers_are_two_models(daemon):
    daemon.add_target("namesakes", POOL.sequence)
    for server in ("one", "two"):
        daemon.upload("namesakes", [RawFile("model.pdb", POOL.files[0].content)], server)
    assert [row[:2] for row in table(daemon.ranking("namesakes", models=2))] == [
        ("one/model", "one"),
        ("two/model", "two"),
    ]


def test_models_are_mapped_again_when_the_pool_changes_the_stoichiometry(daemon, tmp_path):
    monomer, dimers = simulated_pool(models=1, residues=112), simulated_pool(models=4, residues=112, copies=2)
    files = [RawFile("lone_TS1", monomer.files[0].content), *dimers.files]
    daemon.add_target("open", monomer.sequence)
    for count, file in enumerate(files, 1):
        daemon.upload("open", [file])
        ranking = daemon.ranking("open", models=count)
        (tmp_path / file.path).write_bytes(file.content)
    local = metaserver.load_pool(tmp_path)
    assert local.target.stoichiometry == "A2"
    assert table(ranking) == [(entry.name, entry.server, entry.score) for entry in local.rank().entries]


def test_the_inbox_makes_a_target_of_a_folder(daemon):
    local = metaserver.load_pool(POOL.write(daemon.data / "inbox" / "dropped")).rank()
    eventually(lambda: daemon.request("/api/targets/dropped/ranking")[0] == 200)
    assert table(daemon.ranking("dropped", models=12)) == [
        (entry.name, entry.server, entry.score) for entry in local.entries
    ]


def test_a_target_may_be_repeated_but_not_contradicted(daemon):
    def post(target_id, sequence):
        return daemon.request("/api/targets", {"id": target_id, "sequence": sequence})[0]

    assert [post("twice", POOL.sequence), post("twice", f">x\n{POOL.sequence.lower()}*")] == [201, 200]
    assert [post("twice", POOL.sequence[1:]), post("../up", POOL.sequence), post("empty", "")] == [
        409,
        400,
        400,
    ]
    assert daemon.request("/api/targets/unknown/ranking")[0] == 404
    assert daemon.request("/api/targets/twice/ranking?method=best")[0] == 400
    assert daemon.ranking("twice")["models"] == []


def test_a_small_target_is_ranked_while_a_large_one_is_still_pending(tmp_path):
    large = simulated_pool(models=2500, residues=100)
    with Daemon(tmp_path, "[scoring]\nthreads = 1") as daemon:
        daemon.add_target("small", POOL.sequence)
        daemon.upload("small", POOL.files[:1])
        daemon.ranking("small", models=1)
        daemon.add_target("large", large.sequence)
        daemon.upload("large", large.files)
        daemon.upload("small", POOL.files[1:])
        daemon.ranking("small", models=12)
        assert daemon.get("/api/targets/large/ranking")["pending_pairs"] > 0


def test_a_target_file_copied_to_a_colleague_opens_whole(tmp_path):
    with Daemon(tmp_path / "mine") as mine:
        mine.add_target("T1", POOL.sequence)
        mine.upload("T1", POOL.files)
        expected = table(mine.ranking("T1", models=12))
    theirs = Daemon(tmp_path / "theirs")
    (theirs.data / "targets").mkdir(parents=True)
    shutil.copy(mine.data / "targets" / "T1.db", theirs.data / "targets")
    with theirs:
        assert table(theirs.get("/api/targets/T1/ranking")) == expected


def test_the_first_start_makes_a_token_and_shows_it_once(tmp_path):
    with Daemon(tmp_path, environment={"METASERVER_TOKEN": ""}) as daemon:
        token = eventually(lambda: re.search(r"/\?token=(\S+)", daemon.log))[1]
        daemon.stop()
        daemon.start()
        statuses = [
            daemon.request("/api/targets/T1/ranking", token=each)[0] for each in (token, "wrong", None)
        ]
        assert statuses == [404, 401, 401]
        assert daemon.request("/healthz", token=None)[0] == 200
        assert daemon.url.startswith("http://127.0.0.1:") and daemon.log.count(token) == 1


def test_the_demo_needs_no_token_and_its_models_trickle_in(tmp_path):
    with Daemon(tmp_path, arguments=["--demo"]) as daemon:

        def models():
            status, ranking = daemon.request("/api/targets/SIM1/ranking", token=None)
            assert status == 200
            return len(ranking["models"])

        first = eventually(models)
        eventually(lambda: models() > first)
    assert not daemon.data.exists()
