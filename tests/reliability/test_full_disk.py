import asyncio
import resource
import subprocess
from contextlib import suppress

import pytest
import tomli_w

from metaserver.testing.partners import LoopbackPartner
from tests.support.daemon import Daemon, eventually
from tests.support.kills import rows
from tests.support.outside import program


class SmallFileSystem:
    def start_full(self, daemon):
        """The hardest case: no file is open yet, and the log shares the disk."""
        with daemon.log_file.open("a") as log:  # into a new block, which has room for the daemon's address
            log.write(" " * (4096 - daemon.log_file.stat().st_size % 4096 + 1))
        self._fill(daemon.folder / "filler", 4096)
        daemon.start()
        self._fill(daemon.log_file, 1)

    def _fill(self, path, step):
        with suppress(OSError), path.open("ab", buffering=0) as file:
            while True:
                file.write(b" " * step)

    def make_room(self, daemon):
        (daemon.folder / "filler").unlink()


class Quota:
    """A limit on the size of files, which anyone may set."""

    def start_full(self, daemon):
        self._allow(daemon.start(), 0)

    def make_room(self, daemon):
        self._allow(daemon, resource.RLIM_INFINITY)

    def _allow(self, daemon, size):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.fixture
def disk(tmp_path):
    if subprocess.run([program("mount"), "-t", "tmpfs", "-o", "size=16m", "tmpfs", tmp_path]).returncode:
        yield Quota()
    else:
        yield SmallFileSystem()
        subprocess.run([program("umount"), "--lazy", tmp_path], check=True)


async def test_a_full_disk_refuses_writes_keeps_serving_and_recovers(tmp_path, disk, pool):
    async with LoopbackPartner({"polled": pool.files[:5]}, pending_for_ever=True) as partner:
        config = tomli_w.dumps({"partners": {"lab": partner.section()}})
        await asyncio.to_thread(play, Daemon(tmp_path, config), disk, partner, pool)
    assert rows(tmp_path / "data" / "targets" / "polled.db", "PRAGMA integrity_check") == [("ok",)]


def play(daemon, disk, partner, pool):
    with daemon:
        for target in ("SIM1", "polled"):
            daemon.add_target(target, pool.sequence)
        daemon.upload("SIM1", pool.files[:5])
        scores = daemon.ranking("SIM1", "method=refall", 5)["models"]
        eventually(lambda: daemon.get("/api/targets/polled")["jobs"][0]["state"] == "pending")
        daemon.stop()

        disk.start_full(daemon)
        assert daemon.ranking("SIM1", "method=refall", 5)["models"] == scores
        for status, body in (
            daemon.post_files("/api/targets/SIM1/models", pool.files[5:10]),
            daemon.request("/api/targets", {"id": "new", "sequence": pool.sequence}),
        ):
            assert status == 503 and "the disk is full" in body["error"], body
        eventually(
            lambda: "the disk is full" in str(daemon.get("/api/targets/SIM1/ranking?range=1-30")["notes"])
        )
        assert b"alpha_TS1" in daemon.get("/targets/SIM1")
        partner.pending_for_ever = False
        eventually(lambda: "the disk is full" in daemon.get("/api/targets/polled")["jobs"][0]["detail"])

        disk.make_room(daemon)
        daemon.ranking("SIM1", "range=1-30", models=5)
        daemon.ranking("polled", models=5)
        assert {receipt["status"] for receipt in daemon.upload("SIM1", pool.files[5:10])} == {"accepted"}
        daemon.add_target("new", pool.sequence)
        eventually(lambda: "polled at lab: done (5 models)" in daemon.log)
        assert [each.target for each in partner.submissions].count("polled") == 1
        assert "Traceback" not in daemon.log
