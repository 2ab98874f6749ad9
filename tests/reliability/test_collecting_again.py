"""After either documented recovery, what a target's file lacks is collected again."""

import asyncio
import shutil

import pytest

from metaserver.testing.partners import LoopbackPartner
from tests.support.clock import clock  # noqa: F401
from tests.support.collecting import POOL, collecting, until
from tests.support.daemon import Daemon
from tests.support.seasons import run

INBOX = "[partners.inbox]\npoll_interval = 0.1\nsettle = 0.1\n"
REMEMBERING_FEED = """
from metaserver.hookspecs import Feed, Offer, RawFile, hookimpl

class Once(Feed):
    name, description = "once", "Delivers each file of a folder once"

    async def sweep(self, deliver):
        self.tools.folder.mkdir(parents=True, exist_ok=True)
        for file in sorted(self.tools.data_folder.parent.glob("models/*")):
            if not (self.tools.folder / file.name).exists():
                await deliver(Offer(target_id="T1", files=[RawFile(file.name, file.read_bytes())]))
                (self.tools.folder / file.name).touch()

@hookimpl
def register_partners(register):
    register(Once)
"""


def put(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        (folder / file.path).write_bytes(file.content)


def test_the_inbox_refills_a_restored_target_and_one_begun_afresh(tmp_path, pool):
    daemon = Daemon(tmp_path, INBOX)
    with daemon:
        daemon.add_target("T1", pool.sequence)
        put(daemon.data / "inbox/T1", pool.files[:3])
        daemon.ranking("T1", models=3)
        run("backup", tmp_path / "backups", "--data", daemon.data)
        put(daemon.data / "inbox/T1", pool.files[3:15])
        daemon.ranking("T1", models=15)
    assert run("restore", tmp_path / "backups", "--target", "T1", "--data", daemon.data).exit_code == 0
    with daemon:
        assert len(daemon.ranking("T1", models=15)["models"]) == 15
    (daemon.data / "targets/T1.db").rename(tmp_path / "moved-away.db")
    with daemon:
        assert daemon.request("/api/targets/T1/ranking")[0] == 503
        daemon.add_target("T1", pool.sequence)
        assert len(daemon.ranking("T1", models=15)["models"]) == 15


@pytest.mark.parametrize("partner_forgets", [False, True])
async def test_a_jobs_models_are_fetched_again_even_for_a_closed_target(tmp_path, partner_forgets):
    file, backup = tmp_path / "targets/T1.db", tmp_path / "backup.db"
    async with collecting(tmp_path) as running:
        await running.add()
    shutil.copy(file, backup)
    async with LoopbackPartner({"T1": POOL.files[:2]}) as server:
        async with collecting(tmp_path, lab=server.section()) as running:
            await running.reaches("done", "lab")
            await running.season.update_target("T1", state="closed")
        shutil.copy(backup, file)
        if partner_forgets:
            server.submissions.clear()
        async with collecting(tmp_path, lab=server.section()) as running:
            await running.holds(2)
            assert (await running.reaches("done", "lab")).models == 2
        async with collecting(tmp_path, lab=server.section()) as running:
            await asyncio.sleep(1.2)
    assert (len(server.submissions), server.downloads.total()) == (1, 4)


async def test_a_feed_with_a_memory_of_its_own_is_reported(tmp_path, clock):  # noqa: F811
    (tmp_path / "once.py").write_text(REMEMBERING_FEED)
    data, options = tmp_path / "data", {"plugins": tmp_path, "once": {"poll_interval": 0.1}}
    async with collecting(data) as running:
        await running.add()
    shutil.copy(data / "targets/T1.db", tmp_path / "backup.db")
    put(tmp_path / "models", POOL.files[:1])
    async with collecting(data, **options) as running:
        await until((data / "partners/once/alpha_TS1").exists)
    shutil.copy(tmp_path / "backup.db", data / "targets/T1.db")
    async with collecting(data, **options) as running:
        holdup = await running.held_up(clock, "Collecting T1 again from once")
        assert f"clear {data / 'partners/once'}" in holdup.why
    shutil.rmtree(data / "partners/once")
    async with collecting(data, **options) as running:
        await running.holds(1)
        await clock.advance(61)
        assert running.season.holdups.overdue() == []
